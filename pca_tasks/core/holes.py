"""A block's missing cells, and the small system of equations that each row's holes make."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pca_tasks.core import buffers
from pca_tasks.core.arrays import Bools, Floats, Ints
from pca_tasks.core.linear import SLAB_CELLS

_STACK_CELLS = 2**19  # in the systems that are solved together
# LAPACK spends most of its time between systems this small, so many are solved side by side.
_FEW_HOLES = 16
_MANY_ROWS = 256


@dataclass(frozen=True, eq=False)
class HolePlaces:
    """In row order. Each array, and each that a method takes or gives, has an entry per hole."""

    flat: Ints  # in a row-major matrix
    rows: Ints
    columns: Ints

    @classmethod
    def of(cls, missing: Bools) -> HolePlaces:
        # `flatnonzero` is slow on scattered flags, so bytes without any are skipped first.
        packed = np.packbits(missing.ravel())
        occupied = np.flatnonzero(packed != 0)
        bits = np.flatnonzero(np.unpackbits(packed[occupied]).view(bool))
        flat = (occupied[bits >> 3] << 3) + (bits & 7)
        rows = flat // missing.shape[1]
        return cls(flat, rows, flat - rows * missing.shape[1])

    def __len__(self) -> int:
        return len(self.flat)

    def products(self, cells: Floats, matrix: Floats) -> Floats:
        """`cells @ matrix.T` at the holes, which are usually a small part of it."""
        found, step = np.empty(len(self)), SLAB_CELLS // len(matrix) + 1
        for first in range(0, len(self), step):
            own = slice(first, first + step)
            found[own] = np.vecdot(cells.take(self.rows[own], 0), matrix.take(self.columns[own], 0))
        return found

    def stacks(self, width: int, least: int = 1) -> Iterator[tuple[Ints, Ints]]:
        """The holes (n, h) of n rows that each have h, and their pairs' flat places (n, h, h)."""
        for size in (np.flatnonzero(np.bincount(self._counts)[least:]) + least).tolist():
            alike, step = self._starts[self._counts == size], max(1, _STACK_CELLS // size**2)
            for first in range(0, len(alike), step):
                holes = alike[first : first + step, None] + np.arange(size)
                columns = self.columns[holes]
                yield holes, columns[:, :, None] * width + columns[:, None, :]

    def solve(self, matrix: Floats, sides: Floats) -> Floats:
        """For each row's holes m, `matrix[m, m] x[m] = sides[m]`. It is positive definite."""
        solved, counts = np.empty(len(self)), self._counts
        few = np.flatnonzero((counts > 0) & (counts <= _FEW_HOLES))
        side_by_side = len(few) >= _MANY_ROWS
        for holes, pairs in self.stacks(len(matrix), 1 + _FEW_HOLES * side_by_side):
            solved[holes] = np.linalg.solve(matrix.take(pairs), sides[holes, None])[..., 0]
        if side_by_side:
            few = few[np.argsort(-counts[few].astype(np.int8), kind="stable")]
            while len(few):
                rows, few = np.split(few, [2 * _STACK_CELLS // (counts[few[0]] + 1) ** 2])
                self._eliminate(rows, matrix, sides, solved)
        return solved

    def _eliminate(self, rows: Ints, matrix: Floats, sides: Floats, solved: Floats) -> None:
        """Gaussian elimination, which needs no pivoting here, in all these rows at once.

        They come by falling number of holes, so those with a k-th hole are always the first ones.
        """
        lengths = np.cumsum(np.bincount(self._counts[rows])[:0:-1])[::-1].tolist()
        starts, size = self._starts[rows], len(lengths)
        columns = np.empty((size, len(rows)), np.int64)
        system = buffers.empty((size, 1 + size, len(rows)), "C")  # each equation's side comes first
        for k, n in enumerate(lengths):
            holes = starts[:n] + k
            columns[k, :n], system[k, 0, :n] = self.columns[holes], sides[holes]
            entries = matrix.take(columns[: k + 1, :n] + columns[k, :n] * len(matrix))
            system[k, 1 : k + 2, :n] = system[: k + 1, k + 1, :n] = entries
        for k, n in reversed(list(enumerate(lengths))):
            system[k, : k + 1, :n] /= system[k, k + 1, :n]
            system[:k, : k + 1, :n] -= system[:k, k + 1, None, :n] * system[k, : k + 1, :n]
        for k, n in enumerate(lengths):
            system[k, 0, :n] -= np.einsum("in,in->n", system[k, 1 : k + 1, :n], system[:k, 0, :n])
            solved[starts[:n] + k] = system[k, 0, :n]

    @cached_property
    def _counts(self) -> Ints:
        """Of each row, up to the last that has a hole."""
        return np.bincount(self.rows)

    @cached_property
    def _starts(self) -> Ints:
        return np.cumsum(self._counts) - self._counts
