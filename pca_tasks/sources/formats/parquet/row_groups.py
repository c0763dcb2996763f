"""Reading a Parquet file's row groups, in memory that does not follow their size."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pca_tasks.core import buffers
from pca_tasks.core.arrays import Cells
from pca_tasks.sources.arrow import bytes_of, copy_matrix
from pca_tasks.sources.formats.parquet.footer import ChunkSize, ParquetFile, unreadable
from pca_tasks.sources.formats.parquet.layout import ColumnLayout, ColumnSet, select
from pca_tasks.sources.formats.stored_index import from_range
from pca_tasks.sources.formats.typed import PEEK_ROWS, to_numbers
from pca_tasks.sources.scratch import Extent, ScratchFile
from pca_tasks.sources.table import BATCH_BYTES, Batch, Request, block_rows, locator, rows_in
from pca_tasks.storage.locations import storage_errors

PIECE_BYTES = 32 << 20
HELD_BYTES = 256 << 20
# Shorter column chunks cost more to set up, or to hand to a thread, than to decode.
SHORT_ROWS = 8192
_STREAMED_COLUMNS = 128
_DECODER_BYTES = 3 << 20  # for one column: a dictionary and two pages
_STRIPE_COLUMNS = 48  # more decoders at once leave the cache
_SPOOLED_COLUMNS = 16


class _Method(Enum):
    """How to get rows out of columns."""

    STREAM = auto()  # decode all columns side by side
    HOLD = auto()  # a few at a time, which stays in the cache, into a matrix of the whole piece
    SPOOL = auto()  # likewise, into a temporary file


@dataclass(frozen=True)
class RowGroups:
    source: ParquetFile
    layout: ColumnLayout
    groups: list[int]
    first_row: int
    index: range  # one value for each row
    size: int
    chunks: Mapping[int, ChunkSize]  # of the layout's unbounded columns; none for a tiny file

    def read(self, request: Request) -> Iterator[Batch]:
        start, file = self.first_row, self.source.file
        with self.source.reader() as reader:
            for numbers, verbatim in _Read(self, reader, request).batches():
                yield Batch(numbers, verbatim, locator(file, start))
                start += len(numbers)

    def head(self, at: int) -> pa.Array:
        with storage_errors("read", str(self.source.file)), self.source.reader() as reader:
            batches = _Read(self, reader, Request(())).decode(select(self.layout, (at,)), PEEK_ROWS)
            return next(batches).column(0)

    def memory(self, request: Request) -> int:
        """The bytes that a read holds at once, beyond a batch."""
        numbers, n_rows = select(self.layout, request.numbers), len(self.index)
        stored, n_columns = self._stored_bytes(numbers), max(len(numbers.positions), 1)
        decoder = min(_DECODER_BYTES, 2 * stored // n_columns)
        method = self.method(numbers, request.lean)
        if method is _Method.STREAM:
            # Arrow has a batch as columns, and again as a matrix or as the levels of lists.
            batch = min(self.streamed_rows(request), n_rows) * stored // n_rows
            total = n_columns * decoder + 2 * batch
        elif method is _Method.HOLD:
            total = stored + min(self.stripe(method), n_columns) * decoder
        else:
            total = _SPOOLED_COLUMNS * decoder
        if is_remote := self.source.file.is_remote:  # what one request fetches
            total += stored if method is _Method.STREAM else max(PIECE_BYTES, 8 * n_rows)
        chunks = [self.chunks[at] for at in request.verbatim if at in self.chunks]
        for chunk in chunks:
            # Writers look at a page's size only every thousand rows or so.
            pages = min(_DECODER_BYTES + 8192 * chunk.per_row, 2 * chunk.whole)
            total += 4 * chunk.dictionary + pages + chunk.whole * is_remote
        return total

    def method(self, numbers: ColumnSet, lean: bool) -> _Method:
        n_rows, stored = len(self.index), self._stored_bytes(numbers)
        spares = lean and stored > _SPOOLED_COLUMNS * _DECODER_BYTES
        whole = _Method.SPOOL if spares or stored > HELD_BYTES else _Method.HOLD
        if len(numbers.positions) > _STREAMED_COLUMNS:
            return whole
        # Lists gain nothing from being held, and a remote piece is best fetched all at once.
        if numbers.has_lists or self.source.file.is_remote or self.source.is_tiny:
            return _Method.STREAM
        is_leaner = 0 < stored <= HELD_BYTES and numbers.dtype.itemsize * n_rows < _DECODER_BYTES
        return whole if is_leaner else _Method.STREAM

    def streamed_rows(self, request: Request) -> int:
        # Many decoders push each other out of the cache, so each gets a longer turn.
        turns = 4 if len(request.numbers) > 16 else 1
        return turns * block_rows(select(self.layout, request.numbers).width)

    def stripe(self, method: _Method) -> int:
        """How many columns to decode at a time."""
        n_rows = len(self.index)
        held = min(max(2**17 // n_rows, 1), _STRIPE_COLUMNS)
        step = held if method is _Method.HOLD else _SPOOLED_COLUMNS
        # Each stripe of a remote file is a request.
        return max(step, PIECE_BYTES // (8 * n_rows)) if self.source.file.is_remote else step

    def _stored_bytes(self, numbers: ColumnSet) -> int:
        return len(self.index) * numbers.width * numbers.dtype.itemsize


class _Read:
    """One read of a piece."""

    def __init__(self, piece: RowGroups, reader: pq.ParquetReader, request: Request) -> None:
        self.piece, self.reader, self.request = piece, reader, request
        self.n_rows = len(piece.index)
        self.numbers = select(piece.layout, request.numbers)
        self.rows = block_rows(self.numbers.width)

    def batches(self) -> Iterator[tuple[Cells, list[pa.Array]]]:
        method = self.piece.method(self.numbers, self.request.lean)
        if method is _Method.STREAM:
            return self._streamed()
        stripes = self.numbers.stripes(self.piece.stripe(method))
        return self._paired((self._held if method is _Method.HOLD else self._spooled)(stripes))

    def _streamed(self) -> Iterator[tuple[Cells, list[pa.Array]]]:
        numbers, verbatim = self.request.numbers, self.request.verbatim
        both = select(self.piece.layout, tuple(dict.fromkeys([*numbers, *verbatim])))
        places, start = [both.positions.index(at) for at in verbatim], 0
        for batch in self.decode(both, self.piece.streamed_rows(self.request)):
            chosen = batch.select(range(len(numbers))) if both is not self.numbers else batch
            matrix = self._matrix(chosen, self.numbers, start)
            yield matrix, [batch.column(at) for at in places]
            start += len(batch)

    def _paired(self, matrices: Iterator[Cells]) -> Iterator[tuple[Cells, list[pa.Array]]]:
        if not self.request.verbatim:
            yield from ((matrix, []) for matrix in matrices)
            return
        batches = self.decode(select(self.piece.layout, self.request.verbatim), self.rows)
        for matrix in matrices:
            while len(matrix):
                batch = next(batches)
                yield matrix[: len(batch)], batch.columns
                matrix = matrix[len(batch) :]

    def _held(self, stripes: Sequence[ColumnSet]) -> Iterator[Cells]:
        # Row groups often have 2**k rows, and columns that far apart collide in the cache.
        padded = self.n_rows // 32 * 32 + 48
        held = buffers.empty((padded, self.numbers.width), "F", self.numbers.dtype)[: self.n_rows]
        at = 0
        for stripe in stripes:
            start = 0
            for batch in self.decode(stripe, max(2**17 // stripe.width, self.rows)):
                out = held[start : start + len(batch), at : at + stripe.width]
                if stripe.are_floats:
                    copy_matrix(batch, out)
                else:
                    out[...] = self._matrix(batch, stripe, start)
                start += len(batch)
            at += stripe.width
        for start in range(0, self.n_rows, self.rows):
            rows = held[start : start + self.rows]
            # A view of the last rows would linger, and keep all this from the next piece.
            if 0 < start >= self.n_rows - self.rows:
                np.copyto(copied := buffers.empty(rows.shape, "F", rows.dtype), rows)
                rows = copied
            yield rows

    def _spooled(self, stripes: Sequence[ColumnSet]) -> Iterator[Cells]:
        """The file has one column-major matrix for each batch."""
        width, dtype, rows, at = self.numbers.width, self.numbers.dtype, self.rows, 0
        with closing(ScratchFile()) as spool:
            for stripe in stripes:
                for start, matrix in _whole(self._matrices(stripe, rows), rows, self.n_rows):
                    place = dtype.itemsize * (start * width + at * len(matrix))
                    spool.write_at(place, np.asfortranarray(matrix, dtype).T.data)
                at += stripe.width
            for start in range(0, self.n_rows, rows):
                n_rows, row_bytes = min(rows, self.n_rows - start), dtype.itemsize * width
                cells = spool.view(Extent(start * row_bytes, n_rows * row_bytes))
                yield np.ndarray((n_rows, width), dtype, cells, order="F")

    def _matrices(self, stripe: ColumnSet, rows: int) -> Iterator[tuple[int, Cells]]:
        """Each after its first row."""
        start = 0
        for batch in self.decode(stripe, rows):
            yield start, self._matrix(batch, stripe, start)
            start += len(batch)

    def _matrix(self, batch: pa.RecordBatch, columns: ColumnSet, start: int) -> Cells:
        if columns.are_floats:
            copy_matrix(batch, matrix := buffers.empty(batch.shape, "F", columns.dtype))
            return matrix
        locate = locator(self.piece.source.file, self.piece.first_row + start)
        return to_numbers(batch, columns.columns, locate, self.request.missing)

    def decode(self, columns: ColumnSet, rows: int) -> Iterator[pa.RecordBatch]:
        """Batches that end at every multiple of `rows`, and sooner where kept cells are large."""
        piece, reader, n_rows, done = self.piece, self.reader, self.n_rows, 0
        index = piece.layout.n_stored
        large = [at for at in self.request.verbatim if at in piece.layout.unbounded]
        large = [at for at in large if at in columns.positions]
        stored = sum(piece.chunks[at].per_row for at in large if at in piece.chunks)
        # The footer understates values that repeat, so a short batch comes first, to be measured.
        most = min(PEEK_ROWS, rows_in(BATCH_BYTES, stored, 1)) if large else rows
        threads = self.request.threads and n_rows >= SHORT_ROWS
        batches = reader.iter_batches(min(most, rows), piece.groups, columns.leaves, threads)
        if not columns.leaves:  # Arrow would end these at row groups, whatever size is asked for
            batches = (_no_columns(min(rows, n_rows - start)) for start in range(0, n_rows, rows))
        while done < n_rows:
            reader.set_batch_size(min(most, rows - done % rows))
            # Arrow stops without a word at some damaged pages.
            if (batch := next(batches, None)) is None or done + len(batch) > n_rows:
                raise unreadable(
                    piece.source.file, "its pages do not hold the rows that it declares"
                )
            if not len(batch):
                continue
            if len(piece.layout.columns) > index and index in columns.positions:
                values = from_range(piece.index[done : done + len(batch)])
                batch = batch.add_column(columns.positions.index(index), "index", values)
            done += len(batch)
            if large and done < n_rows:
                found = sum(bytes_of(batch.column(columns.positions.index(at))) for at in large)
                most = rows_in(BATCH_BYTES, max(stored * len(batch), found), len(batch))
            yield batch


def _no_columns(n_rows: int) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays([pa.nulls(n_rows)], [""]).select([])


def _whole(
    matrices: Iterator[tuple[int, Cells]], rows: int, n_rows: int
) -> Iterator[tuple[int, Cells]]:
    """Matrices that were cut short, joined again to end only at multiples of `rows`."""
    pending = []
    for start, matrix in matrices:
        pending.append(matrix)
        if (stop := start + len(matrix)) % rows == 0 or stop == n_rows:
            yield start - start % rows, matrix if len(pending) == 1 else np.concatenate(pending)
            pending = []
