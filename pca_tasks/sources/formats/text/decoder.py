"""A chunk to a batch: one native parse where that works, and a tolerant one where it does not."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from pca_tasks.config.sections import CsvConfig
from pca_tasks.core.arrays import Bools, Floats
from pca_tasks.errors import InputError
from pca_tasks.sources.arrow import to_matrix
from pca_tasks.sources.formats.text.detection.profile import decide, form, proven_marks
from pca_tasks.sources.formats.text.notation import TOTAL_LABEL, Notation, blank_to_null, other_mark
from pca_tasks.sources.formats.text.parser import Parser, quoted
from pca_tasks.sources.formats.text.source import Chunk
from pca_tasks.sources.formats.text.survey import find_marks
from pca_tasks.sources.table import Batch, Kind, Request

_SET_MARKS = "Set input.csv.decimal and input.csv.thousands"


@dataclass(frozen=True, eq=False)
class Decoder:
    parser: Parser
    csv: CsvConfig
    missing: frozenset[str]
    notations: tuple[Notation, ...]
    numeric: tuple[int, ...]  # the columns of kind NUMBER
    proven: frozenset[str]  # the decimal marks that the sample shows for certain
    decimal: str  # the mark of the native parse
    dressed: frozenset[int]  # columns that the native parse cannot read as numbers
    has_gaps: bool  # the sample has missing numbers

    def decode(self, chunk: Chunk, request: Request) -> Batch:
        chunk = self.parser.prepare(chunk)
        numbers, text = self._parse(chunk, request.numbers, request.verbatim)
        rest = {i: column for i, column in enumerate(request.numbers) if column in text}
        if rest:
            numbers[:, list(rest)] = self._convert(chunk, {c: text[c] for c in rest.values()})
        verbatim = [blank_to_null(text[column]) for column in request.verbatim]
        return Batch(numbers, verbatim, partial(self.parser.place, chunk))

    def estimate(self, chunk: Chunk, columns: Sequence[int]) -> Floats:
        """These columns, with NaN for any cell that `decode` would refuse or look into."""
        numbers, text = self._parse(self.parser.prepare(chunk), columns, ())
        if text:
            rest = [i for i, column in enumerate(columns) if column in text]
            numbers[:, rest] = self._read(text, {c: self.notations[c] for c in text})[0]
        return numbers

    def _parse(
        self, chunk: Chunk, numbers: Sequence[int], verbatim: Sequence[int]
    ) -> tuple[Floats, dict[int, pa.Array]]:
        """A matrix for `numbers`, and the columns that came as text, which it still lacks."""
        as_text = {*verbatim, *self.dressed.intersection(numbers)}
        native = [column for column in numbers if column not in as_text]
        types = dict.fromkeys(native, pa.float64()) | dict.fromkeys(as_text, pa.string())
        types = types or {0: pa.string()}
        # Looking for markers slows the parser by a tenth, so it is spared where none were seen.
        gaps = self.has_gaps or self.parser.width > len(self.parser.names)
        for missing in [tuple(self.missing)] if gaps else [(), tuple(self.missing)]:
            table = self.parser.typed(chunk.data, types, self.decimal, missing)
            if table is not None:
                break
        if table is not None and table.num_rows:
            batch = pa.concat_batches(table.to_batches())
            values = to_matrix(batch.select(range(len(native))))
            if not self._has_blank_rows(chunk, values, could_be=bool(missing) or not native):
                text = {c: batch.column(i) for i, c in enumerate(types) if c in as_text}
                if len(native) == len(numbers):
                    return values, text
                matrix = np.empty((len(values), len(numbers)), order="F")
                matrix[:, [column not in as_text for column in numbers]] = values
                return matrix, text
        text = self.parser.text(chunk, list(types))
        return np.empty((len(next(iter(text.values()))), len(numbers)), order="F"), text

    def _has_blank_rows(self, chunk: Chunk, values: Floats, could_be: bool) -> bool:
        """The parser takes a row of bare separators for a row of missing values."""
        if not could_be or not np.isnan(values[np.isnan(values[:, :1]).all(axis=1)]).all(1).any():
            return False
        return len(self.parser.dialect.rows(chunk.data)[0]) != len(values)

    def _read(
        self, text: Mapping[int, pa.Array], notations: Mapping[int, Notation]
    ) -> tuple[Floats, Bools]:
        """Values and unreadable cells. Columns that are written alike are converted as one."""
        columns, groups = list(text.values()), defaultdict(list)
        for position, column in enumerate(text):
            groups[notations[column]].append(position)
        shape = (len(columns), len(columns[0]))
        values, bad = np.empty(shape), np.empty(shape, bool)
        for notation, group in groups.items():
            cells = pa.concat_arrays([columns[position] for position in group])
            for whole, part in zip(
                (values, bad), notation.convert(cells, tuple(self.missing)), strict=True
            ):
                whole[group] = part.reshape(len(group), shape[1])
        return values.T, bad.T

    def _convert(self, chunk: Chunk, text: Mapping[int, pa.Array]) -> Floats:
        notations = {column: self.notations[column] for column in text}
        values, bad = self._read(text, notations)
        if bad.any():
            column, cell, _ = _first(text, bad)
            if not notations[column].settled and form(cell).kind is Kind.NUMBER:
                notations |= self._settle(list(text), chunk, _first(text, bad))
                values, bad = self._read(text, notations)
        if bad.any():
            column, cell, row = _first(text, bad)
            raise self._error(chunk, (column, cell, row), _complaint(cell, notations[column]))
        return values

    def _settle(
        self, wanted: Sequence[int], chunk: Chunk, cause: tuple[int, str, int]
    ) -> dict[int, Notation]:
        """Decide the open decimal marks from the whole file, so that every piece agrees."""
        open_columns = tuple(c for c in {*self.numeric, *wanted} if not self.notations[c].settled)
        profiles = find_marks(self.parser, tuple(sorted(open_columns)), self.missing)
        proven = self.proven | proven_marks(profiles.values())
        settled = {}
        for column in profiles.keys() & wanted:
            assumed, profile = self.notations[column], profiles[column]
            settled[column] = decide(profile, proven, self.decimal, self.csv)._replace(
                sign=assumed.sign
            )
            used = assumed.decimal in profile.doubtful or assumed.decimal in profile.decimals
            if used and settled[column].decimal != assumed.decimal:
                # Other pieces have read those cells with the assumed mark already.
                raise self._error(
                    chunk,
                    cause,
                    f"{quoted(cause[1])} leaves open what {assumed.decimal!r} means in "
                    f"{self.parser.label(column)}. {_SET_MARKS}.",
                )
        return settled

    def _error(self, chunk: Chunk, where: tuple[int, str, int], complaint: str) -> InputError:
        column, _, row = where
        place = self.parser.place(chunk, row)
        return InputError(f"{place}, {self.parser.label(column)}: {complaint}")


def _first(text: Mapping[int, pa.Array], bad: Bools) -> tuple[int, str, int]:
    """The column, text and row of the first unreadable cell."""
    row = int(bad.any(axis=1).argmax())
    column = list(text)[bad[row].argmax()]
    return column, text[column][row].as_py().strip(), row


def _complaint(cell: str, notation: Notation) -> str:
    found, shown = form(cell), quoted(cell)
    if found.kind is Kind.NUMBER and found.sign != notation.sign:
        usual = f"the sign {notation.sign!r}" if notation.sign else "no sign"
        return (
            f"found {shown} where the other numbers have {usual}. "
            "Write the column in one unit, or list it under input.exclude."
        )
    if found.doubtful == other_mark(notation.decimal) and not notation.settled:
        return (
            f"the {found.doubtful!r} in {shown} could be a decimal mark or a thousands "
            f"separator. {_SET_MARKS} to say which."
        )
    if found.kind is Kind.NUMBER:
        return (
            f"{shown} is not a number with the decimal mark {notation.decimal!r}. "
            f"{_SET_MARKS}, or correct the cell."
        )
    totals = " If this is a last row of totals, set input.csv.totals_row to true."
    return (
        f"expected a number, found {shown}. Correct the cell, add it to input.missing_values, "
        f"or list the column under input.exclude.{totals if TOTAL_LABEL.match(cell) else ''}"
    )
