"""From what the user passed to the tables that it stands for."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from pca_tasks.config import ReadConfig
from pca_tasks.errors import InputError, listing, redact
from pca_tasks.sources.file import File
from pca_tasks.sources.filters import Condition
from pca_tasks.sources.formats import frames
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


def discover(data: Any, settings: ReadConfig, conditions: Sequence[Condition]) -> Discovery:
    """Find and inspect the tables. Files that the conditions rule out by their keys stay shut."""
    if frames.is_frame(data):
        return Discovery(frames.LABEL, [(None, frames.inspect(data))])
    locations = _locations(data)
    name = redact(locations[0] if len(locations) == 1 else listing(locations, 3))
    files, notes = find_files(locations, is_table)
    if not (files := [file for file in files if _passes_keys(file, conditions)]):
        raise InputError(f"No partition of {name} passes input.filters and input.window.")
    return Discovery(name, list(zip(files, inspect_files(files, settings), strict=True)), notes)


def _locations(data: Any) -> list[str]:
    paths = data if isinstance(data, list | tuple) else [data]
    if not paths or not all(isinstance(path, str | os.PathLike) for path in paths):
        raise InputError(
            "Expected a path, a list of paths, a pandas or Dask frame or an Arrow table, "
            f"found {type(data).__name__}."
        )
    return [absolute(os.fspath(path)) for path in paths]


def _passes_keys(file: File, conditions: Sequence[Condition]) -> bool:
    keys = {key.casefold(): value for key, value in file.keys}
    return all(
        condition.passes(pa.array([keys[name]], pa.string()), file)[0]
        for condition in conditions
        if (name := condition.column.casefold()) in keys
    )
