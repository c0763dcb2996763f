"""All that a fit needs from some rows. Tallies merge exactly, in any grouping."""

from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np

from pca_tasks.core.arrays import Bools, Cells, Floats, Ints
from pca_tasks.core.buffers import widened
from pca_tasks.core.moments import Marginals, Moments
from pca_tasks.core.pairwise import PairMoments

Sums = Moments | PairMoments | Marginals
_LONG_ROW = 2048  # cells


class Holes(StrEnum):
    """What becomes of rows with missing cells."""

    DROP = "drop"
    FILL = "fill"  # enough is kept to fill them with the means
    PAIR = "pair"  # enough is kept for each pair's own statistics


@dataclass(frozen=True, eq=False)
class Extremes:
    """Each column's lowest and highest value; NaN where it has none."""

    lowest: Floats
    highest: Floats

    @classmethod
    def of(cls, values: Cells) -> Extremes:
        if not len(values):
            return cls(*np.full((2, values.shape[1]), np.nan))
        return cls(widened(_down(np.fmin, values)), widened(_down(np.fmax, values)))

    def merge(self, other: Extremes) -> Extremes:
        return Extremes(np.fmin(self.lowest, other.lowest), np.fmax(self.highest, other.highest))

    def take(self, columns: Ints) -> Extremes:
        return Extremes(self.lowest[columns], self.highest[columns])


def _down(extreme: np.ufunc, values: Cells) -> Cells:
    """Reduce each column. NumPy is slow along short rows, so many are taken as one."""
    (n_rows, width), joined = values.shape, _LONG_ROW // max(values.shape[1], 1)
    if values.flags.c_contiguous and width and 1 < joined < n_rows:
        whole = n_rows - n_rows % joined
        fewer = extreme.reduce(values[:whole].reshape(-1, joined * width)).reshape(joined, width)
        values = np.concatenate([fewer, values[whole:]])
    reduced: Cells = extreme.reduce(values)
    return reduced


@dataclass(frozen=True, eq=False)
class UsedRows:
    """The rows that count."""

    n_rows: int
    weight: float
    extremes: Extremes
    sums: Sums

    def merge(self, other: UsedRows) -> UsedRows:
        a, b = self.sums, other.sums
        if type(a) is not type(b):
            a, b = (PairMoments.from_moments(s) if isinstance(s, Moments) else s for s in (a, b))
        return UsedRows(
            self.n_rows + other.n_rows,
            self.weight + other.weight,
            self.extremes.merge(other.extremes),
            a.merge(b),  # type: ignore[arg-type]
        )


@dataclass(frozen=True, eq=False)
class Tally:
    n_rows: int
    n_missing: Ints
    n_weightless: int
    # Columns with no value so far. Their holes drop no rows unless a value turns up later.
    spared: Bools
    used: UsedRows | None
    raw: Extremes  # before any transform, over every row that has a weight

    @classmethod
    def of(
        cls,
        values: Cells,
        weights: Floats | None,
        has_holes: bool,
        holes: Holes,
        products: bool,
        raw: Cells,
    ) -> Tally:
        """Tally a block, which was `raw` before its transforms.

        Without `products`, memory is linear in the width.
        """
        n_rows, n_features = values.shape
        n_missing, spared = np.zeros(n_features, np.int64), np.zeros(n_features, bool)
        counted = np.ones(n_rows, bool) if weights is None else weights > 0
        n_weightless = n_rows - int(np.count_nonzero(counted))
        seen = Extremes.of(raw[counted] if n_weightless else raw)
        if has_holes:
            missing = np.isnan(values)
            n_missing = missing.sum(axis=0, dtype=np.uint32).astype(np.int64)
            if holes is Holes.DROP:
                spared, has_holes = n_missing == n_rows, False
                if spared.any():
                    values, missing = np.where(spared, 0.0, values), missing & ~spared
                counted &= ~missing.any(axis=1)
        if not counted.all():
            values = values.T.compress(counted, axis=1).T
            weights = None if weights is None else weights[counted]
        if not len(values):
            return cls(n_rows, n_missing, n_weightless, spared, None, seen)

        sums: Sums
        if not products:
            sums = Marginals.of(widened(values), weights)
        elif has_holes:
            sums = PairMoments.of(values, weights, spreads=holes is Holes.PAIR)
        else:
            sums = Moments.of(values, weights)
        weight = float(len(values) if weights is None else weights.sum())
        extremes = seen if values is raw else Extremes.of(values)
        used = UsedRows(len(values), weight, extremes, sums)
        return cls(n_rows, n_missing, n_weightless, spared, used, seen)

    @property
    def n_dropped(self) -> int:
        """Rows lost to missing values. Those of weight zero are not counted."""
        return self.n_rows - self.n_weightless - (self.used.n_rows if self.used else 0)

    def take(self, columns: Ints) -> Tally:
        """The same rows, with fewer columns."""
        used = self.used and replace(
            self.used, extremes=self.used.extremes.take(columns), sums=self.used.sums.take(columns)
        )
        n_missing, spared, raw = (
            self.n_missing[columns],
            self.spared[columns],
            self.raw.take(columns),
        )
        return Tally(self.n_rows, n_missing, self.n_weightless, spared, used, raw)

    def merge(self, other: Tally) -> Tally:
        spared = self.spared & other.spared
        a, b = (t.used if (t.spared == spared).all() else None for t in (self, other))
        return Tally(
            self.n_rows + other.n_rows,
            self.n_missing + other.n_missing,
            self.n_weightless + other.n_weightless,
            spared,
            a.merge(b) if a and b else a or b,
            self.raw.merge(other.raw),
        )
