"""The rows that one task reads, in blocks large enough to be worth the arithmetic's set-up."""

import threading
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from pca_tasks.core.arrays import Floats, Ints
from pca_tasks.sources.blocks import Block
from pca_tasks.sources.dataset import Part

_SMALL_CELLS = 1 << 16
_JOINED_CELLS = 1 << 18


class Stopped(Exception):
    """Ends a task whose pass has failed or been cancelled."""


class Draws(NamedTuple):
    """For sampling a block's rows. A row draws the same whenever its file is read."""

    chance: Floats  # uniform
    seed: Ints  # of the row's file


@dataclass(frozen=True)
class Rows:
    parts: Sequence[Part]
    stop: threading.Event | None = None

    def blocks(self, carry: bool = False) -> Iterator[tuple[Block, Draws]]:
        small: list[tuple[Block, Draws]] = []
        n_cells = 0
        for block, draws in self._as_read(carry):
            is_small = block.numbers.size < _SMALL_CELLS
            if small and (not is_small or n_cells >= _JOINED_CELLS):
                yield _joined(small, carry)
                small, n_cells = [], 0
            if is_small:
                small.append((block, draws))
                n_cells += block.numbers.size
            else:
                yield block, draws
        if small:
            yield _joined(small, carry)

    def _as_read(self, carry: bool) -> Iterator[tuple[Block, Draws]]:
        for part in self.parts:
            random = np.random.default_rng(part.seed)
            for block in part.blocks(carry):
                if self.stop and self.stop.is_set():
                    raise Stopped
                n_rows = len(block.numbers)
                yield block, Draws(random.random(n_rows), np.full(n_rows, part.seed[0]))


def _joined(pairs: Sequence[tuple[Block, Draws]], carry: bool) -> tuple[Block, Draws]:
    if len(pairs) == 1:
        return pairs[0]
    blocks, draws = zip(*pairs, strict=True)
    starts = list(accumulate((len(block.numbers) for block in blocks), initial=0))
    locators = [block.locate for block in blocks]

    def locate(row: int) -> str:
        at = bisect_right(starts, row) - 1
        return str(locators[at](row - starts[at]))

    numbers = np.empty((starts[-1], blocks[0].numbers.shape[1]), order="F")
    np.concatenate([block.numbers for block in blocks], out=numbers)
    # Chunks keep their own dictionaries, whose union might not fit the index type.
    columns = zip(*(block.carried for block in blocks), strict=True) if carry else ()
    carried = list(map(pa.chunked_array, columns))
    together = Draws(*map(np.concatenate, zip(*draws, strict=True)))
    return Block(blocks[0].roles, numbers, carried, locate), together
