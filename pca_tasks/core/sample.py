"""The rows of lowest priority, which merge exactly. Random priorities make a uniform sample."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pca_tasks.core.arrays import Bools, Floats, Ints

Columns = dict[str, NDArray[Any]]
_SLACK = 1.25  # times the capacity, in samples that wait to be merged
_SMALL_BYTES = 64 << 10  # in samples that are cheaper to keep than to merge
_MOST_UNMERGED = 64


@dataclass(frozen=True, eq=False)
class Sample:
    priority: Floats
    columns: Columns  # arrays with one entry for each row
    cut: float  # every row of lower priority is here, and no other

    def __len__(self) -> int:
        return len(self.priority)

    @property
    def nbytes(self) -> int:
        return sum(values.nbytes for values in self.columns.values())

    def where(self, rows: Bools | Ints) -> Sample:
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows.astype(np.int64, copy=False)
        columns = {name: values.take(rows, axis=0) for name, values in self.columns.items()}
        return Sample(self.priority[rows], columns, self.cut)

    def lowest(self, count: int) -> Sample:
        cut = _cut(self.priority, count, self.cut)
        return self if cut == self.cut else Sample(self.priority, self.columns, cut)._trimmed()

    def _trimmed(self) -> Sample:
        below = self.priority < self.cut
        return self if below.all() else self.where(below)


Samples = tuple[Sample, ...]  # of different rows, to be merged


@dataclass(eq=False)
class Sampler:
    """Draws and merges samples.

    Threads that share one also share its cut, which falls as samples fill up, so later blocks copy
    hardly any rows. No row above any cut is among the lowest, so timing cannot change the result.
    """

    capacity: int
    cut: float = np.inf

    @classmethod
    def among(cls, capacity: int, n_rows: int) -> Sampler:
        """For uniform priorities. If the rows are counted (not 0), hardly any extra are copied."""
        return cls(capacity, (capacity + 6 * capacity**0.5 + 20) / n_rows if n_rows else np.inf)

    def draw(self, priority: Floats, take: Callable[[Ints], Columns]) -> Sample:
        """`take` gives the columns of the rows at some positions."""
        cut = self.cut
        rows = np.flatnonzero(priority < cut)
        if (lower := self._lower(priority[rows], cut)) < cut:
            cut, rows = lower, rows[priority[rows] < lower]
        return Sample(priority[rows], take(rows), cut)

    def thinned(self, samples: Samples) -> Samples:
        """Merging copies the whole sample, so it waits until enough rows would go."""
        if len(samples) > _MOST_UNMERGED:
            return (self.merge(*samples),)
        if sum(len(sample.priority) for sample in samples) < _SLACK * self.capacity:
            return samples
        if sum(sample.nbytes for sample in samples) >= _SMALL_BYTES:
            return (self.merge(*samples),)
        self._joint_cut(samples)  # which still spares later draws their copies
        return samples

    def merge(self, *samples: Sample) -> Sample:
        cut = self._joint_cut(samples)
        kept = [(s, rows) for s in samples if len(rows := np.flatnonzero(s.priority < cut))]
        if len(kept) <= 1:
            only = kept[0][0] if kept else samples[-1]
            return Sample(only.priority, only.columns, cut)._trimmed()
        columns = {
            name: _joined([(s.columns[name], rows) for s, rows in kept])
            for name in kept[0][0].columns
        }
        return Sample(_joined([(s.priority, rows) for s, rows in kept]), columns, cut)

    def _joint_cut(self, samples: Samples) -> float:
        priority = np.concatenate([sample.priority for sample in samples])
        return self._lower(priority, min(sample.cut for sample in samples))

    def _lower(self, priority: Floats, cut: float) -> float:
        self.cut = cut = _cut(priority, self.capacity, min(cut, self.cut))
        return cut


def _joined(choices: Sequence[tuple[NDArray[Any], Ints]]) -> NDArray[Any]:
    """The chosen rows of each array, copied only once."""
    dtype = np.result_type(*{array.dtype for array, _ in choices})
    joined = np.empty((sum(len(rows) for _, rows in choices), *choices[0][0].shape[1:]), dtype)
    start = 0
    for array, rows in choices:
        # In its default mode, `take` writes to a copy of `out`.
        place = joined[start : start + len(rows)]
        array.astype(dtype, copy=False).take(rows, axis=0, out=place, mode="clip")
        start += len(rows)
    return joined


def _cut(priority: Floats, count: int, cut: float) -> float:
    return min(cut, float(np.partition(priority, count)[count])) if len(priority) > count else cut
