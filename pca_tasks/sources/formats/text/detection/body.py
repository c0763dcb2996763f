"""The body of a table. Every other line is explained by how it differs from the rows of data."""

import re
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np

from pca_tasks.sources.formats.text.detection import words
from pca_tasks.sources.formats.text.detection.census import take_census
from pca_tasks.sources.formats.text.detection.excerpt import Excerpt
from pca_tasks.sources.formats.text.detection.forms import Form, forms, is_number, may_start_date
from pca_tasks.sources.formats.text.detection.opening import Opening
from pca_tasks.sources.table import Kind

MOST_COLUMNS = 200  # enough to tell data from other lines
# Has two letters in a row and no two digits, or is a dash. So it is no date, however written.
_WORD = re.compile(r"(?!.*\d\d).*[^\W\d]{2}|-$")


class Line(NamedTuple):
    """One line, compared with the body."""

    fields: list[str]  # the first few hundred
    fits: bool  # it has a field for each column
    # Its cells in the numeric columns:
    numbers: list[str]
    words: list[str]
    gaps: int  # missing markers other than an empty cell
    is_dated: bool  # it has a date or a boolean in a column of them
    caption: str  # a word where the rows have dates, or a label such as "Unit:"
    follows_gap: bool

    @property
    def is_numeric(self) -> bool:
        return len(self.numbers) > len(self.words)

    @property
    def lacks_values(self) -> bool:
        return bool(self.words) and all(map(words.is_no_value, self.words))

    @property
    def is_units(self) -> bool:
        named = [word for word in self.words if not words.is_no_value(word)]
        return not self.numbers and 2 * sum(map(words.is_unit, named)) >= len(named) > 0


