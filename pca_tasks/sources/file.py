"""One input file, local or remote."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import pyarrow as pa

from pca_tasks.errors import InputError, redact
from pca_tasks.storage.locations import base_name, changed
from pca_tasks.storage.store import Entry
from pca_tasks.storage.stores import store_of

T = TypeVar("T")

Keys = tuple[tuple[str, str | None], ...]


@dataclass(frozen=True)
class File:
    location: str  # an absolute path or a URL
    size: int
    identity: str | None  # changes whenever the content may have; None where that is unknown
    keys: Keys = ()  # from Hive partition folders

    @classmethod
    def at(cls, location: str, entry: Entry | None = None, keys: Keys = ()) -> "File":
        """The file as it is now. Its entry in a listing may save a request."""
        if entry is None or entry.size is None:
            entry = store_of(location).entry(location)
        if entry.size is None:
            raise InputError(f"Cannot read {location}: its size is unknown. Download it first.")
        return cls(location, entry.size, entry.identity, keys)

    def __str__(self) -> str:
        return redact(self.location)

    @property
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


def for_each(files: Sequence[File], look: Callable[[File], T]) -> list[T]:
    """Look at each file; at many at once where that means waiting for a network."""
    stores = {store_of(file.location) for file in files}
    return max(stores, key=lambda store: store.is_remote).each(look, files) if files else []
