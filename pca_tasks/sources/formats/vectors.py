"""Spark ML's vectors, which are stored as structs: dense values, or a size, indices and values."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from pca_tasks.core.arrays import Floats, Ints
from pca_tasks.errors import InputError
from pca_tasks.sources.arrow import to_floats

_FIELDS = {"type", "size", "indices", "values"}
_SPARSE = 0


def is_vector(arrow_type: pa.DataType) -> bool:
    if not pa.types.is_struct(arrow_type) or {field.name for field in arrow_type} != _FIELDS:
        return False
    values = getattr(arrow_type.field("values").type, "value_type", pa.null())
    return bool(pa.types.is_integer(arrow_type.field("type").type) and pa.types.is_floating(values))


def vector_lengths(vectors: pa.Array) -> Ints:
    """Zero for a null."""
    fields = _fields(vectors)
    is_sparse = to_floats(fields["type"]) == _SPARSE
    return np.where(is_sparse, _integers(fields["size"]), list_lengths(fields["values"]))


def to_dense(vectors: pa.Array, width: int, where: Callable[[int], str]) -> Floats:
    """Vectors of this length as rows. A null is a row of NaN."""
    fields = _fields(vectors)
    is_sparse, counts = to_floats(fields["type"]) == _SPARSE, list_lengths(fields["values"])
    values = to_floats(fields["values"].flatten())
    if not is_sparse.any() and counts.all():
        return values.reshape(-1, width)
    is_wrong = list_lengths(fields["indices"]) != counts * is_sparse
    rows = np.repeat(np.arange(len(vectors)), counts)
    places = np.arange(len(values)) - (np.cumsum(counts) - counts)[rows]
    if not is_wrong.any() and is_sparse[rows].any():
        places[is_sparse[rows]] = _integers(fields["indices"].flatten())
        is_wrong[rows[(places < 0) | (places >= width)]] = True
    if is_wrong.any():
        raise InputError(
            f"{where(int(is_wrong.argmax()))}: the vector's indices do not fit its size and "
            "values. Correct the cell, or list the column under input.exclude."
        )
    dense = np.zeros((len(vectors), width))
    dense[vector_lengths(vectors) == 0] = np.nan
    dense[rows, places] = values
    return dense


def _fields(vectors: pa.Array) -> dict[str, pa.Array]:
    return dict(zip((field.name for field in vectors.type), vectors.flatten(), strict=True))


def _integers(numbers: pa.Array) -> Ints:
    return np.nan_to_num(to_floats(numbers)).astype(np.int64)


def list_lengths(lists: pa.Array) -> Ints:
    """Zero for a null."""
    # pandas gives the indices no type where every vector is dense.
    return _integers(lists if pa.types.is_null(lists.type) else lists.value_lengths())
