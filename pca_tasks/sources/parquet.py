"""Parquet files, split by row group and read in memory that does not follow the group's size."""

import json
import tempfile
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import accumulate, repeat

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pca_tasks.batching import pack
from pca_tasks.core.arrays import Floats
from pca_tasks.errors import InputError
from pca_tasks.sources.file import File
from pca_tasks.sources.table import Batch, Column, Request, Table, block_rows
from pca_tasks.sources.typed import PEEK_ROWS, describe, to_numbers

PIECE_BYTES = 32 << 20
# A column being decoded holds a dictionary and two pages, so only this many stream at once.
STREAMED_COLUMNS = 128
_DECODER_BYTES = 3 << 20
# Wider row groups are decoded a few columns at a time: into memory up to this size, else to disk.
HELD_BYTES = 256 << 20


def is_parquet(file: File, named: bool = False) -> bool:
    """Judge by the suffix, or by the content if there is none or the user `named` the file."""
    name = file.location.rsplit("/", 1)[-1].lower()
    if name.endswith((".parquet", ".parq", ".pq", ".pqt")):
        return True
    # Hive and Athena write files with no suffix.
    if "." in name and not named:
        return False
    with file.open() as stream:
        return bool(stream.read(4) == b"PAR1")


@dataclass(frozen=True)
class _Layout:
    """What files with the same schema share."""

    columns: tuple[Column, ...]
    first_leaf: tuple[int, ...]  # nested fields span several of Parquet's leaf columns

    def leaves(self, positions: Sequence[int]) -> list[int]:
        first = self.first_leaf
        return [leaf for at in positions for leaf in range(first[at], first[at + 1])]

    def width(self, positions: Sequence[int]) -> int:
        return sum(self.columns[at].width or 1 for at in positions)


@dataclass(frozen=True)
class _Source:
    file: File
    reading: str  # unique to one inspection, so that a cached footer is never another version's

    @contextmanager
    def reader(self) -> Iterator[pq.ParquetReader]:
        try:
            with self.file.open() as stream:
                reader = pq.ParquetReader()
                reader.open(
                    stream,
                    metadata=_footer(self),
                    # Remote reads are gathered into few requests; local ones go page by page.
                    pre_buffer=self.file.is_remote,
                    buffer_size=0 if self.file.is_remote else 1 << 16,
                    page_checksum_verification=True,
                )
                yield reader
        except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
            # Arrow reports a damaged page as a bare OSError; the system's own have an errno.
            if isinstance(error, OSError) and (type(error) is not OSError or error.errno):
                raise
            reason = " ".join(str(error).split())
            raise InputError(f"{self.file} is not a readable Parquet file: {reason}") from error


@lru_cache(maxsize=4)
def _footer(source: _Source) -> pq.FileMetaData:
    with source.file.open() as stream:
        reader = pq.ParquetReader()
        reader.open(stream)
        return reader.metadata


class Inspector:
    """Inspects files, describing each distinct schema only once."""

    def __init__(self) -> None:
        self._last: tuple[pa.Schema, set[str], _Layout] | None = None

    def __call__(self, file: File) -> Table:
        source = _Source(file, uuid.uuid4().hex)
        with source.reader() as reader:
            metadata, layout = reader.metadata, self._layout(reader)
        groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
        counts = [group.num_rows for group in groups]
        starts = list(accumulate(counts, initial=0))
        row_bytes = 8 * layout.width(range(len(layout.columns)))
        filled = [index for index, count in enumerate(counts) if count]
        pieces = tuple(
            _Piece(source, layout, run, starts[run[0]], sum(counts[i] for i in run) * row_bytes)
            for run in pack(filled, lambda index: counts[index] * row_bytes, PIECE_BYTES)
        )
        tallest = max(counts, default=0)
        return Table(
            layout.columns,
            pieces,
            starts[-1],
            "Parquet",
            # Short column chunks cost more to set up than to decode.
            slow=file.is_remote or tallest < 8192,
            decoder_memory=min(2 * tallest * row_bytes, STREAMED_COLUMNS * _DECODER_BYTES),
            bounds=partial(_bounds, source, layout),
        )

    def _layout(self, reader: pq.ParquetReader) -> _Layout:
        schema, last = reader.schema_arrow, self._last
        index_names = _index_names(schema)
        if last and schema.equals(last[0]) and index_names == last[1]:
            return last[2]
        types, peeked = schema.types, []
        first_leaf = tuple(accumulate(map(_count_leaves, types), initial=0))

        def peek(at: int) -> pa.Array:
            peeked.append(at)
            groups = range(reader.num_row_groups)
            for batch in reader.iter_batches(PEEK_ROWS, groups, [first_leaf[at]], False):
                if len(batch.column(0).flatten()):
                    return batch.column(0)
            return pa.nulls(0, types[at])

        columns = tuple(
            describe(name, types[at], partial(peek, at), name in index_names)
            for at, name in enumerate(schema.names)
        )
        layout = _Layout(columns, first_leaf)
        self._last = None if peeked else (schema, index_names, layout)
        return layout


