"""Short Parquet files with one schema, decoded as one piece."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa

from pca_tasks.core.arrays import Cells
from pca_tasks.sources.arrow import to_matrix
from pca_tasks.sources.formats.parquet.layout import ColumnLayout, select
from pca_tasks.sources.formats.parquet.row_groups import SHORT_ROWS, RowGroups
from pca_tasks.sources.formats.stored_index import from_range
from pca_tasks.sources.formats.typed import PEEK_ROWS, to_numbers
from pca_tasks.sources.table import BATCH_BYTES, Batch, Piece, Request, locator


def is_short(layout: ColumnLayout, n_rows: int) -> bool:
    """Whether a tiny file can be decoded at once. Text that repeats may be far larger than it."""
    return n_rows <= (PEEK_ROWS if layout.unbounded else SHORT_ROWS)


@dataclass(frozen=True)
class ShortFileJoin:
    layout: ColumnLayout

    def __call__(self, pieces: Sequence[RowGroups]) -> Piece:
        return _ShortFiles(self.layout, pieces)


class _ShortFiles(NamedTuple):
    layout: ColumnLayout
    pieces: Sequence[RowGroups]

    @property
    def size(self) -> int:
        return sum(piece.size for piece in self.pieces)

    def read(self, request: Request) -> Iterator[Batch]:
        layout = self.layout
        both = select(layout, tuple(dict.fromkeys([*request.numbers, *request.verbatim])))
        index = both.positions.index(layout.n_stored) if layout.n_stored in both.positions else None
        tables, room = [], self.size + 2 * BATCH_BYTES
        for piece in self.pieces:
            with piece.source.reader() as reader:
                table = reader.read_row_groups(piece.groups, both.leaves, False)
            room -= table.get_total_buffer_size() if layout.unbounded else 0
            if room < 0 or len(table) != len(piece.index):
                return
            if index is not None:
                table = table.add_column(index, "index", from_range(piece.index))
            tables.append(table)
        whole, wanted = pa.concat_tables(tables), select(layout, request.numbers)
        stored, locate = whole.select(range(len(request.numbers))), locator("Joined files", 0)
        if wanted.are_floats:
            numbers: Cells = to_matrix(stored)
        else:
            (batch,) = stored.combine_chunks().to_batches()
            numbers = to_numbers(batch, wanted.columns, locate, request.missing)
        verbatim = [whole[both.positions.index(at)].combine_chunks() for at in request.verbatim]
        yield Batch(numbers, verbatim, locate)
