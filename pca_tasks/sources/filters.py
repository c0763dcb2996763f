"""Row filters, on columns, on partition keys and on a file's known range."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, datetime
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pca_tasks.config import ReadConfig
from pca_tasks.core.arrays import Bools
from pca_tasks.errors import InputError
from pca_tasks.features.markers import split_markers
from pca_tasks.sources.arrow import to_mask
from pca_tasks.sources.formats.text.notation import MISSING, blank_to_null
from pca_tasks.sources.formats.typed import decoded, is_text
from pca_tasks.sources.times import NotATime, is_dated, on_timeline

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_KERNELS = {
    "=": "equal",
    "==": "equal",
    "!=": "not_equal",
    "<": "less",
    "<=": "less_equal",
    ">": "greater",
    ">=": "greater_equal",
}


@dataclass(frozen=True)
class Condition:
    column: str
    operator: str
    values: tuple[Any, ...]
    zone: str  # where days begin and end for times that carry a zone
    words: tuple[str, ...]  # further missing markers, for text that is read as numbers or dates

    @property
    def fits_floats(self) -> bool:
        """Whether the values are numbers that a float holds exactly."""
        return all(isinstance(v, float) or (type(v) is int and abs(v) < 2**53) for v in self.values)

    def for_numbers(self) -> Condition:
        """As it applies to a numeric column, where "1" is 1 however the cells spell it."""
        if all(isinstance(value, str) and _NUMBER.fullmatch(value) for value in self.values):
            return replace(self, values=tuple(map(_number, self.values)))
        return self

    def passes(self, array: pa.Array, where: object) -> Bools:
        """Which cells pass. A missing cell never does."""
        try:
            cells, values = self._comparable(decoded(array))
            if self.operator in _KERNELS:
                passed = to_mask(pc.call_function(_KERNELS[self.operator], [cells, values[0]]))
            else:
                passed = to_mask(pc.is_in(cells, values)) ^ (self.operator == "not in")
            return passed & ~to_mask(pc.is_null(cells, nan_is_null=True))
        except (pa.ArrowException, OverflowError, NotATime) as error:
            raise InputError(
                f"{where}, column {self.column!r}: cannot compare it with "
                f"{', '.join(map(str, self.values))} for input.filters or input.window: {error}"
            ) from None

    def settled_by(self, bounds: pa.Array, where: object) -> bool | None:
        """True if every value between the two bounds passes, false if none does, else None."""
        if self.operator[0] not in "<>":
            return None
        low, high = self.passes(bounds, where)
        return bool(low) if low == high else None

    def _comparable(self, cells: pa.Array) -> tuple[pa.Array, pa.Array]:
        if not self.values or pa.types.is_null(cells.type):
            values = pa.array(self.values or [], None if self.values else cells.type)
            return cells.cast(values.type), values
        values = pa.array(self.values)
        if is_text(cells.type) and not is_text(values.type):
            cells = blank_to_null(cells.cast(pa.string()), (*MISSING, *self.words))
        if is_dated(values.type) or (is_text(values.type) and is_dated(cells.type)):
            is_by_day = not pa.types.is_timestamp(values.type)
            cells, values = self._wall_clock(cells), self._wall_clock(values)
            if is_by_day:
                return cells.cast(pa.date32()), values.cast(pa.date32())
            return cells, values
        if is_text(values.type):
            return cells, values.cast(cells.type)
        if is_text(cells.type):
            return cells.cast(pa.float64() if self.fits_floats else values.type), values
        return cells, values

    def _wall_clock(self, cells: pa.Array) -> pa.Array:
        times = on_timeline(cells)
        if times.type.tz is None:
            return times
        return pc.local_timestamp(times.cast(pa.timestamp("us", self.zone)))


def conditions(settings: ReadConfig, as_of: datetime) -> list[Condition]:
    zone = getattr(as_of.tzinfo, "key", "UTC")
    triples: list[tuple[str, str, Any]] = list(settings.filters)
    if window := settings.window:
        last: date = as_of.date()
        first = date.fromordinal(max(last.toordinal() - window.days + 1, 1))
        triples += [(window.column, ">=", first), (window.column, "<=", last)]
    words = split_markers(settings.missing_values)[1]
    return [
        Condition(column.strip(), operator, _operands(operator, value), zone, words)
        for column, operator, value in triples
    ]


def _operands(operator: str, value: Any) -> tuple[Any, ...]:
    values = tuple(_typed(operator, v) for v in (value if isinstance(value, tuple) else [value]))
    # In YAML, [09, 10] is a text and a number.
    return tuple(map(str, values)) if any(isinstance(v, str) for v in values) else values


def _number(text: str) -> float:
    try:
        return int(text)
    except ValueError:
        return float(text)


def _typed(operator: str, value: Any) -> Any:
    """Quotes make no difference to a date, or to a number in an order: as text, 10 is below 9."""
    if not isinstance(value, str):
        return value
    if operator[0] in "<>" and _NUMBER.fullmatch(value):
        return _number(value)
    if _DAY.match(value):
        with suppress(ValueError):
            return (date if _DAY.fullmatch(value) else datetime).fromisoformat(value)
    return value
