"""Blocks of rows in the dataset's column order, whichever file or frame they come from."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate

import numpy as np
import pyarrow as pa

from pca_tasks.core import buffers
from pca_tasks.core.arrays import Cells, Floats, Ints
from pca_tasks.core.linear import column_sums
from pca_tasks.errors import InputError
from pca_tasks.features.spec import Locate
from pca_tasks.sources.arrow import from_numpy, taken
from pca_tasks.sources.roles import Roles

# A row's id is its part's number in the bits above these, and its place in that part below.
ROW_BITS = 36
_NARROW = 32  # columns
_UNDRAWN = np.empty(0)


@dataclass(eq=False)
class Block:
    """Rows that passed the filters. Nothing in it is to be modified."""

    roles: Roles
    numbers: Cells  # one column for each of `roles.numbers`; NaN is missing
    carried: list[pa.Array]  # one for each of `roles.carried`, if they were asked for
    locate: Locate
    ids: Ints  # they rise in input order, and count the rows that the filters took out
    end: int  # how many rows of its part have been read, with this block
    has_holes: bool = True  # false if no feature is missing
    # Uniform, for sampling. A row draws the same whenever its file is read.
    chance: Floats = field(default_factory=lambda: _UNDRAWN)

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def cells(self) -> Cells:
        """The features as they are stored, for the passes that widen them as they go."""
        return self.numbers[:, : len(self.roles.features)]

    @property
    def values(self) -> Floats:
        return buffers.widened(self.cells)

    @property
    def supplementary(self) -> Floats:
        start = len(self.roles.features)
        return buffers.widened(self.numbers[:, start : start + len(self.roles.supplementary)])

    @property
    def weights(self) -> Floats | None:
        if not self.roles.weights:
            return None
        weights = buffers.widened(self.numbers[:, -1])
        return np.nan_to_num(weights, nan=1) if self.roles.default_weight else weights

    def column(self, name: str) -> pa.Array | pa.ChunkedArray:
        """A carried column."""
        return self.carried[self.roles.carried.index(name)]

    def arranged(self) -> Block:
        """Column-major if it is narrow: NumPy is several times slower along short rows."""
        if self.numbers.shape[1] <= _NARROW and self.numbers.strides[0] > self.numbers.strides[1]:
            rows, self.numbers = self.numbers, buffers.empty(self.numbers.shape, "F")
            self.numbers[...] = rows
        return self

    def checked(self) -> Block:
        """Refuse infinity, and weights that are negative or missing."""
        self.has_holes = check_finite(self.cells, self.roles.features, self.locate)
        if (others := self.numbers[:, len(self.roles.features) :]).size:
            check_finite(others, self.roles.numbers[len(self.roles.features) :], self.locate)
        if self.weights is not None and not (self.weights >= 0).all():
            row = int(np.argmin(self.weights >= 0))
            found = "no value" if np.isnan(self.weights[row]) else f"{self.weights[row]:g}"
            raise InputError(
                f"{self.locate(row)}, column {self.roles.weights!r}: a weight must be zero or "
                f"more, found {found}. Correct the cell, or remove such rows with input.filters."
            )
        return self

    def drawn(self, part: int | Ints, chance: Floats) -> Block:
        """As a pass gives it: with ids that are unique in the dataset, and with its draws."""
        self.ids, self.chance = self.ids + (part << ROW_BITS), chance
        return self

    def between(self, start: int, stop: int) -> Block:
        locate = self.locate  # not the block, which a message need not keep in memory
        return Block(
            self.roles,
            self.numbers[start:stop],
            [array.slice(start, stop - start) for array in self.carried],
            lambda row: locate(start + row),
            self.ids[start:stop],
            self.end if stop >= len(self) else int(self.ids[stop]),
            self.has_holes,
            self.chance[start:stop],
        )

    def take(self, rows: Ints) -> Block:
        indices, locate = from_numpy(rows), self.locate
        return Block(
            self.roles,
            _gathered(self.numbers, rows),
            [taken(array, indices) for array in self.carried],
            lambda row: locate(int(rows[row])),
            self.ids[rows],
            self.end,
            self.has_holes,
            self.chance[rows] if len(self.chance) else self.chance,
        )


def joined(blocks: Sequence[Block], carry: bool, numbers: Floats | None = None) -> Block:
    """`numbers` are theirs, if those lie together already."""
    if len(blocks) == 1:
        return blocks[0]
    starts = list(accumulate(map(len, blocks), initial=0))
    locators = [block.locate for block in blocks]

    def locate(row: int) -> str:
        at = bisect_right(starts, row) - 1
        return locators[at](row - starts[at])

    if numbers is None:
        numbers = buffers.empty((starts[-1], blocks[0].numbers.shape[1]), "F")
        np.concatenate([block.numbers for block in blocks], out=numbers)
    # Chunks keep their own dictionaries, whose union might not fit the index type.
    columns = zip(*(block.carried for block in blocks), strict=True) if carry else ()
    return Block(
        blocks[0].roles,
        numbers,
        list(map(pa.chunked_array, columns)),
        locate,
        np.concatenate([block.ids for block in blocks]),
        blocks[-1].end,
        any(block.has_holes for block in blocks),
        np.concatenate([block.chance for block in blocks]),
    )


def check_finite(values: Cells, names: Sequence[str], locate: Locate) -> bool:
    """Refuse infinity, and say whether any value may be NaN."""
    # Column sums show both at a third of the cost of looking at each cell.
    with np.errstate(all="ignore"):
        sums = column_sums(values)
    if np.isfinite(sums).all():
        return False
    if np.isinf(values).any():
        row, at = np.argwhere(np.isinf(values))[0].tolist()
        raise InputError(
            f"{locate(row)}, column {names[at]!r}: the value is infinite. Correct the cell, "
            f"or list {'.inf' if values[row, at] > 0 else '-.inf'} under input.missing_values."
        )
    return bool(np.isnan(sums).any())


def _gathered(numbers: Cells, rows: Ints) -> Cells:
    # `take` first copies a matrix that is not row-major, and in its default mode also `out`.
    shape, dtype = (len(rows), numbers.shape[1]), numbers.dtype
    if numbers.flags.c_contiguous:
        return numbers.take(rows, axis=0, out=buffers.empty(shape, "C", dtype), mode="clip")
    return numbers.T.take(rows, axis=1, out=buffers.empty(shape, "F", dtype).T, mode="clip").T
