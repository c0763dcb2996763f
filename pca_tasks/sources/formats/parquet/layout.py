"""Where a Parquet file's columns are, and what reading some of them involves."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa

from pca_tasks.sources.table import Column

_EXACT_IN_FLOAT32 = {pa.float32(), pa.float16(), pa.int8(), pa.uint8(), pa.int16(), pa.uint16()}


@dataclass(frozen=True, eq=False)
class ColumnLayout:
    """What files with the same schema share."""

    columns: tuple[Column, ...]
    first_leaf: tuple[int, ...]  # nested fields span several of Parquet's leaf columns

    @property
    def n_stored(self) -> int:
        """A further column is a range index."""
        return len(self.first_leaf) - 1

    @cached_property
    def row_bytes(self) -> int:
        return 8 * sum(column.width or 1 for column in self.columns)

    @cached_property
    def unbounded(self) -> frozenset[int]:
        """The columns whose cells may be large: text, and anything nested."""
        types = enumerate(column.type for column in self.columns)
        return frozenset(at for at, kind in types if not pa.types.is_primitive(kind))

    def leaves(self, positions: Sequence[int]) -> list[int]:
        first, stored = self.first_leaf, self.n_stored
        return [leaf for at in positions if at < stored for leaf in range(first[at], first[at + 1])]


@dataclass(frozen=True, eq=False)
class ColumnSet:
    """Some columns of a layout. What is worked out here serves all its files."""

    layout: ColumnLayout
    positions: tuple[int, ...]

    @cached_property
    def columns(self) -> list[Column]:
        return [self.layout.columns[at] for at in self.positions]

    @cached_property
    def leaves(self) -> list[int]:
        return self.layout.leaves(self.positions)

    @cached_property
    def width(self) -> int:
        return sum(column.width or 1 for column in self.columns)

    @cached_property
    def has_lists(self) -> bool:
        return any(column.width for column in self.columns)

    @cached_property
    def are_floats(self) -> bool:
        """Whether Arrow makes a matrix of them as they are."""
        types = [column.type for column in self.columns]
        return all(map(pa.types.is_float64, types)) or all(map(pa.types.is_float32, types))

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        """The smallest type that holds their numbers exactly."""
        types = {getattr(column.type, "value_type", column.type) for column in self.columns}
        return np.dtype(np.float32 if types <= _EXACT_IN_FLOAT32 else np.float64)

    def stripes(self, step: int) -> list[ColumnSet]:
        return _stripes(self, step)


@lru_cache(maxsize=16)
def select(layout: ColumnLayout, positions: tuple[int, ...]) -> ColumnSet:
    return ColumnSet(layout, positions)


@lru_cache(maxsize=4)
def _stripes(whole: ColumnSet, step: int) -> list[ColumnSet]:
    starts = range(0, len(whole.positions), step)
    return [ColumnSet(whole.layout, whole.positions[start : start + step]) for start in starts]


def first_leaves(types: Sequence[pa.DataType]) -> tuple[int, ...]:
    return tuple(accumulate(map(_count_leaves, types), initial=0))


def _count_leaves(arrow_type: pa.DataType) -> int:
    arrow_type = getattr(arrow_type, "storage_type", arrow_type)
    return sum(_count_leaves(arrow_type.field(i).type) for i in range(arrow_type.num_fields)) or 1
