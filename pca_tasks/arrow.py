"""Conversions between NumPy and Arrow.

They go through buffers because `pa.array`, `pa.scalar` and `Array.to_numpy` import pandas, which
would add a quarter of a second to every run.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pca_tasks.core.arrays import Bools, Floats


def from_numpy(values: NDArray[Any], valid: Bools | None = None) -> pa.Array:
    """Numbers or booleans, null where `valid` is false."""
    data = _bits(values) if values.dtype == bool else pa.py_buffer(np.ascontiguousarray(values))
    buffers = [None if valid is None else _bits(valid), data]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def from_strings(texts: Sequence[str | None]) -> pa.Array:
    encoded = [(text or "").encode() for text in texts]
    valid = _bits(np.array([text is not None for text in texts], dtype=bool))
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    buffers = [valid, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(texts), buffers)


def to_mask(flags: pa.Array) -> Bools:
    """A boolean array, with null as false."""
    numbers = pa.RecordBatch.from_arrays([flags.cast(pa.uint8())], names=["flag"])
    mask: Bools = to_matrix(numbers)[:, 0] == 1
    return mask


def to_matrix(batch: pa.RecordBatch) -> Floats:
    """Integer and float columns as a column-major float64 matrix, with NaN for null."""
    if not batch.num_rows or not batch.num_columns:
        return np.empty(batch.shape)
    tensor = batch.to_tensor(null_to_nan=True, row_major=False)
    return np.asarray(tensor.to_numpy(), dtype=np.float64)


def _bits(flags: NDArray[Any]) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))
