"""Whole rows to Arrow columns, with the errors of a malformed row."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from pca_tasks.errors import InputError
from pca_tasks.sources.arrow import from_numpy, to_mask
from pca_tasks.sources.formats.text import source as sources
from pca_tasks.sources.formats.text.detection.below import without_notes
from pca_tasks.sources.formats.text.dialect import Dialect, Positions, Span, erase
from pca_tasks.sources.formats.text.notation import blank_to_null
from pca_tasks.sources.formats.text.source import Chunk, TextFile
from pca_tasks.sources.formats.text.strays import Strays

# Arrow takes kilobytes to set each column up, so wider tables are parsed as one long column.
WIDEST_NATIVE = 5000
_PIECE_CELLS = 2**20
_HEAD_BYTES = 256 * 2**10
_HEAD_ROWS = 1000


class Cells(NamedTuple):
    """Some columns as text, one after another in a single array."""

    text: pa.Array
    n_rows: int

    def column(self, at: int) -> pa.Array:
        return self.text.slice(at * self.n_rows, self.n_rows)

    def columns(self, positions: Positions) -> pa.Array:
        if positions[-1] - positions[0] + 1 == len(positions):
            return self.text.slice(positions[0] * self.n_rows, len(positions) * self.n_rows)
        rows = positions[:, None] * self.n_rows + np.arange(self.n_rows)
        return self.text.take(from_numpy(rows.ravel()))

    @classmethod
    def of(cls, columns: Sequence[pa.ChunkedArray]) -> Cells:
        chunks = [chunk for column in columns for chunk in column.chunks]
        chunks = chunks or [pa.nulls(0, pa.string())]
        return cls(chunks[0] if len(chunks) == 1 else pa.concat_arrays(chunks), len(columns[0]))


@dataclass(frozen=True, eq=False)
class Parser:
    """The rows of data in one file."""

    strays: Strays
    names: tuple[str, ...]
    width: int  # fields in a row; those after the last name come from trailing separators
    row_bytes: int  # on average, among the first rows
    stop: int | None = None  # None: a stream, whose end is not known until it is read
    subtotals: tuple[Span, ...] = ()

    @property
    def source(self) -> TextFile:
        return self.strays.source

    @property
    def dialect(self) -> Dialect:
        return self.strays.dialect

    @property
    def start(self) -> int:
        return self.strays.start

    @property
    def is_native(self) -> bool:
        return self.width <= WIDEST_NATIVE

    @property
    def piece_bytes(self) -> int:
        """Fewer where cells are short, because each of them becomes eight bytes."""
        n_rows = _PIECE_CELLS // self.width
        size = min(sources.PIECE_BYTES, n_rows * self.row_bytes)
        size //= 1 if self.source.splittable else 2
        return size if self.is_native else max(size, self.row_bytes)

    def chunks(self, size: int | None = None) -> Iterator[Chunk]:
        size = size or self.piece_bytes
        chunks = self.source.chunks(self.dialect, self.start, self.stop, size)
        if self.stop is None and self.strays.takes_notes:
            return without_notes(self.strays.body, self.dialect, chunks, size // 8)
        return chunks

    def without_strays(self, chunk: Chunk, fill: bytes = b"") -> Chunk:
        """Without the subtotals, comments and repeated headers. Lines keep their numbers."""
        data, offset = chunk
        low, high = (bisect_left(self.subtotals, (at,)) for at in (offset, offset + len(data)))
        data = erase(data, ((a - offset, b - offset) for a, b in self.subtotals[low:high]), fill)
        data = self.dialect.without_comments(data, fill)
        return self.strays.without_repeats(Chunk(data, offset), fill)

    def prepare(self, chunk: Chunk) -> Chunk:
        """Check what the parser would let through, and remove what it would trip over."""
        self.source.check_encoding(chunk)
        chunk = Chunk(self.dialect.tidy(self.without_strays(chunk).data), chunk.offset)
        self.check_quotes(chunk)
        return chunk

    def check_quotes(self, chunk: Chunk) -> None:
        if b'"' in chunk.data and (quote := self.dialect.runaway_quote(chunk.data)) is not None:
            raise InputError(
                f"{self.source.place(chunk.offset, chunk.data[:quote])}: a quote opens here and "
                f"is not closed (a quoted field with line breaks may take "
                f"{sources.LOOKBACK_BYTES // 2**10} KiB). Close or remove it, and check that the "
                "file is complete."
            )

    def typed(
        self,
        data: bytes,
        numbers: tuple[int, ...],
        text: tuple[int, ...],
        decimal: str = ".",
        missing: frozenset[str] = frozenset(),
    ) -> pa.Table | None:
        """These columns and then the spare ones, or None if anything is out of the ordinary."""
        if not self.is_native:
            return None
        spare = tuple(range(len(self.names), self.width))
        # Small blocks stay in the processor's cache.
        layout = _read_options(self.width, max(2**18, self.width * 2**11))
        try:
            return self._read(data, layout, _conversion(numbers, text, spare, decimal, missing))
        except pa.ArrowInvalid:
            return None

    def text(self, chunk: Chunk, columns: Sequence[int]) -> Cells:
        """These columns of a prepared chunk as text, without blank rows."""
        data = self.dialect.squeeze(chunk.data, self.width)
        chunk = Chunk(data, chunk.offset)
        starts, stops = self.dialect.rows(data)
        for row in np.flatnonzero(self.dialect.widths(data, starts, stops) != self.width)[:1]:
            raise self._misshapen(chunk, int(row))
        if not len(starts):
            return Cells(pa.nulls(0, pa.string()), 0)
        wanted = (*columns, *range(len(self.names), self.width))
        parse = self._by_columns if self.is_native else self._as_one_column
        cells = parse(data, starts, stops, wanted)
        spare = blank_to_null(cells.text[len(columns) * cells.n_rows :])
        if spare.null_count < len(spare):
            is_filled = to_mask(spare.is_valid()).reshape(-1, cells.n_rows).any(axis=0)
            raise self._misshapen(chunk, int(is_filled.argmax()))
        return cells

    def first_values(self, column: int) -> pa.Array:
        chunk = self.prepare(next(self.chunks(_HEAD_BYTES), Chunk(b"", self.start)))
        return blank_to_null(self.text(chunk, [column]).column(0)[:_HEAD_ROWS])

    def place(self, chunk: Chunk, row: int) -> str:
        start = self.dialect.rows(chunk.data)[0][row]
        return self.source.place(chunk.offset, chunk.data[:start])

    def label(self, column: int) -> str:
        return f"column {self.names[column]!r}" if self.names[column] else f"column {column + 1}"

    def _by_columns(
        self, data: bytes, starts: Positions, stops: Positions, wanted: tuple[int, ...]
    ) -> Cells:
        # A gap of two bytes holds nothing but line ends.
        gaps = np.flatnonzero(starts[1:] - stops[:-1] > 2)
        runs = zip(starts[np.append(0, gaps + 1)], stops[np.append(gaps, -1)], strict=True)
        data = b"\n".join([*(data[start:stop] for start, stop in runs), b""])
        layout = _read_options(self.width, len(data) + 1)
        return Cells.of(self._read(data, layout, _conversion((), wanted)).columns)

    def _as_one_column(
        self, data: bytes, starts: Positions, stops: Positions, wanted: tuple[int, ...]
    ) -> Cells:
        rows = b"\n".join([*(data[a:b] for a, b in zip(starts, stops, strict=True)), b""])
        layout = _read_options(1, len(rows) + 1)
        table = self._read(self.dialect.as_one_column(rows), layout, _conversion((), (0,)), True)
        order = np.array(wanted)[:, None] + self.width * np.arange(len(starts))
        return Cells(table[0].combine_chunks().take(from_numpy(order.ravel())), len(starts))

    def _misshapen(self, chunk: Chunk, row: int) -> InputError:
        starts, stops = self.dialect.rows(chunk.data)
        text = chunk.data[starts[row] : stops[row]]
        found = int(self.dialect.widths(chunk.data, starts, stops)[row])
        fields, named = self.dialect.fields(text[: 2**22]), len(self.names)
        if extra := next(filter(None, fields[named:]), None):
            problem = f"too many fields: {quoted(extra)} follows the last, {self.label(named - 1)}"
        else:
            last = min(len(fields), named) - 1
            problem = (
                f"too {'many' if found > self.width else 'few'} fields: expected {self.width:,}, "
                f"found {found:,}, ending with {quoted(fields[last])} in {self.label(last)}"
            )
        return self.strays.refusal(
            chunk,
            row,
            f": {problem}. Correct or remove the line, and check that the file is complete and "
            f"that input.csv.delimiter is {self.dialect.delimiter!r}.",
        )

    def _read(
        self,
        data: bytes,
        layout: pyarrow.csv.ReadOptions,
        conversion: pyarrow.csv.ConvertOptions,
        keep_empty: bool = False,
    ) -> pa.Table:
        syntax = pyarrow.csv.ParseOptions(
            delimiter=self.dialect.delimiter,
            newlines_in_values=b'"' in data,
            ignore_empty_lines=not keep_empty,
        )
        return pyarrow.csv.read_csv(pa.BufferReader(data), layout, syntax, conversion)


def quoted(cell: str) -> str:
    """A cell, cut to a length that suits a message."""
    return repr(cell if len(cell) <= 60 else cell[:57] + "...")


# Making the options takes as long as parsing a small file.
@lru_cache(maxsize=8)
def _read_options(width: int, block_size: int) -> pyarrow.csv.ReadOptions:
    names = list(map(str, range(width)))
    return pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=block_size)


@lru_cache(maxsize=8)
def _conversion(
    numbers: tuple[int, ...],
    text: tuple[int, ...],
    empty: tuple[int, ...] = (),
    decimal: str = ".",
    missing: frozenset[str] = frozenset(),
) -> pyarrow.csv.ConvertOptions:
    groups = (numbers, pa.float64()), (text, pa.string()), (empty, pa.null())
    types = {str(column): kind for columns, kind in groups for column in columns}
    return pyarrow.csv.ConvertOptions(
        column_types=types,
        include_columns=list(types),
        null_values=list(missing),
        decimal_point=decimal,
        check_utf8=False,
    )
