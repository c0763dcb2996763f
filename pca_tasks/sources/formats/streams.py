"""Arrow data as a table: anything with `__arrow_c_stream__`, such as Polars or DuckDB gives."""

import uuid
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate, chain
from typing import Any, Protocol

import pyarrow as pa

from pca_tasks.errors import InputError
from pca_tasks.sources.arrow import bytes_of, plain_type, serialized
from pca_tasks.sources.formats.stored_index import from_range, pandas_index, range_index
from pca_tasks.sources.formats.typed import PEEK_ROWS, describe, has_elements, to_numbers
from pca_tasks.sources.scratch import Extent, ScratchFile
from pca_tasks.sources.table import (
    BATCH_BYTES,
    CATEGORY_BYTES,
    Batch,
    Column,
    Request,
    Table,
    block_rows,
    locator,
    rows_in,
)

PIECE_BYTES = 16 << 20  # of any data in memory


def is_arrow(data: object) -> bool:
    return hasattr(type(data), "__arrow_c_stream__")


def is_stream(data: object) -> bool:
    """Whether Arrow data may be readable only once."""
    return not (isinstance(data, pa.Table | pa.RecordBatch) or _is_polars(data))


def like(data: Any, table: pa.Table) -> Any:
    """The table as a Polars frame or a record batch if `data` is one, and else as it is."""
    if isinstance(data, pa.RecordBatch):
        return pa.record_batch([column.combine_chunks() for column in table.columns], table.schema)
    return type(data)(table) if _is_polars(data) else table


def inspect(data: Any, label: str) -> Table:
    """Data in memory is read where it is. Any other stream goes to the disk, to be read again."""
    schema, runs = _saved(data) if is_stream(data) else _in_memory(data)
    starts = list(accumulate(map(len, runs), initial=0))
    index = pandas_index(schema.metadata)
    columns = [
        describe(name, kind, partial(_peek, runs, schema, at), name in index)
        for at, (name, kind) in enumerate(zip(schema.names, schema.types, strict=True))
    ]
    values = range(starts[-1])
    if ranged := range_index(index, schema, starts[-1]):
        columns.append(describe(ranged[0], pa.int64(), pa.nulls, is_index=True))
        values = ranged[1]
    shared = tuple(columns)
    pieces = tuple(
        _ArrowPiece(run, schema, shared, label, start, values[start : start + len(run)])
        for run, start in zip(runs, starts, strict=False)
    )
    return Table(
        shared,
        pieces,
        starts[-1],
        "data frame",
        decoder_memory=PIECE_BYTES,
        head=pieces[0].head if pieces else None,
        is_counted=True,
    )


class _Run(Protocol):
    """Consecutive rows, which Arrow can read any number of times."""

    def __len__(self) -> int: ...

    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...


@dataclass(frozen=True, eq=False)
class _ArrowPiece:
    run: _Run
    schema: pa.Schema
    columns: tuple[Column, ...]  # those of the schema, and then any range index
    label: str
    first_row: int
    index: range  # one value for each row
    name: str = field(default_factory=lambda: uuid.uuid4().hex)

    @property
    def size(self) -> int:
        return 8 * len(self.index) * sum(column.width or 1 for column in self.columns)

    def __dask_tokenize__(self) -> str:
        # Dask would hash every row to name the task, and fail at a file.
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        # A slice would pickle all that it was cut from, and a nameless file cannot travel.
        rows = pa.ipc.open_stream(serialized(self._table(range(len(self.schema))))).read_all()
        return _ArrowPiece, (
            rows,
            self.schema,
            self.columns,
            self.label,
            self.first_row,
            self.index,
            self.name,
        )

    def read(self, request: Request) -> Iterator[Batch]:
        columns, start = [self.columns[at] for at in request.numbers], self.first_row
        table, n_numbers = self._table([*request.numbers, *request.verbatim]), len(columns)
        size = sum(map(bytes_of, table.columns[n_numbers:]))
        rows = block_rows(sum(column.width or 1 for column in columns))
        for batch in table.to_batches(min(rows, rows_in(BATCH_BYTES, size, len(table)))):
            locate = locator(self.label, start)
            numbers = to_numbers(batch.select(range(n_numbers)), columns, locate, request.missing)
            arrays = zip(batch.columns[n_numbers:], request.verbatim, strict=True)
            yield Batch(numbers, [_cast(a, self.columns[at].type) for a, at in arrays], locate)
            start += len(batch)

    def head(self, at: int) -> pa.Array:
        return self._table([at]).column(0)[:PEEK_ROWS].combine_chunks()

    def _table(self, positions: Sequence[int]) -> pa.Table:
        table = _as_table(self.run)
        if len(self.columns) > len(self.schema):
            table = table.append_column("index", from_range(self.index))
        return _plain(table.select(positions), [self.columns[at].type for at in positions])


def _is_polars(data: object) -> bool:
    return any(kind.__module__ == "polars.dataframe.frame" for kind in type(data).__mro__)


