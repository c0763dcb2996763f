"""All that the product asks of a place that holds files."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, suppress
from datetime import datetime
from typing import ClassVar, NamedTuple

import pyarrow as pa

from pca_tasks.storage.locations import AbsentError, join

LOCK = ".lock"


class Entry(NamedTuple):
    is_folder: bool
    is_link: bool = False
    size: int | None = None  # None where a listing does not say
    identity: str | None = None  # changes whenever the content may have; None if that is unknown


Listing = dict[str, Entry]
# From a file's content, or None if there is none, to its new content, or None to leave it.
Change = Callable[[bytes | None], bytes | None]


class Store(ABC):
    """Methods take absolute locations. Only `AbsentError` means that something is not there."""

    is_remote: ClassVar[bool]

    @abstractmethod
    def entry(self, location: str) -> Entry: ...

    @abstractmethod
    def listings(self, folder: str, deep: bool = False) -> dict[str, Listing]:
        """What a folder holds, if it exists. `deep` adds the folders below, where they are free."""

    @abstractmethod
    def real(self, location: str) -> str:
        """The location with no link in it."""

    @abstractmethod
    def parent(self, location: str) -> str | None:
        """The folder above, or None at the top of what can be looked into."""

    @abstractmethod
    def read(self, location: str) -> bytes: ...

    @abstractmethod
    def open(self, location: str, size: int) -> pa.NativeFile:
        """A seekable stream. Its reads need `storage_errors` around them."""

    @abstractmethod
    def write(self, location: str, content: bytes, durable: bool = False) -> None:
        """Write a whole file, so that readers never see a part of it."""

    @abstractmethod
    def create(self, location: str) -> AbstractContextManager[pa.NativeFile]:
        """A stream into a new file. Its writes need `storage_errors` around them."""

    @abstractmethod
    def update(self, folder: str, name: str, change: Change) -> None:
        """Change a file durably, with no other update between the reading and the writing."""

    @abstractmethod
    def link(self, folder: str, name: str, target: Callable[[], str]) -> None:
        """Point a link at a path within the folder, if there are links here."""

    @abstractmethod
    def make_folder(self, folder: str) -> None: ...

    @abstractmethod
    def remove_file(self, location: str) -> None: ...

    @abstractmethod
    def remove_if_empty(self, folder: str) -> None: ...

    @abstractmethod
    def syncing(self, folder: str) -> AbstractContextManager[Callable[[], None]]:
        """Force a folder's files to disk as they grow. The function waits until all are there."""

    @abstractmethod
    def claim(self, marker: str) -> AbstractContextManager[object]:
        """Make a file that shows a live process at work, while the block runs."""

    @abstractmethod
    def may_be_claimed(self, marker: str, since: datetime) -> bool:
        """Whether the process that began at this time may still hold its claim."""

    @abstractmethod
    def guarding_claims(self, folder: str) -> AbstractContextManager[object]:
        """While this runs, no folder that is about to be claimed can pass for an abandoned one."""

    @abstractmethod
    def each[T, R](self, function: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """Map a function that uses this store; over many items at once if it waits on a network."""

    def look(self, location: str) -> Entry | None:
        with suppress(AbsentError):
            return self.entry(location)
        return None

    def exists(self, location: str) -> bool:
        return self.look(location) is not None

    def is_folder(self, location: str) -> bool:
        entry = self.look(location)
        return entry is not None and entry.is_folder

    def names(self, folder: str) -> list[str]:
        return sorted(self.listings(folder)[folder])

    def read_if_there(self, location: str) -> bytes | None:
        with suppress(AbsentError):
            return self.read(location)
        return None

    def remove(self, folder: str, names: Iterable[str]) -> None:
        """Delete those of these files and folders that are in the folder, in this order."""
        self._remove(folder, names, self.listings(folder, deep=True))

    def _remove(self, folder: str, names: Iterable[str], listings: dict[str, Listing]) -> None:
        for name in filter(listings[folder].__contains__, names):
            entry, location = listings[folder][name], join(folder, name)
            if entry.is_folder and not entry.is_link:
                below = listings if location in listings else self.listings(location)
                self._remove(location, below[location], below)
                self.remove_if_empty(location)
            else:
                with suppress(AbsentError):
                    self.remove_file(location)
