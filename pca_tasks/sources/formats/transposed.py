"""A table with a feature on each line, seen with a row for each of its columns."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from pca_tasks.core.arrays import Floats
from pca_tasks.errors import InputError, listing, quote
from pca_tasks.sources.arrow import from_numpy, from_strings
from pca_tasks.sources.file import File
from pca_tasks.sources.formats.frames import LABEL
from pca_tasks.sources.formats.text.detection.axes import is_ordered
from pca_tasks.sources.formats.typed import decoded
from pca_tasks.sources.identifiers import first_cells, first_numbers, named_identifiers
from pca_tasks.sources.names import Header
from pca_tasks.sources.table import MAX_COLUMNS, Batch, Column, Kind, Piece, Request, Table

ROW_NAMES = "sample"  # the column that the header becomes
_FEATURE_NAMES = re.compile(
    r"(?:gene|entrez|probe|transcript|otu|asv|feature)s?[ _.]?(?:id|name|symbol)?|id_ref"
    r"|wave(?:length|number)\b.*",
    re.IGNORECASE,
)
# Under these headings, only the cells can show that they name genes, probes or taxa.
_PLAIN_NAMES = ("", "id", "name", "unnamed: 0")
_ACCESSION = re.compile(r"ENS[A-Z]*[GT]\d{11}|\d+(?:_[a-z])?_at$|cg\d{8}|ILMN_\d|(?:OTU|ASV)_?\d")
_NUMBERED = re.compile(r"\d|(?<![A-Z])[A-H]$")  # as S1, day3_wt and ctrlA are
_LEAST_CORRELATION = 0.6
_FEWEST_SAMPLES, _MOST_COMPARED = 3, 6
_SAME_SCALE = 20  # the most by which the sizes of two samples differ
_FEWEST_IN_ORDER = 6  # lines, for their order to be no accident
_GENE_POSITIONS = {"Start", "End", "Length"}  # featureCounts writes these before the samples


def refuse_samples_in_columns(table: Table, label: str) -> None:
    """Ask, if the lines are named like features and the columns all hold one quantity."""
    columns = table.columns
    naming = _naming_column(columns)
    samples = [
        at for at, c in enumerate(columns) if c.kind is Kind.NUMBER and at != naming and not c.width
    ][-_MOST_COMPARED:]
    if len(samples) < _FEWEST_SAMPLES or not _names_features(table, naming):
        return
    heads = [first_numbers(columns[at], at, table.head) for at in samples]
    if len({len(head) for head in heads}) > 1 or len(heads[0]) < _FEWEST_IN_ORDER:
        return
    # GEO's tables have ID_REF above every kind of measure, so there the names are no sign.
    are_numbered = columns[naming].name.casefold() != "id_ref" and all(
        _NUMBERED.search(columns[at].name) for at in samples
    )
    if not _hold_one_quantity(np.nan_to_num(heads, posinf=0, neginf=0), are_numbered):
        return
    raise InputError(
        f"{label}: the first column seems to name features, and columns such as "
        f"{listing([columns[at].name for at in samples[-2:]])} to be samples. Set input.transpose "
        "to true to analyse the samples, or to false if each line is an observation."
    )


def _naming_column(columns: Sequence[Column]) -> int:
    return next((at for at, column in enumerate(columns) if column.is_index), 0)


def _names_features(table: Table, at: int) -> bool:
    """Whether a column's heading or cells are those of features, each on one line."""
    column = table.columns[at]
    is_headed = bool(_FEATURE_NAMES.fullmatch(column.name))
    is_plain = column.kind is Kind.TEXT and (column.is_index or column.name.lower() in _PLAIN_NAMES)
    if not (is_headed or is_plain) or (cells := first_cells(at, table.head)) is None:
        return False
    names = list(map(str, cells[:100].to_pylist()))
    if column.kind is Kind.NUMBER:
        return is_ordered(names)  # as wavelengths are; other numbers are measurements
    is_distinct = len(set(names)) > 0.9 * len(names)
    return is_distinct and (is_headed or all(map(_ACCESSION.match, names)))


@np.errstate(all="ignore")
def _hold_one_quantity(samples: Floats, are_numbered: bool) -> bool:
    """They are of a like size, and rise together unless their names number them."""
    sizes = np.abs(samples).mean(axis=1)
    if not 0 < sizes.max() < _SAME_SCALE * sizes.min():
        return False
    # By rank, as a few genes that one tissue alone makes would outweigh all the others.
    ranks = [np.searchsorted(np.sort(sample), sample) for sample in samples]
    pairs = np.asarray(np.corrcoef(ranks))[np.triu_indices(len(samples), 1)]
    return are_numbered or bool(np.median(pairs) > _LEAST_CORRELATION)


