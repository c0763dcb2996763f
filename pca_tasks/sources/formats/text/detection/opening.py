"""The first rows of a file, and the delimiter that makes a table of them."""

import re
from codecs import BOM_UTF8
from itertools import compress, islice
from typing import NamedTuple

import numpy as np

from pca_tasks.config.sections import CsvConfig
from pca_tasks.errors import InputError
from pca_tasks.sources.formats.text.detection import excerpt
from pca_tasks.sources.formats.text.detection.excerpt import Excerpt
from pca_tasks.sources.formats.text.detection.forms import forms, is_number
from pca_tasks.sources.formats.text.detection.words import COMMENT_MARKS
from pca_tasks.sources.formats.text.dialect import LINE_END, Dialect, count_lines
from pca_tasks.sources.formats.text.source import MAX_ROW_BYTES, Chunk, TextFile
from pca_tasks.sources.table import MAX_COLUMNS, Kind

_FEWEST_LINES = 16
_AMPLE_BYTES = 4 * 2**20  # from here on, a header and a few rows will do
_DELIMITERS = "\t\x01;|, "  # the first wins a tie
_FILLED_LINE = re.compile(rb'[^\s,;|"][^\r\n]*')
_QUOTED = re.compile(rb'"[^"]*"')
_SEP_LINE = re.compile(rb'"?sep=([\t -~])"?[,;\t ]*(?:\r\n?|\n)', re.IGNORECASE)


class Opening(NamedTuple):
    """The first rows of a file, cut at the delimiter that makes the best table of them."""

    rows: Excerpt
    width: int  # the number of fields in a row of data
    n_comments: int  # rows at the top that start with a mark such as #
    is_whole: bool  # the table ends here
    stop: int | None = None  # where it ends, unless that is at the end of a stream


def read_opening(source: TextFile, csv: CsvConfig) -> Opening:
    stop = source.start_of_last(csv.skip_footer) if csv.skip_footer else None
    data, offset, whole = _first_lines(source, csv, stop)
    if stop is None and (whole or source.splittable):
        stop = offset + len(data) if whole else source.file.size
    delimiters = csv.delimiter or _DELIMITERS
    if declared := _SEP_LINE.match(data):
        delimiters = csv.delimiter or declared[1].decode()
        data, offset = data[declared.end() :], offset + declared.end()
    source.check_encoding(Chunk(data, offset))
    if b"\0" in LINE_END.split(data[:1000], maxsplit=1)[0] or b"\0\0\0" in data[:16]:
        raise source.undecodable(str(source))
    comments_end = _comments_end(data, 0, csv)
    if len(data) - comments_end < comments_end / 50 and not _has_table(data, comments_end):
        comments_end = 0  # rows may start with such a mark too
    if b'"' in data[:comments_end]:
        data = _without_lone_quotes(data[:comments_end]) + data[comments_end:]
    candidates: list[Opening] = []
    for delimiter in [mark for mark in delimiters if mark.encode() in data] or delimiters[:1]:
        gap = delimiter.encode() + b" "
        padded = gap in data and gap in _QUOTED.sub(b'"', data)
        dialect = Dialect(delimiter, padded, (csv.comment or "").encode())
        rows = data if whole else data[: dialect.last_row_end(data)] or data
        if _is_too_wide(rows, dialect):
            if dialect.aligned and candidates:
                continue  # long text has many spaces
            raise _too_wide(source)
        n_comments = len(Excerpt.of(Chunk(rows[:comments_end], 0), dialect)) if comments_end else 0
        candidates.append(_measured(Excerpt.of(Chunk(rows, offset), dialect), n_comments, whole))
    best = max(candidates, key=_score) if len(candidates) > 1 else candidates[0]
    if best.width > MAX_COLUMNS:
        raise _too_wide(source)
    return best._replace(stop=stop)


def _too_wide(source: TextFile) -> InputError:
    return InputError(
        f"{source} has more than {MAX_COLUMNS:,} columns, which is the limit. "
        "Check that each row is on a line of its own."
    )


def _first_lines(source: TextFile, csv: CsvConfig, stop: int | None) -> tuple[bytes, int, bool]:
    """Whole lines after the skipped ones, their offset, and whether they reach the end."""
    size, most = excerpt.SAMPLE_BYTES, 2 * MAX_ROW_BYTES + 2  # room for a header and a row
    skip = csv.skip_rows or 0
    while True:
        blocks = source.blocks(size)
        data = next(blocks, b"")[:stop]
        whole = len(data) == stop or (
            len(data) >= source.file.size if source.splittable else not next(blocks, b"")
        )
        end = len(data) if whole else max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
        offset = len(BOM_UTF8) * data.startswith(BOM_UTF8)
        if skip:
            skipped = next(islice(LINE_END.finditer(data), skip - 1, None), None)
            offset = skipped.end() if skipped else end
        is_ample = size >= _AMPLE_BYTES
        wanted = (4 if is_ample else _FEWEST_LINES) + (csv.units_rows or 0)
        origin = offset if is_ample else _comments_end(data, offset, csv)
        lines = sum(1 for _ in islice(_FILLED_LINE.finditer(data, origin, end), wanted))
        source.check_length(len(data) - end, end)
        if whole or lines == wanted or size == most:
            break
        size = min(size * (2 if is_ample else 4), most)
    if not _FILLED_LINE.search(data, offset, end) and (skip or stop is not None or not whole):
        raise InputError(
            f"{source}: found no table below line {skip:,}. "
            "Check input.csv.skip_rows and input.csv.skip_footer."
        )
    return data[offset:end], offset, whole


