"""The markers of `input.missing_values`, matched by value."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from pca_tasks.core.arrays import Floats

_NARROW: dict[pa.DataType, Any] = {pa.float32(): np.float32, pa.float16(): np.float16}


def split_markers(markers: Sequence[float | str]) -> tuple[tuple[float, ...], tuple[str, ...]]:
    """Missing markers that are numbers, and those that are words."""
    numbers, words = [], []
    for marker in markers:
        try:
            numbers.append(float(marker))
        except ValueError:
            words.append(str(marker))
    return tuple(numbers), tuple(words)


def as_stored(number: float, arrow_type: pa.DataType) -> float:
    """The number as a column of this type holds it: float32 has -999.9 as -999.9000244."""
    while hasattr(arrow_type, "value_type"):
        arrow_type = arrow_type.value_type
    with np.errstate(over="ignore"):
        stored = float(_NARROW.get(arrow_type, np.float64)(number))
    return stored if np.isfinite(stored) else number


def marker_rows(markers: Sequence[float], types: Sequence[pa.DataType]) -> Floats:
    """One row for each marker, with the value that stands for it in a column of each type."""
    # A float64 column may once have been float32. But 99999999 would then be 1e8, a likely value.
    inexact = [marker for marker in markers if marker % 1 or abs(marker) > 2**53]
    numbers = list({*markers, *(as_stored(marker, pa.float32()) for marker in inexact)})
    stored = {kind: [as_stored(number, kind) for number in numbers] for kind in set(types)}
    return np.array([stored[kind] for kind in types]).T


def blank_markers(values: Floats, rows: Floats) -> Floats:
    """NaN in place of the markers."""
    for row in rows:
        if (found := values == row).any():
            values = np.where(found, np.nan, values)
    return values
