"""Decoded blocks kept on local disk, so that slow formats are decoded only once."""

import math
import mmap
import os
import shutil
import tempfile
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import islice
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa

from pca_tasks.features.spec import Locate
from pca_tasks.sources.arrow import from_numpy
from pca_tasks.sources.blocks import Block
from pca_tasks.sources.roles import Roles

# A mapping spares a copy but holds a descriptor, so it suits only the few large blocks.
_MAPPED_FROM = 1 << 19


class _Stored(NamedTuple):
    """Where a block is: its numbers in column-major order, then its ids and carried columns."""

    file: "_SpillFile"
    start: int
    shape: tuple[int, ...]
    carried_bytes: int
    end: int
    has_holes: bool


class _SpillFile(NamedTuple):
    stream: IO[bytes]
    lock: threading.Lock  # of its position

    def read(self, start: int, size: int) -> bytes:
        with self.lock:
            self.stream.seek(start)
            return self.stream.read(size)


class Spill:
    """Its files have no name, so nobody else can open them and even a kill leaves nothing."""

    def __init__(self, stack: ExitStack) -> None:
        self._stack = stack
        self._idle: list[_SpillFile] = []  # each writer takes its own, or they would wait in turn
        self._stored: dict[Hashable, list[_Stored]] = {}
        self._is_full = False

    def blocks(
        self, key: Hashable, decode: Callable[[], Iterator[Block]], roles: Roles
    ) -> Iterator[Block]:
        """The blocks of `decode`, from the disk if they have all been through here before."""
        if key in self._stored:
            for at, stored in enumerate(self._stored[key]):
                yield _read(stored, roles, partial(_locate, decode, at))
            return
        file: _SpillFile | None = None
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

    def _take_file(self) -> _SpillFile:
        with suppress(IndexError):
            return self._idle.pop()
        stream = self._stack.enter_context(tempfile.TemporaryFile(buffering=0))  # noqa: SIM115
        return _SpillFile(stream, threading.Lock())


@contextmanager
def open_spill(needed_bytes: int) -> Iterator[Spill | None]:
    """None if the rows would crowd the disk."""
    has_room = 0 < needed_bytes < shutil.disk_usage(tempfile.gettempdir()).free // 4
    with ExitStack() as stack:
        yield Spill(stack) if has_room else None


def _append(block: Block, file: _SpillFile) -> _Stored:
    # Each block is a stream of its own, because its dictionaries may differ from the last.
    sink, columns = pa.BufferOutputStream(), [from_numpy(block.ids), *block.carried]
    batch = pa.RecordBatch.from_arrays(columns, [""] * len(columns))
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    cells, carried = block.numbers.ravel(order="F"), sink.getvalue()
    with file.lock:
        start = file.stream.seek(0, os.SEEK_END)
        if file.stream.write(cells.data) + file.stream.write(carried) < cells.nbytes + carried.size:
            raise OSError("short write")
    return _Stored(file, start, block.numbers.shape, carried.size, block.end, block.has_holes)


def _read(stored: _Stored, roles: Roles, locate: Locate) -> Block:
    file, start, size = stored.file, stored.start, 8 * math.prod(stored.shape)
    cells: mmap.mmap | bytes
    if size >= _MAPPED_FROM:
        # A mapping for each block lets its pages leave memory with it.
        skip, descriptor = start % mmap.ALLOCATIONGRANULARITY, file.stream.fileno()
        cells = mmap.mmap(descriptor, skip + size, access=mmap.ACCESS_READ, offset=start - skip)
    else:
        cells, skip = file.read(start, size), 0
    numbers = np.ndarray(stored.shape, np.float64, cells, skip, order="F")
    (batch,) = pa.ipc.open_stream(file.read(start + size, stored.carried_bytes))
    ids = np.frombuffer(batch.column(0).buffers()[1] or b"", np.int64, len(batch))
    return Block(roles, numbers, batch.columns[1:], locate, ids, stored.end, stored.has_holes)


def _locate(decode: Callable[[], Iterator[Block]], block: int, row: int) -> str:
    return next(islice(decode(), block, None)).locate(row)
