"""Passes over a whole file, for the questions that its first rows leave open."""

import threading
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pca_tasks.sources.arrow import to_mask
from pca_tasks.sources.formats.text.detection.census import Census
from pca_tasks.sources.formats.text.detection.forms import form
from pca_tasks.sources.formats.text.notation import blank_to_null
from pca_tasks.sources.formats.text.parser import Cells, Parser
from pca_tasks.sources.table import Kind

_ENOUGH_VALUES = 3  # to outvote one stray word
_LOCK = threading.Lock()


def find_values(parser: Parser, found: list[Census], missing: frozenset[str]) -> None:
    """Add cells to the census of nearly empty columns, reading only as far as it takes."""
    columns = tuple(
        column
        for column, census in enumerate(found)
        if census.count < _ENOUGH_VALUES and census.kind is not Kind.NUMBER
    )
    for cells in _scan(parser, columns) if columns else ():
        cells = cells._replace(text=blank_to_null(cells.text, tuple(missing)))
        for at in _columns_with(cells, cells.text.is_valid(), len(columns)):
            values = cells.column(at).drop_null()[:100].to_pylist()
            found[columns[at]] = found[columns[at]].plus(values, missing)
        if all(found[column].count >= 2 * _ENOUGH_VALUES for column in columns):
            return


def find_marks(
    parser: Parser, columns: tuple[int, ...], missing: frozenset[str]
) -> dict[int, Census]:
    """A census of the columns that have a point or a comma. A process reads the file once."""
    with _LOCK:
        return _find_marks(parser, columns, missing)


@lru_cache(maxsize=8)
def _find_marks(
    parser: Parser, columns: tuple[int, ...], missing: frozenset[str]
) -> dict[int, Census]:
    found: dict[int, Census] = {}
    for cells in _scan(parser, columns):
        is_marked = pc.match_substring_regex(cells.text, "[.,]")
        for at in _columns_with(cells, is_marked, len(columns)):
            marked = cells.column(at).filter(cells._replace(text=is_marked).column(at))
            census = found.get(columns[at]) or Census(Counter())
            if census.decimal and not census.may_list_answers:
                # Once a mark is proven, only the other one can tell anything new.
                marked = marked.filter(pc.match_substring(marked, ".,".strip(census.decimal)))
            values = pc.utf8_trim_whitespace(marked.unique()).to_pylist()
            found[columns[at]] = census.plus(values, missing)
    # The first rows held whole numbers, or the mark would not be open.
    return {c: Census(seen.seen + Counter({form("1"): seen.count})) for c, seen in found.items()}


def _columns_with(cells: Cells, flags: pa.Array, n_columns: int) -> list[int]:
    by_column = to_mask(flags[: n_columns * cells.n_rows]).reshape(n_columns, cells.n_rows)
    found: list[int] = np.flatnonzero(by_column.any(axis=1)).tolist()
    return found


def _scan(parser: Parser, columns: tuple[int, ...]) -> Iterator[Cells]:
    """These columns as text, chunk by chunk, perhaps with blank rows."""
    for chunk in map(parser.prepare, parser.chunks()):
        table = parser.typed(chunk.data, (), columns, ".", frozenset([""]))
        if table is None:
            yield parser.text(chunk, columns)
        else:
            yield Cells.of(table.columns[: len(columns)])
