"""The lines above the body: comments and titles, the names, and units or codes below those."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby, takewhile

from pca_tasks.config.sections import CsvConfig
from pca_tasks.errors import InputError, counted
from pca_tasks.sources.formats.text.detection import words
from pca_tasks.sources.formats.text.detection.body import MOST_COLUMNS
from pca_tasks.sources.formats.text.detection.forms import form, is_number
from pca_tasks.sources.formats.text.detection.levels import joined_names
from pca_tasks.sources.formats.text.detection.subheadings import MOST_SUBHEADINGS, Subheadings
from pca_tasks.sources.formats.text.detection.top import TopRows

_DECIMAL, _PADDED_END = re.compile(rb"-?\d+,\d+"), re.compile(rb",0\d")
NO_HEADER = (
    "The first row looks like data, so the columns are column_1, column_2, ... "
    "If it holds names, set input.csv.header to true."
)


@dataclass(frozen=True)
class Heading:
    names: list[str] | None
    first_row: int  # of data, in the opening
    notes: list[str] = field(default_factory=list)
    n_subheadings: int = 0
    n_index: int = 0  # columns at the start that label the rows, as R and pandas write them


class HeadingSearch:
    """Finds the first row of data, and the header among the lines above it."""

    def __init__(self, top: TopRows, csv: CsvConfig) -> None:
        self.top, self.csv = top, csv
        self.rows, self.width, self.n_comments = top.rows, top.width, top.n_comments
        self.has_header = True if csv.header is None and csv.units_rows else csv.header
        self.is_placed = bool(csv.header) and csv.skip_rows is not None
        self.subheadings = Subheadings(top, csv.units_rows, self.is_placed)

    def heading(self) -> Heading:
        if self.is_placed:
            return self._named(0)
        if not self.top.body.numeric:
            first = next((row for row in range(len(self.rows)) if self.top.line(row).fits), 0)
            if self.has_header is None and self.top.has_number(first):
                raise self._unsure(first)
            return self._unnamed(first) if self.has_header is False else self._named(first)
        data = self._first_data()
        if self.has_header is False:
            return self._unnamed(data)
        fitting = [row for row in self._block(data) if self.top.line(row).fits]
        if candidates := [row for row in fitting if self.top.has_names(row)]:
            return self._named(self._best(candidates, data))
        if len(fitting) == 2 and self.top.is_numbered(fitting[0]):
            return self._named(fitting[0])
        if self.has_header and fitting[:1] != [data]:
            return self._named(fitting[0] if fitting else 0)
        self._check_titles(data)
        if self.has_header:
            return self._named(data)
        for row in fitting:
            if row >= self.n_comments and (
                self.top.line(row).words or self.top.may_have_names(row)
            ):
                raise self._unsure(row)
        return self._unnamed(data)

    def _first_data(self) -> int:
        """The first row that is mostly numbers. Export details may hold a number or two."""
        found = None
        for row in range(self.n_comments, len(self.rows)):
            if self.rows.widths[row] >= self.width - 1 and self.top.is_numeric(row):
                line = self.top.line(row)
                if 2 * (len(line.numbers) + line.gaps) > len(self.top.body.numeric):
                    found = row
                    break
                found = row if found is None else found
                if row > found + 50:
                    break
        found = len(self.rows) - 1 if found is None else found
        # A mark such as # may also start a row of data.
        while 0 < found <= self.n_comments and self.top.is_numeric(found - 1):
            is_remark = self.top.fields(found - 1, 2)[1] < self.rows.widths[found - 1]
            if is_remark or self.top.has_names(found):
                break
            found -= 1
        return found

    def _block(self, data: int) -> list[int]:
        """The rows down to `data` that may hold names: those since the last title."""
        found, has_names = [data], False
        for row in reversed(range(data)):
            line = self.top.line(row)
            if row < self.n_comments:
                # Only the last comment can name the columns, or the one above their units.
                is_last = all(self.top.is_units(below) for below in range(row + 1, data))
                if not is_last and row + 1 < data:
                    break
            elif has_names and not line.fits and not self.top.is_units(row):
                break
            found.append(row)
            has_names |= line.fits and self.top.has_names(row)
        return found[::-1]

    def _best(self, candidates: list[int], data: int) -> int:
        """A row of group names, units or a title has fewer distinct cells than the names have."""
        if self.csv.skip_rows is not None and candidates[0] == 0:
            return 0
        if self.csv.units_rows is not None:
            leave_data = [row for row in candidates if row + self.csv.units_rows < data]
            candidates = leave_data or candidates[:1]

        def rank(row: int) -> tuple[int, bool, bool]:
            line = self.top.line(row)
            is_mixed = 1 < len(line.numbers) < len(line.words)
            return len({*line.words, *line.numbers}), not is_mixed, line.follows_gap

        best = [row for row in candidates if rank(row) == max(map(rank, candidates))]
        # Details of each series come first, and end in their short names.
        has_details = (
            data - best[0] > MOST_SUBHEADINGS + 1
            and best[-1] == data - 1
            and self.top.line(data - 1).caption
        )
        return best[-1] if has_details and self.csv.units_rows is None else best[0]

    def _check_titles(self, data: int) -> None:
        """Words right above the data are more likely a header that does not fit than a title."""
        above = data - 1
        if (
            above >= self.n_comments
            and not self.top.line(above).fits
            and not self.top.has_number(above)
        ):
            raise InputError(
                f"{self.top.place(above)}: expected {self.width:,} names, as in the rows below, "
                f"but found {self.rows.widths[above]:,}. Correct the header, or set "
                "input.csv.delimiter. If the line is a title, set input.csv.skip_rows to "
                f"{self.top.line_number(above)}."
            )

    def _unnamed(self, data: int) -> Heading:
        first = min(self.n_comments, data)
        if self.csv.skip_rows is None:
            while first < data and self.rows.widths[first] != self.width:
                if self.top.has_number(first) and self.top.is_row(first):
                    break
                first += 1
        self._check_decimal_commas(first)
        notes = self._titles(first)
        if self.csv.header is None:
            notes.append(NO_HEADER)
        return Heading(None, self.top.after(first, self.csv.units_rows or 0), notes)

    def _check_decimal_commas(self, first: int) -> None:
        """One column of numbers such as 52,07 also reads as two, of which one has leading zeros."""
        if self.csv.delimiter or self.width != 2:
            return
        lines = [self.rows.text(row) for row in self.rows.spread(100, first)]
        if all(map(_DECIMAL.fullmatch, lines)) and any(map(_PADDED_END.search, lines)):
            raise InputError(
                f"{self.top.place(first)}: cannot tell whether the commas separate two columns or "
                "are decimal marks. Set input.csv.delimiter to ',' for two columns, or ';' for one."
            )

    def _named(self, header: int) -> Heading:
        notes, first = self._titles(header), self.subheadings.first_data(header)
        if n_subheadings := first - header - 1:
            notes.append(
                f"Set aside {counted(n_subheadings, 'row')} of units or names below the header."
            )
        if self.csv.header is None and self.top.line(header).numbers:
            notes.append(
                "Numbers in the header were taken as names. "
                "If that row is data, set input.csv.header to false."
            )
        names, n_index = self._names(header, first)
        if len(names) == self.width - 1 and self._has_row_names(header, first):
            notes.append(
                "The header is one name short, so the first column was taken as row names."
            )
            names, n_index = ["", *names], 1
        return Heading(names, first, notes, n_subheadings, n_index)

    def _names(self, header: int, first: int) -> tuple[list[str], int]:
        """The names, and how many of them are those of a pandas index."""

        def is_level(row: int) -> bool:
            is_rule = words.is_rule(self.top.line(row).fields)
            return self.rows.widths[row] == self.rows.widths[header] and not is_rule

        index = self.top.index_names(first - 1) if first - 1 > header else []
        above = reversed(range(max(header - 2, self.n_comments), header))
        highest = header - len(list(takewhile(is_level, above)))
        below = range(header + 1, min(first - bool(index), header + 1 + MOST_SUBHEADINGS))
        levels = [*range(highest, header + 1), *(row for row in below if self.top.line(row).fits)]
        rows = [self.top.fields(row)[0] for row in levels]
        names = joined_names(rows, header - highest, self.top.body.numeric)
        if index and len(levels) > 1:
            return [*index, *names[len(index) :]], len(index)
        return names, 0

    def _has_row_names(self, header: int, first: int) -> bool:
        rest = [row for row in self.rows.spread(20, first) if self.rows.widths[row] == self.width]
        if not any(self.rows.fields(row)[-1] for row in rest):
            return False
        labels = [self.rows.fields(row, 1)[0] for row in rest]
        if len(set(labels)) < len(labels) or any(form(label).decimal for label in labels):
            raise InputError(
                f"{self.top.place(header)}: the header has {self.width - 1:,} names, but the rows "
                f"have {self.width:,} fields. Add the missing name, or set input.csv.delimiter."
            )
        return True

    def _titles(self, stop: int) -> list[str]:
        """A note on the rows above `stop`, which must not hold a table of their own."""
        rows = range(min(self.n_comments, stop), stop if self.csv.skip_rows is None else 0)
        for width, run in groupby(rows, lambda row: self.top.is_row(row) * self.rows.widths[row]):
            if width > 2 and len(table := list(run)) > 2 and self._are_measurements(table):
                raise self._two_tables(table[-1] + 1, stop)
        note = f"Set aside {counted(stop, 'row')} of titles or details above the table."
        return [note] if stop else []

    def _are_measurements(self, rows: Sequence[int]) -> bool:
        return all(sum(is_number(self.rows.fields(row, MOST_COLUMNS))) > 1 for row in rows[:3])

    def _two_tables(self, end: int, second: int) -> InputError:
        n_below = self.top.source.count_lines() - self.top.line_number(end) + 1
        return InputError(
            f"{self.top.place(second)}: a second table starts here. Set input.csv.skip_footer to "
            f"{n_below} to read the one above, or input.csv.skip_rows to "
            f"{self.top.line_number(second) - 1} to read this one."
        )

    def _unsure(self, row: int) -> InputError:
        return InputError(
            f"{self.top.place(row)}: cannot tell whether this row holds names or data. Set "
            "input.csv.header to true or false, and input.csv.skip_rows for any lines above it."
        )
