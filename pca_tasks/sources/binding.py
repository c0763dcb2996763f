"""Finding the dataset's columns in the header of each of its tables."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np
import pyarrow as pa

from pca_tasks.errors import InputError, suggestion
from pca_tasks.features.markers import Markers, as_stored, marker_rows
from pca_tasks.sources.filters import Condition
from pca_tasks.sources.names import Header
from pca_tasks.sources.reader import Binding, RowFilter
from pca_tasks.sources.roles import Roles
from pca_tasks.sources.shapes import Shape
from pca_tasks.sources.table import Column, Kind

_NEVER_NUMBERS = (Kind.DATE, Kind.RAGGED, Kind.OTHER)
_NUMBERS = "leave it out with input.exclude"
_FILTERS = "take it out of input.filters and input.window"


@dataclass(frozen=True)
class Binder:
    shapes: Sequence[Shape]
    common: Header
    roles: Roles
    schema: pa.Schema
    conditions: Sequence[Condition]
    markers: Markers

    def bind(self, shape: Shape) -> tuple[Binding, tuple[RowFilter, ...]]:
        header, columns, roles = shape.header, shape.header.columns, self.roles
        slots = self._slots(shape)
        filtered = [(c, self._position(c.column, shape, _FILTERS)) for c in self.conditions]
        filtered = [(_fitted(c, columns[at]), at) for c, at in filtered if at < shape.n_own]
        # Read as numbers, the cells have had their decimal marks and missing markers dealt with.
        as_numbers = {
            (c, at)
            for c, at in filtered
            if c.fits_floats and columns[at].kind is Kind.NUMBER and not columns[at].width
        }
        read = list(dict.fromkeys([at for at, _ in slots] + sorted(at for _, at in as_numbers)))
        read.sort(key=lambda at: at >= shape.n_own)
        if read[0] >= shape.n_own:
            raise InputError(f"{shape.label} has no feature besides its partition keys.")
        widths = [columns[at].width or 1 for at in read]
        start = dict(zip(read, accumulate(widths, initial=0), strict=False))
        order = np.array([start[at] + element for at, element in slots])
        carried = [
            self._position(name, shape, f"change {roles.required[name]}")
            if name in roles.required
            else header.find(name)
            for name in roles.carried
        ]
        names = [name for at in read for name in header.elements(at)]
        types = [columns[at].type for at in read for _ in range(columns[at].width or 1)]
        binding = Binding(
            roles,
            self.schema,
            tuple(at for at in read if at < shape.n_own),
            tuple(columns[at].name for at in read if at >= shape.n_own),
            None if np.array_equal(order, np.arange(sum(widths))) else order,
            tuple(at if at is None or at < shape.n_own else columns[at].name for at in carried),
            marker_rows(self.markers, names, types),
            self.markers.words,
        )
        tests = (
            RowFilter(_rounded(c, columns[at]), at, start[at])
            if (c, at) in as_numbers
            else RowFilter(c, at, None)
            for c, at in filtered
        )
        return binding, tuple(tests)

    def _slots(self, shape: Shape) -> list[tuple[int, int]]:
        slots = [self._slot(name, shape) for name in self.roles.numbers]
        # With features `T` and `t`, a table that has only one of them must not supply both.
        owners: dict[tuple[int, int], str] = {}
        for name, slot in zip(self.roles.numbers, slots, strict=True):
            other = owners.setdefault(slot, name)
            if other != name and other.casefold() == name.casefold():
                raise self._lacks(shape, other if name in shape.header.names else name, _NUMBERS)
        return slots

    def _slot(self, name: str, shape: Shape) -> tuple[int, int]:
        slot = self.common.find_number(name)
        assert slot
        stem, width = self.common.names[slot[0]], self.common.columns[slot[0]].width
        at = self._position(stem, shape, _NUMBERS)
        column = shape.header.columns[at]
        if column.kind is Kind.EMPTY:
            return at, 0
        if column.kind in _NEVER_NUMBERS:
            raise InputError(
                f"{shape.label}, column {column.name!r}: expected numbers, found {column.kind}. "
                "List the column under input.exclude."
            )
        if column.width != width or slot[1] >= (width or 1):
            raise InputError(
                f"{shape.label}, column {column.name!r}: expected "
                f"{_held(width and max(width, slot[1] + 1))} as in the other files or the model, "
                f"found {_held(column.width)}."
            )
        return at, slot[1]

    def _position(self, name: str, shape: Shape, remedy: str) -> int:
        if (at := shape.header.find(name)) is None:
            raise self._lacks(shape, name, remedy)
        return at

    def _lacks(self, shape: Shape, name: str, remedy: str) -> InputError:
        problem = f"{shape.label} has no column {name!r}"
        for other in self.shapes:
            if other is not shape and other.header.find(name) is not None:
                return InputError(f"{problem}, which {other.label} has. Add it, or {remedy}.")
        hint = suggestion(name, shape.header.names)
        return InputError(f"{problem}. Add it, or {remedy}.{hint}")


def _held(width: int | None) -> str:
    return f"lists of {width:,} numbers" if width else "single numbers"


def _fitted(condition: Condition, column: Column) -> Condition:
    is_numeric = column.kind in (Kind.NUMBER, Kind.EMPTY) and not column.has_words
    return condition.for_numbers() if is_numeric else condition


def _rounded(condition: Condition, column: Column) -> Condition:
    """So that 0.1 equals the 0.1 of a float32 column."""
    return replace(condition, values=tuple(as_stored(v, column.type) for v in condition.values))
