"""From paths, folders and globs to the files that they stand for."""

import glob
import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import unquote

from pca_tasks.errors import InputError, listing
from pca_tasks.locations import OUTPUT_MARKER, explained, filesystem, is_url
from pca_tasks.sources.file import File

_NOT_DATA = re.compile(r"(readme|licen[sc]e)\b", re.IGNORECASE)
_NULL_KEY = "__HIVE_DEFAULT_PARTITION__"

Entries = dict[str, dict[str, Any]]


def find_files(
    locations: Sequence[str], is_table: Callable[[File], bool]
) -> tuple[list[File], list[str]]:
    """The files in name order, each once, and notes on those that were passed over."""
    found: dict[str, File] = {}
    skipped = []
    for location in locations:
        with explained("read", location):
            candidates = list(_candidates(location))
        tables = {}
        for file, named in candidates:
            name = posixpath.basename(file.location)
            if named or (is_table(file) and not _NOT_DATA.match(name)):
                tables[file.location] = replace(file, keys=_partition_keys(file.location))
            else:
                skipped.append(name)
        if not tables:
            raise InputError(f"No Parquet or text tables match {location}. Check input.path.")
        found |= tables
    notes = [f"Skipped files that are not tables: {listing(skipped)}."] if skipped else []
    return [found[location] for location in sorted(found)], notes


def _candidates(location: str) -> Iterator[tuple[File, bool]]:
    """Each visible file under a location, and whether the user asked for it by name or suffix."""
    fs, path = filesystem(location)
    if fs.isfile(path):
        yield File.at(location), True
        return
    # What exists is taken literally, so that folders may have brackets in their names.
    base = path = path.rstrip("/")
    while glob.has_magic(base) and not fs.isdir(base):
        base = posixpath.dirname(base)
    if base == path:
        matches = {path: {"type": "directory"}} if fs.isdir(path) else {}
    else:
        matches = fs.glob(glob.escape(base) + path[len(base) :], detail=True)
    entries: Entries = {}
    for name, info in matches.items():
        entries |= _walk(fs, name) if info["type"] == "directory" else {name: info}

    def located(name: str) -> str:
        return location[: location.rindex(path)] + name if is_url(location) else name

    suffix = posixpath.splitext(path)[1]
    for name, info in entries.items():
        below = name[len(base) :].strip("/").split("/")
        if "_delta_log" in below:
            raise InputError(
                f"{location} is a Delta table, whose folder also holds deleted rows. "
                "List its current files in input.path, or pass it as a frame."
            )
        if not any(map(_is_hidden, below)) and not _is_our_output(fs, base, below):
            yield File.at(located(name), info), name in matches and name.endswith(suffix or "/")


def _walk(fs: Any, folder: str) -> Entries:
    entries: Entries = {}
    for name, info in fs.find(folder, detail=True).items():
        # `find` lists a link to a folder without following it.
        if info.get("islink") and fs.isdir(name):
            entries |= _walk(fs, name)
        elif not name.endswith("/"):
            entries[name] = info
    return entries


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "_", "~$")) and "=" not in name


def _is_our_output(fs: Any, base: str, below: list[str]) -> bool:
    return any(
        name in ("runs", "latest", "summaries", "latest.json")
        and fs.exists(posixpath.join(base, *below[:depth], OUTPUT_MARKER))
        for depth, name in enumerate(below)
    )


def _partition_keys(location: str) -> tuple[tuple[str, str | None], ...]:
    pairs = (folder.split("=", 1) for folder in location.split("/")[:-1] if "=" in folder[1:])
    keys = {unquote(key): None if value == _NULL_KEY else unquote(value) for key, value in pairs}
    return tuple(keys.items())
