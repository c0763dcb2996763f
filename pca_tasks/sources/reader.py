"""Turning the pieces of a table into blocks: markers, filters and the order of columns."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from pca_tasks.core.arrays import Floats, Ints
from pca_tasks.core.buffers import widened
from pca_tasks.errors import InputError
from pca_tasks.features.markers import blank_markers
from pca_tasks.sources.arrow import from_numpy, from_strings
from pca_tasks.sources.blocks import Block
from pca_tasks.sources.filters import Condition
from pca_tasks.sources.formats.typed import is_text
from pca_tasks.sources.roles import Roles
from pca_tasks.sources.table import Batch, Piece, Request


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
    key_columns: dict[str, pa.Array] | None = None  # of files that are joined: each row's own keys

    def request(self, carry: bool, threads: bool = False, lean: bool = False) -> Request:
        binding = self.binding
        wanted = [at for at in binding.carried if carry and isinstance(at, int)]
        wanted += [test.position for test in self.tests if test.number is None]
        return Request(binding.numbers, tuple(dict.fromkeys(wanted)), threads, binding.words, lean)

    def blocks(
        self, piece: Piece, carry: bool, threads: bool, lean: bool = False
    ) -> Iterator[Block]:
        request = self.request(carry, threads, lean)
        step, end = self.binding.roles.block_rows, 0
        for batch in piece.read(request):
            block = self._arrange(batch, request, carry, end)
            end = block.end
            # An empty block still tells how many rows the filters took out.
            for start in range(0, len(block) or 1, step):
                rows = block if len(block) <= step else block.between(start, start + step)
                yield rows.arranged().checked()

    def _arrange(self, batch: Batch, request: Request, carry: bool, start: int) -> Block:
        binding, numbers, n_rows = self.binding, batch.numbers, len(batch.numbers)
        arrays: dict[object, pa.Array] = dict(zip(request.verbatim, batch.verbatim, strict=True))
        arrays |= {
            at: self._key_column(at, n_rows)
            for at in binding.carried
            if carry and isinstance(at, str)
        }
        if binding.key_numbers:
            keys = np.tile([self._key_number(key) for key in binding.key_numbers], (n_rows, 1))
            numbers = np.hstack([numbers, keys])
        numbers = blank_markers(numbers, binding.markers)
        passed = np.ones(n_rows, dtype=bool)
        for test in self.tests:
            if test.number is None:
                cells = arrays[test.position]
            else:
                column = widened(numbers[:, test.number])
                cells = from_numpy(column, ~np.isnan(column))
            passed &= test.condition.passes(cells, self.label)
        if binding.order is not None:
            numbers = numbers.T[binding.order].T
        carried = [
            self._carried(arrays.get(at), field, n_rows)
            for at, field in zip(binding.carried, binding.schema, strict=True)
            if carry
        ]
        ids = np.arange(start, start + n_rows)
        block = Block(binding.roles, numbers, carried, batch.locate, ids, start + n_rows)
        return block if not self.tests or passed.all() else block.take(np.flatnonzero(passed))

    def _key_number(self, key: str) -> float:
        try:
            return float(self.keys[key] or "nan")
        except ValueError:
            raise InputError(f"{self.label}: the partition key {key!r} is not a number.") from None

    def _key_column(self, key: str, n_rows: int) -> pa.Array:
        if self.key_columns:
            return self.key_columns[key]
        return pa.repeat(from_strings([self.keys[key]])[0], n_rows)

    def _carried(self, source: pa.Array | None, field: pa.Field, n_rows: int) -> pa.Array:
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
