"""A model as one SQL query."""

import csv
import math
import sys
from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa

from pca_tasks.errors import ConfigError
from pca_tasks.features.markers import as_stored, stored_forms
from pca_tasks.features.transforms import ROW_TRANSFORMS
from pca_tasks.model.parameters import Parameters
from pca_tasks.sources.names import split_element

# Each `+` nests one level deeper, and engines limit the depth: DuckDB and SQLite to 1,000.
_TERMS_PER_SUM = 32
# Without it, SQLite copies a subquery's expression into each of the terms that use it.
_FENCE = f"LIMIT {2**62 - 1} OFFSET 0"


class _Cell(NamedTuple):
    is_present: str
    value: str  # NULL outside the domain of its transform


def to_sql(model: Parameters, table: str) -> str:
    """A SELECT of the scores, then the table's own columns, then any that the scores needed."""
    fills = model.policy.fills_with_mean
    source, cells = _table(table), [_cell(name, model) for name in model.features]
    if model.spec.transforms.rows:
        source, cells = _by_row(source, cells, ROW_TRANSFORMS[model.spec.transforms.rows].centres)
    centred = [
        _if_present(cell, f"{cell.value} {'+' if mean < 0 else '-'} {_literal(abs(mean))}", fills)
        for cell, mean in zip(cells, model.mean.tolist(), strict=True)
    ]
    scores = [
        _sum([f"{_literal(w)} * {term}" for w, term in zip(weights, centred, strict=True)])
        for weights in model.coefficients.T.tolist()
    ]
    if model.form.normalize:
        length = f"SQRT({_sum([f'POWER({score}, 2)' for score in scores])})"
        source, length = _adding(source, length, "pca_scores_length")
        scores = [f"({score}) / COALESCE(NULLIF({length}, 0), 1)" for score in scores]
    named = zip(scores, model.component_names, strict=True)
    lines = [f"  {score} AS {_quoted(name)}," for score, name in named]
    notes = [f"-- {note}" for note in _notes(model)]
    return "\n".join([*notes, "SELECT", *lines, "  t.*", f"FROM {source} AS t"])


def _notes(model: Parameters) -> list[str]:
    notes = []
    if model.policy.estimates_pairs:
        notes.append(
            f"The model (missing.method {model.missing}) scores an incomplete row from conditional "
            "means. This query cannot, and gives such a row no scores."
        )
    if model.spec.markers.words:
        notes.append("Missing markers that are words must be NULL in the table.")
    if len({name.casefold() for name in model.features}) < len(model.features):
        notes.append("Some names differ only in case. An engine that ignores case mixes them up.")
    return notes


def _cell(feature: str, model: Parameters) -> _Cell:
    column, (stem, element) = f"t.{_quoted(feature)}", split_element(feature)
    if stem in model.spec.widths and element is not None:
        column = f"t.{_quoted(stem)}[{element + 1}]"  # SQL counts an array's elements from 1
    number = _double(column)
    # SQLite casts blanks and words to 0, but does not find them equal to it. SQL has no standard
    # test for NaN, but NaN fails the second however an engine sorts it.
    tests = [f"{column} = {number}", f"ABS({number}) <= {_literal(sys.float_info.max)}"]
    markers = list(filter(math.isfinite, model.spec.markers.of(feature)))
    if forms := stored_forms(markers, pa.float64()):
        tests.append(f"{number} NOT IN ({', '.join(map(_literal, forms))})")
    # A float32 column holds 99999999 as 1e8, which in another column is a measurement. COALESCE
    # gives the marker the column's own type.
    tests += [
        f"{number} <> {_double(f'COALESCE(NULLIF({column}, {column}), {marker:.0f})')}"
        for marker in markers
        if as_stored(marker, pa.float32()) not in forms
    ]
    transform = model.spec.transforms.of(feature)
    return _Cell(" AND ".join(tests), transform.sql.format(x=number) if transform else number)


def _by_row(source: str, cells: Sequence[_Cell], centres: bool) -> tuple[str, list[_Cell]]:
    """The source with each row's mean and size, and the cells after the row transform."""
    divisor = "1"
    if centres:
        count = _sum([_if_present(cell, "1", fills=True) for cell in cells])
        total = _sum([_if_present(cell, cell.value, fills=True) for cell in cells])
        source, mean = _adding(source, f"({total}) / NULLIF({count}, 0)", "pca_row_mean")
        cells = [cell._replace(value=f"({cell.value} - {mean})") for cell in cells]
        divisor = f"NULLIF({count} - 1, 0)"
    squares = _sum([_if_present(cell, f"POWER({cell.value}, 2)", fills=True) for cell in cells])
    source, size = _adding(source, f"SQRT(({squares}) / {divisor})", "pca_row_size")
    return source, [cell._replace(value=f"{cell.value} / NULLIF({size}, 0)") for cell in cells]


def _adding(source: str, expression: str, name: str) -> tuple[str, str]:
    """The source with one more column, and that column."""
    return f"(SELECT t.*,\n  {expression} AS {name}\nFROM {source} AS t {_FENCE})", f"t.{name}"


def _if_present(cell: _Cell, expression: str, fills: bool) -> str:
    return f"CASE WHEN {cell.is_present} THEN {expression}{' ELSE 0' if fills else ''} END"


def _double(expression: str) -> str:
    return f"CAST({expression} AS DOUBLE PRECISION)"


def _sum(terms: list[str]) -> str:
    if len(terms) <= _TERMS_PER_SUM:
        return "\n    + ".join(terms)
    starts = range(0, len(terms), _TERMS_PER_SUM)
    return _sum([f"({_sum(terms[at : at + _TERMS_PER_SUM])})" for at in starts])


def _literal(number: float) -> str:
    # With no exponent it would be a decimal, which engines round to their own precision.
    text = repr(number)
    return text if "e" in text else f"{text}e0"


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _table(name: str) -> str:
    try:
        (parts,) = csv.reader([name], delimiter=".", strict=True)
    except csv.Error:
        parts = []
    if not parts or not all(parts):
        raise ConfigError(
            f"{name!r} is not a table's name. Write table or schema.table, with double quotes "
            "around a part that holds a dot."
        )
    return ".".join(map(_quoted, parts))
