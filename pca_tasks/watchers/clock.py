"""Reading the time column as numbers that can be ordered, and writing those as times again."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from pca_tasks.core.arrays import Floats
from pca_tasks.errors import InputError
from pca_tasks.sources.arrow import from_numpy, to_floats
from pca_tasks.sources.formats.typed import decoded, is_text
from pca_tasks.sources.times import to_times


@dataclass(frozen=True)
class Clock:
    """What the times of some rows are like. Clocks merge in input order."""

    kind: pa.DataType | None = None  # None until a row has a time
    first: float = np.inf
    last: float = -np.inf
    is_ordered: bool = True
    trouble: str | None = None  # why the times cannot be read

    @classmethod
    def read(cls, cells: pa.Array | pa.ChunkedArray, name: str) -> tuple[Clock, Floats]:
        """Also the ticks: microseconds or the column's own numbers, and NaN for no time."""
        chunks = cells.chunks if isinstance(cells, pa.ChunkedArray) else [cells]
        try:
            kind, ticks = _ticks(pa.concat_arrays(list(map(decoded, chunks))), name)
        except InputError as error:
            return cls(trouble=str(error)), np.full(len(cells), np.nan)
        known = ticks[~np.isnan(ticks)]
        if not len(known):
            return cls(), ticks
        return cls(kind, known[0], known[-1], bool((known[1:] >= known[:-1]).all())), ticks

    def merge(self, other: Clock) -> Clock:
        if self.trouble or (other.kind is None and not other.trouble):
            return self
        if other.trouble or self.kind is None:
            return other
        if pa.types.is_temporal(self.kind) != pa.types.is_temporal(other.kind):
            return Clock(trouble="The time column holds both dates and plain numbers.")
        is_ordered = self.is_ordered and other.is_ordered and bool(self.last <= other.first)
        kind = other.kind if pa.types.is_floating(other.kind) else self.kind
        return Clock(kind, self.first, other.last, is_ordered)

    def times(self, ticks: Floats) -> pa.Array:
        assert self.kind is not None
        is_known = ~np.isnan(ticks)
        if pa.types.is_floating(self.kind):
            return from_numpy(np.ascontiguousarray(ticks), is_known)
        whole = from_numpy(np.nan_to_num(ticks).astype(np.int64), is_known)
        if pa.types.is_date(self.kind):
            return whole.view(pa.timestamp("us")).cast(self.kind)
        return whole.view(self.kind)


def _ticks(cells: pa.Array, name: str) -> tuple[pa.DataType, Floats]:
    kind = cells.type
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        return pa.int64() if pa.types.is_integer(kind) else pa.float64(), to_floats(cells)
    try:
        times = to_times(cells, f"Column {name!r}")
    except InputError:
        # A text table gives its counts and its seconds as text too.
        for number in (pa.int64(), pa.float64()) if is_text(kind) else ():
            with suppress(pa.ArrowInvalid):
                return number, to_floats(cells.cast(number))
        raise
    return kind if pa.types.is_date(kind) else times.type, to_floats(times.view(pa.int64()))
