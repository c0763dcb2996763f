"""Sums over the rows that each pair of columns shares, which merge exactly across blocks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
lazy from scipy.sparse import csc_array

from pca_tasks.core import buffers
from pca_tasks.core.arrays import Bools, Cells, Floats, Ints
from pca_tasks.core.holes import HolePlaces
from pca_tasks.core.linear import centred, ratio, row_major
from pca_tasks.core.moments import Moments
from pca_tasks.core.solvers import correlation_form, eigenpairs, rounding_level

# Over shared rows, a spread below this share of the column's whole spread is rounding.
_FLAT = 1e-12
_SKIPPED = np.empty((0, 0))


@dataclass(frozen=True, eq=False)
class PairMoments:
    """Entry (i, j) sums over the rows that have both columns, with x measured from `origin`."""

    origin: Floats  # near each column's mean; zero for a column with no values
    counts: Floats  # of the weights
    sums: Floats  # of x_i
    products: Floats  # of x_i * x_j
    squares: Floats  # of x_i ** 2; empty when spreads were skipped

    @classmethod
    def of(cls, values: Cells, weights: Floats | None = None, spreads: bool = True) -> PairMoments:
        """Summarize a block. Without `spreads`, everything but `pairwise` works."""
        cells = row_major(values)  # the sparse products read whole rows
        missing = np.isnan(cells)
        holes = HolePlaces.of(missing)
        row_weights = np.ones(len(values)) if weights is None else weights
        counts = _shared_counts(~missing, weights)

        cells.ravel()[holes.flat] = 0
        origin = ratio(np.dot(row_weights, cells), np.diag(counts))
        centred(cells, origin, out=cells).ravel()[holes.flat] = 0

        starts = np.cumsum(np.bincount(holes.rows + 1, minlength=len(values) + 1))
        absent = csc_array((row_weights[holes.rows], holes.columns, starts), values.shape[::-1])

        def over_shared_rows(terms: Floats) -> Floats:
            # Holes are usually few, so take their rows away from the column totals.
            shared = (np.dot(row_weights, terms) - absent @ terms).T
            totals: Floats = np.where(counts > 0, shared, 0.0)
            return totals

        scaled = cells if weights is None else cells * np.sqrt(weights)[:, None]
        products = np.dot(scaled.T, scaled)
        sums = over_shared_rows(cells)
        squares = over_shared_rows(np.square(cells, out=cells)) if spreads else _SKIPPED
        return cls(origin, counts, sums, products, squares)

    @classmethod
    def from_moments(cls, moments: Moments) -> PairMoments:
        counts = np.full(moments.scatter.shape, moments.weight, dtype=np.float64)
        products = moments.scatter + np.outer(moments.offset, moments.offset) * moments.weight
        sums = counts * moments.offset[:, None]
        squares = np.repeat(np.diag(products)[:, None], len(products), axis=1)
        return cls(moments.origin, counts, sums, products, squares)

    @property
    def mean(self) -> Floats:
        """Each column's mean over its own values; zero if it has none."""
        return self.origin + self._offset

    def merge(self, other: PairMoments) -> PairMoments:
        mine, theirs = np.diag(self.counts), np.diag(other.counts)
        origin = self.origin + (other.origin - self.origin) * ratio(theirs, mine + theirs)
        a, b = self._moved(origin - self.origin), other._moved(origin - other.origin)
        squares = a.squares + b.squares if a.squares.size and b.squares.size else _SKIPPED
        return PairMoments(
            origin, a.counts + b.counts, a.sums + b.sums, a.products + b.products, squares
        )

    def take(self, indices: Sequence[int] | Ints) -> PairMoments:
        columns = np.asarray(indices, dtype=np.intp)
        grid = np.ix_(columns, columns)
        squares = self.squares[grid] if self.squares.size else _SKIPPED
        return PairMoments(
            self.origin[columns], self.counts[grid], self.sums[grid], self.products[grid], squares
        )

    def filled_scatter(self) -> Floats:
        """The scatter matrix of the table with each hole set to its column's mean."""
        return self._moved(self._offset).products

    def pairwise(self) -> tuple[Floats, Floats, Floats]:
        """Each pair's scatter, count and correlation over the rows that it shares.

        The correlation is NaN where either column does not vary over those rows.
        """
        if self.squares.shape != self.counts.shape:
            raise ValueError("pairwise statistics need a summary made with spreads=True")
        balanced = ratio(self.sums, np.sqrt(self.counts))
        scatter = self.products - balanced * balanced.T
        spread = self.squares - balanced**2
        varies = spread > _FLAT * np.diag(self.squares)[:, None]
        deviation = np.sqrt(np.where(varies, spread, np.nan))
        correlation = np.clip(scatter / (deviation * deviation.T), -1, 1)
        np.fill_diagonal(correlation, np.where(np.diag(varies), 1.0, np.nan))
        return scatter, self.counts, correlation

    @property
    def _offset(self) -> Floats:
        return ratio(np.diag(self.sums), np.diag(self.counts))

    def _moved(self, step: Floats) -> PairMoments:
        """The same sums about `origin + step`."""
        half_shift = self.counts * (step[:, None] / 2)
        midway = self.sums - half_shift
        cross = midway * step
        products = self.products - (cross + cross.T)
        squares = self.squares - midway * (2 * step[:, None]) if self.squares.size else _SKIPPED
        return PairMoments(self.origin + step, self.counts, midway - half_shift, products, squares)


def repair(matrix: Floats) -> tuple[Floats, float]:
    """Make the matrix positive semi-definite, keeping its diagonal.

    Also returns the most negative eigenvalue of its correlation form, or 0.0 if nothing was wrong.
    """
    correlation, scale = correlation_form(matrix)
    values, vectors = eigenpairs(correlation)
    if values[-1] >= -rounding_level(len(matrix)) * values[0]:
        return matrix, 0.0
    factor = vectors * np.sqrt(np.maximum(values, 0))[:, None]
    repaired = correlation_form(factor.T @ factor)[0] * np.outer(scale, scale)
    np.fill_diagonal(repaired, np.diag(matrix))
    return repaired, float(values[-1])


def _shared_counts(present: Bools, weights: Floats | None) -> Floats:
    if weights is None and len(present) <= 2**24:
        # Single precision is twice as fast, and counts this far exactly.
        marks = buffers.empty(present.shape, "C", np.float32)
        marks[...] = present
        return np.asarray(np.dot(marks.T, marks), np.float64)
    cells = present.astype(np.float64)
    counts = cells.T @ (cells if weights is None else cells * weights[:, None])
    symmetric: Floats = (counts + counts.T) / 2
    return symmetric
