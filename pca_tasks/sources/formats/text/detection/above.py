"""The lines above the body: comments and titles, the names, and units or codes below those."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby, takewhile

from pca_tasks.config.sections import CsvConfig
from pca_tasks.errors import InputError, counted
from pca_tasks.sources.formats.text.detection import axes, words
from pca_tasks.sources.formats.text.detection.body import MOST_COLUMNS, Body, Line
from pca_tasks.sources.formats.text.detection.excerpt import Opening
from pca_tasks.sources.formats.text.detection.forms import form, is_number
from pca_tasks.sources.formats.text.detection.levels import joined_names
from pca_tasks.sources.formats.text.source import TextFile
from pca_tasks.sources.table import Kind

NO_HEADER = (
    "The first row looks like data, so the columns are column_1, column_2, ... "
    "If it holds names, set input.csv.header to true."
)
_MOST_SUBHEADINGS = 3  # unless dates show where the data starts


@dataclass(frozen=True)
class Heading:
    names: list[str] | None
    first_row: int  # of data, in the opening
    notes: list[str] = field(default_factory=list)
    n_subheadings: int = 0
    n_index: int = 0  # columns at the start that label the rows, as R and pandas write them


class HeadingSearch:
    """Finds the first row of data, and explains the lines above it."""

    def __init__(
        self, source: TextFile, opening: Opening, body: Body, typical: list[int], csv: CsvConfig
    ) -> None:
        self.source, self.body, self.csv = source, body, csv
        self.rows, self.width, self.n_comments, *_ = opening
        self.has_header = True if csv.header is None and csv.units_rows else csv.header
        self.is_placed = bool(csv.header) and csv.skip_rows is not None
        fields = [self.rows.fields(row, MOST_COLUMNS) for row in typical]
        self.below = [[cells[at] for at in body.numeric] for cells in fields]
        self._lines: dict[int, Line] = {}

    def heading(self) -> Heading:
        if self.is_placed:
            return self._named(0)
        if not self.body.numeric:
            first = next((row for row in range(len(self.rows)) if self._line(row).fits), 0)
            if self.has_header is None and self._has_number(first):
                raise self._unsure(first)
            return self._unnamed(first) if self.has_header is False else self._named(first)
        data = self._first_data()
        if self.has_header is False:
            return self._unnamed(data)
        fitting = [row for row in self._block(data) if self._line(row).fits]
        if candidates := [row for row in fitting if self._has_names(row)]:
            return self._named(self._best(candidates, data))
        if self.has_header and fitting[:1] != [data]:
            return self._named(fitting[0] if fitting else 0)
        self._check_titles(data)
        if self.has_header:
            return self._named(data)
        for row in fitting:
            if row >= self.n_comments and (self._line(row).words or self._may_have_names(row)):
                raise self._unsure(row)
        return self._unnamed(data)

    def _fields(self, row: int, most: int | None = None) -> tuple[list[str], int]:
        """A row's fields as they would be if they were names, and how many there are in all."""
        fields, width = self.rows.fields(row, most), int(self.rows.widths[row])
        # NumPy writes its header as a comment. But # may also name a column of ranks.
        is_marked = self.rows.dialect.aligned and fields[0] in words.COMMENT_MARKS and width > 1
        if is_marked and (width > self.width or self.n_comments > 1):
            n_spare = 1 + fields[1].endswith(":")
            return fields[n_spare:] or [""], width - n_spare
        return fields, width

    def _line(self, row: int) -> Line:
        if row not in self._lines:
            fields, width = self._fields(row, MOST_COLUMNS + 4)
            line = self.body.line_of(fields, width, self.rows.follows_gap(row))
            if not line.fits and width == self.width - 1 > 1:
                # R leaves out the name of its first column.
                line = self.body.line_of(["", *fields], width + 1, line.follows_gap)
                line = line._replace(fits=False) if row < self.n_comments else line
            self._lines[row] = line
        return self._lines[row]

    def _first_data(self) -> int:
        """The first row that is mostly numbers. Export details may hold a number or two."""
        found = None
        for row in range(self.n_comments, len(self.rows)):
            if self.rows.widths[row] >= self.width - 1 and self._is_numeric(row):
                line = self._line(row)
                if 2 * (len(line.numbers) + line.gaps) > len(self.body.numeric):
                    found = row
                    break
                found = row if found is None else found
                if row > found + 50:
                    break
        found = len(self.rows) - 1 if found is None else found
        # A mark such as # may also start a row of data.
        while 0 < found <= self.n_comments and self._is_numeric(found - 1):
            is_remark = self._fields(found - 1, 2)[1] < self.rows.widths[found - 1]
            if is_remark or self._has_names(found):
                break
            found -= 1
        return found

    def _is_numeric(self, row: int) -> bool:
        is_full = self.rows.widths[row] >= self.width
        line = self._line(row) if is_full else self.body.line(self.rows, row)
        return line.fits and line.is_numeric and not line.caption

    def _block(self, data: int) -> list[int]:
        """The rows down to `data` that may hold names: those since the last title."""
        found, has_names = [data], False
        for row in reversed(range(data)):
            line = self._line(row)
            if row < self.n_comments:
                # Only the last comment can name the columns, or the one above their units.
                is_last = all(self._is_units(below) for below in range(row + 1, data))
                if not is_last and row + 1 < data:
                    break
            elif has_names and not line.fits and not self._is_units(row):
                break
            found.append(row)
            has_names |= line.fits and self._has_names(row)
        return found[::-1]

    def _is_units(self, row: int) -> bool:
        line = self._line(row)
        if line.fits or row < self.n_comments:
            return (line.fits and line.is_units) or words.is_rule(line.fields[-3:])
        cells = list(filter(None, line.fields))
        is_short = self.rows.dialect.aligned and 2 * sum(map(words.is_unit, cells)) > len(cells)
        return is_short or words.is_rule(line.fields)

    def _best(self, candidates: list[int], data: int) -> int:
        """A row of group names, units or a title has fewer distinct cells than the names have."""
        if self.csv.skip_rows is not None and candidates[0] == 0:
            return 0
        if self.csv.units_rows is not None:
            leave_data = [row for row in candidates if row + self.csv.units_rows < data]
            candidates = leave_data or candidates[:1]

        def rank(row: int) -> tuple[int, bool, bool]:
            line = self._line(row)
            is_mixed = 1 < len(line.numbers) < len(line.words)
            return len({*line.words, *line.numbers}), not is_mixed, line.follows_gap

        best = [row for row in candidates if rank(row) == max(map(rank, candidates))]
        # Details of each series come first, and end in their short names.
        has_details = data - best[0] > _MOST_SUBHEADINGS + 1 and self._line(best[-1]).caption
        return best[-1] if has_details and self.csv.units_rows is None else best[0]

    def _has_names(self, row: int) -> bool:
        line = self._line(row)
        numbers, names = line.numbers, line.words
        if line.is_dated or 2 * (len(numbers) + len(names) + line.gaps) < len(self.body.numeric):
            return False
        if len(names) > len(numbers):
            # One column may be called `error`, but not several.
            distinct = len(set(names)) == len(names) and all(name[0].isalpha() for name in names)
            return distinct or (any(map(str.isalnum, "".join(names))) and not line.lacks_values)
        years = len(numbers) + len(names) > 1 and axes.are_years(numbers, self.below)
        if years and (axes.is_series(numbers) or self._alone_in_size(row)):
            return True
        counting = numbers == [str(i) for i in range(len(numbers))] and len(numbers) > 1
        if counting and (not line.fields[0] or not any(map(str.isdigit, self.below[0]))):
            return True  # pandas' default names
        if len(numbers) > 2 and (names or self._lacks_label(line)) and axes.is_even(numbers):
            return True
        has_word = any(form(cell).kind is Kind.TEXT for cell in (line.fields[0], line.fields[-1]))
        return has_word and axes.is_axis(numbers, self.below)

    def _may_have_names(self, row: int) -> bool:
        """Whether a row of numbers is unlike those below it, as wavelengths would be."""
        line = self._line(row)
        if not line.numbers or row == len(self.rows) - 1:
            return False
        years = axes.are_years(line.numbers, self.below) and self._alone_in_size(row)
        return years or self._lacks_label(line) or axes.may_be_axis(line.numbers, self.below)

    def _alone_in_size(self, row: int) -> bool:
        """Whether no whole number of four digits follows this row, near it or further down."""
        near = (self._line(i).numbers for i in range(row + 1, min(row + 9, len(self.rows))))
        cells = (cell for numbers in (*near, *self.below) for cell in numbers)
        return not any(len(cell) == 4 and cell.isdigit() for cell in cells)

    def _lacks_label(self, line: Line) -> bool:
        """Whether the line has a word above dates, or nothing above the labels of the rows."""
        return bool(line.caption) or (0 in self.body.labels and not line.fields[0])

    def _has_number(self, row: int) -> bool:
        return row >= self.n_comments and any(is_number(self.rows.fields(row, MOST_COLUMNS)))

    def _check_titles(self, data: int) -> None:
        """Words right above the data are more likely a header that does not fit than a title."""
        above = data - 1
        if above >= self.n_comments and not self._line(above).fits and not self._has_number(above):
            raise InputError(
                f"{self._place(above)}: expected {self.width:,} names, as in the rows below, but "
                f"found {self.rows.widths[above]:,}. Correct the header, or set "
                "input.csv.delimiter; if the line is a title, set input.csv.header to false."
            )

    def _unnamed(self, data: int) -> Heading:
        first = min(self.n_comments, data)
        if self.csv.skip_rows is None:
            while first < data and self.rows.widths[first] != self.width:
                if self._has_number(first) and self._is_row(first):
                    break
                first += 1
        notes = self._titles(first)
        if self.csv.header is None:
            notes.append(NO_HEADER)
        return Heading(None, self._after(first, self.csv.units_rows or 0), notes)

    def _is_row(self, row: int) -> bool:
        """Whether the line is half numbers, as a row of any table would be and no title is."""
        found = is_number(list(filter(None, self.rows.fields(row, MOST_COLUMNS))))
        return 2 * sum(found) >= len(found)

    def _named(self, header: int) -> Heading:
        notes, first = self._titles(header), self._below_subheadings(header)
        if n_subheadings := first - header - 1:
            notes.append(
                f"Set aside {counted(n_subheadings, 'row')} of units or names below the header."
            )
        if self.csv.header is None and self._line(header).numbers:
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
            return self.rows.widths[row] == self.rows.widths[header] and not words.is_rule(
                self._line(row).fields
            )

        index = self._index_names(first - 1) if first - 1 > header else []
        above = reversed(range(max(header - 2, self.n_comments), header))
        top = header - len(list(takewhile(is_level, above)))
        below = range(header + 1, min(first - bool(index), header + 1 + _MOST_SUBHEADINGS))
        levels = [*range(top, header + 1), *(row for row in below if self._line(row).fits)]
        rows = [self._fields(row)[0] for row in levels]
        names = joined_names(rows, header - top, self.body.numeric)
        if index and len(levels) > 1:
            return [*index, *names[len(index) :]], len(index)
        return names, 0

    def _index_names(self, row: int) -> list[str]:
        """pandas gives the names of its index a row, below a header of several rows."""
        line = self._line(row)
        names = list(takewhile(bool, line.fields))
        is_bare = line.fits and not line.numbers and not line.gaps and not line.is_dated
        return names if is_bare and 0 < len(names) == sum(map(bool, line.fields)) < 3 else []

    def _has_row_names(self, header: int, first: int) -> bool:
        rest = [row for row in self.rows.spread(20, first) if self.rows.widths[row] == self.width]
        if not any(self.rows.fields(row)[-1] for row in rest):
            return False
        labels = [self.rows.fields(row, 1)[0] for row in rest]
        if len(set(labels)) < len(labels) or any(form(label).decimal for label in labels):
            raise InputError(
                f"{self._place(header)}: the header has {self.width - 1:,} names, but the rows "
                f"have {self.width:,} fields. Add the missing name, or set input.csv.delimiter."
            )
        return True

    def _below_subheadings(self, header: int) -> int:
        """The first row of data, below any rows of units, codes or further names."""
        first, last = header + 1, len(self.rows) - 1
        if self.csv.units_rows is not None:
            return self._after(first, self.csv.units_rows)
        while first < last and self._may_be_subheading(first, header):
            if not self._is_subheading(first, header):
                if self.is_placed and not self._line(first).caption:
                    break
                raise self._unsure_below(first, header)
            first += 1
        return first

    def _after(self, row: int, n_rows: int) -> int:
        """The row that follows so many, of which some may hold nothing but separators."""
        delimiter = self.rows.dialect.delimiter.strip(" ").encode()
        while row < len(self.rows):
            blank = self.rows.gap_above(row).splitlines() if delimiter else []
            n_rows -= sum(delimiter in line for line in blank)
            if n_rows <= 0:
                break
            row, n_rows = row + 1, n_rows - 1
        return row

    def _may_be_subheading(self, row: int, header: int) -> bool:
        line = self._line(row)
        if line.is_dated or not (line.fits or self._is_units(row)):
            return False
        if line.caption or not line.fits or words.is_rule(line.fields) or _counts_columns(line):
            return True
        if line.lacks_values:
            return False
        if line.numbers:
            years = len(line.numbers) > 1 and axes.are_years(line.numbers, self.below)
            is_axis = len(self.below) > 2 and axes.is_axis(line.numbers, self.below)
            is_odd = is_axis or (years and not line.words and self._alone_in_size(row))
            return is_odd and not self.is_placed
        if not line.words or self._index_names(row) == line.words:
            is_below_names = row > header + 1 and not self._line(header).fields[0]
            if not line.words or is_below_names:
                return is_below_names and not line.gaps
        # One word beside a row's label is a stray word.
        lone = len(line.words) == 1 and sum(map(bool, line.fields)) > 1
        return len(line.words) > line.gaps and not lone

    def _is_subheading(self, row: int, header: int) -> bool:
        """Whether something shows that a row which may hold units or names is no row of data."""
        line, names = self._line(row), self._line(header)
        if line.caption:
            return not line.numbers or line.caption.endswith(":") or self._has_names(row)
        if row - header > _MOST_SUBHEADINGS:
            return False
        if self._is_units(row) or _counts_columns(line) or self._index_names(row):
            return True
        if len({*names.words, *names.numbers}) + names.gaps < len(self.body.numeric):
            return True  # the header alone does not tell the columns apart
        return self._lacks_label(line) or line.fields[0].casefold() in ("unit", "units")

    def _titles(self, stop: int) -> list[str]:
        """A note on the rows above `stop`, which must not hold a table of their own."""
        rows = range(min(self.n_comments, stop), stop if self.csv.skip_rows is None else 0)
        for width, run in groupby(rows, lambda row: self._is_row(row) * self.rows.widths[row]):
            if width > 2 and len(table := list(run)) > 2 and self._are_measurements(table):
                raise self._two_tables(table[-1] + 1, stop)
        note = f"Set aside {counted(stop, 'row')} of titles or details above the table."
        return [note] if stop else []

    def _are_measurements(self, rows: Sequence[int]) -> bool:
        return all(sum(is_number(self.rows.fields(row, MOST_COLUMNS))) > 1 for row in rows[:3])

    def _number(self, row: int) -> int:
        return self.source.line_at(self.rows.offset(row))

    def _place(self, row: int) -> str:
        return self.source.place(self.rows.offset(row))

    def _two_tables(self, end: int, second: int) -> InputError:
        return InputError(
            f"{self._place(second)}: a second table starts here. Set input.csv.skip_footer to "
            f"{self.source.count_lines() - self._number(end) + 1} to read the one above, or "
            f"input.csv.skip_rows to {self._number(second) - 1} to read this one."
        )

    def _unsure(self, row: int) -> InputError:
        return InputError(
            f"{self._place(row)}: cannot tell whether this row holds names or data. Set "
            "input.csv.header to true or false, and input.csv.skip_rows for any lines above it."
        )

    def _unsure_below(self, row: int, header: int) -> InputError:
        rest = range(row + 1, len(self.rows) - 1)
        last = row + len(list(takewhile(lambda k: self._may_be_subheading(k, header), rest)))
        message = (
            f"{self._place(row)}: cannot tell whether this row holds data, or units, codes or "
            f"more names. Set input.csv.units_rows to {last - header} if it is no data, or to "
            f"{row - header - 1} if the data starts here."
        )
        if self._has_names(last):
            skipped = self._number(last) - 1
            message += (
                f" If line {skipped + 1} is the header, set input.csv.skip_rows to {skipped}."
            )
        return InputError(message)


def _counts_columns(line: Line) -> bool:
    """Whether the line numbers the columns, as in (1), (2), (3)."""
    cells = [cell for cell in line.fields if cell.startswith("(")]
    first = 1 + (cells[:1] == ["(2)"])
    return len(cells) > 1 and cells == [f"({first + at})" for at in range(len(cells))]