def _in_memory(data: Any) -> tuple[pa.Schema, list[_Run]]:
    # Polars copies a frame of several chunks to export it, so it exports a slice at a time.
    head = _opened(data.slice(0, PEEK_ROWS)).read_all()
    step = rows_in(PIECE_BYTES, sum(map(bytes_of, head.columns)), len(head))
    schema = _schema_of(_opened(data.slice(0, step)).read_all())
    return schema, [data.slice(start, step) for start in range(0, len(data), step)]


def _saved(data: Any) -> tuple[pa.Schema, list[_Run]]:
    with _opened(data) as stream:
        tables = _drained(stream, type(data).__name__)
        first = next(tables, None) or pa.Table.from_batches([], stream.schema)
        schema, saved = _schema_of(first), _SavedStream()
        types = schema.types
        tables = (_plain(table, types) for table in chain([first], tables))
        return schema, list(map(saved.append, _gathered(tables)))


def _opened(data: Any) -> pa.RecordBatchReader:
    try:
        return pa.RecordBatchReader.from_stream(data)
    except pa.ArrowInvalid as error:
        found = type(data).__name__
        raise InputError(f"Expected a table of Arrow columns, found {found}: {error}") from None


def _drained(stream: pa.RecordBatchReader, name: str) -> Iterator[pa.Table]:
    try:
        yield from (pa.Table.from_batches([batch]) for batch in stream if len(batch))
    except (pa.ArrowException, OSError) as error:
        # Never a transient error: a second try would get only the rest of the stream.
        reason = str(error).partition("\n")[0]
        raise InputError(f"Cannot read the {name}: {reason}") from error


def _gathered(tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """The same rows in tables of about a piece's size, however large or small these are."""
    pending, size = [], 0
    for table in tables:
        n_bytes = sum(map(bytes_of, table.columns))
        step = rows_in(PIECE_BYTES, n_bytes, len(table))
        for start in range(0, len(table), step):
            pending.append(table.slice(start, step))
            # Each array has a cost of its own, which counts where batches are of a few rows.
            size += n_bytes * len(pending[-1]) // len(table) + 512 * table.num_columns
            if size >= PIECE_BYTES // 2:
                yield pa.concat_tables(pending)
                pending, size = [], 0
    if pending:
        yield pa.concat_tables(pending)


class _SavedStream:
    """Its file lasts as long as any of its rows may be read."""

    def __init__(self) -> None:
        self.file = ScratchFile()
        weakref.finalize(self, self.file.close)

    def append(self, table: pa.Table) -> _SavedRun:
        return _SavedRun(self, self.file.append(serialized(table)), len(table))


@dataclass(frozen=True, eq=False)
class _SavedRun:
    stream: _SavedStream
    extent: Extent
    n_rows: int

    def __len__(self) -> int:
        return self.n_rows

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        content = pa.py_buffer(self.stream.file.view(self.extent))
        return pa.ipc.open_stream(content).__arrow_c_stream__(requested_schema)


def _as_table(run: _Run) -> pa.Table:
    return run if isinstance(run, pa.Table) else pa.RecordBatchReader.from_stream(run).read_all()


def _schema_of(first: pa.Table) -> pa.Schema:
    fields = zip(first.schema, map(_kept_type, first.columns), strict=True)
    return pa.schema([f.with_type(kind) for f, kind in fields], first.schema.metadata)


def _kept_type(column: pa.ChunkedArray) -> pa.DataType:
    kind = plain_type(column.type)
    if not pa.types.is_dictionary(kind):
        return kind if kind.num_fields else column.type
    is_long = any(bytes_of(chunk.dictionary) > CATEGORY_BYTES for chunk in column.chunks)
    # Polars' indices have no sign, which some readers of the scores do not take.
    indices = kind.index_type if pa.types.is_signed_integer(kind.index_type) else pa.int32()
    return kind.value_type if is_long else pa.dictionary(indices, kind.value_type, kind.ordered)


def _plain(table: pa.Table, types: Sequence[pa.DataType]) -> pa.Table:
    """The columns in these types, or for a view type in its plain form."""
    for at, (found, kind) in enumerate(zip(table.schema.types, types, strict=True)):
        if found != (kind := plain_type(kind)):
            chunks = [_cast(chunk, kind) for chunk in table.column(at).chunks]
            table = table.set_column(at, table.field(at).name, pa.chunked_array(chunks, kind))
    return table


def _cast(array: pa.Array, kind: pa.DataType) -> pa.Array:
    if pa.types.is_dictionary(array.type) and not pa.types.is_dictionary(kind):
        return array.dictionary.cast(kind).take(array.indices)
    return array if array.type == kind else array.cast(kind)


def _peek(runs: Sequence[_Run], schema: pa.Schema, at: int) -> pa.Array:
    for run in runs:
        if has_elements(head := _as_table(run).column(at).drop_null()[:PEEK_ROWS].combine_chunks()):
            return head
    return pa.nulls(0, schema.types[at])
