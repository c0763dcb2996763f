"""Passes over a whole file, for the questions that its sample leaves open."""

import threading
from collections.abc import Iterator, Sequence
from functools import lru_cache

import pyarrow as pa
import pyarrow.compute as pc

from pca_tasks.sources.formats.text.detection.profile import Census
from pca_tasks.sources.formats.text.notation import blank_to_null, other_mark
from pca_tasks.sources.formats.text.parser import Parser
from pca_tasks.sources.table import Kind

_ENOUGH_VALUES = 3  # to outvote one stray word
_LOCK = threading.Lock()


def find_values(parser: Parser, profiles: Sequence[Census], missing: frozenset[str]) -> None:
    """Add cells to the profiles of nearly empty columns, reading only as far as it takes."""
    columns = [
        column
        for column, profile in enumerate(profiles)
        if profile.count < _ENOUGH_VALUES and profile.kind is not Kind.NUMBER
    ]
    for text in _scan(parser, columns) if columns else ():
        for column, cells in text.items():
            values = blank_to_null(cells, tuple(missing)).drop_null()
            profiles[column].add(values[:100].to_pylist(), missing)
        if all(profiles[column].count >= 2 * _ENOUGH_VALUES for column in columns):
            return


def find_marks(
    parser: Parser, columns: tuple[int, ...], missing: frozenset[str]
) -> dict[int, Census]:
    """Profiles of the cells that have a point or a comma. A process reads the file once."""
    with _LOCK:
        return _find_marks(parser, columns, missing)


@lru_cache(maxsize=8)
def _find_marks(
    parser: Parser, columns: tuple[int, ...], missing: frozenset[str]
) -> dict[int, Census]:
    profiles = {column: Census() for column in columns}
    for text in _scan(parser, columns):
        for column, cells in text.items():
            profile = profiles[column]
            # Once a mark is proven, only the other one can tell anything new.
            marks = other_mark(profile.decimal) if profile.decimal else ".,"
            marked = cells.filter(pc.match_substring_regex(cells, f"[{marks}]"))
            profile.add(pc.utf8_trim_whitespace(marked.unique()).to_pylist(), missing)
    return profiles


def _scan(parser: Parser, columns: Sequence[int]) -> Iterator[dict[int, pa.Array]]:
    """These columns as text, chunk by chunk, perhaps with blank rows."""
    for chunk in map(parser.prepare, parser.chunks()):
        table = parser.typed(chunk.data, dict.fromkeys(columns, pa.string()), ".", ("",))
        if table is None:
            yield parser.text(chunk, columns)
        else:
            yield {column: table[i].combine_chunks() for i, column in enumerate(columns)}
