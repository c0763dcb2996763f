"""Tallies of the input's files, saved so that a refit reads only what changed.

An entry is each group's tally of one file, or of several small ones. The index says which files
each entry covers, and holds the row samples. It is all a cache: what is missing or damaged is
computed again.
"""

import hashlib
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from pca_tasks.core.sample import Sample
from pca_tasks.core.tally import Tally
from pca_tasks.storage.locations import AbsentError
from pca_tasks.storage.stores import store_of
from pca_tasks.store.packing import pack, unpack

_INDEX = "index"
_OURS = re.compile(r"[0-9a-f]{32}(\..*draft)?|index\..*draft")


@dataclass(frozen=True, eq=False)
class Contents:
    entries: list[list[int]]  # the keys of each entry's files
    samples: dict[str, Sample]  # by group; their column `file` holds those keys


def file_key(*facts: object) -> int:
    """A positive 63-bit hash."""
    return int.from_bytes(hashlib.blake2b(repr(facts).encode(), digest_size=8).digest()) >> 1


def entry_name(keys: Sequence[int]) -> str:
    return hashlib.blake2b(repr(list(keys)).encode(), digest_size=16).hexdigest()


@dataclass(frozen=True)
class Summaries:
    """The saved summaries of one output folder. Workers load and save entries directly."""

    output: str

    def open(self) -> Contents | None:
        store_of(self.output).make_folder(self._folder)
        index = self._load(_INDEX)
        return index if isinstance(index, Contents) else None

    def load(self, keys: Sequence[int]) -> dict[str, Tally] | None:
        tallies = self._load(entry_name(keys))
        return tallies if isinstance(tallies, dict) else None

    def save(self, keys: Sequence[int], tallies: dict[str, Tally]) -> None:
        self._save(entry_name(keys), tallies)

    def commit(self, index: Contents) -> None:
        """Save the index, and remove the entries that it does not use."""
        self._save(_INDEX, index)
        store, used = store_of(self.output), set(map(entry_name, index.entries))
        unused = set(store.names(self._folder)) - used
        if ours := list(filter(_OURS.fullmatch, unused)):
            store.remove(self._folder, ours)

    @property
    def _folder(self) -> str:
        return f"{self.output}/summaries"

    def _load(self, name: str) -> object:
        content = store_of(self.output).read_if_there(f"{self._folder}/{name}")
        return unpack(content, extra=[Contents]) if content else None

    def _save(self, name: str, value: object) -> None:
        # Another run that is pruning may take the draft away, which only costs a later read.
        with suppress(AbsentError):
            store_of(self.output).write(f"{self._folder}/{name}", pack(value))
