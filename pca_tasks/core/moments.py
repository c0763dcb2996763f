"""Means and centred sums of products, which merge exactly across blocks of rows."""

from dataclasses import dataclass

import numpy as np

from pca_tasks.core.arrays import Cells, Floats, Ints
from pca_tasks.core.buffers import widened
from pca_tasks.core.linear import centred, column_sums, ratio
from pca_tasks.core.solvers import EPSILON


@dataclass(frozen=True, eq=False)
class Moments:
    """The mean and scatter matrix of complete rows.

    The mean is held as `origin + offset`. One float near 1e9 is good to 1e-7 only, and that error
    would enter the scatter at every merge.
    """

    weight: float  # the number of rows, or the sum of their weights
    origin: Floats
    offset: Floats
    scatter: Floats  # (n_features, n_features), centred on the mean

    @classmethod
    def of(cls, values: Cells, weights: Floats | None = None) -> Moments:
        """Summarize at least one row."""
        weight = float(len(values) if weights is None else weights.sum())
        wide = widened(values)
        origin = column_sums(wide, weights) / weight
        cells = centred(wide, origin, out=None if wide is values else wide)
        offset = column_sums(cells, weights) / weight
        if weights is not None:
            cells *= np.sqrt(weights)[:, None]
        scatter = np.dot(cells.T, cells)
        # The origin misses the mean by rounding alone, which shows only far from zero.
        if (offset * offset * weight > EPSILON * scatter.diagonal()).any():
            scatter -= (offset * weight)[:, None] * offset
        return cls(weight, origin, offset, scatter)

    @property
    def mean(self) -> Floats:
        return self.origin + self.offset

    def take(self, columns: Ints) -> Moments:
        scatter = self.scatter[np.ix_(columns, columns)]
        return Moments(self.weight, self.origin[columns], self.offset[columns], scatter)

    def merge(self, other: Moments) -> Moments:
        weight = self.weight + other.weight
        share = other.weight / weight
        gap = (other.origin - self.origin) + (other.offset - self.offset)
        between = gap * np.sqrt(self.weight * share)
        scatter = between[:, None] * between
        scatter += self.scatter
        scatter += other.scatter
        return Moments(weight, self.origin, self.offset + gap * share, scatter)


@dataclass(frozen=True, eq=False)
class Marginals:
    """Each column's mean and sum of squares over its own values, in memory linear in the width."""

    weight: Floats  # per column, since NaN cells do not count
    origin: Floats
    offset: Floats
    squares: Floats

    @classmethod
    def of(cls, values: Floats, weights: Floats | None = None) -> Marginals:
        counts = np.ones(len(values)) if weights is None else weights
        sums, weight, holes = counts @ values, np.full(values.shape[1], counts.sum()), None
        if np.isnan(sums).any():
            holes = np.isnan(values)
            sums, weight = counts @ np.where(holes, 0.0, values), counts @ ~holes
        origin = ratio(sums, weight)
        cells = centred(values, origin)
        if holes is not None:
            cells[holes] = 0
        offset = ratio(counts @ cells, weight)
        squares = counts @ np.square(cells, out=cells) - weight * offset**2
        return cls(weight, origin, offset, squares)

    @property
    def mean(self) -> Floats:
        return self.origin + self.offset

    def take(self, columns: Ints) -> Marginals:
        return Marginals(
            *(v[columns] for v in (self.weight, self.origin, self.offset, self.squares))
        )

    def merge(self, other: Marginals) -> Marginals:
        weight = self.weight + other.weight
        share = ratio(other.weight, weight)
        # A column with no values yet has no centre of its own.
        origin = np.where(self.weight > 0, self.origin, other.origin)
        gap = (other.origin - origin) + (other.offset - self.offset)
        squares = self.squares + other.squares + (gap * np.sqrt(self.weight * share)) ** 2
        return Marginals(weight, origin, self.offset + gap * share, squares)
