"""A chunk to a batch: one native parse where that works, and a tolerant one where it does not."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from pca_tasks.core.arrays import Bools, Floats
from pca_tasks.errors import InputError
from pca_tasks.sources.arrow import to_matrix
from pca_tasks.sources.formats.text.detection.forms import form
from pca_tasks.sources.formats.text.detection.marks import Habits, proven_marks
from pca_tasks.sources.formats.text.detection.survey import find_marks
from pca_tasks.sources.formats.text.detection.words import SUMMARY_LABEL
from pca_tasks.sources.formats.text.notation import Notation, blank_to_null, other_mark
from pca_tasks.sources.formats.text.parser import Cells, Parser, quoted
from pca_tasks.sources.formats.text.source import Chunk
from pca_tasks.sources.table import Batch, Kind, Request

_SET_MARKS = "Set input.csv.decimal and input.csv.thousands"


class _Parsed(NamedTuple):
    numbers: Floats  # with the columns at `pending` still to be filled in
    pending: Sequence[int]
    columns: Sequence[int]  # those that came as text, the pending ones first
    cells: Cells


class _BadCell(NamedTuple):
    column: int
    text: str
    row: int


@dataclass(frozen=True, eq=False)
class Decoder:
    parser: Parser
    habits: Habits
    missing: frozenset[str]
    notations: tuple[Notation, ...]
    numeric: tuple[int, ...]  # the columns of kind NUMBER
    dressed: frozenset[int]  # columns that the native parse cannot read as numbers
    has_gaps: bool  # the sample has missing numbers
    is_lent: bool = False  # by the inspection of another file that is written alike

    def decode(self, chunk: Chunk, request: Request) -> Batch:
        chunk = self.parser.prepare(chunk)
        numbers, pending, columns, cells = parsed = self._parse(
            chunk, request.numbers, request.verbatim
        )
        if pending:
            numbers[:, pending] = self._convert(chunk, cells, columns[: len(pending)])
        return self._batch(chunk, parsed, request)

    def decode_plain(self, chunk: Chunk, request: Request) -> Batch | None:
        """None where `decode` would look into a row or a cell, for which it needs their file."""
        chunk = self.parser.prepare(chunk)
        if not (parsed := self._parse_natively(chunk, request.numbers, request.verbatim)):
            return None
        if pending := parsed.pending:
            notations = [self.notations[column] for column in parsed.columns[: len(pending)]]
            parsed.numbers[:, pending], bad = self._read(parsed.cells, notations)
            if bad.any():
                return None
        return self._batch(chunk, parsed, request)

    def _batch(self, chunk: Chunk, parsed: _Parsed, request: Request) -> Batch:
        numbers, _, columns, cells = parsed
        verbatim = [blank_to_null(cells.column(columns.index(c))) for c in request.verbatim]
        return Batch(numbers, verbatim, partial(self.parser.place, chunk))

    def estimate(self, chunk: Chunk, wanted: tuple[int, ...]) -> Floats:
        """These columns, with NaN for any cell that `decode` would refuse or look into."""
        numbers, pending, columns, cells = self._parse(self.parser.prepare(chunk), wanted, ())
        if pending:
            numbers[:, pending] = self._read(cells, [self.notations[c] for c in columns])[0]
        return numbers

    def _parse(self, chunk: Chunk, numbers: tuple[int, ...], verbatim: tuple[int, ...]) -> _Parsed:
        if self.parser.is_native and (parsed := self._parse_natively(chunk, numbers, verbatim)):
            return parsed
        columns = (*numbers, *(column for column in verbatim if column not in numbers))
        cells = self.parser.text(chunk, columns or (0,))
        matrix = np.empty((cells.n_rows, len(numbers)), order="F")
        return _Parsed(matrix, range(len(numbers)), columns, cells)

    def _parse_natively(
        self, chunk: Chunk, numbers: tuple[int, ...], verbatim: tuple[int, ...]
    ) -> _Parsed | None:
        as_text = self.dressed.union(verbatim)
        native = tuple(column for column in numbers if column not in as_text)
        pending = [at for at, column in enumerate(numbers) if column in as_text]
        text = tuple(dict.fromkeys([*(numbers[at] for at in pending), *verbatim]))
        # Looking for markers slows the parser by a tenth, so it is spared where none were seen.
        gaps = self.has_gaps or self.parser.width > len(self.parser.names)
        if not native and not text:
            return None
        for missing in [self.missing] if gaps else [frozenset[str](), self.missing]:
            table = self.parser.typed(chunk.data, native, text, self.habits.decimal, missing)
            if table is not None:
                break
        if table is None or not table.num_rows:
            return None
        values = to_matrix(table.select(range(len(native))))
        if (missing or not native) and self._has_blank_rows(chunk, values):
            return None
        columns = [table[len(native) + at] for at in range(len(text))]
        cells = Cells.of(columns) if columns else Cells(None, len(values))
        if not pending:
            return _Parsed(values, pending, text, cells)
        matrix = np.empty((len(values), len(numbers)), order="F")
        matrix[:, [column not in as_text for column in numbers]] = values
        return _Parsed(matrix, pending, text, cells)

    def _has_blank_rows(self, chunk: Chunk, values: Floats) -> bool:
        """The parser takes a row of bare separators for a row of missing values."""
        if not np.isnan(values[np.isnan(values[:, :1]).all(axis=1)]).all(axis=1).any():
            return False
        return len(self.parser.dialect.rows(chunk.data)[0]) != len(values)

    def _read(self, cells: Cells, notations: Sequence[Notation]) -> tuple[Floats, Bools]:
        """Values and unreadable cells. Columns that are written alike are converted as one."""
        groups = {notation: at for at, notation in enumerate(dict.fromkeys(notations))}
        group_of = np.fromiter(map(groups.__getitem__, notations), np.intp, len(notations))
        shape = (len(notations), cells.n_rows)
        values, bad = np.empty(shape), np.empty(shape, bool)
        for notation, group in groups.items():
            positions = np.flatnonzero(group_of == group)
            parts = notation.convert(cells.columns(positions), tuple(self.missing))
            for whole, part in zip((values, bad), parts, strict=True):
                whole[positions] = part.reshape(len(positions), cells.n_rows)
        return values.T, bad.T

    def _convert(self, chunk: Chunk, cells: Cells, columns: Sequence[int]) -> Floats:
        notations = [self.notations[column] for column in columns]
        values, bad = self._read(cells, notations)
        if bad.any():
            cell = _first(cells, columns, bad)
            if not self.notations[cell.column].settled and form(cell.text).kind is Kind.NUMBER:
                notations = self._settle(columns, chunk, cell)
                values, bad = self._read(cells, notations)
        if bad.any():
            cell = _first(cells, columns, bad)
            notation = notations[columns.index(cell.column)]
            raise self._error(chunk, cell, _complaint(cell.text, notation))
        return values

    def _settle(self, wanted: Sequence[int], chunk: Chunk, cause: _BadCell) -> list[Notation]:
        """Decide the open decimal marks from the whole file, so that every piece agrees."""
        open_columns = sorted(c for c in {*self.numeric, *wanted} if not self.notations[c].settled)
        found = find_marks(self.parser, tuple(open_columns), self.missing)
        proven = proven_marks(found.values(), self.parser.dialect.delimiter)
        habits = replace(self.habits, proven=self.habits.proven | proven)
        notations = []
        for column in wanted:
            notation = assumed = self.notations[column]
            if census := found.get(column):
                marks = habits.notation(census)
                notation = assumed._replace(
                    decimal=marks.decimal, thousands=marks.thousands, settled=marks.settled
                )
                is_used = any(assumed.decimal in (n.decimal, n.doubtful) for n in census.numbers)
                if is_used and notation.decimal != assumed.decimal:
                    # Other pieces have read those cells with the assumed mark already.
                    raise self._error(
                        chunk,
                        cause,
                        f"{quoted(cause.text)} leaves open what {assumed.decimal!r} means in "
                        f"{self.parser.label(column)}. {_SET_MARKS}.",
                    )
            notations.append(notation)
        return notations

    def _error(self, chunk: Chunk, cell: _BadCell, complaint: str) -> InputError:
        label = self.parser.label(cell.column)
        chunk = Chunk(self.parser.dialect.squeeze(chunk.data, self.parser.width), chunk.offset)
        return self.parser.strays.refusal(chunk, cell.row, f", {label}: {complaint}")


def _first(cells: Cells, columns: Sequence[int], bad: Bools) -> _BadCell:
    row = int(bad.any(axis=1).argmax())
    at = int(bad[row].argmax())
    return _BadCell(columns[at], cells.column(at)[row].as_py().strip(), row)


def _complaint(cell: str, notation: Notation) -> str:
    found, shown = form(cell), quoted(cell)
    is_number = found.kind is Kind.NUMBER
    if (is_number or (found.sign and notation.sign)) and found.sign != notation.sign:
        usual = f"the sign {notation.sign!r}" if notation.sign else "no sign"
        return (
            f"found {shown} where the other numbers have {usual}. "
            "Write the column in one unit, or list it under input.exclude."
        )
    if found.doubtful == other_mark(notation.decimal) and is_number and not notation.settled:
        return (
            f"the {found.doubtful!r} in {shown} could be a decimal mark or a thousands "
            f"separator. {_SET_MARKS} to say which."
        )
    if is_number and found.cell and not notation.settled:
        return (
            f"{shown} could be a number or a list of answers. Set input.csv.decimal to ',' if it "
            "is a number, or else list the column under input.exclude."
        )
    if is_number and (found.minus != "(" or notation.brackets):
        return (
            f"{shown} is not a number with the decimal mark {notation.decimal!r}. "
            f"{_SET_MARKS}, or correct the cell."
        )
    totals = " If this is a last row of totals, set input.csv.totals_row to true."
    return (
        f"expected a number, found {shown}. Correct the cell, add it to input.missing_values, "
        f"or list the column under input.exclude.{totals if SUMMARY_LABEL.match(cell) else ''}"
    )