def transposed(table: Table, file: File | None, missing: tuple[str, ...]) -> Table:
    """It reads the lines once for their names. Its one piece holds all their numbers at once."""
    label, columns, header = str(file or LABEL), table.columns, Header(table.columns)
    naming = _naming_column(columns)
    numeric = [at for at, column in enumerate(columns) if column.kind is Kind.NUMBER]
    if not numeric:
        raise _no_samples(label)
    names = _cells(table, Request((numeric[-1],), (naming,), missing=missing), label)
    others = {naming, *named_identifiers(columns, None)}
    if not _are_names(columns[naming], names):
        if file:
            raise InputError(
                f"{label}: with input.transpose, the first column must name the features, but "
                f"{quote(header.names[0])} seems to be a sample. Add a first column of names, or "
                "call this one 'feature'."
            )
        names, others = list(map(str, range(len(names)))), others - {naming}  # as pandas does
    if _GENE_POSITIONS.issubset(header.names):
        others |= set(map(header.names.index, _GENE_POSITIONS))
    if not (samples := [at for at in numeric if at not in others]):
        raise _no_samples(label)
    rows = tuple(name for at in samples for name in header.elements(at))

    types, units = ({getattr(columns[at], what) for at in samples} for what in ("type", "unit"))
    # The type decides how a marker is rounded.
    kind = pa.float32() if types == {pa.float32()} else pa.float64()
    unit = units.pop() if len(units) == 1 else ""
    features = (Column(name, Kind.NUMBER, kind, unit=unit) for name in names)
    taken = {naming, *samples}
    unused = [name for at, name in enumerate(header.names) if at not in taken]
    note = [f"Set aside {listing(unused)}, which input.transpose takes for no samples."]
    return Table(
        (Column(ROW_NAMES, Kind.TEXT, pa.string(), is_index=True), *features),
        (_Transposed(table.pieces, tuple(samples), rows, len(names), label),),
        len(rows),
        f"{table.format}, transposed",
        (*table.notes, *(note if unused else ())),
        slow=True,
        decoder_memory=table.memory(Request(tuple(samples))) + 2 * 8 * len(rows) * len(names),
        variant=table.variant,
        decimal=table.decimal,
    )


def _no_samples(label: str) -> InputError:
    return InputError(f"{label} has no column of numbers for input.transpose to make a row of.")


def _cells(table: Table, request: Request, label: str) -> list[str]:
    """Every cell of the one verbatim column."""
    cells: list[str] = []
    for batch in (batch for piece in table.pieces for batch in piece.read(request)):
        values = decoded(batch.verbatim[0]).to_pylist()
        cells += ("" if value is None else str(value).strip() for value in values)
        if len(cells) >= MAX_COLUMNS:
            raise InputError(
                f"{label} has more lines than the limit of {MAX_COLUMNS:,} features. Check that "
                "input.transpose is meant for it."
            )
    return cells


def _are_names(column: Column, cells: Sequence[str]) -> bool:
    """Numbers are names if their heading says so, or if they are in order, as wavelengths are."""
    if column.kind is not Kind.NUMBER or column.is_code or _FEATURE_NAMES.fullmatch(column.name):
        return True
    if named_identifiers([column], None):
        return True
    return len(cells) >= _FEWEST_IN_ORDER and is_ordered(cells)


@dataclass(frozen=True, eq=False)
class _Transposed:
    pieces: tuple[Piece, ...]  # of the table as it is stored
    samples: tuple[int, ...]  # the positions there of the columns that become rows
    names: tuple[str, ...]  # of those rows
    n_lines: int
    label: str

    @property
    def size(self) -> int:
        return sum(piece.size for piece in self.pieces)

    def read(self, request: Request) -> Iterator[Batch]:
        if 0 in request.numbers:
            raise InputError(f"{self.label}, column {ROW_NAMES!r}: expected numbers, found names.")
        lines = self._lines(Request(self.samples, (), request.threads, request.missing))
        verbatim = [
            from_numpy(lines[at - 1], ~np.isnan(lines[at - 1])) if at else from_strings(self.names)
            for at in request.verbatim
        ]
        yield Batch(lines[np.array(request.numbers) - 1].T, verbatim, self._locate)

    def _lines(self, request: Request) -> Floats:
        lines, start = np.empty((self.n_lines, len(self.names))), 0
        for batch in (batch for piece in self.pieces for batch in piece.read(request)):
            stop = start + len(batch.numbers)
            if stop <= self.n_lines:
                lines[start:stop] = batch.numbers
            start = stop
        if start != self.n_lines:
            raise InputError(f"{self.label} gave different lines when it was read again.")
        return lines

    def _locate(self, row: int) -> str:
        return f"{self.label}, {ROW_NAMES} {quote(self.names[row])}"
