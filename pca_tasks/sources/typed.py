"""Arrow types as column kinds, and Arrow columns as numbers."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
from pyarrow import types

from pca_tasks.arrow import to_matrix
from pca_tasks.core.arrays import Floats
from pca_tasks.errors import InputError
from pca_tasks.sources.table import Column, Kind

# Rows enough to see how long a column's lists are.
PEEK_ROWS = 1024
_FLOATS = ({pa.float64()}, {pa.float32()})


def is_text(arrow_type: pa.DataType) -> bool:
    return arrow_type in (pa.string(), pa.large_string(), pa.string_view())


def decoded(array: pa.Array) -> pa.Array:
    return array.dictionary_decode() if types.is_dictionary(array.type) else array


def describe(
    name: str, arrow_type: pa.DataType, peek: Callable[[], pa.Array], is_index: bool = False
) -> Column:
    """`peek` gives the column's first values that are not null. Only lists need it."""
    kind, width = _kind(arrow_type), None
    if _is_list(arrow_type) and _kind(arrow_type.value_type) is Kind.NUMBER:
        if types.is_fixed_size_list(arrow_type):
            lengths = {arrow_type.list_size}
        else:
            lengths = set(peek().value_lengths().to_pylist()) - {None, 0}
        kind = (Kind.EMPTY, Kind.NUMBER, Kind.RAGGED)[min(len(lengths), 2)]
        width = lengths.pop() if kind is Kind.NUMBER else None
    return Column(name.strip(), kind, arrow_type, width, is_index)


def to_numbers(
    batch: pa.RecordBatch, columns: Sequence[Column], locate: Callable[[int], str]
) -> Floats:
    if set(batch.schema.types) in _FLOATS:
        return to_matrix(batch)
    blocks = [
        _lists(array, column, locate) if column.width else _scalars(array, column, locate)
        for array, column in zip(batch.columns, columns, strict=True)
    ]
    return blocks[0] if len(blocks) == 1 else np.concatenate([block.T for block in blocks]).T


def _kind(arrow_type: pa.DataType) -> Kind:
    if (
        types.is_integer(arrow_type)
        or types.is_floating(arrow_type)
        or types.is_decimal(arrow_type)
    ):
        return Kind.NUMBER
    if types.is_dictionary(arrow_type):
        return _kind(arrow_type.value_type)
    if types.is_temporal(arrow_type):
        return Kind.DATE
    if is_text(arrow_type):
        return Kind.TEXT
    return {pa.bool_(): Kind.BOOLEAN, pa.null(): Kind.EMPTY}.get(arrow_type, Kind.OTHER)


def _is_list(arrow_type: pa.DataType) -> bool:
    return isinstance(arrow_type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _scalars(array: pa.Array, column: Column, locate: Callable[[int], str]) -> Floats:
    if array.null_count == len(array):
        return np.full((len(array), 1), np.nan)
    array = decoded(array)
    if types.is_decimal(array.type):
        # The direct cast can be off in the last bit, and would then miss a marker such as -999.9.
        array = array.cast(pa.string())
    if array.type not in (pa.float64(), pa.float32()):
        try:
            array = array.cast(pa.float64(), safe=False)
        except pa.ArrowInvalid:
            row = _first_non_number(array)
            raise InputError(
                f"{locate(row)}, column {column.name!r}: expected a number, found "
                f"{array[row].as_py()!r:.80}. Correct the cell, or list the column under "
                "input.exclude."
            ) from None
    return to_matrix(pa.RecordBatch.from_arrays([array], names=["numbers"]))


def _first_non_number(array: pa.Array) -> int:
    if len(array) == 1:
        return 0
    half = len(array) // 2
    try:
        array[:half].cast(pa.float64())
    except pa.ArrowInvalid:
        return _first_non_number(array[:half])
    return half + _first_non_number(array[half:])


def _lists(array: pa.Array, column: Column, locate: Callable[[int], str]) -> Floats:
    assert column.width
    if array.null_count == len(array):
        return np.full((len(array), column.width), np.nan)
    lengths = np.nan_to_num(_scalars(array.value_lengths(), column, locate)[:, 0])
    present = lengths > 0
    wrong = np.flatnonzero(present & (lengths != column.width))
    if len(wrong):
        raise InputError(
            f"{locate(int(wrong[0]))}, column {column.name!r}: expected a list of {column.width} "
            f"numbers, found {lengths[wrong[0]]:.0f}. Correct the cell, or list the column under "
            "input.exclude."
        )
    values = _scalars(array.flatten(), column, locate).reshape(-1, column.width)
    if present.all():
        return values
    padded = np.full((len(array), column.width), np.nan)
    padded[present] = values
    return padded
