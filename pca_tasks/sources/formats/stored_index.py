"""The index that pandas describes in an Arrow schema."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from pca_tasks.sources.arrow import from_numpy


def pandas_index(metadata: Mapping[bytes, bytes] | None) -> list[Any]:
    """The index that pandas stored: column names, or the description of a range."""
    if not metadata or b"pandas" not in metadata:
        return []
    # The entry comes first, and the rest describes every column at length.
    text = metadata[b"pandas"].decode(errors="replace")
    with suppress(ValueError, TypeError):
        rest = text.partition('"index_columns":')[2]
        return list(json.JSONDecoder().raw_decode(rest.lstrip())[0])
    return []


def range_index(entries: list[Any], schema: pa.Schema, n_rows: int) -> tuple[str, range] | None:
    """A named index of evenly spaced integers, which pandas describes and does not write."""
    with suppress(KeyError, TypeError, ValueError):
        (entry,) = entries
        name, values = entry["name"], range(entry["start"], entry["stop"], entry["step"])
        if name is not None and name not in schema.names and len(values) == n_rows:
            return str(name), values
    return None


def from_range(values: range) -> pa.Array:
    return from_numpy(np.arange(values.start, values.stop, values.step, dtype=np.int64))
