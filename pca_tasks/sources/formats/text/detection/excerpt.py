"""Some consecutive rows of a file, cut into fields."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pca_tasks.sources.formats.text.dialect import Dialect, Positions, count_lines
from pca_tasks.sources.formats.text.source import Chunk

SAMPLE_BYTES = 64 * 2**10  # of a file's start, by which it is first judged


@dataclass(frozen=True, eq=False)
class Excerpt:
    """Consecutive rows, without the blank ones."""

    chunk: Chunk
    dialect: Dialect
    tidy: bytes
    starts: Positions
    stops: Positions
    widths: Positions

    @classmethod
    def of(cls, chunk: Chunk, dialect: Dialect, width: int | None = None) -> Excerpt:
        """`width` is that of the table, once it is known."""
        chunk = Chunk(dialect.without_comments(chunk.data, b" "), chunk.offset)
        tidy = dialect.tidy(chunk.data)
        tidy = dialect.squeeze(tidy, width) if width else tidy
        starts, stops = dialect.rows(tidy)
        return cls(chunk, dialect, tidy, starts, stops, dialect.widths(tidy, starts, stops))

    def __len__(self) -> int:
        return len(self.starts)

    def text(self, row: int) -> bytes:
        return self.tidy[self.starts[row] : self.stops[row]]

    def fields(self, row: int, most: int | None = None) -> list[str]:
        return self.dialect.fields(self.text(row), most)

    def gap_above(self, row: int) -> bytes:
        """The line ends and blank rows between this row and the one above."""
        return self.tidy[self.stops[row - 1] : self.starts[row]] if row else b""

    def follows_gap(self, row: int) -> bool:
        return count_lines(self.gap_above(row)) > 1

    def after_gaps(self) -> Iterator[int]:
        maybe = np.flatnonzero(self.starts[1:] - self.stops[:-1] > 1) + 1
        is_crlf = self.starts[maybe] - self.stops[maybe - 1] == 2
        text = np.frombuffer(self.tidy, np.uint8)
        is_crlf &= (text[self.stops[maybe - 1]] == 13) & (text[self.starts[maybe] - 1] == 10)
        return filter(self.follows_gap, maybe[~is_crlf].tolist())

    def spread(self, most: int, first: int = 0) -> range:
        """Evenly spaced rows."""
        return range(first, len(self), max(-(-(len(self) - first) // most), 1))

    def offset(self, row: int) -> int:
        """Where a row starts in the file; past the last row, where the excerpt ends."""
        is_past = row == len(self)
        return self.chunk.offset + (len(self.chunk.data) if is_past else int(self.written[0][row]))

    def as_written(self, row: int) -> bytes:
        return self.chunk.data[self.written[0][row] : self.written[1][row]]

    def part(self, first: int, stop: int) -> Chunk:
        low, high = self.offset(first), self.offset(stop)
        return Chunk(self.chunk.data[low - self.chunk.offset : high - self.chunk.offset], low)

    @cached_property
    def written(self) -> tuple[Positions, Positions]:
        """The start and stop of each row in the chunk, before it was tidied."""
        is_untouched = self.tidy is self.chunk.data
        return (self.starts, self.stops) if is_untouched else self.dialect.rows(self.chunk.data)
