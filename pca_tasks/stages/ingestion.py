"""The ingest stage: find the input, inspect it, and plan how to read it."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from pca_tasks.config import ComputeConfig, ReadConfig
from pca_tasks.errors import counted
from pca_tasks.model import Model
from pca_tasks.progress import listener
from pca_tasks.sources.dataset import Dataset
from pca_tasks.sources.discovery import discover
from pca_tasks.sources.filters import conditions
from pca_tasks.sources.planning import plan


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
    found, weights = discover(data, settings, tests), model.weights if model else None
    dataset = plan(
        found.name, found.tables, found.notes, tests, carry, settings, compute, model, weights
    )
    listener().note(f"Found {counted(len(dataset.features), 'feature')} in {found.name}.")
    return dataset
