"""Temporary files for rows that must wait on the local disk."""

import mmap
import os
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from pca_tasks.errors import PcaError

# A mapping spares a copy but holds a descriptor, so it suits only the few large reads.
_MAPPED_FROM = 1 << 19


class NoRoomError(PcaError):
    """The temporary folder failed, which would otherwise be laid on the input."""


class Extent(NamedTuple):
    start: int
    size: int


class ScratchFile:
    """It has no name, so nobody else can open it and even a kill leaves nothing."""

    def __init__(self) -> None:
        with _folder_errors():
            self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._lock = threading.Lock()  # of its position

    def close(self) -> None:
        self._file.close()

    def append(self, *buffers: Any) -> Extent:
        with self._lock:
            start = self._file.seek(0, os.SEEK_END)
            return Extent(start, sum(map(self._write, buffers)))

    def write_at(self, start: int, buffer: Any) -> None:
        with self._lock:
            self._file.seek(start)
            self._write(buffer)

    def read(self, extent: Extent) -> bytes:
        with self._lock, _folder_errors():
            self._file.seek(extent.start)
            return self._file.read(extent.size)

    def view(self, extent: Extent) -> memoryview:
        """As `read`, without the copy. Its pages leave memory when it is dropped."""
        if extent.size < _MAPPED_FROM:
            return memoryview(self.read(extent))
        skip = extent.start % mmap.ALLOCATIONGRANULARITY
        size, offset = skip + extent.size, extent.start - skip
        with _folder_errors():
            mapped = mmap.mmap(self._file.fileno(), size, access=mmap.ACCESS_READ, offset=offset)
        return memoryview(mapped)[skip:]

    def _write(self, buffer: Any) -> int:
        whole = rest = memoryview(buffer).cast("B")
        with _folder_errors():
            while rest:
                if not (n_written := self._file.write(rest)):
                    raise OSError("nothing more can be written")
                rest = rest[n_written:]
        return len(whole)


@contextmanager
def _folder_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise NoRoomError(
            f"Cannot keep rows in the temporary folder {tempfile.gettempdir()}: "
            f"{error.strerror or error}. Make room there, or set TMPDIR to another folder."
        ) from error
