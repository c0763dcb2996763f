"""Blocks of rows in the dataset's column order, whichever file or frame they come from."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NoReturn

import numpy as np
import pyarrow as pa

from pca_tasks.core.arrays import Floats, Ints
from pca_tasks.errors import InputError
from pca_tasks.features.markers import blank_markers
from pca_tasks.sources.arrow import from_numpy, from_strings
from pca_tasks.sources.filters import Condition
from pca_tasks.sources.formats.typed import is_text
from pca_tasks.sources.roles import Roles
from pca_tasks.sources.table import Batch, Piece, Request, block_rows


@dataclass(frozen=True, eq=False)
class Block:
    """Rows that passed the filters."""

    roles: Roles
    numbers: Floats  # one column for each of `roles.numbers`; NaN is missing. Not to be modified.
    carried: list[pa.Array]  # one for each of `roles.carried`, if they were asked for
    locate: Callable[[int], str]

    @property
    def values(self) -> Floats:
        return self.numbers[:, : len(self.roles.features)]

    @property
    def supplementary(self) -> Floats:
        start = len(self.roles.features)
        return self.numbers[:, start : start + len(self.roles.supplementary)]

    @property
    def weights(self) -> Floats | None:
        if self.roles.default_weight:
            return np.nan_to_num(self.numbers[:, -1], nan=1)
        return self.numbers[:, -1] if self.roles.weights else None

    @cached_property
    def has_holes(self) -> bool:
        return check_finite(self.values, self.roles.features, self.locate)

    def check(self) -> "Block":
        """Refuse infinity, and weights that are negative or missing."""
        _ = self.has_holes
        if (others := self.numbers[:, len(self.roles.features) :]).size:
            check_finite(others, self.roles.numbers[len(self.roles.features) :], self.locate)
        if self.weights is not None and not (self.weights >= 0).all():
            row = int(np.argmin(self.weights >= 0))
            found = "no value" if np.isnan(self.weights[row]) else f"{self.weights[row]:g}"
            raise InputError(
                f"{self.locate(row)}, column {self.roles.weights!r}: a weight must be zero or "
                f"more, found {found}. Correct the cell, or remove such rows with input.filters."
            )
        return self


def refuse_holes(values: Floats, names: Sequence[str], locate: Callable[[int], str]) -> NoReturn:
    row, at = np.argwhere(np.isnan(values))[0]
    raise InputError(
        f"{locate(int(row))}, column {names[at]!r}: the value is missing, and missing.method is "
        "'error'. Fill it in, or fit with another method."
    )


def check_finite(values: Floats, names: Sequence[str], locate: Callable[[int], str]) -> bool:
    """Refuse infinity, and say whether any value is NaN."""
    # Column sums show both at a third of the cost of looking at each cell.
    with np.errstate(all="ignore"):
        if np.isfinite(np.ones(len(values)) @ values).all():
            return False
    if np.isinf(values).any():
        row, at = np.argwhere(np.isinf(values))[0]
        raise InputError(
            f"{locate(int(row))}, column {names[at]!r}: the value is infinite. Correct the cell, "
            f"or list {'.inf' if values[row, at] > 0 else '-.inf'} under input.missing_values."
        )
    return bool(np.isnan(values).any())


@dataclass(frozen=True, eq=False)
class Binding:
    """Where the dataset's columns are in tables with one header."""

    roles: Roles
    schema: pa.Schema  # of the carried columns
    numbers: tuple[int, ...]  # the positions to read as numbers
    key_numbers: tuple[str, ...]  # partition keys, which follow those as further columns
    order: Ints | None  # which of all these make `roles.numbers`; None if they already do
    carried: tuple[int | str | None, ...]  # a position, a partition key, or absent
    markers: Floats  # as `marker_rows` gives them, for all these columns
    words: tuple[str, ...]  # the markers that are not numbers


@dataclass(frozen=True, eq=False)
class RowFilter:
    """A condition on a table's column, which is read verbatim or is a column of the numbers."""

    condition: Condition
    position: int
    number: int | None


@dataclass(frozen=True, eq=False)
class Reader:
    """Turns the pieces of one table into blocks."""

    label: str
    binding: Binding
    tests: tuple[RowFilter, ...]
    keys: dict[str, str | None]

    def blocks(self, piece: Piece, carry: bool, threads: bool) -> Iterator[Block]:
        binding = self.binding
        wanted = [at for at in binding.carried if carry and isinstance(at, int)]
        wanted += [test.position for test in self.tests if test.number is None]
        request = Request(binding.numbers, tuple(dict.fromkeys(wanted)), threads, binding.words)
        step = block_rows(len(binding.roles.numbers))
        for batch in piece.read(request):
            block = self._arrange(batch, request, carry)
            for start in range(0, len(block.numbers), step):
                yield _rows(block, start, start + step).check()

    def _arrange(self, batch: Batch, request: Request, carry: bool) -> Block:
        binding, numbers, n_rows = self.binding, batch.numbers, len(batch.numbers)
        arrays = dict(zip(request.verbatim, batch.verbatim, strict=True))
        if binding.key_numbers:
            keys = np.tile([self._key_number(key) for key in binding.key_numbers], (n_rows, 1))
            numbers = np.hstack([numbers, keys])
        numbers = blank_markers(numbers, binding.markers)
        passed = np.ones(n_rows, dtype=bool)
        for test in self.tests:
            if test.number is None:
                cells = arrays[test.position]
            else:
                cells = from_numpy(numbers[:, test.number], ~np.isnan(numbers[:, test.number]))
            passed &= test.condition.passes(cells, self.label)
        if binding.order is not None:
            numbers = numbers.T[binding.order].T
        carried = [
            self._carried(arrays[at] if isinstance(at, int) else at, field, n_rows)
            for at, field in zip(binding.carried, binding.schema, strict=True)
            if carry
        ]
        if passed.all():
            return Block(binding.roles, numbers, carried, batch.locate)
        rows = np.flatnonzero(passed)
        carried = [_taken(array, from_numpy(rows)) for array in carried]
        numbers = numbers.T.take(rows, axis=1).T
        return Block(binding.roles, numbers, carried, lambda row: batch.locate(int(rows[row])))

    def _key_number(self, key: str) -> float:
        try:
            return float(self.keys[key] or "nan")
        except ValueError:
            raise InputError(f"{self.label}: the partition key {key!r} is not a number.") from None

    def _carried(self, source: pa.Array | str | None, field: pa.Field, n_rows: int) -> pa.Array:
        if isinstance(source, str):
            value = self.keys[source]
            source = None if value is None else pa.repeat(from_strings([value])[0], n_rows)
        if source is None or source.null_count == n_rows:
            return pa.nulls(n_rows, field.type)
        if source.type == field.type:
            return source
        with suppress(pa.ArrowException):
            cast = source.cast(field.type)
            # Arrow would gladly read "007" as 7.
            if not is_text(source.type) or cast.cast(source.type).equals(source):
                return cast
        raise InputError(
            f"{self.label}, column {field.name!r}: its {source.type} values do not fit the "
            f"{field.type} type that it has elsewhere in the input. Give it one type, or set "
            "input.keep without it."
        )


def _taken(array: pa.Array, rows: pa.Array) -> pa.Array:
    # Arrow cannot take from the view types, which Polars writes.
    plain = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
    return array.cast(plain.get(array.type, array.type)).take(rows).cast(array.type)


def _rows(block: Block, start: int, stop: int) -> Block:
    return replace(
        block,
        numbers=block.numbers[start:stop],
        carried=[array[start:stop] for array in block.carried],
        locate=lambda row: block.locate(start + row),
    )
