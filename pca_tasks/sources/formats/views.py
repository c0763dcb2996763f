"""A file as a lake table sees it: with the table's columns, and without its deleted rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np
import pyarrow as pa

from pca_tasks.core.arrays import Bools
from pca_tasks.sources.arrow import from_numpy, taken
from pca_tasks.sources.formats.parquet.row_groups import RowGroups
from pca_tasks.sources.formats.typed import describe
from pca_tasks.sources.table import Batch, Column, Join, Kind, Piece, Request, Table


class StoredField(NamedTuple):
    name: str
    stored: str  # its name in the files, which stays when the column is renamed
    type: pa.DataType


@dataclass(frozen=True, eq=False)
class _Columns:
    columns: tuple[Column, ...]
    places: tuple[int | None, ...]  # in the file; None if the column was added after it was written

    def as_stored(self, request: Request) -> Request:
        numbers, verbatim = (
            tuple(place for at in positions if (place := self.places[at]) is not None)
            for positions in (request.numbers, request.verbatim)
        )
        return replace(request, numbers=numbers, verbatim=verbatim)

    def conformed(self, at: int, array: pa.Array) -> pa.Array:
        kind = self.columns[at].type
        return array if array.type == kind else array.cast(kind)


def view(
    table: Table, fields: Sequence[StoredField], live: Bools | None, known: dict[Any, Any]
) -> Table:
    """`live` marks the Parquet file's rows that remain. `known` is shared by a table's files."""
    if id(table.columns) not in known:
        known[id(table.columns)] = table.columns, _columns(table.columns, fields)
    seen: _Columns = known[id(table.columns)][1]
    pieces = []
    for piece in cast(Sequence[RowGroups], table.pieces):
        mask = None if live is None else live[piece.first_row :][: len(piece.index)]
        if mask is None or mask.any():
            pieces.append(_Piece(piece, seen, None if mask is None else np.packbits(mask)))
    return replace(
        table,
        columns=seen.columns,
        pieces=tuple(pieces),
        n_rows=table.n_rows if live is None else int(live.sum()),
        decoder_memory=partial(_memory, table, seen),
        bounds=partial(_ask, table.bounds, seen),
        head=pieces[0].head if pieces else None,
        join=_Join(table.join, seen) if table.join and live is None else None,
    )


def _columns(stored: Sequence[Column], fields: Sequence[StoredField]) -> _Columns:
    positions = {column.name.casefold(): at for at, column in enumerate(stored)}
    places = tuple(positions.get(field.stored.strip().casefold()) for field in fields)
    columns = []
    for field, at in zip(fields, places, strict=True):
        column = describe(field.name, field.type, partial(pa.nulls, 0, field.type))
        if at is None:
            column = column._replace(kind=Kind.EMPTY)
        elif pa.types.is_timestamp(field.type):
            pass  # only the table says that Spark's INT96 timestamps are in UTC
        else:
            column = stored[at]._replace(name=column.name, is_index=False)
        columns.append(column)
    return _Columns(tuple(columns), places)


def _memory(table: Table, seen: _Columns, request: Request) -> int:
    return table.memory(seen.as_stored(request))


def _ask(
    bounds: Callable[[int], pa.Array | None] | None, seen: _Columns, at: int
) -> pa.Array | None:
    place = seen.places[at]
    found = None if bounds is None or place is None else bounds(place)
    return None if found is None else seen.conformed(at, found)


@dataclass(frozen=True, eq=False)
class _Piece:
    stored: Piece
    seen: _Columns
    live_bits: np.ndarray[Any, np.dtype[np.uint8]] | None

    @property
    def size(self) -> int:
        return self.stored.size

    def read(self, request: Request) -> Iterator[Batch]:
        start = 0
        live = None if self.live_bits is None else np.unpackbits(self.live_bits).view(bool)
        for batch in self.stored.read(self.seen.as_stored(request)):
            batch, n_rows = self._completed(batch, request), len(batch.numbers)
            if live is None:
                yield batch
            elif (mask := live[start : start + n_rows]).any():
                yield _only(batch, mask)
            start += n_rows

    def head(self, at: int) -> pa.Array:
        if (place := self.seen.places[at]) is None:
            return pa.nulls(0, self.seen.columns[at].type)
        return self.seen.conformed(at, cast(RowGroups, self.stored).head(place))

    def _completed(self, batch: Batch, request: Request) -> Batch:
        """With nulls in the columns that the file lacks."""
        seen, numbers, arrays = self.seen, batch.numbers, iter(batch.verbatim)
        if not all(is_held := [seen.places[at] is not None for at in request.numbers]):
            widths = [seen.columns[at].width or 1 for at in request.numbers]
            numbers = np.full((len(numbers), sum(widths)), np.nan, order="F")
            numbers[:, np.repeat(is_held, widths)] = batch.numbers
        verbatim = [
            pa.nulls(len(numbers), seen.columns[at].type)
            if seen.places[at] is None
            else seen.conformed(at, next(arrays))
            for at in request.verbatim
        ]
        return Batch(numbers, verbatim, batch.locate)


@dataclass(frozen=True)
class _Join:
    stored: Join
    seen: _Columns

    def __call__(self, pieces: Sequence[_Piece]) -> Piece:
        return _Piece(self.stored([piece.stored for piece in pieces]), self.seen, None)


def _only(batch: Batch, mask: Bools) -> Batch:
    rows = np.flatnonzero(mask)
    verbatim = [taken(array, from_numpy(rows)) for array in batch.verbatim]
    numbers = batch.numbers.T.take(rows, axis=1).T
    return Batch(numbers, verbatim, lambda row: batch.locate(int(rows[row])))