@dataclass(frozen=True)
class Body:
    """What the rows of data have in common. It holds none of their values."""

    width: int
    kinds: tuple[Kind, ...]  # of the first columns
    missing: frozenset[str]
    is_decorated: bool  # some of its numbers are, as in 5 kg
    has_periods: bool  # its first column counts years or months, as 200101 does
    is_spaced: bool  # blank lines part its rows
    label_words: int  # the most in a cell of its first column
    label_marks: frozenset[str]  # the colons and comment marks in those cells

    @classmethod
    def of(cls, rows: Excerpt, typical: list[int], width: int, missing: frozenset[str]) -> Body:
        fields = [rows.fields(row, MOST_COLUMNS) for row in typical]
        columns = take_census(fields, min(width, MOST_COLUMNS), missing)
        labels = [cells[0] for cells in fields]
        is_whole = all(len(label) in (4, 6, 8) and label.isdecimal() for label in labels)
        return cls(
            width,
            tuple(census.kind for census in columns),
            missing,
            any(_is_decorated(n) for c in columns if c.kind is Kind.NUMBER for n in c.seen),
            is_whole and len(labels) > 1 and _are_periods(labels),
            len(typical) > 1 and all(map(rows.follows_gap, typical)),
            max((len(label.split()) for label in labels), default=0),
            frozenset(mark for label in labels for mark in _marks(label)),
        )

    @cached_property
    def numeric(self) -> list[int]:
        return [at for at, kind in enumerate(self.kinds) if kind is Kind.NUMBER]

    @cached_property
    def labels(self) -> tuple[int, ...]:
        """The first few columns that name or date the rows."""
        return tuple(at for at, kind in enumerate(self.kinds) if kind in (Kind.TEXT, Kind.DATE))[:4]

    @property
    def starts_with_text(self) -> bool:
        return self.kinds[0] is Kind.TEXT

    def line(self, rows: Excerpt, row: int) -> Line:
        fields, width = rows.fields(row, MOST_COLUMNS + 2), int(rows.widths[row])
        follows_gap = rows.follows_gap(row) and not self.is_spaced
        return self.line_of(fields, width, follows_gap)

    def line_of(self, fields: list[str], width: int, follows_gap: bool = False) -> Line:
        """`width` is the number of fields in the whole line."""
        found = forms(fields, self.missing)
        present = [at for at in self.numeric if at < len(fields) and fields[at]]
        values = [at for at in present if found[at].kind is not Kind.EMPTY]
        is_value = [
            found[at].kind is Kind.NUMBER or (found[at].decorated and self.is_decorated)
            for at in values
        ]
        telling = [
            (kind, cell, seen.kind)
            for kind, cell, seen in zip(self.kinds, fields, found, strict=False)
            if kind in (Kind.DATE, Kind.BOOLEAN)
        ]
        is_dated = any(kind is seen for kind, _, seen in telling)
        labels = [cell for _, cell, seen in telling if seen is Kind.TEXT]
        if found[0].kind is Kind.TEXT and (self.has_periods or self._has_colon(fields[0])):
            labels.append(fields[0])
        numbers = [fields[at] for at, number in zip(values, is_value, strict=True) if number]
        named = [fields[at] for at, number in zip(values, is_value, strict=True) if not number]
        if numbers or not named:
            # In a row of data too, a date may be unknown or written in some other form.
            first = next(filter(None, fields), "")
            is_word = _WORD.match(first) and (not numbers or not words.is_no_value(first))
            labels = [first] if first in labels and is_word else []
        return Line(
            fields,
            self._fits(fields, width),
            numbers,
            named,
            len(present) - len(values),
            is_dated,
            "" if is_dated else next(iter(labels), ""),
            follows_gap,
        )

    def is_data(self, line: Line) -> bool:
        """Whether the line is a row of data, if perhaps a damaged one."""
        if words.is_row_count(line.fields) and not line.is_dated and len(self.numeric) > 1:
            return line.fits and len(line.numbers) > 1
        if not line.fits:
            return line.is_dated or (line.is_numeric and len(line.numbers) > 1 and not line.caption)
        if line.caption and 2 * len(line.numbers) <= len(self.numeric):
            return False
        return line.is_dated or len(line.numbers) >= max(len(line.words), 1)

    def is_note(self, line: Line) -> bool:
        """Whether the line cannot be a row of data, nor the start of one."""
        if self.is_data(line):
            return False
        first = line.fields[0]
        if words.is_row_count(line.fields) or words.is_rule(line.fields):
            return not (line.fits and line.gaps and not line.follows_gap)
        if first not in self.missing and _marks(first) - self.label_marks:
            return self.starts_with_text or bool(_WORD.match(first)) or first[0] in "#%!/"
        is_full = line.fits and all(line.fields) and len(line.fields) > 1
        if is_full and (line.lacks_values or not line.follows_gap):
            return False
        if not self.starts_with_text:
            is_word = first not in self.missing and not words.is_no_value(first)
            return is_word and len(re.findall(r"[^\W\d]", first)) > 2 and not may_start_date(first)
        if line.follows_gap and not line.fits:
            return True
        is_prose = len(first.split()) > max(2 * self.label_words, self.label_words + 2)
        return not line.numbers and (line.follows_gap or is_prose)

    def _has_colon(self, label: str) -> bool:
        return label.endswith(":") and ":" not in self.label_marks

    def _fits(self, fields: list[str], width: int) -> bool:
        """Separators at the end of a line may be missing, or spare."""
        if width >= self.width:
            return width - self.width <= 1 if width > len(fields) else not any(fields[self.width :])
        if self.width > MOST_COLUMNS:
            return width == self.width - 1
        return set(self.kinds[width : width + 2]) == {Kind.EMPTY}


def typical_rows(opening: Opening) -> list[int]:
    """A few rows that are data for sure: from the lower half of those that have numbers."""
    rows, width, n_comments, *_ = opening
    fitting = np.flatnonzero(rows.widths[n_comments:] == width) + n_comments
    pool = fitting[:: -max(len(fitting) // 16, 1)][::-1].tolist()
    has_numbers = [_has_number(rows.fields(row, MOST_COLUMNS)) for row in pool]
    pool = list(compress(pool, has_numbers)) or pool
    return pool[len(pool) // 2 :]


def _has_number(cells: list[str]) -> bool:
    # Most rows end in a number, so the last cells are tried first. NaN is a gap.
    return any(
        any(is_number([c for c in part if c.lower() != "nan"])) for part in (cells[-2:], cells)
    )


def _is_decorated(found: Form) -> bool:
    return found.decorated or found.flagged


def _are_periods(labels: list[str]) -> bool:
    is_ordered = sorted(labels) in (labels, labels[::-1])
    return is_ordered and all("1500" <= label[:4] < "2200" for label in labels)


def _marks(label: str) -> set[str]:
    found = {mark for mark in (*words.COMMENT_MARKS, "*", "©") if label.startswith(mark)}
    return found | {":"} if label.endswith(":") or ": " in label else found
