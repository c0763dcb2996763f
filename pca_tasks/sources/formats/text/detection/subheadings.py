"""Rows of units, codes or further names between the header and the data."""

from dataclasses import dataclass
from itertools import takewhile

from pca_tasks.errors import InputError
from pca_tasks.sources.formats.text.detection import axes, words
from pca_tasks.sources.formats.text.detection.body import Line
from pca_tasks.sources.formats.text.detection.top import TopRows
from pca_tasks.sources.table import Kind

MOST_SUBHEADINGS = 3  # unless dates show where the data starts


@dataclass(frozen=True)
class Subheadings:
    top: TopRows
    n_rows: int | None  # as the user has set it
    is_placed: bool  # the user has said where the header is, so a row in doubt is data

    def first_data(self, header: int) -> int:
        """The first row of data, below any rows of units, codes or further names."""
        first, last = header + 1, len(self.top.rows) - 1
        if self.n_rows is not None:
            return self.top.after(first, self.n_rows)
        while first < last and self._may_be_subheading(first, header):
            if not self._is_subheading(first, header):
                if self.is_placed and not self.top.line(first).caption:
                    break
                raise self._unsure_below(first, header)
            first += 1
        return first

    def _may_be_subheading(self, row: int, header: int) -> bool:
        line = self.top.line(row)
        if line.is_dated or not (line.fits or self.top.is_units(row)):
            return False
        is_ruled = words.is_rule(line.fields) or self._counts_columns(line)
        if line.caption or not line.fits or is_ruled:
            return True
        if line.lacks_values:
            return False
        if line.numbers:
            years = len(line.numbers) > 1 and axes.are_years(line.numbers, self.top.below)
            is_axis = len(self.top.below) > 2 and axes.is_axis(line.numbers, self.top.below)
            stands_out = self.top.alone_in_size(row) or self._lacks_names(header)
            is_odd = is_axis or (years and not line.words and stands_out)
            return (is_odd or self._holds_codes(line)) and not self.is_placed
        if not line.words or self.top.index_names(row) == line.words:
            is_below_names = row > header + 1 and not self.top.line(header).fields[0]
            if not line.words or is_below_names:
                return is_below_names and not line.gaps
        # One word beside a row's label is a stray word.
        lone = len(line.words) == 1 and sum(map(bool, line.fields)) > 1
        return len(line.words) > line.gaps and not lone

    def _is_subheading(self, row: int, header: int) -> bool:
        """Whether something shows that a row which may hold units or names is no row of data."""
        line = self.top.line(row)
        if line.caption:
            return not line.numbers or line.caption.endswith(":") or self.top.has_names(row)
        if row - header > MOST_SUBHEADINGS:
            return False
        if self.top.is_units(row) or self._counts_columns(line) or self.top.index_names(row):
            return True
        if self._lacks_names(header):
            return True
        return self.top.lacks_label(line) or line.fields[0].casefold() in ("unit", "units")

    def _lacks_names(self, header: int) -> bool:
        """Whether the header alone does not tell the columns apart."""
        names = self.top.line(header)
        return len({*names.words, *names.numbers}) + names.gaps < len(self.top.body.numeric)

    def _holds_codes(self, line: Line) -> bool:
        """Whether it has no date, and distinct whole numbers above dated rows of decimals."""
        is_undated = self.top.body.kinds[0] is Kind.DATE and not line.fields[0]
        codes = set(filter(str.isdigit, line.numbers))
        is_usual = any(all(map(str.isdigit, filter(None, cells))) for cells in self.top.below)
        return is_undated and len(codes) == len(self.top.body.numeric) > 2 and not is_usual

    def _counts_columns(self, line: Line) -> bool:
        """Whether it numbers the columns: as (1), (2), (3), or from above the labels as 1, 2, 3."""
        if self.top.body.starts_with_text and len(line.fields) > 3 and line.fields[0] == "1":
            return line.fields == [str(at + 1) for at in range(len(line.fields))]
        cells = [cell for cell in line.fields if cell.startswith("(")]
        first = 1 + (cells[:1] == ["(2)"])
        return len(cells) > 1 and cells == [f"({first + at})" for at in range(len(cells))]

    def _unsure_below(self, row: int, header: int) -> InputError:
        rest = range(row + 1, len(self.top.rows) - 1)
        last = row + len(list(takewhile(lambda k: self._may_be_subheading(k, header), rest)))
        message = (
            f"{self.top.place(row)}: cannot tell whether this row holds data, or units, codes or "
            f"more names. Set input.csv.units_rows to {last - header} if it is no data, or to "
            f"{row - header - 1} if the data starts here."
        )
        if self.top.has_names(last):
            skipped = self.top.line_number(last) - 1
            message += (
                f" If line {skipped + 1} is the header, set input.csv.skip_rows to {skipped}."
            )
        return InputError(message)
