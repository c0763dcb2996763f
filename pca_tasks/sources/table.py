"""What every format provides: a table's columns, and pieces that can be read on their own."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple, Protocol

import pyarrow as pa

from pca_tasks.core.arrays import Cells

MAX_COLUMNS = 1_000_000
BATCH_BYTES = 4 << 20  # of a batch's verbatim columns, which may hold long text
# Each batch has all of a column's categories, so more than this are kept as plain values.
CATEGORY_BYTES = 1 << 20


class Kind(StrEnum):
    """What a column holds, in the words that explain why it is not a feature."""

    NUMBER = "numbers"
    EMPTY = "no values"
    TEXT = "text"
    DATE = "dates or times"
    BOOLEAN = "booleans"
    RAGGED = "lists of different lengths"
    KEY = "a partition key"
    OTHER = "not numbers"


class Column(NamedTuple):
    name: str  # without surrounding spaces; it may be empty or repeated
    kind: Kind
    type: pa.DataType  # of its verbatim values
    width: int | None = None  # the length of its lists, if it holds lists of numbers
    is_index: bool = False  # a stored pandas index, or R's row names
    has_words: bool = False  # among its numbers, which may then be codes
    is_code: bool = False  # written as digits with zeros in front, such as 007
    unit: str = ""  # the currency or percent sign that its numbers are written with


@dataclass(frozen=True)
class Request:
    """Columns to read, by position in `Table.columns`. One column may be in both lists."""

    numbers: tuple[int, ...]
    verbatim: tuple[int, ...] = ()
    threads: bool = False  # cores are idle, so the decoder may use threads of its own
    missing: tuple[str, ...] = ()  # further markers, for numbers that a typed format holds as text
    lean: bool = False  # memory is short, so what would be held should wait on the disk


class Batch(NamedTuple):
    # One column per requested number (a list column gives `width`), with NaN where missing.
    # It may be read-only, and in either memory order.
    numbers: Cells
    verbatim: list[pa.Array]
    # Names a row of this batch for a message, such as "a.csv, line 12". It may be slow.
    locate: Callable[[int], str]


class Piece(Protocol):
    """Consecutive rows that one task reads in bounded memory. Small and picklable."""

    @property
    def size(self) -> int:
        """About how many bytes there are to decode."""

    def read(self, request: Request) -> Iterator[Batch]: ...


# Makes one piece of the pieces of several short files. It gives all their rows as one batch, or
# no batch if they had better be read one by one.
Join = Callable[[Sequence[Any]], Piece]


@dataclass(frozen=True, eq=False)
class Table:
    """One file or frame, inspected but not read. An empty file has no pieces."""

    columns: tuple[Column, ...]
    pieces: tuple[Piece, ...]
    n_rows: int  # an estimate for text
    format: str  # for people, such as "Parquet" or "text: semicolons, decimal comma, header"
    notes: tuple[str, ...] = ()  # what was set aside, for the user to see
    slow: bool = False  # decoding costs more than spilling the result and reading it back
    # The bytes that reading one piece holds at once, beyond a batch. They may follow the request.
    decoder_memory: int | Callable[[Request], int] = 0
    # The lowest and highest value of the column at a position, if known and it has no nulls.
    bounds: Callable[[int], pa.Array | None] | None = None
    # The first values of the column at a position, verbatim: up to about a thousand, read cheaply.
    head: Callable[[int], pa.Array] | None = None
    decimal: str | None = None  # in text, the decimal mark that its cells show; "" if none does
    variant: str = ""  # changes with whatever decides its rows and names, besides the file itself
    # For a short file of one piece, whose `n_rows` is exact. Files with equal ones can be joined.
    join: Join | None = None
    is_counted: bool = False  # whether `n_rows` is exact

    def memory(self, request: Request) -> int:
        memory = self.decoder_memory
        return memory if isinstance(memory, int) else memory(request)


def locator(label: object, start: int) -> Callable[[int], str]:
    """`Batch.locate` for rows that follow `start` others."""
    return lambda row: f"{label}, row {start + row + 1}"


def rows_in(n_bytes: int, size: int, n_rows: int) -> int:
    """How many rows fill `n_bytes`, if `n_rows` of them have this `size`."""
    return max(n_bytes * n_rows // max(size, 1), 1)


def block_rows(width: int) -> int:
    """Rows to work on at once: near the cache's size, yet enough to keep BLAS at full speed."""
    width = max(width, 8)
    # Not 4096: columns that lie a power of two apart push each other out of the cache.
    return min(max(2**19 // width, 4104), max(2**22 // width, 16))
