"""Conversions between Arrow and NumPy or pandas.

Those with NumPy go through buffers because `pa.array`, `pa.scalar` and `Array.to_numpy` import
pandas, which would add a quarter of a second to every run.
"""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
lazy import dask
lazy import pandas as pd
lazy from dask.dataframe.utils import clear_known_categories

from pca_tasks.core.arrays import Bools, Cells, Floats, Ints
from pca_tasks.core.buffers import empty, widened

# From this length, NumPy copies a column faster than Arrow does, calls included.
_LONG_COLUMN = 8192
# For each byte of a validity bitmap, what to multiply its eight values by.
_IF_VALID = np.where(np.arange(256)[:, None] >> np.arange(8) & 1, 1, np.nan).astype(np.float32)

# Dask's settings are global, and changes that overlap would restore each other's values.
_dask_settings = threading.Lock()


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
    mask: Bools = to_floats(flags) == 1
    return mask


def to_integers(times: pa.Array) -> Ints:
    """The counts that dates or timestamps are stored as. Those of nulls are arbitrary."""
    size = times.type.byte_width
    counts = np.frombuffer(times.buffers()[1], f"i{size}", len(times), times.offset * size)
    return counts.astype(np.int64, copy=False)


def to_floats(array: pa.Array) -> Floats:
    """Numbers or booleans, with NaN for null. Read-only where Arrow's own memory will do."""
    return widened(to_cells(array))


def to_cells(array: pa.Array) -> Cells:
    """As `to_floats`, but float32 stays that."""
    if array.type not in (pa.float64(), pa.float32()):
        array = array.cast(pa.float64(), safe=False)
    cells = _stored_floats(array)
    if array.null_count:
        _copy_floats(array, cells := empty(cells.shape, "F", cells.dtype))
    return cells


def to_matrix(batch: pa.RecordBatch) -> Floats:
    """Integer and float columns as a column-major float64 matrix, with NaN for null."""
    return widened(_tensor(batch))


def copy_matrix(batch: pa.RecordBatch, out: NDArray[Any]) -> None:
    """Columns of float32 or float64 into a column-major matrix, with NaN for null."""
    if len(batch) < _LONG_COLUMN:
        out[...] = _tensor(batch)
        return
    for array, column in zip(batch.columns, out.T, strict=True):
        _copy_floats(array, column)


def _tensor(batch: pa.RecordBatch) -> NDArray[Any]:
    if not batch.num_rows or not batch.num_columns:
        return np.empty(batch.shape)
    return np.asarray(batch.to_tensor(null_to_nan=True, row_major=False).to_numpy())


def _stored_floats(array: pa.Array) -> NDArray[Any]:
    """Those of nulls are arbitrary."""
    size, data = array.type.byte_width, memoryview(array.buffers()[1] or b"").toreadonly()
    return np.frombuffer(data[array.offset * size :], f"f{size}", len(array))


def _copy_floats(array: pa.Array, out: NDArray[Any]) -> None:
    if not array.null_count:
        out[...] = _stored_floats(array)
        return
    # A product has no branch to mispredict, so it is several times as fast as choosing each value.
    skipped, start = divmod(array.offset, 8)
    bits = np.frombuffer(array.buffers()[0], np.uint8, (start + len(array) + 7) // 8, skipped)
    factors = _IF_VALID.astype(out.dtype).take(bits, axis=0).ravel()[start : start + len(array)]
    with np.errstate(invalid="ignore"):
        np.multiply(_stored_floats(array), factors, out=out)


def plain_type(kind: pa.DataType) -> pa.DataType:
    """Without the view types that Polars writes, at any depth.

    Arrow cannot take rows from them, and it measures and writes a slice of one with all the text
    that the slice was cut from.
    """
    if pa.types.is_string_view(kind):
        return pa.large_string()
    if pa.types.is_binary_view(kind):
        return pa.large_binary()
    if pa.types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, plain_type(kind.value_type), kind.ordered)
    fields = [f.with_type(plain_type(f.type)) for f in map(kind.field, range(kind.num_fields))]
    if pa.types.is_struct(kind):
        return pa.struct(fields)
    if pa.types.is_large_list(kind):
        return pa.large_list(*fields)
    if pa.types.is_fixed_size_list(kind):
        return pa.list_(*fields, kind.list_size)
    return pa.list_(*fields) if pa.types.is_list(kind) else kind


def bytes_of(array: pa.Array | pa.ChunkedArray) -> int:
    """Of these rows alone, without the categories or the text that they share with others."""
    kind = array.type
    if pa.types.is_primitive(kind):
        return len(array) * int(kind.bit_width) // 8
    if pa.types.is_dictionary(kind):
        return len(array) * int(kind.index_type.byte_width)
    return int(array.cast(plain_type(kind)).nbytes)


def taken(array: pa.Array | pa.ChunkedArray, rows: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(array.type) and isinstance(array, pa.ChunkedArray):
        return array.cast(pa.dictionary(pa.int32(), array.type.value_type)).take(rows)
    return array.cast(plain_type(array.type)).take(rows).cast(array.type)


def serialized(table: pa.Table) -> pa.Buffer:
    """An IPC stream of just these rows."""
    # Batches of a few rows would be slow to read. The dictionaries of several may not fit in one.
    if any(column.num_chunks > 16 for column in table.columns[:1]):
        with suppress(pa.ArrowException):
            table = table.combine_chunks()
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue()


def to_pandas(table: pa.Table, is_part: bool = False) -> Any:
    """A pandas frame. A part has the types of every other part, whichever of them have nulls."""
    # NumPy's integers and booleans have no null, and floats would round large identifiers.
    exact = {
        column.type: pd.ArrowDtype(column.type)
        for column in table.columns
        if (pa.types.is_integer(column.type) and (is_part or column.null_count))
        or (pa.types.is_boolean(column.type) and is_part)
    }
    return table.to_pandas(types_mapper=exact.get)


@contextmanager
def dask_meta(schema: pa.Schema) -> Iterator[Any]:
    """Describes a Dask frame whose partitions come from `to_pandas`. Make the frame inside."""
    # Dask would turn dates, decimals and lists into text.
    with _dask_settings, dask.config.set({"dataframe.convert-string": False}):
        yield clear_known_categories(to_pandas(schema.empty_table(), is_part=True))


def _bits(flags: NDArray[Any]) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))
