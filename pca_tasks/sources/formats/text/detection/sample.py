"""The first rows of a file, and the delimiter that makes a table of them."""

import re
from codecs import BOM_UTF8
from dataclasses import dataclass
from itertools import compress, islice

import numpy as np

from pca_tasks.config.sections import CsvConfig
from pca_tasks.errors import InputError
from pca_tasks.sources.formats.text.detection.profile import is_number
from pca_tasks.sources.formats.text.dialect import LINE_END, Dialect, Positions, count_lines
from pca_tasks.sources.formats.text.source import MAX_ROW_BYTES, Chunk, TextFile
from pca_tasks.sources.table import MAX_COLUMNS

SAMPLE_BYTES = 64 * 2**10
_FEWEST_LINES = 16
_DELIMITERS = "\t;|, "  # the first wins a tie
_FILLED_LINE = re.compile(rb'[^\s,;|"][^\r\n]*')
_QUOTED = re.compile(rb'"[^"]*"')
_SEP_LINE = re.compile(rb'"?sep=([\t -~])"?[,;\t ]*(?:\r\n?|\n)', re.IGNORECASE)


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
    def of(cls, chunk: Chunk, dialect: Dialect) -> "Excerpt":
        tidy = dialect.tidy(chunk.data)
        starts, stops = dialect.rows(tidy)
        return cls(chunk, dialect, tidy, starts, stops, dialect.widths(tidy, starts, stops))

    def __len__(self) -> int:
        return len(self.starts)

    def text(self, row: int) -> bytes:
        return self.tidy[self.starts[row] : self.stops[row]]

    def fields(self, row: int) -> list[str]:
        return self.dialect.fields(self.text(row))

    def follows_gap(self, row: int) -> bool:
        """Whether a blank line parts this row from the one above."""
        return row > 0 and count_lines(self.tidy[self.stops[row - 1] : self.starts[row]]) > 1

    def spread(self, most: int, first: int = 0) -> range:
        """Evenly spaced rows."""
        return range(first, len(self), max(-(-(len(self) - first) // most), 1))

    def offset(self, row: int) -> int:
        """Where a row starts in the file; past the last row, where the sample ends."""
        if row == len(self):
            return self.chunk.offset + len(self.chunk.data)
        untouched = self.tidy is self.chunk.data
        starts = self.starts if untouched else self.dialect.rows(self.chunk.data)[0]
        return self.chunk.offset + int(starts[row])

    def part(self, first: int, stop: int) -> Chunk:
        low, high = self.offset(first), self.offset(stop)
        return Chunk(self.chunk.data[low - self.chunk.offset : high - self.chunk.offset], low)


def read_sample(source: TextFile, csv: CsvConfig) -> tuple[Excerpt, int, bool]:
    """The first rows, the number of fields in a row of data, and whether the file ends there."""
    data, offset, whole = _head(source, csv.skip_rows or 0)
    delimiters = csv.delimiter or _DELIMITERS
    if declared := _SEP_LINE.match(data):
        delimiters = csv.delimiter or declared[1].decode()
        data, offset = data[declared.end() :], offset + declared.end()
    source.check_encoding(Chunk(data, offset))
    if b"\0" in LINE_END.split(data[:1000], maxsplit=1)[0] or b"\0\0\0" in data[:16]:
        raise source.undecodable(str(source))
    candidates = []
    for delimiter in [mark for mark in delimiters if mark.encode() in data] or delimiters[:1]:
        gap = delimiter.encode() + b" "
        dialect = Dialect(delimiter, padded=gap in data and gap in _QUOTED.sub(b'"', data))
        rows = data if whole else data[: dialect.last_row_end(data)] or data
        _check_width(source, rows, dialect)
        sample = Excerpt.of(Chunk(rows, offset), dialect)
        candidates.append((*_score(sample), sample))
    _, width, sample = max(candidates, key=lambda candidate: candidate[0])
    return sample, width, whole


def _head(source: TextFile, skip: int) -> tuple[bytes, int, bool]:
    """Whole lines after the skipped ones, their offset, and whether they reach the end."""
    size, most = SAMPLE_BYTES, 2 * MAX_ROW_BYTES + 2  # room for a header and a row
    while True:
        blocks = source.blocks(size)
        data = next(blocks, b"")
        whole = len(data) >= source.file.size if source.splittable else not next(blocks, b"")
        end = len(data) if whole else max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
        offset = len(BOM_UTF8) * data.startswith(BOM_UTF8)
        if skip:
            skipped = next(islice(LINE_END.finditer(data), skip - 1, None), None)
            offset = skipped.end() if skipped else end
        lines = sum(1 for _ in islice(_FILLED_LINE.finditer(data, offset, end), _FEWEST_LINES))
        source.check_length(len(data) - end, end)
        if whole or lines == _FEWEST_LINES or size == most:
            break
        size = min(size * 8, most)
    if not lines and (skip or not whole):
        raise InputError(
            f"{source}: found no table below line {skip:,}. Check input.csv.skip_rows."
        )
    return data[offset:end], offset, whole


def _check_width(source: TextFile, data: bytes, dialect: Dialect) -> None:
    # Counted before any splitting, which takes many times the memory.
    if len(data) < MAX_COLUMNS:
        return
    if dialect.count_delimiters(data) >= MAX_COLUMNS * (count_lines(data.rstrip(b"\r\n")) + 1):
        raise too_wide(source)


def too_wide(source: TextFile) -> InputError:
    return InputError(
        f"{source} has more than {MAX_COLUMNS:,} columns, which is the limit. "
        "Check that each row is on a line of its own."
    )


def _score(sample: Excerpt) -> tuple[tuple[bool, float, int], int]:
    """How much this looks like a table of numbers, and that table's width."""
    if not len(sample):
        return (False, 0, 0), 0
    # The table is where most of the fields are; notes above it may take more lines than it does.
    sizes, counts = np.unique(sample.widths, return_counts=True)
    width = int(sizes[np.argmax(counts * np.minimum(sizes, 8) + (sizes == sample.widths[0]) / 2)])
    fitting = np.flatnonzero(sample.widths == width)
    tried = fitting[:: -max(len(fitting) // 4, 1)][:4]
    rows = [sample.dialect.fields(sample.text(row)[:2000])[:40] for row in (fitting[0], *tried)]
    cells = [cell for row in rows[1:] for cell in row]
    share = sum(map(len, compress(cells, is_number(cells)))) / len(tried) * len(fitting)
    regular = share > 0 and width > 1 and len(fitting) == len(sample)
    if sample.dialect.aligned and (b"\t" in sample.chunk.data or not _has_decimal_commas(rows)):
        # Text is full of spaces, so they need more evidence than the others.
        regular, share = False, share / 2.5
    return (regular, share, len(fitting) * (width > 1)), width


def _has_decimal_commas(rows: list[list[str]]) -> bool:
    """Whether there are commas, all of them inside numbers."""
    cells = [cell for row in rows for cell in row if "," in cell]
    return bool(cells) and all(is_number(cells)) and not any(cell[-1] == "," for cell in cells)
