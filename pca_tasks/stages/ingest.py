"""The ingest stage: find the input, inspect it, and plan how to read it."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from pca_tasks.config import ComputeConfig, ReadConfig, ReportConfig, TransformConfig
from pca_tasks.errors import counted
from pca_tasks.model import Model
from pca_tasks.progress import listener
from pca_tasks.sources.dataset import Dataset
from pca_tasks.sources.planning import ReadRequest, plan


def ingest(
    data: Any,
    settings: ReadConfig = ReadConfig(),
    *,
    transform: TransformConfig = TransformConfig(),
    model: Model | None = None,
    report: ReportConfig = ReportConfig(),
    carry: Sequence[str] = (),
    compute: ComputeConfig = ComputeConfig(),
    as_of: datetime | None = None,
) -> Dataset:
    """Plan the reading of paths, URLs, a pandas or Dask frame, or any Arrow data.

    With a `model`, the input is read as its fit's was, for scoring. The label and colour of
    `report`, and any columns in `carry`, are read beside the kept ones.
    """
    request = ReadRequest(settings, transform, report, carry, compute, as_of or datetime.now(UTC))
    dataset = plan(data, request, model.spec if model else None)
    listener().note(f"Found {counted(len(dataset.features), 'feature')} in {dataset.name}.")
    return dataset
