"""The markers of `input.missing_values`, matched by value."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pca_tasks.core.arrays import Floats
from pca_tasks.features.patterns import fits, specificity

_NARROW: dict[pa.DataType, Any] = {pa.float32(): np.float32, pa.float16(): np.float16}


# As `input.missing_values` has them: for every column, or by name or pattern.
Written = Sequence[float | str] | Mapping[str, Sequence[float | str]]


@dataclass(frozen=True)
class Markers:
    """Each layer maps names or patterns to markers. A scoring job's layer adds to its model's."""

    layers: tuple[dict[str, tuple[str, ...]], ...] = ()  # as text, since JSON has no infinity

    def __bool__(self) -> bool:
        return bool(self.numbers or self.words)

    def adding(self, written: Written) -> Markers:
        by_column = written if isinstance(written, Mapping) else {"*": written}
        layer = {name: tuple(map(str, markers)) for name, markers in by_column.items()}
        return Markers((*self.layers, layer)) if written else self

    @cached_property
    def numbers(self) -> tuple[float, ...]:
        """Of any column."""
        return tuple(number for layer in self.layers for number in split_markers(layer)[0])

    @cached_property
    def words(self) -> tuple[str, ...]:
        """A word is no number in any column, so it counts as missing in all."""
        return tuple(word for layer in self.layers for word in split_markers(layer)[1])

    def of(self, feature: str) -> tuple[float, ...]:
        """The markers of all entries that fit."""
        found = [marker for layer in self.layers for marker in _of(layer, feature) or ()]
        return split_markers(found)[0]

    def says_none(self, feature: str) -> bool:
        return any(_of(layer, feature) == () for layer in self.layers)

    def singles_out(self, feature: str) -> bool:
        """Whether an entry fits that is not for every column."""
        return any(key != "*" and fits(key, feature) for layer in self.layers for key in layer)


def _of(layer: Mapping[str, tuple[str, ...]], feature: str) -> tuple[str, ...] | None:
    """None if no entry fits. An empty entry overrules those that are no more specific."""
    entries = {key: markers for key, markers in layer.items() if fits(key, feature)}
    if not entries:
        return None
    floor = max((specificity(key, feature) for key in entries if not entries[key]), default=-1)
    return tuple(m for key in entries if specificity(key, feature) > floor for m in entries[key])


def split_markers(markers: Written) -> tuple[tuple[float, ...], tuple[str, ...]]:
    """Missing markers that are numbers, and those that are words."""
    if isinstance(markers, Mapping):
        markers = [marker for of_column in markers.values() for marker in of_column]
    numbers, words = [], []
    for marker in markers:
        try:
            numbers.append(float(marker))
        except ValueError:
            words.append(str(marker))
    return tuple(numbers), tuple(words)


def as_stored(number: float, arrow_type: pa.DataType) -> float:
    """The number as a column of this type holds it: float32 has -999.9 as -999.9000244."""
    while hasattr(arrow_type, "value_type"):
        arrow_type = arrow_type.value_type
    with np.errstate(over="ignore"):
        stored = float(_NARROW.get(arrow_type, np.float64)(number))
    return stored if np.isfinite(stored) else number


def stored_forms(markers: Sequence[float], arrow_type: pa.DataType) -> list[float]:
    """The values that stand for the markers in a column of this type."""
    # A float64 column may once have been float32. But 99999999 would then be 1e8, a likely value.
    inexact = [marker for marker in markers if marker % 1 or abs(marker) > 2**53]
    numbers = {*markers, *(as_stored(marker, pa.float32()) for marker in inexact)}
    return sorted({as_stored(number, arrow_type) for number in numbers})


def marker_rows(markers: Markers, features: Sequence[str], types: Sequence[pa.DataType]) -> Floats:
    """A column for each feature, holding its markers and then NaN."""
    if not markers.numbers:
        return np.empty((0, len(features)))
    columns = list(zip(map(markers.of, features), types, strict=True))
    forms = {column: stored_forms(*column) for column in set(columns)}
    depth = max(map(len, forms.values()))
    return np.array([forms[c] + [np.nan] * (depth - len(forms[c])) for c in columns]).T


def blank_markers(values: NDArray[Any], rows: Floats) -> NDArray[Any]:
    """NaN in place of the markers."""
    for row in rows:
        if (found := values == row).any():
            values = np.where(found, np.nan, values)
    return values