def _comments_end(data: bytes, start: int, csv: CsvConfig) -> int:
    """Where the lines from `start` on cease to be comments."""
    marks = "|".join(map(re.escape, filter(None, (*COMMENT_MARKS, csv.comment))))
    found = re.compile(rf'(?:\s*+"?(?:{marks})[^\r\n]*+)*+'.encode()).match(data, start)
    return found.end() if found else start


def _has_table(data: bytes, start: int) -> bool:
    return len(list(islice(re.compile(rb"\d[^\r\n]*").finditer(data, start), 2))) == 2


def _without_lone_quotes(comments: bytes) -> bytes:
    lines = comments.splitlines(keepends=True)
    return b"".join(line.replace(b'"', b"'") if line.count(b'"') % 2 else line for line in lines)


def _is_too_wide(data: bytes, dialect: Dialect) -> bool:
    # Counted before any splitting, which takes many times the memory.
    if len(data) < MAX_COLUMNS:
        return False
    return dialect.count_delimiters(data) >= MAX_COLUMNS * (count_lines(data.rstrip(b"\r\n")) + 1)


def _measured(rows: Excerpt, n_comments: int, whole: bool) -> Opening:
    """The rows with their usual width, which for doubled tabs is that of single ones."""
    n_comments = n_comments if n_comments < len(rows) else 0
    width = _usual_width(rows, n_comments)
    if rows.dialect.delimiter == "\t" and (rows.widths != width).any() and b"\t\t" in rows.tidy:
        filled = [sum(map(bool, rows.fields(row))) for row in rows.spread(9, n_comments)]
        options = [
            (Excerpt.of(rows.chunk, rows.dialect, option), option)
            for option in (width, max(filled, key=filled.count))
        ]
        rows, width = max(options, key=lambda option: (option[0].widths == option[1]).sum())
    return Opening(rows, width, n_comments, whole)


def _usual_width(rows: Excerpt, first: int) -> int:
    """The table is where most of the fields and digits are. Notes may take more lines."""
    widths = rows.widths[first:]
    if (widths == widths[:1]).all():
        return int(widths.max(initial=0))
    is_digit = np.frombuffer(rows.tidy, np.uint8) - ord("0") < 10
    digits = np.diff(np.searchsorted(np.flatnonzero(is_digit), [rows.starts, rows.stops]), axis=0)
    is_prose = (10 * digits[0] < rows.stops - rows.starts)[first:]
    weights = np.minimum(widths, 8) * np.where(is_prose & (widths != widths[0]), 0.25, 1)
    sizes, which = np.unique(widths, return_inverse=True)
    return int(sizes[np.argmax(np.bincount(which, weights) + (sizes == widths[0]) / 8)])


def _score(opening: Opening) -> tuple[bool, float, int]:
    """How much this looks like a table of numbers.

    In order of weight: whether every row has the same width, the characters that are in numbers,
    and the rows that fit.
    """
    rows, width, first, *_ = opening
    if not len(rows):
        return False, 0, 0
    fitting = np.flatnonzero(rows.widths[first:] == width) + first
    tried = fitting[:: -max(len(fitting) // 4, 1)][:4]
    fields = [rows.dialect.fields(rows.text(row)[:2000], 40) for row in (*fitting[:1], *tried)]
    cells = [cell for row in fields[1:] for cell in row]
    is_numeric = (found.kind is Kind.NUMBER or found.decorated for found in forms(cells))
    in_numbers = sum(map(len, compress(cells, is_numeric))) / max(len(tried), 1) * len(fitting)
    regular = in_numbers > 0 and width > 1 and len(fitting) == len(rows) - first
    if rows.dialect.aligned and (b"\t" in rows.chunk.data or not _has_decimal_commas(fields)):
        # Text is full of spaces, so they need more evidence than the others.
        regular, in_numbers = False, in_numbers / 2.5
    return regular, in_numbers, len(fitting) * (width > 1)


def _has_decimal_commas(rows: list[list[str]]) -> bool:
    """Whether there are commas, all of them inside numbers."""
    cells = [cell for row in rows for cell in row if "," in cell]
    return bool(cells) and all(is_number(cells)) and not any(cell[-1] == "," for cell in cells)
