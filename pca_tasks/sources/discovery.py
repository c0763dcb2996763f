"""From what the user passed to the tables that it stands for."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import pyarrow as pa

from pca_tasks.config import ReadConfig
from pca_tasks.errors import InputError, listing, redact
from pca_tasks.sources.file import File
from pca_tasks.sources.filters import Condition
from pca_tasks.sources.formats import delta, frames, streams
from pca_tasks.sources.formats.registry import inspect_files, is_table
from pca_tasks.sources.listing import find_files
from pca_tasks.sources.table import Table
from pca_tasks.storage.locations import absolute


@dataclass(frozen=True, eq=False)
class Discovery:
    name: str  # for messages
    tables: Sequence[tuple[File | None, Table]]
    notes: Sequence[str] = ()
    table_versions: dict[str, int] = field(default_factory=dict)  # of lake tables, by location


def discover(
    data: Any,
    settings: ReadConfig,
    conditions: Sequence[Condition],
    as_of: datetime | None = None,
    threads: int = 1,
) -> Discovery:
    """Find and inspect the tables. Files that the conditions rule out by their keys stay shut."""
    if frames.is_frame(data):
        table = frames.inspect(data)
        may_be_spent = not table.pieces and not frames.is_pandas(data) and streams.is_stream(data)
        name = "The stream, which can be read only once," if may_be_spent else frames.LABEL
        return Discovery(name, [(None, table)])
    locations = _locations(data)
    name = redact(locations[0] if len(locations) == 1 else listing(locations, 3))
    lakes = [location for location in locations if delta.is_delta(location)]
    # A window dates the rows itself, and a day's rows often arrive after the day.
    snapshots = [
        delta.open_snapshot(location, None if settings.window else as_of)
        for location in dict.fromkeys(location.rstrip("/") for location in lakes)
    ]
    found, notes = find_files([at for at in locations if at not in lakes], is_table)
    files = _passing(found, conditions)
    tables = list(zip(files, inspect_files(files, settings, threads), strict=True))
    for snapshot in snapshots:
        tables += snapshot.inspect(_passing(snapshot.files, conditions))
        notes += snapshot.notes
    if not tables and (found or any(snapshot.files for snapshot in snapshots)):
        raise InputError(f"No partition of {name} passes input.filters and input.window.")
    versions = {redact(snapshot.location): snapshot.version for snapshot in snapshots}
    return Discovery(name, tables, notes, versions)


def _locations(data: Any) -> list[str]:
    paths = data if isinstance(data, list | tuple) else [data]
    if not paths or not all(isinstance(path, str | os.PathLike) for path in paths):
        raise InputError(
            "Expected a path, a list of paths, a data frame or an Arrow stream, found "
            f"{type(data).__name__}. For a Polars LazyFrame, pass frame.collect_batches(), and "
            "for an ADBC cursor, cursor.fetch_arrow()."
        )
    return [absolute(os.fspath(path)) for path in paths]


def _passing(files: Sequence[File], conditions: Sequence[Condition]) -> list[File]:
    verdicts: dict[object, bool] = {}  # the files of a partition share one
    for file in files:
        if file.keys not in verdicts:
            verdicts[file.keys] = _passes_keys(file, conditions)
    return [file for file in files if verdicts[file.keys]]


def _passes_keys(file: File, conditions: Sequence[Condition]) -> bool:
    keys = {key.casefold(): value for key, value in file.keys}
    return all(
        condition.passes(pa.array([keys[name]], pa.string()), file)[0]
        for condition in conditions
        if (name := condition.column.casefold()) in keys
    )
