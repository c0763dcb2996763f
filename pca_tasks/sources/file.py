"""One input file, local or remote."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import pyarrow as pa

from pca_tasks.core.batching import pack
from pca_tasks.errors import InputError, redact
from pca_tasks.storage.locations import base_name, changed, storage_errors
from pca_tasks.storage.store import Entry
from pca_tasks.storage.stores import store_of

Keys = tuple[tuple[str, str | None], ...]

_FILES_PER_TURN = 32
_MOST_THREADS = 3  # more would only wait for the interpreter's lock


@dataclass(frozen=True)
class File:
    location: str  # an absolute path or a URL
    size: int
    identity: str | None  # changes whenever the content may have; None where that is unknown
    keys: Keys = ()  # from Hive partition folders

    @classmethod
    def at(cls, location: str, entry: Entry | None = None, keys: Keys = ()) -> File:
        """The file as it is now. Its entry in a listing may save a request."""
        if entry is None or entry.size is None:
            entry = store_of(location).entry(location)
        if entry.size is None:
            raise InputError(f"Cannot read {location}: its size is unknown. Download it first.")
        return cls(location, entry.size, entry.identity, keys)

    def __str__(self) -> str:
        return redact(self.location)

    @cached_property
    def name(self) -> str:
        """The last part of the path, whose suffixes say what the file is."""
        return base_name(self.location)

    @property
    def is_remote(self) -> bool:
        return store_of(self.location).is_remote

    def changed(self) -> InputError:
        return changed(self.location)

    def open(self) -> pa.NativeFile:
        """A seekable stream. Each read of a remote file is one request, so read in large runs."""
        return store_of(self.location).open(self.location, self.size)


def for_each[T](files: Sequence[File], look: Callable[[File], T], threads: int = 1) -> list[T]:
    """Look at each file; at many at once where that means waiting for a network.

    Local files share `threads`, which pays only if `look` spends its time outside Python.
    """

    def explained(file: File) -> T:
        with storage_errors("read", file.location):
            return look(file)

    if remote := next((file for file in files if file.is_remote), None):
        return store_of(remote.location).each(explained, files)
    if threads == 1 or len(files) <= _FILES_PER_TURN:
        return list(map(explained, files))
    turns = pack(files, lambda _: 1, _FILES_PER_TURN)
    with ThreadPoolExecutor(min(threads, _MOST_THREADS)) as pool:
        return list(chain.from_iterable(pool.map(lambda turn: [*map(explained, turn)], turns)))
