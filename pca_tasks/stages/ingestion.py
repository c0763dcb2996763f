"""The ingest stage: find the input, inspect it, and plan how to read it."""

import os
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from pca_tasks.config import ComputeConfig, ReadConfig
from pca_tasks.errors import InputError, counted, listing, redact
from pca_tasks.locations import absolute, explained
from pca_tasks.model import Model
from pca_tasks.progress import listener
from pca_tasks.sources import frames, parquet, text
from pca_tasks.sources.dataset import Dataset
from pca_tasks.sources.file import File, for_each
from pca_tasks.sources.filters import conditions
from pca_tasks.sources.listing import find_files
from pca_tasks.sources.markers import split_markers
from pca_tasks.sources.planning import passes_keys, plan
from pca_tasks.sources.table import Table


def ingest(
    data: Any,
    settings: ReadConfig = ReadConfig(),
    *,
    model: Model | None = None,
    carry: Sequence[str] = (),
    compute: ComputeConfig = ComputeConfig(),
    as_of: datetime | None = None,
) -> Dataset:
    """Plan the reading of paths, URLs, a pandas or Dask frame, or an Arrow table.

    With a `model`, its features are read, for scoring. `carry` names columns for the report.
    """
    if model:
        markers = (*settings.missing_values, *model.missing_values)
        settings = settings.model_copy(update={"missing_values": markers})
    tests = conditions(settings, as_of or datetime.now(UTC))
    tables: Sequence[tuple[File | None, Table]]
    notes: list[str] = []
    if frames.is_frame(data):
        name, tables = frames.LABEL, [(None, frames.inspect(data))]
    else:
        locations = _locations(data)
        name = redact(locations[0] if len(locations) == 1 else listing(locations, 3))
        files, notes = find_files(locations, _is_table)
        if not (files := [file for file in files if passes_keys(file, tests)]):
            raise InputError(f"No partition of {name} passes input.filters and input.window.")
        tables = list(zip(files, _inspect(files, settings), strict=True))
    weights = model.weights if model else None
    dataset = plan(name, tables, notes, tests, carry, settings, compute, model, weights)
    listener().note(f"Found {counted(len(dataset.features), 'feature')} in {name}.")
    return dataset


def _locations(data: Any) -> list[str]:
    paths = data if isinstance(data, list | tuple) else [data]
    if not paths or not all(isinstance(path, str | os.PathLike) for path in paths):
        raise InputError(
            "Expected a path, a list of paths, a pandas or Dask frame or an Arrow table, "
            f"found {type(data).__name__}."
        )
    return [absolute(os.fspath(path)) for path in paths]


def _is_table(file: File) -> bool:
    return text.is_text(file.location) or parquet.is_parquet(file)


def _inspect(files: Sequence[File], settings: ReadConfig) -> list[Table]:
    inspect_parquet = parquet.Inspector()
    inspect_text = text.Inspector(settings.csv, split_markers(settings.missing_values)[1])

    def inspect(file: File) -> Table:
        if not file.size:
            return Table((), (), 0, "empty")
        with explained("read", str(file)):
            if not text.is_text(file.location) and parquet.is_parquet(file, named=True):
                return inspect_parquet(file)
            return inspect_text(file)

    return for_each(files, inspect)
