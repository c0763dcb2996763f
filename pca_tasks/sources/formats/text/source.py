"""A file as UTF-8 bytes, cut between rows. Offsets count those bytes."""

import codecs
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pca_tasks.errors import InputError
from pca_tasks.sources.file import File
from pca_tasks.sources.formats.text.compression import decompressed, split_compression
from pca_tasks.sources.formats.text.dialect import Dialect, Positions, count_lines, line_starts

PIECE_BYTES = 6 * 2**20
MAX_ROW_BYTES = 32 * 2**20
# How far back a piece looks to learn whether it starts inside a quoted field.
LOOKBACK_BYTES = 256 * 2**10
_LOOKAHEAD_BYTES = 16 * 2**10


class Chunk(NamedTuple):
    """Whole rows."""

    data: bytes
    offset: int


@dataclass(frozen=True)
class TextFile:
    file: File
    encoding: str

    def __str__(self) -> str:
        return str(self.file)

    @cached_property
    def compression(self) -> str | None:
        return split_compression(self.file.name)[1]

    @cached_property
    def splittable(self) -> bool:
        return not self.compression and self._is_utf8

    def blocks(self, size: int, start: int = 0) -> Iterator[bytes]:
        """The file in runs of about `size` bytes. Only a splittable one takes a `start`."""
        if self._is_utf8:
            yield from self._stored(size, start)
            return
        try:
            for text in codecs.iterdecode(self._stored(size, 0), self.encoding):
                yield text.encode()
        except UnicodeError:
            raise self.undecodable(str(self)) from None

    def whole(self) -> bytes:
        """For a file that is known to be small."""
        return b"".join(self.blocks(PIECE_BYTES))

    def chunks(self, dialect: Dialect, start: int, stop: int | None, size: int) -> Iterator[Chunk]:
        """The rows from `start` to `stop`, which lie between rows, in one pass."""
        pending, position = b"", 0
        for block in self.blocks(size):
            wanted = slice(max(start - position, 0), None if stop is None else stop - position)
            position += len(block)
            pending += memoryview(block)[wanted]
            if stop is not None and position >= stop:
                position = stop
                break
            if end := dialect.last_row_end(pending):
                yield Chunk(pending[:end], position - len(pending))
                pending = pending[end:]
            self.check_length(len(pending), position - len(pending))
        if pending:
            yield Chunk(pending, position - len(pending))

    def between(self, dialect: Dialect, low: int, high: int, start: int, stop: int) -> Chunk:
        """Of the rows from `start` to `stop`, those that begin from `low` up to `high`."""
        if (low, high) == (start, stop):
            with self.file.open() as stream:
                return Chunk(stream.read_at(stop - start, start), start)
        base, ahead = max(start, low - LOOKBACK_BYTES), _LOOKAHEAD_BYTES

        def next_row(offset: int) -> int | None:
            # Both neighbours of a boundary compute it from the same bytes, so they agree.
            if offset in (start, stop):
                return offset
            origin = max(start, offset - LOOKBACK_BYTES)
            if origin > start:
                origin += dialect.first_unquoted(data[origin - base : offset - base])
            ends = origin + dialect.row_ends(data[origin - base : offset + ahead - base])
            later = ends[ends >= offset]
            return int(later[0]) if len(later) else stop if offset + ahead >= stop else None

        with self.file.open() as stream:
            stream.seek(base)
            data = stream.read(min(high + ahead, stop) - base)
            while (first := next_row(low)) is None or (last := next_row(high)) is None:
                self.check_length(ahead, low if first is None else high)
                ahead = min(ahead * 8, MAX_ROW_BYTES + 1)
                data += stream.read(min(high + ahead, stop) - base - len(data))
        return Chunk(data[first - base : last - base], first)

    def place(self, offset: int, more: bytes = b"") -> str:
        """The file and line that follow `more` at `offset`. Slow: it reads up to there."""
        return f"{self}, line {self.line_at(offset, more)}"

    def line_at(self, offset: int, more: bytes = b"") -> int:
        line, previous = 1, b""
        for block in self.blocks(PIECE_BYTES):
            text = block[:offset] + more if len(block) >= offset else block
            line += count_lines(previous + text) - count_lines(previous)
            previous, offset = block[-1:], offset - len(block)
            if offset <= 0:
                break
        return line

    def count_lines(self) -> int:
        return 1 + sum(len(starts) for starts in self._line_starts(0))

    def start_of_last(self, n_lines: int) -> int:
        """Where the last lines begin, or 0 if they are the whole file."""
        length = _LOOKAHEAD_BYTES
        while True:
            origin = max(self.file.size - length, 0) if self.splittable else 0
            last = np.empty(0, np.intp)
            for starts in self._line_starts(origin):
                last = np.append(last, starts)[-n_lines:]
            if len(last) == n_lines or not origin:
                return int(last[0]) if len(last) == n_lines else 0
            length *= 8

    def check_length(self, length: int, offset: int) -> None:
        if length > MAX_ROW_BYTES:
            raise InputError(
                f"{self.place(offset)}: the row is longer than the limit of "
                f"{MAX_ROW_BYTES // 2**20} MiB. Check for a quote that is never closed, "
                "and that the file is a table."
            )

    def check_encoding(self, chunk: Chunk) -> None:
        try:
            if not chunk.data.isascii():
                chunk.data.decode()
        except UnicodeDecodeError as error:
            raise self.undecodable(self.place(chunk.offset + error.start)) from None

    def undecodable(self, place: str) -> InputError:
        return InputError(
            f"{place}: this is not {self.encoding} text. Set input.csv.encoding to the file's "
            "encoding, such as cp1252 or utf-16. If it is a workbook, an archive or another "
            "binary file, export the table as CSV or Parquet."
        )

    @property
    def _is_utf8(self) -> bool:
        return codecs.lookup(self.encoding).name in ("utf-8", "utf-8-sig")

    def _stored(self, size: int, start: int) -> Iterator[bytes]:
        if self.compression:
            yield from decompressed(self.file, self.compression, size)
            return
        with self.file.open() as raw:
            raw.seek(start)
            for offset in range(start, self.file.size, size):
                yield raw.read(min(size, self.file.size - offset))

    def _line_starts(self, origin: int) -> Iterator[Positions]:
        """Of the lines that begin after `origin`, block by block."""
        previous = b""
        for block in self.blocks(PIECE_BYTES, origin):
            yield origin - len(previous) + line_starts(previous + block)
            previous, origin = block[-1:] or previous, origin + len(block)
