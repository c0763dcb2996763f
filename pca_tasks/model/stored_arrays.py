"""Arrays in a model's JSON: nested lists, or for large ones their bytes in base64."""

from base64 import b64decode, b64encode
from collections.abc import Mapping
from typing import Any

import numpy as np

from pca_tasks.core.arrays import Floats

# As text a number takes about 60 bytes of memory on its way in or out, and as bytes 11.
_LISTED_UP_TO = 100_000


def with_stored_arrays(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: _as_bytes(of) if isinstance(of, np.ndarray) and of.size > _LISTED_UP_TO else of
        for name, of in fields.items()
    }


def stored_shape(stored: Any) -> tuple[int, ...]:
    return tuple(stored["shape"]) if isinstance(stored, dict) else np.shape(stored)


def loaded_array(stored: Any, name: str, shape: tuple[int, ...]) -> Floats:
    if isinstance(stored, dict):
        runs = [np.frombuffer(b64decode(run), "<f8") for run in stored["float64"]]
        stored = np.concatenate(runs).reshape(stored["shape"])
    array = np.asarray(stored, dtype=np.float64)
    if array.shape != shape or not np.isfinite(array).all():
        raise ValueError(f"{name} should hold {' x '.join(map(str, shape))} finite numbers")
    return array


def _as_bytes(array: Floats) -> dict[str, Any]:
    cells = np.ascontiguousarray(array, "<f8").ravel()
    runs = np.split(cells, range(_LISTED_UP_TO, len(cells), _LISTED_UP_TO))
    return {"shape": array.shape, "float64": [b64encode(run.data).decode() for run in runs]}
