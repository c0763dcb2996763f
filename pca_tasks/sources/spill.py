"""Decoded blocks kept on local disk, so that slow formats are decoded only once."""

import math
import mmap
import os
import shutil
import tempfile
from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa

from pca_tasks.sources.blocks import Block
from pca_tasks.sources.roles import Roles

# A mapping spares a copy but holds a descriptor, so it suits only the few large blocks.
_MAPPED_FROM = 1 << 19


class _Stored(NamedTuple):
    """Where a block is: its numbers in column-major order, then its carried columns."""

    file: IO[bytes]
    start: int
    shape: tuple[int, ...]
    carried_bytes: int


class Spill:
    """Its files have no name, so nobody else can open them and even a kill leaves nothing."""

    def __init__(self, stack: ExitStack) -> None:
        self._stack = stack
        self._idle: list[IO[bytes]] = []  # each writer takes its own, or they would wait in turn
        self._stored: dict[Hashable, list[_Stored]] = {}
        self._is_full = False

    def blocks(
        self, key: Hashable, decode: Callable[[], Iterator[Block]], roles: Roles, label: str
    ) -> Iterator[Block]:
        """The blocks of `decode`, from the disk if they have all been through here before."""
        if key in self._stored:
            yield from (_read(stored, roles, label) for stored in self._stored[key])
            return
        file: IO[bytes] | None = None
        written = []
        for block in decode():
            if not self._is_full:
                try:
                    file = file or self._take_file()
                    written.append(_append(block, file))
                except OSError:
                    self._is_full = True  # which only means that the rest is decoded again
            yield block
        if file and not self._is_full:
            self._stored[key] = written
            self._idle.append(file)

    def _take_file(self) -> IO[bytes]:
        with suppress(IndexError):
            return self._idle.pop()
        return self._stack.enter_context(tempfile.TemporaryFile(buffering=0))


@contextmanager
def open_spill(needed_bytes: int) -> Iterator[Spill | None]:
    """None if the rows would crowd the disk."""
    has_room = 0 < needed_bytes < shutil.disk_usage(tempfile.gettempdir()).free // 4
    with ExitStack() as stack:
        yield Spill(stack) if has_room else None


def _append(block: Block, file: IO[bytes]) -> _Stored:
    # Each block is a stream of its own, because its dictionaries may differ from the last.
    sink = pa.BufferOutputStream()
    batch = pa.RecordBatch.from_arrays(block.carried, [""] * len(block.carried))
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    start, carried = file.tell(), sink.getvalue()
    cells = block.numbers.ravel(order="F")
    if os.writev(file.fileno(), [cells.data, carried]) < cells.nbytes + carried.size:
        raise OSError("short write")
    return _Stored(file, start, block.numbers.shape, carried.size)


def _read(stored: _Stored, roles: Roles, label: str) -> Block:
    descriptor, start, size = stored.file.fileno(), stored.start, 8 * math.prod(stored.shape)
    cells: mmap.mmap | bytes
    if size >= _MAPPED_FROM:
        # A mapping for each block lets its pages leave memory with it.
        skip = start % mmap.ALLOCATIONGRANULARITY
        cells = mmap.mmap(descriptor, skip + size, access=mmap.ACCESS_READ, offset=start - skip)
    else:
        cells, skip = os.pread(descriptor, size, start), 0
    numbers = np.ndarray(stored.shape, np.float64, cells, skip, order="F")
    (batch,) = pa.ipc.open_stream(os.pread(descriptor, stored.carried_bytes, start + size))
    return Block(roles, numbers, batch.columns, lambda _: label)
