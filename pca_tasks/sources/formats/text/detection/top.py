"""The first rows of a file, and what each could be: data, names or units."""

from itertools import takewhile

from pca_tasks.sources.formats.text.detection import axes, words
from pca_tasks.sources.formats.text.detection.body import MOST_COLUMNS, Body, Line
from pca_tasks.sources.formats.text.detection.forms import form, is_number
from pca_tasks.sources.formats.text.detection.opening import Opening
from pca_tasks.sources.formats.text.source import TextFile
from pca_tasks.sources.table import Kind


class TopRows:
    def __init__(self, source: TextFile, opening: Opening, body: Body, typical: list[int]) -> None:
        self.source, self.body = source, body
        self.rows, self.width, self.n_comments, *_ = opening
        fields = [self.rows.fields(row, MOST_COLUMNS) for row in typical]
        self.below = [[cells[at] for at in body.numeric] for cells in fields]
        self._lines: dict[int, Line] = {}

    def fields(self, row: int, most: int | None = None) -> tuple[list[str], int]:
        """A row's fields as they would be if they were names, and how many there are in all."""
        fields, width = self.rows.fields(row, most), int(self.rows.widths[row])
        # NumPy writes its header as a comment. But # may also name a column of ranks.
        is_marked = self.rows.dialect.aligned and fields[0] in words.COMMENT_MARKS and width > 1
        if is_marked and (width > self.width or self.n_comments > 1):
            n_spare = 1 + fields[1].endswith(":")
            return fields[n_spare:] or [""], width - n_spare
        return fields, width

    def line(self, row: int) -> Line:
        if row not in self._lines:
            fields, width = self.fields(row, MOST_COLUMNS + 4)
            line = self.body.line_of(fields, width, self.rows.follows_gap(row))
            if not line.fits and width == self.width - 1 > 1:
                # R leaves out the name of its first column.
                line = self.body.line_of(["", *fields], width + 1, line.follows_gap)
                line = line._replace(fits=False) if row < self.n_comments else line
            self._lines[row] = line
        return self._lines[row]

    def is_numeric(self, row: int) -> bool:
        is_full = self.rows.widths[row] >= self.width
        line = self.line(row) if is_full else self.body.line(self.rows, row)
        return line.fits and line.is_numeric and not line.caption

    def is_units(self, row: int) -> bool:
        line = self.line(row)
        if line.fits or row < self.n_comments:
            return (line.fits and line.is_units) or words.is_rule(line.fields[-3:])
        cells = list(filter(None, line.fields))
        is_short = self.rows.dialect.aligned and 2 * sum(map(words.is_unit, cells)) > len(cells)
        return is_short or words.is_rule(line.fields)

    def has_names(self, row: int) -> bool:
        """Whether it could be the header: words, or numbers that only a header would have."""
        line = self.line(row)
        numbers, names = line.numbers, line.words
        if line.is_dated or 2 * (len(numbers) + len(names) + line.gaps) < len(self.body.numeric):
            return False
        if len(names) > len(numbers):
            # One column may be called `error`, but not several.
            distinct = len(set(names)) == len(names) and all(name[0].isalpha() for name in names)
            return distinct or (any(map(str.isalnum, "".join(names))) and not line.lacks_values)
        years = len(numbers) + len(names) > 1 and axes.are_years(numbers, self.below)
        if years and (axes.is_series(numbers) or self.alone_in_size(row)):
            return True
        counting = numbers == [str(i) for i in range(len(numbers))] and len(numbers) > 1
        if counting and (not line.fields[0] or not any(map(str.isdigit, self.below[0]))):
            return True  # pandas' default names
        if len(numbers) > 2 and (names or self.lacks_label(line)) and axes.is_even(numbers):
            return True
        has_word = any(form(cell).kind is Kind.TEXT for cell in (line.fields[0], line.fields[-1]))
        return has_word and axes.is_axis(numbers, self.below)

    def is_numbered(self, row: int) -> bool:
        """Whether it has a name above dates, and then distinct numbers such as maturities."""
        line = self.line(row)
        is_distinct = len({*line.numbers, *line.words}) == len(self.body.numeric)
        return is_distinct and bool(line.caption) and not line.caption.endswith(":")

    def may_have_names(self, row: int) -> bool:
        """Whether a row of numbers is unlike those below it, as wavelengths would be."""
        line = self.line(row)
        if not line.numbers or row == len(self.rows) - 1:
            return False
        years = axes.are_years(line.numbers, self.below) and self.alone_in_size(row)
        is_unlike = years or self.lacks_label(line) or axes.are_codes(line.numbers, self.below)
        return is_unlike or axes.may_be_axis(line.numbers, self.below)

    def alone_in_size(self, row: int) -> bool:
        """Whether no whole number of four digits follows this row, near it or further down."""
        near = (self.line(i).numbers for i in range(row + 1, min(row + 9, len(self.rows))))
        cells = (cell for numbers in (*near, *self.below) for cell in numbers)
        return not any(len(cell) == 4 and cell.isdigit() for cell in cells)

    def lacks_label(self, line: Line) -> bool:
        """Whether the line has a word above dates, or nothing above the labels of the rows."""
        return bool(line.caption) or (0 in self.body.labels and not line.fields[0])

    def has_number(self, row: int) -> bool:
        return row >= self.n_comments and any(is_number(self.rows.fields(row, MOST_COLUMNS)))

    def is_row(self, row: int) -> bool:
        """Whether the line is half numbers, as a row of any table would be and no title is."""
        found = is_number(list(filter(None, self.rows.fields(row, MOST_COLUMNS))))
        return 2 * sum(found) >= len(found)

    def index_names(self, row: int) -> list[str]:
        """pandas gives the names of its index a row, below a header of several rows."""
        line = self.line(row)
        names = list(takewhile(bool, line.fields))
        is_bare = line.fits and not line.numbers and not line.gaps and not line.is_dated
        return names if is_bare and 0 < len(names) == sum(map(bool, line.fields)) < 3 else []

    def after(self, row: int, n_rows: int) -> int:
        """The row that follows so many, of which some may hold nothing but separators."""
        delimiter = self.rows.dialect.delimiter.strip(" ").encode()
        while row < len(self.rows):
            blank = self.rows.gap_above(row).splitlines() if delimiter else []
            n_rows -= sum(delimiter in line for line in blank)
            if n_rows <= 0:
                break
            row, n_rows = row + 1, n_rows - 1
        return row

    def line_number(self, row: int) -> int:
        return self.source.line_at(self.rows.offset(row))

    def place(self, row: int) -> str:
        return self.source.place(self.rows.offset(row))
