"""Reductions: a value for each block of rows, and a way to merge two of them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Protocol

from pca_tasks.compute.rows import Rows
from pca_tasks.core.groups import Key
from pca_tasks.sources.blocks import Block
from pca_tasks.sources.pools import Pool


class Reduction[T](Protocol):
    """It must pickle. `merge` gets the values of neighbouring rows, in input order."""

    def chunk(self, block: Block, /) -> T: ...

    def merge(self, first: T, second: T, /) -> T: ...


@dataclass(frozen=True)
class ByGroup[T]:
    """Applies each group's own reduction to its rows, and passes over groups that have none."""

    reduction_of: Callable[[Key], Reduction[T] | None]

    def over(self, rows: Rows) -> dict[Key, T]:
        return reduce(self.merge, map(self.chunk, rows.pools()), {})

    def chunk(self, pool: Pool) -> dict[Key, T]:
        total: dict[Key, T] = {}
        for key, _, block in pool.shares():
            if reduction := self.reduction_of(key):
                value = reduction.chunk(block)
                total[key] = reduction.merge(total[key], value) if key in total else value
        return total

    def merge(self, first: Mapping[Key, T], second: Mapping[Key, T]) -> dict[Key, T]:
        merged = dict(first)
        for key, value in second.items():
            reduction = self.reduction_of(key) if key in first else None
            merged[key] = reduction.merge(first[key], value) if reduction else value
        return merged
