"""One input file, local or remote."""

import io
import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

import pyarrow as pa

from pca_tasks.errors import InputError, redact
from pca_tasks.storage.locations import filesystem, is_url, storage_errors, without_query

T = TypeVar("T")

_REQUESTS_AT_ONCE = 16
_VERSION_KEYS = ("ETag", "etag", "VersionId", "generation", "md5Hash")


@dataclass(frozen=True)
class File:
    location: str  # an absolute path or a URL
    size: int
    identity: str | None  # changes whenever the content may have; None where that is unknown
    keys: tuple[tuple[str, str | None], ...] = ()  # from Hive partition folders

    @classmethod
    def at(cls, location: str, info: Mapping[str, Any] | None = None) -> "File":
        """The file as it is now. `info` is its entry in a remote listing, which saves a request."""
        with storage_errors("read", location):
            if not is_url(location):
                stat = os.stat(location)
                stamp = (stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino)
                return cls(location, stat.st_size, str(stamp))
            if info is None:
                fs, path = filesystem(location)
                info = fs.info(path)
        if info.get("size") is None:
            raise InputError(f"Cannot read {location}: its size is unknown. Download it first.")
        version = next((str(info[key]) for key in _VERSION_KEYS if info.get(key)), None)
        return cls(location, info["size"], version)

    def __str__(self) -> str:
        return redact(self.location)

    @property
    def name(self) -> str:
        """The last part of the path, whose suffixes say what the file is."""
        return os.path.basename(without_query(self.location))

    @property
    def is_remote(self) -> bool:
        return is_url(self.location)

    def changed(self) -> InputError:
        return InputError(f"{self} changed while it was being read. Run the job again.")

    def open(self) -> pa.NativeFile:
        """A seekable stream. Each read of a remote file is one request, so read in large runs."""
        if not self.is_remote:
            return pa.OSFile(self.location)
        return pa.PythonFile(_Ranges(self), mode="r")


class _Ranges(io.RawIOBase):
    """A remote file of known size. `fs.open` would ask the store about it again each time."""

    def __init__(self, file: File) -> None:
        self._file, self._position = file, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._file.size)[whence]
        return self._position

    def read(self, size: int = -1) -> bytes:
        start, total = self._position, self._file.size
        stop = total if size < 0 else min(start + size, total)
        if stop <= start:
            return b""
        fs, path = filesystem(self._file.location)
        content: bytes = fs.cat_file(path, start=start, end=stop)
        if len(content) == total:  # simple web servers ignore the range
            content = content[start:stop]
        if len(content) != stop - start:
            raise self._file.changed()
        self._position = stop
        return content


def for_each(files: Sequence[File], look: Callable[[File], T]) -> list[T]:
    """Look at each file; at many at once where that means waiting for a network."""
    if not any(file.is_remote for file in files):
        return list(map(look, files))
    pool = ThreadPoolExecutor(_REQUESTS_AT_ONCE)
    try:
        return list(pool.map(look, files))
    finally:
        pool.shutdown(cancel_futures=True)
