"""Data frames as tables: those of pandas and Dask here, and all others through Arrow."""

import math
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from numbers import Number
from operator import methodcaller
from typing import Any

import numpy as np
import pyarrow as pa
lazy import pandas as pd

from pca_tasks.errors import InputError, listing
from pca_tasks.sources.arrow import bytes_of, from_numpy
from pca_tasks.sources.formats import streams
from pca_tasks.sources.formats.typed import PEEK_ROWS, describe, to_numbers
from pca_tasks.sources.table import (
    BATCH_BYTES,
    CATEGORY_BYTES,
    Batch,
    Column,
    Kind,
    Request,
    Table,
    block_rows,
    locator,
    rows_in,
)

LABEL = "the data frame"
_FASTER_THAN_FILES = 4  # there is nothing to decode
_MOST_CATEGORIES = CATEGORY_BYTES // 16

Frame = Any  # a pandas or Dask DataFrame, or anything that Arrow reads as a table


def is_pandas(data: object) -> bool:
    # Whoever holds a frame has imported its library, and nobody else should pay for that.
    return "pandas" in sys.modules and isinstance(data, sys.modules["pandas"].DataFrame)


def is_dask(data: object) -> bool:
    module = sys.modules.get("dask.dataframe")
    return module is not None and isinstance(data, module.DataFrame)


def is_frame(data: object) -> bool:
    return is_pandas(data) or is_dask(data) or streams.is_arrow(data)


