"""Taking interleaved groups apart.

Work on a group's rows has a fixed cost, and a block may hold only a few rows of each. So the rows
of many blocks are pooled first.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from pca_tasks.core import buffers
from pca_tasks.core.arrays import Cells, Floats, Ints
from pca_tasks.core.groups import EVERYONE, Key
from pca_tasks.sources.arrow import bytes_of
from pca_tasks.sources.blocks import Block, joined
from pca_tasks.sources.groups import Grouping, KnownKeys, group_rows
from pca_tasks.sources.roles import Roles

_ROWS_OF_A_GROUP = 1536
_CELLS = (8_000_000, 40_000_000)  # the fewest and the most
_ROW_CELLS = 12  # for a row's id, draw, key and place, and their sorted copies
_CARRIED_BYTES = 32 << 20  # as kept text may be long


class Share(NamedTuple):
    """Some rows of one group."""

    key: Key
    span: slice | None  # among the rows of all their pool's shares; None if they are not grouped
    block: Block


@dataclass(frozen=True, eq=False)
class Pool:
    """Consecutive rows. Their numbers last only until the next pool is asked for."""

    _rows: Block
    _grouping: Grouping | None = None

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def carried(self) -> list[pa.Array]:
        return self._rows.carried

    @property
    def sizes(self) -> dict[Key, int]:
        if not (grouping := self._grouping):
            return {EVERYONE: len(self)}
        return dict(zip(grouping.keys, np.diff([0, *grouping.ends]).tolist(), strict=True))

    def shares(self) -> Iterator[Share]:
        """Group after group, each in input order. A large group comes in several shares."""
        rows = self._rows
        if not self._grouping:
            yield Share(EVERYONE, None, rows)
            return
        keys, order, ends = self._grouping
        # The numbers wait for their turn, so that they are still in the cache when they are used.
        labels, step = replace(rows, numbers=rows.numbers[:, :0]).take(order), rows.roles.block_rows
        for key, (first, end) in zip(keys, pairwise([0, *ends]), strict=True):
            for start in range(first, end, step):
                stop = min(start + step, end)
                block = labels.between(start, stop)
                block.numbers = rows.numbers.take(order[start:stop], axis=0)
                yield Share(key, slice(start, stop), block.arranged())

    def places(self) -> Ints:
        """Where each of the grouped rows comes among the rows of all the shares."""
        assert self._grouping
        places = np.empty(len(self), np.int64)
        places[self._grouping.order] = np.arange(len(self))
        return places


def pool_rows(roles: Roles, n_results: int = 0) -> int:
    """The most rows in a pool, which leaves room for `n_results` numbers beside each."""
    row, (fewest, most) = _row_cells(roles), _CELLS
    cells = min(max(_ROWS_OF_A_GROUP * roles.mixed_groups * row, fewest), most)
    return cells // (row + n_results)


def pool_bytes(roles: Roles, n_rows: int, has_text: bool) -> int:
    """What a pool and its results take of an input of `n_rows`, which is 0 where unknown."""
    full = pool_rows(roles) * _row_cells(roles)
    # The scores and the standardized rows are each as wide as the features, at most.
    numbers = 8 * min(full, 3 * n_rows * _row_cells(roles) or full)
    return numbers + 3 * _CARRIED_BYTES * has_text  # as read, joined and sorted


def _row_cells(roles: Roles) -> int:
    return len(roles.numbers) + 2 * len(roles.carried) + _ROW_CELLS


def pooled(
    blocks: Iterable[Block], known: KnownKeys | None = None, n_results: int = 0
) -> Iterator[Pool]:
    """Grouped blocks need their carried columns. Any other block is a pool by itself."""
    matrix: Floats = np.empty((0, 0))
    held: list[Block] = []
    n_rows = n_bytes = 0
    for block in blocks:
        if not block.roles.group_by:
            yield Pool(block)
            continue
        if held and (n_rows + len(block) > len(matrix) or n_bytes >= _CARRIED_BYTES):
            yield _pool(held, matrix[:n_rows], known)
            held, n_rows, n_bytes = [], 0, 0
        if len(block) > len(matrix):
            _grouping(block, None)  # refuses an id as the key, before a whole pool is read
            # Row-major, since a group's rows are picked from all over it.
            shape = max(pool_rows(block.roles, n_results), len(block)), block.numbers.shape[1]
            matrix = buffers.empty(shape, "C")
        place = matrix[n_rows : n_rows + len(block)]
        place[...] = _compact(block.numbers)
        held.append(replace(block, numbers=place))
        n_rows, n_bytes = n_rows + len(block), n_bytes + sum(map(bytes_of, block.carried))
    if held:
        yield _pool(held, matrix[:n_rows], known)


def _compact(numbers: Cells) -> Cells:
    """Columns that lie far apart push each other out of the cache as they are transposed."""
    if numbers.flags.forc:
        return numbers
    np.copyto(compact := buffers.empty_like(numbers), numbers)
    return compact


def _pool(blocks: list[Block], numbers: Floats, known: KnownKeys | None) -> Pool:
    rows = joined(blocks, carry=True, numbers=numbers)
    return Pool(rows, _grouping(rows, known))


def _grouping(rows: Block, known: KnownKeys | None) -> Grouping:
    by = rows.roles.group_by
    return group_rows(list(map(rows.column, by)), by, known)
