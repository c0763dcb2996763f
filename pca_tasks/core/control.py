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
    def of(cls, flags: Flags, stamps: NDArray[Any], most: int) -> "ControlChart":
        n_rows, scored = len(stamps), ~np.isnan(flags.t2)
        rows = {
            "row": np.arange(n_rows),
            "stamp": stamps,
            "t2": flags.t2,
            "spe": flags.spe,
            "n_rows": np.ones(n_rows, dtype=np.int64),
            "n_scored": scored.astype(np.int64),
            "n_alarms": flags.flagged.astype(np.int64),
            "t2_sum": np.where(scored, flags.t2, 0),
            "spe_sum": np.where(scored, flags.spe, 0),
        }
        return cls(most, n_rows, _coarsened(rows, n_rows, most))

    def merge(self, other: "ControlChart") -> "ControlChart":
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


def _coarsened(stretches: Columns, n_rows: int, most: int) -> Columns:
    # Widths are powers of two, so that stretches are seldom regrouped and stay nearly even.
    doublings = (max(n_rows - 1, 0) // most).bit_length()
    firsts = np.flatnonzero(np.diff(stretches["row"] >> doublings, prepend=-1))
    if len(firsts) == len(stretches["row"]):
        return stretches
    reducers = dict.fromkeys(_PEAKS, np.fmax) | dict.fromkeys(_SUMS, np.add)
    with np.errstate(over="ignore"):
        return {
            name: reducers[name].reduceat(values, firsts) if name in reducers else values[firsts]
            for name, values in stretches.items()
        }