def inspect(frame: Frame) -> Table:
    if is_dask(frame):
        return _inspect_dask(frame)
    if not is_pandas(frame):
        return streams.inspect(frame, LABEL)
    dtypes = frame.dtypes.tolist()
    columns = _pandas_columns(frame, dtypes, _has_index(frame))
    width = max(sum(column.width or 1 for column in columns), 1)
    rows = block_rows(width)
    # Whole blocks, since a last few rows would cost another matrix of products.
    n_pieces = math.ceil(len(frame) / (rows * max(streams.PIECE_BYTES // (8 * width * rows), 1)))
    if n_pieces > 1:  # an even number keeps two cores busy to the end
        n_pieces += n_pieces % 2
    step = math.ceil(len(frame) / n_pieces) if n_pieces else 1
    size = 8 * width * step // _FASTER_THAN_FILES
    pieces = tuple(
        PandasPiece(frame.iloc[start : start + step], dtypes, columns, LABEL, start, size)
        for start in range(0, len(frame), step)
    )
    head = pieces[0].head if pieces else None
    return Table(columns, pieces, len(frame), "data frame", head=head, is_counted=True)


@dataclass(frozen=True, eq=False)
class PandasPiece:
    frame: Frame
    dtypes: Sequence[Any]  # its own, which pandas is slow to list
    columns: tuple[Column, ...]
    label: str
    first_row: int
    size: int

    def read(self, request: Request) -> Iterator[Batch]:
        # Objects are copied into Arrow, so long text goes a few rows at a time.
        texts = [at for at in request.verbatim if not pa.types.is_primitive(self.columns[at].type)]
        step = n_rows = max(len(self.frame), 1)
        if texts and n_rows > PEEK_ROWS:
            sample = self.frame.iloc[:: n_rows // 64]
            size = sum(map(bytes_of, _arrays(sample, texts)))
            step = rows_in(BATCH_BYTES, size, len(sample))
        for start in range(0, n_rows, step):
            frame = self.frame if step >= n_rows else self.frame.iloc[start : start + step]
            yield self._batch(frame, request, locator(self.label, self.first_row + start))

    def _batch(self, frame: Frame, request: Request, locate: Callable[[int], str]) -> Batch:
        at = list(request.numbers)
        dtypes = self.dtypes
        if all(i < len(dtypes) and dtypes[i].kind in "fiu" for i in at):
            chosen = _columns_at(frame, at)
            plain = all(isinstance(dtypes[i], np.dtype) for i in at)
            dtype = np.float32 if all(dtypes[i] == np.float32 for i in at) else np.float64
            numbers = chosen.to_numpy(dtype, **({} if plain else {"na_value": np.nan}))
        else:
            batch = pa.RecordBatch.from_arrays(_arrays(frame, at), list(map(str, at)))
            numbers = to_numbers(batch, [self.columns[i] for i in at], locate, request.missing)
        return Batch(numbers, _arrays(frame, request.verbatim), locate)

    def head(self, at: int) -> pa.Array:
        return _to_arrow(_series(self.frame.iloc[:PEEK_ROWS], at))


@dataclass(frozen=True, eq=False)
class PendingPiece:
    """A partition of a Dask frame. It becomes readable inside the graph that computes it."""

    partition: Any  # a Delayed
    realize: Callable[[Frame], PandasPiece]
    size: int = 1 << 30  # unknown, and large enough for a task of its own

    def read(self, request: Request) -> Iterator[Batch]:
        return self.realize(self.partition.compute(scheduler="synchronous")).read(request)


def _inspect_dask(frame: Frame) -> Table:
    meta = frame._meta
    # Each partition may number its rows anew, so unnamed integers label nothing.
    has_index = meta.index.name is not None or meta.index.dtype.kind not in "iu"
    columns = list(_pandas_columns(meta, meta.dtypes.tolist(), has_index))
    levels = map(meta.index.get_level_values, range(meta.index.nlevels))
    dtypes = [*meta.dtypes, *(level.dtype for level in levels)]
    # Only values show what some columns hold, and the first partition may have none.
    unknown = [
        at
        for at, dtype in enumerate(dtypes[: len(columns)])
        if dtype.kind == "O" and not isinstance(dtype, pd.StringDtype)
    ]
    head = frame.partitions[0].compute().reindex(columns=meta.columns) if unknown else meta
    for at in unknown:
        series = _series(head, at).dropna()
        if not len(series):
            peek = partial(_head, list(meta.columns), at)
            series = frame.map_partitions(peek, meta=peek(meta), enforce_metadata=False).compute()
        columns[at] = _describe(columns[at].name, series, columns[at].is_index)
    realize = partial(_realize, list(frame.columns), tuple(columns))
    pieces = tuple(
        PendingPiece(partition, partial(realize, number))
        for number, partition in enumerate(frame.to_delayed())
    )
    return Table(tuple(columns), pieces, 0, "Dask data frame", head=_FirstRows(frame, realize).head)


@dataclass(frozen=True, eq=False)
class _FirstRows:
    """Of a Dask frame. Its first partition is computed once, and only if they are asked for."""

    frame: Frame
    realize: Callable[[int, Frame], PandasPiece]

    @cached_property
    def piece(self) -> PandasPiece:
        first, meta = self.frame.partitions[0], self.frame._meta
        head = methodcaller("head", PEEK_ROWS)
        return self.realize(
            0, first.map_partitions(head, meta=meta, enforce_metadata=False).compute()
        )

    def head(self, at: int) -> pa.Array:
        return self.piece.head(at)


def _head(names: list[Any], at: int, frame: Frame) -> Any:
    return _series(frame.reindex(columns=names), at).dropna().iloc[:16]


def _realize(
    names: list[Any], columns: tuple[Column, ...], number: int, frame: Frame
) -> PandasPiece:
    """Dask does not always check that a partition has the columns that it declares, in order."""
    label = f"{LABEL}, partition {number}"
    if list(frame.columns) != names:
        if absent := [name for name in names if name not in frame.columns]:
            raise InputError(f"{label} lacks {listing(absent)}, which the frame declares.")
        frame = frame[names]
    return PandasPiece(frame, frame.dtypes.tolist(), columns, label, 0, 0)


def _has_index(frame: Frame) -> bool:
    """Whether the index does more than number the rows."""
    index = frame.index
    return index.name is not None or not index.equals(pd.RangeIndex(len(index)))


def _pandas_columns(frame: Frame, dtypes: Sequence[Any], has_index: bool) -> tuple[Column, ...]:
    """The frame's columns, then any levels of its index."""
    if frame.columns.nlevels > 1:
        raise InputError("The data frame has several levels of column names. Flatten them first.")
    levels = ["index" if name is None else name for name in frame.index.names if has_index]
    columns = []
    for at, name in enumerate(map(str, [*frame.columns.tolist(), *levels])):
        if at < len(dtypes) and isinstance(dtypes[at], np.dtype) and dtypes[at].kind in "fiu":
            columns.append(Column(name.strip(), Kind.NUMBER, _arrow_type(dtypes[at])))
            continue
        columns.append(_describe(name, _series(frame, at), is_index=at >= len(dtypes)))
    return tuple(columns)


@cache
def _arrow_type(dtype: np.dtype[Any]) -> pa.DataType:
    return pa.from_numpy_dtype(np.float64 if dtype == np.longdouble else dtype)


def _describe(name: str, series: Any, is_index: bool) -> Column:
    head = series.iloc[:PEEK_ROWS].dropna()
    head = head if len(head) else series.dropna().iloc[:PEEK_ROWS]
    array = _to_arrow(head)
    column = describe(name, array.type, array.drop_null, is_index)
    if series.dtype != object or column.width or pd.api.types.infer_dtype(series) == "string":
        return column
    # Objects further down may need a wider type, or text: "007" must not be kept as 7.
    column = column._replace(type=_to_arrow(series).type)
    # Numbers with a stray word among them are still numbers, and the word is an error.
    if column.kind is Kind.TEXT and 2 * sum(isinstance(v, Number) for v in head) > len(head):
        return column._replace(kind=Kind.NUMBER, has_words=True)
    return column


def _columns_at(frame: Frame, at: list[int]) -> Frame:
    if at != list(range(at[0], at[-1] + 1)):
        return frame.iloc[:, at]
    # A slice is a view, where a list of positions would copy.
    return frame if len(at) == frame.shape[1] else frame.iloc[:, at[0] : at[-1] + 1]


def _series(frame: Frame, at: int) -> Any:
    if at < frame.shape[1]:
        return frame.iloc[:, at]
    return frame.index.get_level_values(at - frame.shape[1]).to_series()


def _arrays(frame: Frame, positions: Sequence[int]) -> list[pa.Array]:
    return [_to_arrow(_series(frame, at)) for at in positions]


def _to_arrow(series: Any) -> pa.Array:
    series = series.sparse.to_dense() if hasattr(series, "sparse") else series
    if series.dtype == np.longdouble:  # Arrow has no such type
        series = series.astype(np.float64)
    if hasattr(series, "cat") and series.cat.categories.inferred_type in ("interval", "period"):
        # Parquet cannot hold categories of pandas' own types, such as the bins of `cut`.
        series = series.cat.rename_categories(str)
    if hasattr(series, "cat") and len(categories := series.cat.categories) > _MOST_CATEGORIES:
        codes = series.cat.codes.to_numpy()
        values = _to_arrow(categories.take(codes).to_series())
        return values.take(from_numpy(np.arange(len(codes)), codes >= 0))
    try:
        array = pa.array(series, from_pandas=True)
    except pa.ArrowException, TypeError, OverflowError:
        array = pa.array(series.astype("string"), pa.string())
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
