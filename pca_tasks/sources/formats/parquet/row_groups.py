"""Reading a Parquet file's row groups, in memory that does not follow their size."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pca_tasks.core.arrays import Floats
from pca_tasks.errors import InputError
from pca_tasks.sources.file import File
from pca_tasks.sources.formats.stored_index import from_range
from pca_tasks.sources.formats.typed import PEEK_ROWS, to_numbers
from pca_tasks.sources.table import Batch, Column, Request, block_rows
from pca_tasks.storage.locations import storage_errors

PIECE_BYTES = 32 << 20
# Decoding a column at a time stays in the cache, but holds the whole row group: up to this size.
HELD_BYTES = 256 << 20
# Larger groups stream, each column holding a dictionary and two pages. Wider ones go by the disk.
STREAMED_COLUMNS = 128
DECODER_BYTES = 3 << 20
# Shorter column chunks cost more to set up, or to hand to a thread, than to decode.
SHORT_ROWS = 8192
_TINY_BYTES = 256 << 10
_STRIPE_COLUMNS = 48  # more decoders at once leave the cache


@dataclass(frozen=True)
class ColumnLayout:
    """What files with the same schema share."""

    columns: tuple[Column, ...]
    first_leaf: tuple[int, ...]  # nested fields span several of Parquet's leaf columns

    @property
    def n_stored(self) -> int:
        """A further column is a range index."""
        return len(self.first_leaf) - 1

    @cached_property
    def row_bytes(self) -> int:
        return 8 * self.width(range(len(self.columns)))

    def leaves(self, positions: Sequence[int]) -> list[int]:
        first = self.first_leaf
        return [leaf for at in positions for leaf in range(first[at], first[at + 1])]

    def width(self, positions: Sequence[int]) -> int:
        return sum(self.columns[at].width or 1 for at in positions)


@dataclass(frozen=True)
class ParquetFile:
    file: File
    reading: str  # unique to one inspection, so that a cached footer is never another version's

    @property
    def is_tiny(self) -> bool:
        """Whether one read of it all is quicker than seeking."""
        return self.file.size < _TINY_BYTES and not self.file.is_remote

    @contextmanager
    def reader(self) -> Iterator[pq.ParquetReader]:
        try:
            with self.file.open() as stream:
                reader = pq.ParquetReader()
                reader.open(
                    pa.BufferReader(stream.read_buffer()) if self.is_tiny else stream,
                    metadata=None if self.is_tiny else footer_of(self),
                    # Remote reads are gathered into few requests; local ones go page by page.
                    pre_buffer=self.file.is_remote,
                    buffer_size=0 if self.file.is_remote or self.is_tiny else 1 << 16,
                    page_checksum_verification=True,
                    # Spark's timestamps reach 9999-12-31, which nanoseconds would turn into 1816.
                    coerce_int96_timestamp_unit="us",
                )
                yield reader
        except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
            # Arrow reports a damaged page as a bare OSError; the system's own have an errno.
            if isinstance(error, OSError) and (type(error) is not OSError or error.errno):
                raise
            raise unreadable(self.file, error) from error


@lru_cache(maxsize=4)
def footer_of(source: ParquetFile) -> pq.FileMetaData:
    with source.file.open() as stream:
        reader = pq.ParquetReader()
        reader.open(stream)
        return reader.metadata


def unreadable(file: File, reason: object) -> InputError:
    return InputError(f"{file} is not a readable Parquet file: {' '.join(str(reason).split())}")


@dataclass(frozen=True)
class RowGroups:
    source: ParquetFile
    layout: ColumnLayout
    groups: list[int]
    first_row: int
    index: range  # one value for each row

    @property
    def size(self) -> int:
        return len(self.index) * self.layout.row_bytes

    def read(self, request: Request) -> Iterator[Batch]:
        start = self.first_row
        with self.source.reader() as reader:
            for numbers, verbatim in _Run(self, reader, request).batches():
                yield Batch(numbers, verbatim, self.locator(start))
                start += len(numbers)

    def head(self, at: int) -> pa.Array:
        with storage_errors("read", str(self.source.file)), self.source.reader() as reader:
            return next(_Run(self, reader, Request(())).decode([at], PEEK_ROWS)).column(0)

    def locator(self, start: int) -> Callable[[int], str]:
        return lambda row: f"{self.source.file}, row {start + row + 1}"


@dataclass(frozen=True)
class _Run:
    """One read of a piece."""

    piece: RowGroups
    reader: pq.ParquetReader
    request: Request

    @property
    def n_rows(self) -> int:
        return len(self.piece.index)

    def batches(self) -> Iterator[tuple[Floats, list[pa.Array]]]:
        n_columns = len(self.request.numbers)
        if n_columns > STREAMED_COLUMNS:
            return self._by_columns()
        # Lists gain nothing from being held, and a remote piece is best fetched all at once.
        is_plain = self.piece.layout.width(self.request.numbers) == n_columns
        is_leaner = 8 * self.n_rows < DECODER_BYTES and 8 * self.n_rows * n_columns <= HELD_BYTES
        is_held = is_plain and is_leaner and not self.piece.source.file.is_remote
        return self._by_columns() if is_held else self._by_rows()

    def _by_rows(self) -> Iterator[tuple[Floats, list[pa.Array]]]:
        numbers, verbatim = self.request.numbers, self.request.verbatim
        rows = block_rows(self.piece.layout.width(numbers)) * (4 if len(numbers) > 16 else 1)
        others = [at for at in verbatim if at not in numbers]
        places = [[*numbers, *others].index(at) for at in verbatim]
        for index, batch in enumerate(self.decode([*numbers, *others], rows)):
            matrix = self._numbers(batch.select(range(len(numbers))), numbers, index * rows)
            yield matrix, batch.select(places).columns

    def _by_columns(self) -> Iterator[tuple[Floats, list[pa.Array]]]:
        """Decode a few columns at a time from top to bottom, and hand back whole rows."""
        width, verbatim = self.piece.layout.width(self.request.numbers), self.request.verbatim
        fits = 8 * width * self.n_rows <= HELD_BYTES
        rows = self.n_rows if fits else block_rows(width)
        others = (batch.columns for batch in self.decode(verbatim, rows))
        for matrix in [self._held(width)] if fits else self._spooled(width, rows):
            yield matrix, next(others) if verbatim else []

    def _held(self, width: int) -> Floats:
        held = np.empty((self.n_rows, width), order="F")
        step = min(max(2**17 // len(held), 1), _STRIPE_COLUMNS)
        for at, _, matrix in self._stripes(step, len(held)):
            if matrix.shape == held.shape:
                return matrix
            held[:, at : at + matrix.shape[1]] = matrix
        return held

    def _spooled(self, width: int, rows: int) -> Iterator[Floats]:
        n_rows = self.n_rows
        with tempfile.TemporaryFile() as spool:
            for at, start, matrix in self._stripes(32, rows):
                spool.seek(8 * (start * width + at * len(matrix)))
                spool.write(np.asfortranarray(matrix).T.data)
            spool.seek(0)
            for start in range(0, n_rows, rows):
                shape = (width, min(rows, n_rows - start))
                yield np.fromfile(spool, count=shape[0] * shape[1]).reshape(shape).T

    def _stripes(self, step: int, rows: int) -> Iterator[tuple[int, int, Floats]]:
        """Matrices of `step` columns by `rows` rows, each after its first column and row."""
        positions, at = self.request.numbers, 0
        if self.piece.source.file.is_remote:
            step = max(step, PIECE_BYTES // (8 * self.n_rows))  # each stripe is a request
        for first in range(0, len(positions), step):
            stripe = positions[first : first + step]
            for index, batch in enumerate(self.decode(stripe, rows)):
                yield at, index * rows, self._numbers(batch, stripe, index * rows)
            at += self.piece.layout.width(stripe)

    def _numbers(self, batch: pa.RecordBatch, positions: Sequence[int], offset: int) -> Floats:
        columns = [self.piece.layout.columns[at] for at in positions]
        locate = self.piece.locator(self.piece.first_row + offset)
        return to_numbers(batch, columns, locate, self.request.missing)

    def decode(self, positions: Sequence[int], rows: int) -> Iterator[pa.RecordBatch]:
        piece, layout, n_rows, done = self.piece, self.piece.layout, self.n_rows, 0
        leaves = layout.leaves([at for at in positions if at < layout.n_stored])
        threads = self.request.threads and n_rows >= SHORT_ROWS
        batches = self.reader.iter_batches(rows, piece.groups, leaves, threads)
        for batch in _evened(batches, rows):
            if len(batch) != min(rows, n_rows - done):
                break
            if layout.n_stored in positions:
                values = from_range(piece.index[done : done + len(batch)])
                batch = batch.add_column(positions.index(layout.n_stored), "index", values)
            done += len(batch)
            yield batch
        # Arrow stops without a word at some damaged pages.
        if done != n_rows:
            raise unreadable(piece.source.file, "its pages do not hold the rows that it declares")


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
