"""Arrays in a model's JSON: nested lists, or for large ones their bytes in base64."""

from base64 import b64decode, b64encode
from typing import Any

import numpy as np

from pca_tasks.core.arrays import Floats

# As text a number takes about 60 bytes of memory on its way in or out, and as bytes 11.
_LISTED_UP_TO = 1_000_000


def from_array(array: Floats | None) -> Any:
    if array is None or array.size <= _LISTED_UP_TO:
        return array
    return {"float64_rows": [b64encode(row.astype("<f8").data).decode() for row in array]}


def to_array(stored: Any, name: str, shape: tuple[int, ...]) -> Floats:
    if isinstance(stored, dict):
        stored = [np.frombuffer(b64decode(row), "<f8") for row in stored["float64_rows"]]
    array = np.array(stored, dtype=np.float64)
    if array.shape != shape or not np.isfinite(array).all():
        raise ValueError(f"{name} should hold {' x '.join(map(str, shape))} finite numbers")
    return array
