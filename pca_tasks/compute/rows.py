"""The rows that one task reads, in blocks large enough to be worth the arithmetic's set-up."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby

from pca_tasks.sources.arrow import bytes_of
from pca_tasks.sources.blocks import ROW_BITS, Block, joined
from pca_tasks.sources.dataset import Part
from pca_tasks.sources.groups import KnownKeys
from pca_tasks.sources.joining import drawn_blocks
from pca_tasks.sources.pools import Pool, pooled
from pca_tasks.sources.roles import Roles

_SMALL_BYTES = 512 << 10
_JOINED_BYTES = 2 << 20


class Stopped(Exception):
    """Ends a task whose pass has failed or been cancelled."""


@dataclass(frozen=True)
class Rows:
    parts: Sequence[Part]
    stop: threading.Event | None = None
    # The rows, before filters, of each part that has been read, by its number.
    lengths: dict[int, int] = field(default_factory=dict)

    @property
    def _roles(self) -> Roles:
        return self.parts[0].reader.binding.roles

    def blocks(self, carry: bool = False) -> Iterator[Block]:
        """Blocks that are not empty."""
        return _joined(self._from_anywhere(carry), carry)

    def pools(
        self, carry: bool = False, known: KnownKeys | None = None, n_results: int = 0
    ) -> Iterator[Pool]:
        """The same rows, ready to be taken apart by group."""
        return pooled(self.blocks(carry or bool(self._roles.group_by)), known, n_results)

    def _from_anywhere(self, carry: bool) -> Iterator[Block]:
        def origin(part: Part) -> tuple[object, bool]:
            return part.spill, part.spill is not None and part.number in part.spill

        for (_, is_spilled), alike in groupby(self.parts, origin):
            run = list(alike)
            spill, numbers = run[0].spill, [part.number for part in run]
            if spill is None:
                yield from self._decoded(run, carry)
            elif is_spilled:
                locate = partial(_locate, dict(zip(numbers, run, strict=True)))
                for block in spill.read(numbers, self._roles, locate, self.lengths):
                    self._heed_stop()
                    yield block
            else:
                # Joined first, so that thousands of small files are a few blocks to read back.
                yield from spill.write(
                    numbers, _joined(self._decoded(run, True), True), self.lengths
                )

    def _decoded(self, parts: Sequence[Part], carry: bool) -> Iterator[Block]:
        for block in drawn_blocks(parts, carry, self.lengths):
            self._heed_stop()
            if len(block):
                yield block

    def _heed_stop(self) -> None:
        if self.stop and self.stop.is_set():
            raise Stopped


def _joined(blocks: Iterator[Block], carry: bool) -> Iterator[Block]:
    small: list[Block] = []
    n_bytes = 0
    for block in blocks:
        size = block.numbers.nbytes + sum(map(bytes_of, block.carried))
        if small and (size >= _SMALL_BYTES or n_bytes >= _JOINED_BYTES):
            yield joined(small, carry)
            small, n_bytes = [], 0
        if size < _SMALL_BYTES:
            small.append(block)
            n_bytes += size
        else:
            yield block
    if small:
        yield joined(small, carry)


def _locate(parts: dict[int, Part], row_id: int) -> str:
    number, place = divmod(row_id, 1 << ROW_BITS)
    return parts[number].locate(place)
