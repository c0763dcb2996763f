"""Lines inside the body that are no rows: a repeated header to skip, or a line to ask about."""

from codecs import BOM_UTF8
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from pca_tasks.errors import InputError
from pca_tasks.sources.formats.text.detection import axes
from pca_tasks.sources.formats.text.detection.body import Body, Line
from pca_tasks.sources.formats.text.detection.excerpt import Excerpt
from pca_tasks.sources.formats.text.detection.words import COMMENT_MARKS
from pca_tasks.sources.formats.text.dialect import Dialect, Span, erase, lines_with
from pca_tasks.sources.formats.text.source import Chunk, TextFile

_FOOTER_ADVICE = "If the table ends above it, set input.csv.skip_footer to {}."
_NEAR = 100  # rows
_MOST_DETAILS = 20  # rows of them above a table, which may have been taken for its start
_QUICK_COUNT_BYTES = 2**28


@dataclass(frozen=True)
class Strays:
    source: TextFile
    dialect: Dialect
    body: Body
    start: int  # of the body
    heading: tuple[bytes, ...]  # lines above the body, which appended files repeat
    n_subheadings: int | None  # None: there is no header
    takes_notes: bool  # false if the user said where the table ends

    @property
    def has_header(self) -> bool:
        return self.n_subheadings is not None

    def has_repeats(self, data: bytes) -> bool:
        # Rows of numbers lack most letters, and one byte is sought far faster than a line.
        return any(all(c in data for c in set(line)) and line in data for line in self.heading)

    def without_repeats(self, chunk: Chunk, fill: bytes = b"") -> Chunk:
        data = chunk.data
        if not self.has_repeats(data):
            return chunk
        found = sorted(
            (start, stop)
            for line in self.heading
            for start, stop in lines_with(data, line)
            if data[start:stop].removeprefix(BOM_UTF8) == line
        )
        if not (spans := list(self.dialect.outside_quotes(data, found))):
            return chunk
        self._check_titles(chunk, spans)
        return Chunk(erase(data, spans, fill), chunk.offset)

    def refusal(self, chunk: Chunk, row: int, complaint: str) -> InputError:
        """For a row of a prepared chunk. If the table has ended by then, that is the cause."""
        rows = Excerpt.of(chunk, replace(self.dialect, comment=b""))  # those are gone already
        reach = row + 2 if self._may_be_details(rows, row) else row
        suspects = {*range(min(row, _NEAR)), *(k for k in rows.after_gaps() if k < reach), row}
        for suspect in sorted(suspects):
            line = self.body.line(rows, suspect)
            # A label with no values may head a section of the table.
            if self._has_names(line) or (suspect == row and self._is_foreign(line)):
                return self._foreign(rows, suspect)
        line = self.body.line(rows, row)
        if self._is_at_top(rows, row) and not line.numbers and not line.is_dated:
            complaint += f" If the row holds units, {self.units_advice(row + 1)}."
        elif not line.fits and self.source.file.size < _QUICK_COUNT_BYTES:
            n_lines = self._lines_from(rows, row)
            complaint += f" {_FOOTER_ADVICE.format(n_lines)}" * (n_lines <= _NEAR)
        return InputError(f"{self.source}, line {self._number(rows, row)}{complaint}")

    def check_gaps(self, rows: Excerpt) -> None:
        """Refuse a second table whose names are numbers, which the parser would take for data."""
        for row in islice(rows.after_gaps(), 0 if self.body.is_spaced else _NEAR):
            lines = (self.body.line(rows, k) for k in range(row, min(row + 5, len(rows))))
            numbers, *below = (line.numbers for line in lines)
            if len(numbers) > 1 and (
                axes.are_years(numbers, below) or axes.is_axis(numbers, below)
            ):
                raise self._foreign(rows, row)

    def _check_titles(self, chunk: Chunk, repeats: list[Span]) -> None:
        """A header below a title of its own starts another table."""
        rows = Excerpt.of(chunk, self.dialect, self.body.width)
        repeated = set(np.searchsorted(rows.written[0], [start for start, _ in repeats]).tolist())
        for row in sorted({row - 1 for row in repeated} - repeated - {-1}):
            if self.body.is_note(self.body.line(rows, row)):
                raise self._foreign(rows, row)

    def _has_names(self, line: Line) -> bool:
        if self.body.is_data(line) or line.is_dated or line.lacks_values:
            return False
        return len(set(line.words)) > 1 and 2 * len(line.words) > len(self.body.numeric)

    def _is_foreign(self, line: Line) -> bool:
        return self.body.is_note(line) or (line.follows_gap and not line.fits)

    def _foreign(self, rows: Excerpt, row: int) -> InputError:
        first = row
        while first > max(row - 5, 0) and self.body.is_note(self.body.line(rows, first - 1)):
            first -= 1
        remedies = []
        if mark := next(filter(rows.fields(first, 1)[0].startswith, COMMENT_MARKS), None):
            remedies.append(f"If it is a comment, set input.csv.comment to {mark!r}.")
        if self._is_at_top(rows, first):
            remedies.append(f"If it holds units, {self.units_advice(row + 1)}.")
        else:
            remedies.append(_FOOTER_ADVICE.format(self._lines_from(rows, first)))
        if (header := self._next_header(rows, row)) is not None:
            number = self._number(rows, header)
            remedies.append(
                f"If line {number} is the header, set input.csv.skip_rows to {number - 1}."
            )
        elif self._may_be_details(rows, row) and (above := self._last_title(rows, row)) is not None:
            number = self._number(rows, above)
            remedies.append(
                f"If the table starts below line {number}, set input.csv.skip_rows to {number}."
            )
        return InputError(
            f"{self.source}, line {self._number(rows, first)}: this line is not a row of the "
            f"table. {' '.join(remedies)}"
        )

    def _next_header(self, rows: Excerpt, start: int) -> int | None:
        """The first row from `start` on that is full, and as wide as the one below it."""
        for row in range(start, min(start + 5, len(rows) - 1)):
            line = self.body.line(rows, row)
            if rows.widths[row] == rows.widths[row + 1] and sum(map(bool, line.fields)) > 1:
                is_data = line.fits and self.body.is_data(line) and not line.follows_gap
                return None if is_data else row
        return None

    def _last_title(self, rows: Excerpt, start: int) -> int | None:
        """The last row from `start` on that is above more data, and above any names of those."""
        lines = [self.body.line(rows, k) for k in range(start, min(start + 5, len(rows)))]
        data = next((at for at, line in enumerate(lines) if self.body.is_data(line)), 0)
        return start + data - 1 - self._has_names(lines[data - 1]) if data else None

    def _may_be_details(self, rows: Excerpt, row: int) -> bool:
        return rows.chunk.offset == self.start and row < _MOST_DETAILS

    def _is_at_top(self, rows: Excerpt, row: int) -> bool:
        """Whether no row of data comes between the header and this one."""
        is_near = self.has_header and self._may_be_details(rows, row)
        return is_near and not any(self.body.is_data(self.body.line(rows, k)) for k in range(row))

    def units_advice(self, n_rows: int) -> str:
        return f"set input.csv.units_rows to {(self.n_subheadings or 0) + n_rows}"

    def _number(self, rows: Excerpt, row: int) -> int:
        return self.source.line_at(rows.chunk.offset, rows.tidy[: rows.starts[row]])

    def _lines_from(self, rows: Excerpt, row: int) -> int:
        """To the end of the file, with any blank lines above the row."""
        first = self._number(rows, row)
        if row:
            first = self.source.line_at(rows.chunk.offset, rows.tidy[: rows.stops[row - 1]]) + 1
        return self.source.count_lines() - first + 1
