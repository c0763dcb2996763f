"""Which of the first rows holds the names, and where the data starts."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress, pairwise
from typing import NamedTuple

from pca_tasks.config.sections import CsvConfig
from pca_tasks.errors import InputError, counted
from pca_tasks.sources.formats.text.detection.profile import form, is_number, profiles_of
from pca_tasks.sources.formats.text.detection.sample import Excerpt
from pca_tasks.sources.formats.text.detection.words import is_no_value, is_unit
from pca_tasks.sources.formats.text.source import TextFile
from pca_tasks.sources.table import Kind

_MOST_COLUMNS = 200  # enough to tell names from data
_MOST_SUBHEADINGS = 3
YEAR = re.compile(r"(?:1[5-9]|2[01])[0-9]{2}")


@dataclass(frozen=True)
class Heading:
    names: list[str] | None
    first_row: int  # of data, in the sample
    notes: list[str]
    row_names: bool = False  # R leaves out the name of its first column


class _Row(NamedTuple):
    """A row's cells in the columns that are numeric further down."""

    numbers: list[str]
    words: list[str]
    gaps: int  # missing markers other than an empty cell
    fits: bool


class HeadingSearch:
    """Compares the first rows with `body`, a few rows from the lower half of the sample."""

    def __init__(
        self, source: TextFile, sample: Excerpt, width: int, csv: CsvConfig, missing: frozenset[str]
    ) -> None:
        self.source, self.sample, self.width = source, sample, width
        self.csv, self.missing = csv, missing
        self._is_placed = bool(csv.header) and csv.skip_rows is not None
        fitting = [row for row in range(len(sample)) if sample.widths[row] == width]
        lower = fitting[len(fitting) // 2 :]
        self.body = [
            sample.fields(row)[:_MOST_COLUMNS] for row in lower[:: -max(len(lower) // 8, 1)]
        ]
        profiles = profiles_of(self.body, min(width, _MOST_COLUMNS), missing)
        self.kinds = [profile.kind for profile in profiles]
        self.numeric = [i for i, kind in enumerate(self.kinds) if kind is Kind.NUMBER]
        self.seen: dict[int, _Row] = {}
        self.below = [[fields[i] for i in self.numeric] for fields in self.body]

    def header(self) -> Heading:
        if self._is_placed:
            return self._named(0)
        if not self.numeric:
            first = next((row for row in range(len(self.sample)) if self._row(row).fits), 0)
            if self.csv.header is None and self._is_data(first):
                raise self._unsure(first)
            return self._unnamed(first) if self.csv.header is False else self._named(first)
        data = self._first_data()
        if self.csv.header is False:
            return self._unnamed(data)
        # A row of group names, units or a title has fewer distinct cells than the names have.
        rows = {row: self._row(row) for row in range(min(data + 1, len(self.sample)))}
        ranks = {
            row: (len({*cells.words, *cells.numbers}), self.sample.follows_gap(row))
            for row, cells in rows.items()
            if cells.fits and self._has_names(row, cells)
        }
        if ranks:
            return self._named(max(ranks, key=ranks.__getitem__))
        self._check_titles(data)
        if self.csv.header:
            return self._named(next((row for row, cells in rows.items() if cells.fits), 0))
        for row, cells in rows.items():
            if cells.fits and (cells.words or self._may_have_names(row, cells)):
                raise self._unsure(row)
        return self._unnamed(data)

    def _fields(self, row: int) -> list[str]:
        fields = self.sample.fields(row)
        if self.sample.dialect.aligned and fields[0] == "#" and len(fields) > self.width:
            return fields[1:]  # NumPy writes its header as a comment
        return fields

    def _row(self, row: int) -> _Row:
        if row not in self.seen:
            self.seen[row] = self._examine(row)
        return self.seen[row]

    def _examine(self, row: int) -> _Row:
        fields = self._fields(row)
        trailing = self.width > _MOST_COLUMNS or self.kinds[-1] is Kind.EMPTY
        short = len(fields) == self.width - 1 and (len(fields) > 1 or trailing)
        if short and not trailing:
            fields = ["", *fields]
        cells = [fields[i] for i in self.numeric if i < len(fields) and fields[i]]
        values = [cell for cell in cells if cell not in self.missing]
        numeric = is_number(values)
        numbers = list(compress(values, numeric))
        words = [cell for cell, number in zip(values, numeric, strict=True) if not number]
        fits = len(fields) >= self.width and not any(fields[self.width :])
        fits |= (short and trailing) or self.kinds[len(fields) :][:2] == [Kind.EMPTY] * 2
        return _Row(numbers, words, len(cells) - len(values), fits)

    def _first_data(self) -> int:
        """The first row that is mostly numbers. Export details may hold a number or two."""
        sparse = None
        for row in range(len(self.sample)):
            if self.sample.widths[row] < self.width - 1:
                continue
            cells = self._row(row)
            if cells.fits and len(cells.numbers) > len(cells.words):
                if 2 * (len(cells.numbers) + cells.gaps) > len(self.numeric):
                    return row
                sparse = row if sparse is None else sparse
                if row > sparse + 50:
                    break
        return len(self.sample) - 1 if sparse is None else sparse

    def _has_names(self, row: int, cells: _Row) -> bool:
        numbers, words = cells.numbers, cells.words
        if 2 * (len(numbers) + len(words) + cells.gaps) < len(self.numeric):
            return False
        if self._is_dated(row):
            return False
        if len(words) > len(numbers):
            # One column may be called `error`, but not several.
            distinct = len(set(words)) == len(words) and all(word[0].isalpha() for word in words)
            has_letters = any(map(str.isalnum, "".join(words)))
            return distinct or (has_letters and not _lack_values(words))
        years = len(numbers) + len(words) > 1 and self._are_years(numbers)
        series = (len(numbers) > 2 and _even(numbers)) or (len(numbers) > 5 and _ordered(numbers))
        if years and (series or self._alone_in_size(row)):
            return True
        counting = numbers == [str(i) for i in range(len(numbers))] and len(numbers) > 1
        if counting and (not self._fields(row)[0] or not any(map(str.isdigit, self.below[0]))):
            return True  # pandas' default names
        return len(numbers) > 2 and (bool(words) or self._unlike_text(row)) and _even(numbers)

    def _may_have_names(self, row: int, cells: _Row) -> bool:
        """Whether a row of numbers is unlike those below it, as wavelengths would be."""
        if not cells.numbers or row == len(self.sample) - 1:
            return False
        numbers = cells.numbers
        if len(numbers) > 2 and _even(numbers) and not any(map(_even, self.below)):
            return True
        if len(numbers) > 2 and _ordered(numbers):
            largest = max(abs(value) for cells in self.below for value in [0, *_values(cells)])
            far = min(map(abs, _values(numbers))) > 10 * largest
            unusual = len(numbers) > 5 and not any(map(_ordered, self.below))
            if far or unusual or self._are_years(numbers):
                return True
        return (self._are_years(numbers) and self._alone_in_size(row)) or self._unlike_text(row)

    def _are_years(self, numbers: list[str]) -> bool:
        """Whether these look like years, above columns that mostly hold something else."""
        if not numbers or not all(map(YEAR.fullmatch, numbers)):
            return False
        alike = sum(bool(YEAR.fullmatch(cell)) for cells in self.below for cell in cells)
        return 2 * alike < len(self.below) * len(numbers)

    def _alone_in_size(self, row: int) -> bool:
        """Whether no whole number of four digits follows this row, near it or further down."""
        near = (self._row(i).numbers for i in range(row + 1, min(row + 9, len(self.sample))))
        cells = (cell for numbers in (*near, *self.below) for cell in numbers)
        return not any(len(cell) == 4 and cell.isdigit() for cell in cells)

    def _unlike_text(self, row: int) -> bool:
        """Whether the row has a word above dates or booleans, or nothing above row labels."""
        fields = self._fields(row)
        if self.kinds[0] is Kind.TEXT and (len(fields) < self.width or not fields[0]):
            return True
        return any(
            kind in (Kind.DATE, Kind.BOOLEAN)
            and cell not in self.missing
            and form(cell).kind is Kind.TEXT
            for kind, cell in zip(self.kinds, fields, strict=False)
        )

    def _check_titles(self, data: int) -> None:
        """Words right above the data are more likely a header that does not fit than a title."""
        above = data - 1
        if above < 0 or self._row(above).fits or self._is_data(above):
            return
        if not self.sample.text(above).startswith((b"#", b"%")):
            raise InputError(
                f"{self._place(above)}: expected {self.width:,} names, as in the rows below, but "
                f"found {self.sample.widths[above]:,}. Correct the header, or set "
                "input.csv.delimiter; if the line is a title, set input.csv.header to false."
            )

    def _is_data(self, row: int) -> bool:
        is_comment = self.sample.text(row).startswith((b"#", b"%"))
        return not is_comment and any(is_number(self.sample.fields(row)[:_MOST_COLUMNS]))

    def _unnamed(self, data: int) -> Heading:
        first = 0
        if self.csv.skip_rows is None:
            widths = self.sample.widths
            while first < data and widths[first] != self.width and not self._is_data(first):
                first += 1
        notes = self._above(first)
        if self.csv.header is None:
            notes.append(
                "The first row looks like data, so the columns are column_1, column_2, ... "
                "If it holds names, set input.csv.header to true."
            )
        return Heading(None, first, notes)

    def _named(self, row: int) -> Heading:
        names, notes = self._fields(row), self._above(row)
        first = self._below_subheadings(row)
        if first > row + 1:
            notes.append(
                f"Set aside {counted(first - row - 1, 'row')} of units or names below the header."
            )
        if self.csv.header is None and self._row(row).numbers:
            notes.append(
                "Numbers in the header were taken as names. "
                "If that row is data, set input.csv.header to false."
            )
        if len(names) != self.width - 1:
            return Heading(names, first, notes)
        rest = [self.sample.fields(i) for i in self.sample.spread(20, first)]
        rest = [fields for fields in rest if len(fields) == self.width]
        if not any(fields[-1] for fields in rest):
            return Heading(names, first, notes)
        labels = [fields[0] for fields in rest]
        if len(set(labels)) < len(labels) or any(form(label).decimal for label in labels):
            raise InputError(
                f"{self._place(row)}: the header has {len(names):,} names, but the rows have "
                f"{self.width:,} fields. Add the missing name, or set input.csv.delimiter."
            )
        notes.append("The header is one name short, so the first column was taken as row names.")
        return Heading(["", *names], first, notes, row_names=True)

    def _below_subheadings(self, header: int) -> int:
        """The first row of data, below any rows of units or further names."""
        first = header + 1
        if self.csv.units_rows is not None:
            stop = min(first + self.csv.units_rows, len(self.sample))
            for row in range(first, stop):
                cells = self._row(row)
                if len(cells.numbers) > len(cells.words) and not self._are_years(cells.numbers):
                    raise InputError(
                        f"{self._place(row)}: input.csv.units_rows would set this row aside, but "
                        "it holds numbers. Lower it, or give the header's place with "
                        "input.csv.header and input.csv.skip_rows."
                    )
            return stop
        while first < len(self.sample) - 1 and self._may_be_subheading(first, header):
            if first - header > _MOST_SUBHEADINGS or not self._is_subheading(first, header):
                if self._is_placed:
                    break
                raise InputError(
                    f"{self._place(first)}: cannot tell whether this row holds data, or units or "
                    "more names. Set input.csv.units_rows to the number of such rows below the "
                    f"header: {first - header - 1} if the data starts here."
                )
            first += 1
        return first

    def _may_be_subheading(self, row: int, header: int) -> bool:
        cells = self._row(row)
        if not cells.fits or self._is_dated(row) or _lack_values(cells.words):
            return False
        if cells.numbers:
            years = len(cells.numbers) > 1 and self._are_years(cells.numbers)
            return years and not cells.words and self._alone_in_size(row) and not self._is_placed
        if not cells.words:  # pandas gives the name of its index a row
            return row > header + 1 and not cells.gaps and not self._fields(header)[0]
        # One word beside a row's label is a stray word.
        lone = len(cells.words) == 1 and sum(map(bool, self._fields(row))) > 1
        return len(cells.words) > cells.gaps and not lone

    def _is_subheading(self, row: int, header: int) -> bool:
        """Whether something shows that a row which may hold units or names is no row of data."""
        cells, fields, names = self._row(row), self._fields(row), self._row(header)
        words = [word for word in cells.words if not is_no_value(word)]
        if not cells.numbers and 2 * sum(map(is_unit, words)) >= len(words):
            return True
        if len({*names.words, *names.numbers}) + names.gaps < len(self.numeric):
            return True  # the header alone does not tell the columns apart
        return self._unlike_text(row) or fields[0].casefold() in ("unit", "units")

    def _is_dated(self, row: int) -> bool:
        """Whether a date or a boolean in a column of them shows that the row is data."""
        return any(
            kind in (Kind.DATE, Kind.BOOLEAN) and form(cell).kind is kind
            for kind, cell in zip(self.kinds, self._fields(row), strict=False)
        )

    def _above(self, row: int) -> list[str]:
        return (
            [f"Set aside {counted(row, 'row')} of titles or details above the table."]
            if row
            else []
        )

    def _place(self, row: int) -> str:
        return self.source.place(self.sample.offset(row))

    def _unsure(self, row: int) -> InputError:
        return InputError(
            f"{self._place(row)}: cannot tell whether this row holds names or data. Set "
            "input.csv.header to true or false, and input.csv.skip_rows for any lines above it."
        )


def _lack_values(words: Sequence[str]) -> bool:
    return bool(words) and all(map(is_no_value, words))


def _values(cells: Sequence[str]) -> list[float]:
    """The cells as numbers, or none at all if one of them is not plain."""
    try:
        return [float(cell.replace(",", ".")) for cell in cells]
    except ValueError:
        return []


def _steps(cells: Sequence[str]) -> list[float]:
    return [b - a for a, b in pairwise(_values(cells))] or [0.0]


def _ordered(cells: Sequence[str]) -> bool:
    steps = _steps(cells)
    return all(step > 0 for step in steps) or all(step < 0 for step in steps)


def _even(cells: Sequence[str]) -> bool:
    return _ordered(cells) and len({f"{step:.6g}" for step in _steps(cells)}) == 1
