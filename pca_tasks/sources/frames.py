"""pandas frames, Dask frames and Arrow tables as tables."""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from numbers import Number
from typing import Any

import numpy as np
import pyarrow as pa

from pca_tasks.errors import InputError
from pca_tasks.sources.table import Batch, Column, Kind, Request, Table, block_rows
from pca_tasks.sources.typed import PEEK_ROWS, describe, to_numbers

PIECE_BYTES = 16 << 20
LABEL = "the data frame"

Frame = Any  # a pandas or Dask DataFrame, or anything that Arrow reads as a table


def is_pandas(data: object) -> bool:
    # Whoever holds a frame has imported its library, and nobody else should pay for that.
    return "pandas" in sys.modules and isinstance(data, sys.modules["pandas"].DataFrame)


def is_dask(data: object) -> bool:
    module = sys.modules.get("dask.dataframe")
    return module is not None and isinstance(data, module.DataFrame)


def is_frame(data: object) -> bool:
    return is_pandas(data) or is_dask(data) or hasattr(data, "__arrow_c_stream__")


def inspect(frame: Frame) -> Table:
    if is_dask(frame):
        return _inspect_dask(frame)
    piece: type[PandasPiece | _ArrowPiece]
    if is_pandas(frame):
        columns, rows, piece = _pandas_columns(frame), frame.iloc, PandasPiece
    else:
        frame = rows = frame if isinstance(frame, pa.Table) else pa.table(frame)
        piece = _ArrowPiece
        columns = tuple(
            describe(field.name, field.type, partial(_peek, array))
            for field, array in zip(frame.schema, frame.columns, strict=True)
        )
    width = max(sum(column.width or 1 for column in columns), 1)
    step = max(PIECE_BYTES // (8 * width), block_rows(width))
    pieces = tuple(
        piece(rows[start : start + step], columns, LABEL, start, 8 * width * step)
        for start in range(0, len(frame), step)
    )
    return Table(columns, pieces, len(frame), "data frame")


@dataclass(frozen=True, eq=False)
class PandasPiece:
    frame: Frame
    columns: tuple[Column, ...]
    label: str
    first_row: int
    size: int

    def read(self, request: Request) -> Iterator[Batch]:
        frame, at = self.frame, list(request.numbers)
        locate = _locator(self.label, self.first_row)
        dtypes = list(frame.dtypes)
        if all(i < len(dtypes) and dtypes[i].kind in "fiu" for i in at):
            # A slice is a view, where a list of positions would copy.
            adjacent = at == list(range(at[0], at[-1] + 1))
            chosen = frame.iloc[:, slice(at[0], at[-1] + 1) if adjacent else at]
            plain = all(isinstance(dtypes[i], np.dtype) for i in at)
            numbers = chosen.to_numpy(np.float64, **({} if plain else {"na_value": np.nan}))
        else:
            batch = pa.RecordBatch.from_arrays(list(map(self._array, at)), list(map(str, at)))
            numbers = to_numbers(batch, [self.columns[i] for i in at], locate)
        yield Batch(numbers, list(map(self._array, request.verbatim)), locate)

    def _array(self, at: int) -> pa.Array:
        return _to_arrow(_series(self.frame, at))


@dataclass(frozen=True, eq=False)
class _ArrowPiece:
    table: pa.Table
    columns: tuple[Column, ...]
    label: str
    first_row: int
    size: int

    def read(self, request: Request) -> Iterator[Batch]:
        columns, start = [self.columns[at] for at in request.numbers], self.first_row
        for batch in self.table.to_batches(block_rows(len(columns))):
            locate = _locator(self.label, start)
            numbers = to_numbers(batch.select(request.numbers), columns, locate)
            yield Batch(numbers, batch.select(request.verbatim).columns, locate)
            start += len(batch)


@dataclass(frozen=True, eq=False)
class PendingPiece:
    """A partition of a Dask frame. It becomes readable inside the graph that computes it."""

    partition: Any  # a Delayed
    realize: Callable[[Frame], PandasPiece]
    size: int = 1 << 30  # unknown, and large enough for a task of its own

    def read(self, request: Request) -> Iterator[Batch]:
        return self.realize(self.partition.compute(scheduler="synchronous")).read(request)


def _inspect_dask(frame: Frame) -> Table:
    sample = frame._meta
    if any(dtype == np.object_ or str(dtype) == "category" for dtype in frame.dtypes):
        # Only values show what such columns hold.
        sample = frame.head(PEEK_ROWS, npartitions=1, compute=False).compute()
    columns = _pandas_columns(sample if frame.index.name else sample.reset_index(drop=True))
    pieces = tuple(
        PendingPiece(
            partition,
            partial(
                PandasPiece,
                columns=columns,
                label=f"{LABEL}, partition {index}",
                first_row=0,
                size=0,
            ),
        )
        for index, partition in enumerate(frame.to_delayed())
    )
    return Table(columns, pieces, 0, "Dask data frame")


def _pandas_columns(frame: Frame) -> tuple[Column, ...]:
    """The frame's columns, then the levels of its index unless that only numbers the rows."""
    import pandas as pd

    if frame.columns.nlevels > 1:
        raise InputError("The data frame has several levels of column names. Flatten them first.")
    index = frame.index
    is_plain = index.name is None and index.nlevels == 1 and index.equals(pd.RangeIndex(len(index)))
    levels = [] if is_plain else ["index" if name is None else name for name in index.names]
    dtypes = list(frame.dtypes)
    columns = []
    for at, name in enumerate(map(str, [*frame.columns, *levels])):
        if at < len(dtypes) and isinstance(dtypes[at], np.dtype) and dtypes[at].kind in "fiu":
            columns.append(Column(name.strip(), Kind.NUMBER, pa.from_numpy_dtype(dtypes[at])))
            continue
        head = _series(frame, at).dropna().iloc[:PEEK_ROWS]
        array = _to_arrow(head)
        column = describe(name, array.type, partial(_peek, array), at >= len(dtypes))
        # Numbers with a stray word among them are still numbers, and the word is an error.
        if head.dtype == object and column.kind is Kind.TEXT:
            numbers = sum(isinstance(value, Number) for value in head)
            column = column._replace(kind=Kind.NUMBER) if 2 * numbers > len(head) else column
        columns.append(column)
    return tuple(columns)


def _series(frame: Frame, at: int) -> Any:
    if at < frame.shape[1]:
        return frame.iloc[:, at]
    return frame.index.get_level_values(at - frame.shape[1]).to_series()


def _to_arrow(series: Any) -> pa.Array:
    try:
        array = pa.array(series, from_pandas=True)
    except (pa.ArrowException, TypeError, OverflowError):
        array = pa.array(series.astype("string"), pa.string())
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


def _peek(array: pa.Array | pa.ChunkedArray) -> pa.Array:
    head = array.drop_null()[:PEEK_ROWS]
    return head.combine_chunks() if isinstance(head, pa.ChunkedArray) else head


def _locator(label: str, start: int) -> Callable[[int], str]:
    return lambda row: f"{label}, row {start + row + 1}"
