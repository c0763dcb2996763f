"""Passes over a whole file, for the questions that its sample leaves open."""

import threading
from collections.abc import Mapping
from functools import lru_cache

import pyarrow.compute as pc

from pca_tasks.sources.text.notation import blank_to_null, other_mark
from pca_tasks.sources.text.parser import Parser
from pca_tasks.sources.text.profile import Profile

ENOUGH_VALUES = 3  # to outvote one stray word
_LOCK = threading.Lock()


def find_values(parser: Parser, profiles: Mapping[int, Profile], missing: frozenset[str]) -> None:
    """Add cells to the profiles of nearly empty columns, reading only as far as it takes."""
    columns = list(profiles)
    for chunk in parser.chunks():
        for column, cells in parser.text(parser.prepare(chunk), columns).items():
            values = blank_to_null(cells, tuple(missing)).drop_null()
            profiles[column].add(values[:100].to_pylist(), missing)
        columns = [column for column in columns if profiles[column].count < 2 * ENOUGH_VALUES]
        if not columns:
            return


def find_marks(
    parser: Parser, columns: tuple[int, ...], missing: frozenset[str]
) -> dict[int, Profile]:
    """Profiles of the cells that have a point or a comma. A process reads the file once."""
    with _LOCK:
        return _find_marks(parser, columns, missing)


@lru_cache(maxsize=8)
def _find_marks(
    parser: Parser, columns: tuple[int, ...], missing: frozenset[str]
) -> dict[int, Profile]:
    profiles = {column: Profile() for column in columns}
    for chunk in parser.chunks():
        for column, cells in parser.text(parser.prepare(chunk), columns).items():
            profile = profiles[column]
            # Once a mark is proven, only the other one can tell anything new.
            marks = other_mark(profile.decimal) if profile.decimal else ".,"
            marked = cells.filter(pc.match_substring_regex(cells, f"[{marks}]"))
            profile.add(pc.utf8_trim_whitespace(marked.unique()).to_pylist(), missing)
    return profiles
