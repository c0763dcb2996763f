"""From paths, folders and globs to the files that they stand for."""

import fnmatch
import glob
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple
from urllib.parse import unquote

from pca_tasks.errors import InputError, listing
from pca_tasks.sources.file import File, Keys
from pca_tasks.sources.logged_tables import refuse_logged_tables
from pca_tasks.storage.documents import read_document
from pca_tasks.storage.locations import EXPORT_LEDGER, OUTPUT_MARKER, join, split
from pca_tasks.storage.store import Entry, Listing, Store
from pca_tasks.storage.stores import store_of

_NOT_DATA = re.compile(r"(readme\b.*|licen[sc]e)\.txt|readme|licen[sc]e", re.IGNORECASE)
_OUR_OUTPUT = {"runs", "latest", "summaries", "latest.json"}
_NULL_KEY = "__HIVE_DEFAULT_PARTITION__"


class _Found(NamedTuple):
    file: File
    real: str  # its location with no link in it
    is_named: bool  # whether the user asked for it by name or suffix


def find_files(
    locations: Sequence[str], is_table: Callable[[File], bool]
) -> tuple[list[File], list[str]]:
    """The files in name order, each once, and notes on those that were passed over."""
    found: list[_Found] = []
    skipped: dict[str, str] = {}
    links = []
    named: defaultdict[Store, set[str]] = defaultdict(set)  # the folders of single files
    for location in locations:
        search, tables = _Search(location), []
        for item in search.files():
            if item.is_named or (is_table(item.file) and not _NOT_DATA.fullmatch(item.file.name)):
                tables.append(item)
            else:
                skipped[item.real] = item.file.name
        if not tables:
            raise InputError(f"No Parquet or text tables match {location}. Check input.path.")
        folders = set(filter(None, (search.store.parent(item.real) for item in tables)))
        if search.visited:
            refuse_logged_tables(search.store, sorted(folders), search.visited)
        else:
            named[search.store] |= folders
        found += tables
    for store, folders in named.items():
        refuse_logged_tables(store, sorted(folders), {})
    notes = [f"Skipped files that are not tables: {listing(skipped.values())}."] if skipped else []
    once: dict[str, File] = {}
    for file, real, _ in sorted(found, key=lambda item: item.file.location):
        if once.setdefault(real, file).location != file.location:
            links.append(str(file))
    if links:
        notes.append(f"Skipped files that are also reached by another path: {listing(links)}.")
    return list(once.values()), notes


class _Search:
    """The visible files that one location stands for. Each folder is listed at most once."""

    def __init__(self, location: str) -> None:
        self.location, self.store = location, store_of(location)
        self.visited: dict[str, Listing] = {}  # by each folder's real location
        self._listings: dict[str, Listing] = {}
        self._suffix = posixpath.splitext(split(location).path)[1]

    def files(self) -> Iterator[_Found]:
        location, store = self.location, self.store
        entry = self._look(location)
        if entry and not entry.is_folder:
            scheme, path, rest = split(location)
            keys = _partition_keys(f"{scheme}{posixpath.dirname(path)}{rest}")
            yield _Found(File.at(location, entry, keys), store.real(location), True)
        elif entry or glob.has_magic(split(location).path):
            scheme, base, rest = split(location)
            base, pattern = base.rstrip("/") or "/", list[str]()
            # What exists is taken literally, so that folders may have brackets in their names.
            while not entry and glob.has_magic(base):
                base, last = posixpath.split(base)
                pattern.insert(0, last)
                entry = self._look(f"{scheme}{base}{rest}") if glob.has_magic(base) else None
            top = f"{scheme}{base}{rest}"
            yield from self._matches(top, pattern, [store.real(top)])

    def _look(self, location: str) -> Entry | None:
        try:
            return self.store.look(location)
        except InputError:
            # A server may refuse a pattern as a name, and still list what it matches.
            if glob.has_magic(split(location).path):
                return None
            raise

    def _matches(self, folder: str, pattern: list[str], route: list[str]) -> Iterator[_Found]:
        """The files at or below what matches in a folder. With no pattern left, everything does.

        `route` has the real location of each folder on the way, ending with this one.
        """
        first, rest = pattern[0] if pattern else "*", pattern[1:]
        entries = self._visible(folder, deep=first == "**" or not pattern)
        self.visited[route[-1]] = self._listings[folder]
        if first == "**" and rest:
            yield from self._matches(folder, rest, route)
            rest = pattern
        names = sorted(fnmatch.filter(entries, first))
        if rest and first != "**":
            self._list([join(folder, name) for name in names if entries[name].is_folder])
        keys = _partition_keys(folder)
        for name in names:
            entry, location = entries[name], join(folder, name)
            real = self.store.real(location) if entry.is_link else join(route[-1], name)
            if entry.is_folder:
                if real not in route:  # a link may lead back up
                    yield from self._matches(location, rest, [*route, real])
            elif not rest:
                is_named = bool(pattern and self._suffix) and name.endswith(self._suffix)
                yield _Found(File.at(location, entry, keys), real, is_named)

    def _list(self, folders: list[str], deep: bool = False) -> None:
        unlisted = [folder for folder in folders if folder not in self._listings]
        for listings in self.store.each(partial(self.store.listings, deep=deep), unlisted):
            self._listings |= listings

    def _visible(self, folder: str, deep: bool) -> dict[str, Entry]:
        self._list([folder], deep)
        entries, ours = self._listings[folder], set[str]()
        if OUTPUT_MARKER in entries:
            ours |= _OUR_OUTPUT
        if EXPORT_LEDGER in entries:  # the folder of a CSV export may also hold data
            ours |= read_document(join(folder, EXPORT_LEDGER)).keys()
        return {name: entries[name] for name in entries.keys() - ours if not _is_hidden(name)}


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "_", "~$")) and "=" not in name


def _partition_keys(folder: str) -> Keys:
    scheme, path, _ = split(folder)
    # A URL's host, which may carry a password, is no folder.
    names = path.split("/")[1 if scheme and "@" in path.partition("/")[0] else 0 :]
    pairs = (name.split("=", 1) for name in names if "=" in name[1:])
    keys = {unquote(k).strip(): None if v == _NULL_KEY else unquote(v) for k, v in pairs}
    return tuple(keys.items())
