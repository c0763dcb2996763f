"""From paths, folders and globs to the files that they stand for."""

import glob
import os
import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Any
from urllib.parse import unquote

from pca_tasks.errors import InputError, listing
from pca_tasks.sources.file import File
from pca_tasks.storage.documents import read_document
from pca_tasks.storage.locations import (
    EXPORT_LEDGER,
    OUTPUT_MARKER,
    filesystem,
    is_url,
    storage_errors,
)

_NOT_DATA = re.compile(r"(readme\b.*|licen[sc]e)\.txt|readme|licen[sc]e", re.IGNORECASE)
# The files of these table formats do not say which of their rows are current.
_TABLE_LOGS = re.compile(
    r"(?:^|/)(?:(?P<Delta>_delta_log/)|(?P<Hudi>\.hoodie/)|(?P<Iceberg>metadata/.*metadata\.json$))"
)
_NULL_KEY = "__HIVE_DEFAULT_PARTITION__"

Entries = dict[str, dict[str, Any]]


def find_files(
    locations: Sequence[str], is_table: Callable[[File], bool]
) -> tuple[list[File], list[str]]:
    """The files in name order, each once, and notes on those that were passed over."""
    found: list[File] = []
    skipped, links = [], []
    for location in locations:
        with storage_errors("read", location):
            candidates = list(_candidates(location))
        tables = []
        for file, named in candidates:
            name = posixpath.basename(file.location)
            if named or (is_table(file) and not _NOT_DATA.fullmatch(name)):
                tables.append(replace(file, keys=_partition_keys(file.location)))
            else:
                skipped.append(name)
        if not tables:
            raise InputError(f"No Parquet or text tables match {location}. Check input.path.")
        found += tables
    notes = [f"Skipped files that are not tables: {listing(skipped)}."] if skipped else []
    once: dict[str, File] = {}
    for file in sorted(found, key=lambda file: file.location):
        target = file.location if file.is_remote else os.path.realpath(file.location)
        first = once.setdefault(target, file)
        if first.location != file.location:
            links.append(str(file))
    if links:
        notes.append(f"Skipped files that are also reached by another path: {listing(links)}.")
    return list(once.values()), notes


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
    elif is_url(location):
        matches = fs.glob(glob.escape(base) + path[len(base) :], detail=True)
    else:
        matches = {name: {} for name in _glob(base, path[len(base) :])}
    entries: Entries = {}
    for name, info in matches.items():
        if is_url(location):
            entries |= fs.find(name, detail=True) if info["type"] == "directory" else {name: info}
        else:
            entries |= {found: {} for found in _walk(name, ())}

    def located(name: str) -> str:
        return name.join(location.rsplit(path, 1)) if is_url(location) else name

    location, suffix = location.rstrip("/"), posixpath.splitext(path)[1]
    exported = cache(_exported)
    for name, info in entries.items():
        below = name[len(base) :].strip("/")
        if log := _TABLE_LOGS.search(below):
            raise InputError(
                f"{location} holds a table in {log.lastgroup} format, whose files also have "
                "deleted rows. List its current files in input.path, or pass it as a frame."
            )
        names = below.split("/")
        is_passed_over = any(map(_is_hidden, names)) or _is_our_output(fs, base, names)
        if name.endswith(".csv") and not is_url(location):
            is_passed_over |= posixpath.basename(name) in exported(posixpath.dirname(name))
        if not is_passed_over and not name.endswith("/"):
            yield File.at(located(name), info), name in matches and name.endswith(suffix or "/")


def _glob(base: str, pattern: str) -> list[str]:
    """Local matches, through the linked folders that fsspec would pass over without a word."""
    if "**" not in pattern:
        return glob.glob(glob.escape(base) + pattern, include_hidden=True)
    from fsspec.utils import glob_translate

    # The standard library would follow a link that leads back up for ever.
    form = glob_translate(pattern).removesuffix(r"\Z").removesuffix(r"\z")
    fits = re.compile(rf"{form}(?=/|\Z)").match
    found = (fits(name, len(base)) for name in _walk(base, ()))
    return list(dict.fromkeys(base + match[0] for match in found if match))


def _walk(path: str, above: tuple[str, ...]) -> Iterator[str]:
    """The files at or below a local path, through links. A folder that cannot be listed raises."""
    if not os.path.isdir(path):
        # A broken link is listed, so that it is an error. A pipe would block whoever opens it.
        if os.path.isfile(path) or not os.path.exists(path):
            yield path
    elif (target := os.path.realpath(path)) not in above:
        for name in sorted(os.listdir(path)):
            if not _is_hidden(name) or _TABLE_LOGS.match(f"{name}/"):
                yield from _walk(f"{path}/{name}", (*above, target))


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "_", "~$")) and "=" not in name


def _is_our_output(fs: Any, base: str, below: list[str]) -> bool:
    return any(
        name in ("runs", "latest", "summaries", "latest.json")
        and fs.exists(posixpath.join(base, *below[:depth], OUTPUT_MARKER))
        for depth, name in enumerate(below)
    )


def _exported(folder: str) -> set[str]:
    """The files that a CSV export wrote into a local folder, which may also hold data."""
    ledger = f"{folder}/{EXPORT_LEDGER}"
    return set(read_document(ledger)) if os.path.exists(ledger) else set()


def _partition_keys(location: str) -> tuple[tuple[str, str | None], ...]:
    pairs = (folder.split("=", 1) for folder in location.split("/")[:-1] if "=" in folder[1:])
    keys = {unquote(k).strip(): None if v == _NULL_KEY else unquote(v) for k, v in pairs}
    return tuple(keys.items())
