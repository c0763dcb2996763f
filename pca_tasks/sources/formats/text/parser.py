"""Whole rows to Arrow columns, with the errors of a malformed row."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.csv

from pca_tasks.errors import InputError
from pca_tasks.sources.arrow import to_mask
from pca_tasks.sources.formats.text import source as sources
from pca_tasks.sources.formats.text.dialect import Dialect
from pca_tasks.sources.formats.text.notation import blank_to_null
from pca_tasks.sources.formats.text.source import Chunk, TextFile

_HEAD_BYTES = 256 * 2**10
_HEAD_ROWS = 1000


@dataclass(frozen=True)
class Parser:
    """The rows of data in one file."""

    source: TextFile
    dialect: Dialect
    names: tuple[str, ...]
    width: int  # fields in a row; those after the last name come from trailing separators
    start: int
    stop: int | None = None  # None: the end of the file

    @property
    def piece_bytes(self) -> int:
        # The parser sets each column up anew for each piece, so wide tables get larger ones.
        return sources.PIECE_BYTES * min(max(self.width // 2000, 1), 8)

    def chunks(self) -> Iterator[Chunk]:
        return self.source.chunks(self.dialect, self.start, self.stop, self.piece_bytes)

    def prepare(self, chunk: Chunk) -> Chunk:
        """Check what the parser would let through, and remove what it would trip over."""
        self.source.check_encoding(chunk)
        data = self.dialect.tidy(chunk.data)
        if (quote := self.dialect.runaway_quote(data)) is not None:
            raise InputError(
                f"{self.source.place(chunk.offset, data[:quote])}: a quote opens here and is not "
                f"closed (a quoted field with line breaks may take "
                f"{sources.LOOKBACK_BYTES // 2**10} KiB). Close or remove it, and check that the "
                "file is complete."
            )
        return Chunk(data, chunk.offset)

    def typed(
        self, data: bytes, types: Mapping[int, pa.DataType], decimal: str, missing: Sequence[str]
    ) -> pa.Table | None:
        """These columns and then the spare ones, or None if anything is out of the ordinary."""
        spare = dict.fromkeys(range(len(self.names), self.width), pa.null())
        # Small blocks stay in the processor's cache.
        block = max(2**18, self.width * 2**11)
        try:
            return self._read(data, {**types, **spare}, block, decimal, missing)
        except pa.ArrowInvalid:
            return None

    def text(self, chunk: Chunk, columns: Sequence[int]) -> dict[int, pa.Array]:
        """These columns of a prepared chunk as text, without blank rows."""
        data = chunk.data
        starts, stops = self.dialect.rows(data)
        widths = self.dialect.widths(data, starts, stops)
        for row in np.flatnonzero(widths != self.width)[:1]:
            raise self._misshapen(chunk, row)
        if not len(starts):
            return dict.fromkeys(columns, pa.nulls(0, pa.string()))
        # A gap of two bytes holds nothing but line ends.
        gaps = np.flatnonzero(starts[1:] - stops[:-1] > 2)
        runs = zip(starts[np.append(0, gaps + 1)], stops[np.append(gaps, -1)], strict=True)
        data = b"\n".join([*(data[start:stop] for start, stop in runs), b""])
        spare = range(len(self.names), self.width)
        types = dict.fromkeys([*columns, *spare], pa.string())
        table = self._read(data, types, len(data) + 1)
        cells = dict(zip(types, (column.combine_chunks() for column in table.columns), strict=True))
        for column in spare:
            for row in np.flatnonzero(to_mask(blank_to_null(cells.pop(column)).is_valid()))[:1]:
                raise self._misshapen(chunk, row)
        return cells

    def first_values(self, column: int) -> pa.Array:
        chunks = self.source.chunks(self.dialect, self.start, self.stop, _HEAD_BYTES)
        chunk = self.prepare(next(chunks, Chunk(b"", self.start)))
        return blank_to_null(self.text(chunk, [column])[column][:_HEAD_ROWS])

    def place(self, chunk: Chunk, row: int) -> str:
        start = self.dialect.rows(chunk.data)[0][row]
        return self.source.place(chunk.offset, chunk.data[:start])

    def label(self, column: int) -> str:
        return f"column {self.names[column]!r}" if self.names[column] else f"column {column + 1}"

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
        return InputError(
            f"{self.place(chunk, row)}: {problem}. Correct or remove the line, and check that "
            f"the file is complete and that input.csv.delimiter is {self.dialect.delimiter!r}."
        )

    def _read(
        self,
        data: bytes,
        types: Mapping[int, pa.DataType],
        block: int,
        decimal: str = ".",
        missing: Sequence[str] = (),
    ) -> pa.Table:
        names = _positional_names(self.width)
        wanted = {names[column]: kind for column, kind in types.items()}
        return pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=block),
            pyarrow.csv.ParseOptions(
                delimiter=self.dialect.delimiter, newlines_in_values=b'"' in data
            ),
            pyarrow.csv.ConvertOptions(
                column_types=wanted,
                include_columns=list(wanted),
                null_values=missing,
                decimal_point=decimal,
                check_utf8=False,
            ),
        )


def quoted(cell: str) -> str:
    """A cell, cut to a length that suits a message."""
    return repr(cell if len(cell) <= 60 else cell[:57] + "...")


@lru_cache(maxsize=4)
def _positional_names(width: int) -> list[str]:
    return [str(column) for column in range(width)]