def _index_names(schema: pa.Schema) -> set[str]:
    # The entry comes first, and the rest describes every column at length.
    text = (schema.metadata or {}).get(b"pandas", b"").decode(errors="replace")
    _, found, rest = text.partition('"index_columns":')
    entries = json.JSONDecoder().raw_decode(rest.lstrip())[0] if found else []
    return {entry for entry in entries if isinstance(entry, str)}


def _count_leaves(arrow_type: pa.DataType) -> int:
    arrow_type = getattr(arrow_type, "storage_type", arrow_type)
    return sum(_count_leaves(arrow_type.field(i).type) for i in range(arrow_type.num_fields)) or 1


def _bounds(source: _Source, layout: _Layout, at: int) -> pa.Array | None:
    arrow_type = layout.columns[at].type
    # The statistics of floats ignore NaN, and those of text may be cut short.
    if not (pa.types.is_date(arrow_type) or pa.types.is_timestamp(arrow_type)):
        return None
    footer = _footer(source)
    groups = map(footer.row_group, range(footer.num_row_groups))
    known = [group.column(layout.first_leaf[at]).statistics for group in groups if group.num_rows]
    if not all(s is not None and s.has_min_max and s.null_count == 0 for s in known):
        return None
    return pa.array([min(s.min for s in known), max(s.max for s in known)], arrow_type)


@dataclass(frozen=True)
class _Piece:
    source: _Source
    layout: _Layout
    groups: list[int]
    first_row: int
    size: int

    def read(self, request: Request) -> Iterator[Batch]:
        with self.source.reader() as reader:
            streamed = len(request.numbers) <= STREAMED_COLUMNS
            start = self.first_row
            for groups in [self.groups] if streamed else [[group] for group in self.groups]:
                run = _Run(self, reader, groups, start, request.threads)
                rows = run.batch_rows(request.numbers, streamed)
                numbers = (run.streamed if streamed else run.striped)(request.numbers, rows)
                others = run.decode(request.verbatim, rows) if request.verbatim else repeat(None)
                for matrix, other in zip(numbers, others, strict=bool(request.verbatim)):
                    yield Batch(matrix, other.columns if other else [], self.locator(start))
                    start += len(matrix)

    def locator(self, start: int) -> Callable[[int], str]:
        return lambda row: f"{self.source.file}, row {start + row + 1}"


@dataclass(frozen=True)
class _Run:
    """Row groups of an open file that are decoded together."""

    piece: _Piece
    reader: pq.ParquetReader
    groups: list[int]
    start: int
    threads: bool

    @property
    def n_rows(self) -> int:
        return sum(self.reader.metadata.row_group(group).num_rows for group in self.groups)

    def batch_rows(self, positions: Sequence[int], streamed: bool) -> int:
        width = self.piece.layout.width(positions)
        if streamed:
            return block_rows(width) * (4 if len(positions) > 16 else 1)
        fits = 8 * width * self.n_rows <= HELD_BYTES
        return self.n_rows if fits else block_rows(width)

    def decode(self, positions: Sequence[int], rows: int) -> Iterator[pa.RecordBatch]:
        leaves = self.piece.layout.leaves(positions)
        batches = self.reader.iter_batches(rows, self.groups, leaves, self.threads)
        return _evened(batches, rows)

    def streamed(self, positions: Sequence[int], rows: int) -> Iterator[Floats]:
        columns = [self.piece.layout.columns[at] for at in positions]
        for index, batch in enumerate(self.decode(positions, rows)):
            yield to_numbers(batch, columns, self.piece.locator(self.start + index * rows))

    def striped(self, positions: Sequence[int], rows: int) -> Iterator[Floats]:
        """Decode a few columns at a time from top to bottom, and hand back whole rows."""
        n_rows, width = self.n_rows, self.piece.layout.width(positions)
        step = max(2**17 // rows, 1) if rows == n_rows else 32
        stripes = [positions[at : at + step] for at in range(0, len(positions), step)]
        if rows == n_rows:
            held, at = np.empty((n_rows, width), order="F"), 0
            for stripe in stripes:
                (matrix,) = self.streamed(stripe, rows)
                held[:, at : at + matrix.shape[1]] = matrix
                at += matrix.shape[1]
            yield held
            return
        with tempfile.TemporaryFile() as spool:
            at = 0
            for stripe in stripes:
                for index, matrix in enumerate(self.streamed(stripe, rows)):
                    spool.seek(8 * (index * rows * width + at * len(matrix)))
                    spool.write(np.asfortranarray(matrix).T.data)
                at += self.piece.layout.width(stripe)
            spool.seek(0)
            for start in range(0, n_rows, rows):
                shape = (width, min(rows, n_rows - start))
                yield np.fromfile(spool, count=shape[0] * shape[1]).reshape(shape).T


def _evened(batches: Iterator[pa.RecordBatch], rows: int) -> Iterator[pa.RecordBatch]:
    """Batches of exactly `rows` rows, but for the last: Arrow cuts some types at row groups."""
    pending = None
    for batch in batches:
        pending = pa.concat_batches([pending, batch]) if pending else batch
        if len(pending) >= rows:
            yield pending[:rows] if len(pending) > rows else pending
            pending = pending[rows:] if len(pending) > rows else None
    if pending:
        yield pending
