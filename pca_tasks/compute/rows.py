"""The rows that one task reads, in blocks large enough to be worth the arithmetic's set-up."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from pca_tasks.sources.blocks import Block, joined
from pca_tasks.sources.dataset import Part

_SMALL_CELLS = 1 << 16
_JOINED_CELLS = 1 << 18


class Stopped(Exception):
    """Ends a task whose pass has failed or been cancelled."""


@dataclass(frozen=True)
class Rows:
    parts: Sequence[Part]
    stop: threading.Event | None = None
    # The rows, before filters, of each part that has been read, by its number.
    lengths: dict[int, int] = field(default_factory=dict)

    def blocks(self, carry: bool = False) -> Iterator[Block]:
        """Blocks that are not empty. Grouped ones always have their carried columns."""
        roles = self.parts[0].reader.binding.roles
        carry = carry or bool(roles.group_by)
        # Each group gets only its share of a block.
        least = roles.block_rows * len(roles.numbers) // 2 if roles.group_by else _SMALL_CELLS
        small: list[Block] = []
        n_cells = 0
        for block in self._as_read(carry):
            is_small = block.numbers.size < least
            if small and (not is_small or n_cells >= max(_JOINED_CELLS, least)):
                yield joined(small, carry)
                small, n_cells = [], 0
            if is_small:
                small.append(block)
                n_cells += block.numbers.size
            else:
                yield block
        if small:
            yield joined(small, carry)

    def _as_read(self, carry: bool) -> Iterator[Block]:
        for part in self.parts:
            random = np.random.default_rng(part.seed)
            for block in part.blocks(carry):
                if self.stop and self.stop.is_set():
                    raise Stopped
                self.lengths[part.number] = block.end
                if len(block):
                    yield block.drawn(part.number, random.random(len(block)))
