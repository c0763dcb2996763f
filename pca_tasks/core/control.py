"""T2 and SPE along the rows, in a bounded number of stretches that keep every peak."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pca_tasks.core.alarms import Flags
from pca_tasks.core.sample import Columns

_PEAKS = ("t2", "spe")
_SUMS = ("n_rows", "n_scored", "n_alarms", "t2_sum", "spe_sum")


@dataclass(frozen=True, eq=False)
class ControlChart:
    """Charts merge in input order."""

    most: int  # stretches
    n_rows: int
    stretches: Columns  # each one's first `row` from 0 and its `stamp`, its peaks and its sums

    @classmethod
    @np.errstate(over="ignore")
    def of(cls, flags: Flags, stamps: NDArray[Any], most: int, n_expected: int) -> ControlChart:
        """`n_expected` rows, or more, will be merged. Knowing that saves regrouping them."""
        n_rows, unscored = len(stamps), np.isnan(flags.t2)
        firsts = np.arange(0, n_rows, 1 << _doublings(max(n_rows, n_expected), most))
        sizes = np.diff(firsts, append=n_rows)
        stretches = {"row": firsts, "stamp": stamps.take(firsts, axis=0), "n_rows": sizes}
        stretches["n_scored"] = sizes - np.add.reduceat(unscored, firsts)
        stretches["n_alarms"] = np.add.reduceat(flags.flagged, firsts, dtype=np.int64)
        for name, values in zip(_PEAKS, (flags.t2, flags.spe), strict=True):
            stretches[name] = np.fmax.reduceat(values, firsts)
            known = np.where(unscored, 0, values) if unscored.any() else values
            stretches[f"{name}_sum"] = np.add.reduceat(known, firsts)
        return cls(most, n_rows, stretches)

    def merge(self, other: ControlChart) -> ControlChart:
        later = other.stretches | {"row": other.stretches["row"] + self.n_rows}
        both = {name: np.concatenate([of, later[name]]) for name, of in self.stretches.items()}
        n_rows = self.n_rows + other.n_rows
        return ControlChart(self.most, n_rows, _coarsened(both, n_rows, self.most))

    def finished(self) -> Columns:
        """With means in place of the sums; NaN where no row was scored."""
        chart = dict(self.stretches)
        n_scored = chart.pop("n_scored")
        count = np.where(n_scored > 0, n_scored, np.nan)
        means = {f"{name}_mean": chart.pop(f"{name}_sum") / count for name in _PEAKS}
        return chart | means


def _doublings(n_rows: int, most: int) -> int:
    # Widths are powers of two, so that stretches are seldom regrouped and stay nearly even.
    return (max(n_rows - 1, 0) // most).bit_length()


def _coarsened(stretches: Columns, n_rows: int, most: int) -> Columns:
    if len(stretches["row"]) <= most:
        return stretches
    firsts = np.flatnonzero(np.diff(stretches["row"] >> _doublings(n_rows, most), prepend=-1))
    reducers = dict.fromkeys(_PEAKS, np.fmax) | dict.fromkeys(_SUMS, np.add)
    with np.errstate(over="ignore"):
        return {
            name: reducers[name].reduceat(values, firsts) if name in reducers else values[firsts]
            for name, values in stretches.items()
        }
