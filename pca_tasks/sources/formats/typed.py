"""Arrow types as column kinds, and Arrow columns as numbers."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
from pyarrow import types

from pca_tasks.core.arrays import Cells, Ints
from pca_tasks.errors import InputError
from pca_tasks.sources.arrow import plain_type, to_cells, to_matrix
from pca_tasks.sources.formats.text.notation import MISSING, Notation
from pca_tasks.sources.formats.vectors import is_vector, list_lengths, to_dense, vector_lengths
from pca_tasks.sources.table import Column, Kind

# Rows enough to see how long a column's lists are.
PEEK_ROWS = 1024
_NUMBERS_OR_NONE = (Kind.NUMBER, Kind.EMPTY)
_FLOATS = ({pa.float64()}, {pa.float32()})


def is_text(arrow_type: pa.DataType) -> bool:
    return arrow_type in (pa.string(), pa.large_string(), pa.string_view())


def decoded(array: pa.Array) -> pa.Array:
    """The values, without the encodings that Arrow's functions may not take."""
    if isinstance(array.type, pa.FixedShapeTensorType):
        return array.storage
    array = array.dictionary_decode() if types.is_dictionary(array.type) else array
    return array.cast(plain_type(array.type)) if types.is_string_view(array.type) else array


def describe(
    name: str, arrow_type: pa.DataType, peek: Callable[[], pa.Array], is_index: bool = False
) -> Column:
    """`peek` gives the column's first values that are not null. Only lists need it."""
    kind, width = _kind(arrow_type), None
    is_tensor = isinstance(arrow_type, pa.FixedShapeTensorType)
    lists = arrow_type.storage_type if is_tensor else arrow_type
    if kind is Kind.OTHER and _holds_numbers(lists):
        if types.is_fixed_size_list(lists):
            lengths = {lists.list_size} - {0}
        else:
            lengths = set(_lengths(peek()).tolist()) - {0}
        kind = (Kind.EMPTY, Kind.NUMBER, Kind.RAGGED)[min(len(lengths), 2)]
        width = lengths.pop() if kind is Kind.NUMBER else None
    return Column(name.strip(), kind, arrow_type, width, is_index)


def has_elements(lists: pa.Array) -> bool:
    return bool(_lengths(lists).any())


def to_numbers(
    batch: pa.RecordBatch,
    columns: Sequence[Column],
    locate: Callable[[int], str],
    missing: Sequence[str],
) -> Cells:
    if set(batch.schema.types) in _FLOATS and not any(column.width for column in columns):
        return to_matrix(batch)
    blocks = [
        _lists(array, column, locate) if column.width else _scalars(array, column, locate, missing)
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


def _holds_numbers(nested: pa.DataType) -> bool:
    return is_vector(nested) or (_is_list(nested) and _kind(nested.value_type) in _NUMBERS_OR_NONE)


def _is_list(arrow_type: pa.DataType) -> bool:
    return isinstance(arrow_type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _lengths(lists: pa.Array) -> Ints:
    """Zero for a null."""
    if is_vector(lists.type):
        return vector_lengths(lists)
    return list_lengths(lists)


def _scalars(
    array: pa.Array, column: Column, locate: Callable[[int], str], missing: Sequence[str] = ()
) -> Cells:
    array = decoded(array)
    if array.null_count == len(array) or (_is_list(array.type) and not len(array.flatten())):
        return np.full((len(array), 1), np.nan)
    if is_text(array.type):
        values, bad = Notation().convert(array.cast(pa.string()), (*MISSING, *missing))
        if bad.any():
            row = int(bad.argmax())
            raise InputError(
                f"{locate(row)}, column {column.name!r}: expected a number, found "
                f"{array[row].as_py()!r:.80}. Correct the cell, list the value under "
                "input.missing_values, or list the column under input.exclude."
            )
        return values[:, None]
    if _kind(array.type) not in (Kind.NUMBER, Kind.BOOLEAN):
        raise _wrong_type(array, column, locate)
    if types.is_decimal(array.type):
        # The direct cast can be off in the last bit, and would then miss a marker such as -999.9.
        array = array.cast(pa.string())
    return to_cells(array)[:, None]


def _wrong_type(array: pa.Array, column: Column, locate: Callable[[int], str]) -> InputError:
    expected = f"lists of {column.width} numbers" if column.width else "numbers"
    return InputError(
        f"{locate(0)} onward, column {column.name!r}: expected {expected}, found {array.type}. "
        "Correct the column, or list it under input.exclude."
    )


def _lists(array: pa.Array, column: Column, locate: Callable[[int], str]) -> Cells:
    assert column.width
    array = decoded(array)
    if array.null_count == len(array):
        return np.full((len(array), column.width), np.nan)
    if not is_vector(array.type) and (not _is_list(array.type) or is_text(array.type.value_type)):
        raise _wrong_type(array, column, locate)
    lengths = _lengths(array)
    present = lengths > 0
    wrong = np.flatnonzero(present & (lengths != column.width))
    if len(wrong):
        raise InputError(
            f"{locate(int(wrong[0]))}, column {column.name!r}: expected a list of {column.width} "
            f"numbers, found {lengths[wrong[0]]}. Correct the cell, or list the column under "
            "input.exclude."
        )
    if is_vector(array.type):
        return to_dense(array, column.width, lambda row: f"{locate(row)}, column {column.name!r}")
    values = _scalars(array.flatten(), column, locate).reshape(-1, column.width)
    if present.all():
        return values
    padded = np.full((len(array), column.width), np.nan)
    padded[present] = values
    return padded
