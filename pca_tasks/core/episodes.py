"""Stretches of alarms, found block by block and merged in input order.

An episode opens with the first of `consecutive` alarms in a row, and ends with the last alarm
before as many quiet rows. Rows without scores count as neither.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pca_tasks.core.alarms import Flags
from pca_tasks.core.arrays import Bools, Ints
from pca_tasks.core.sample import Columns

_MOST_FEATURES = 10
_FEW = 64  # spans, which are not worth the fixed cost of settling
# How each column of neighbouring spans combines. `first` and `last` count the scored rows only.
_FROM_LAST = ("last", "last_row", "end")
_REDUCED = {"n_alarms": np.add, "blame": np.add, "peak_t2": np.maximum, "peak_spe": np.maximum}


@dataclass(frozen=True, eq=False)
class Episodes:
    consecutive: int
    n_rows: int
    n_scored: int
    # Spans of alarms that the rows before or after could still extend, or make into an episode.
    # Each has a `streak`, its most alarms in a row, and a `blame` for every feature.
    pending: Columns
    closed: tuple[Columns, ...] = ()  # with their worst `features`, and their `contributions`

    @classmethod
    def of(cls, flags: Flags, stamps: NDArray[Any], consecutive: int) -> Episodes:
        """An episode's `start` and `end` are the `stamps` of its first and last rows."""
        rows, unscored = np.flatnonzero(flags.flagged), np.flatnonzero(np.isnan(flags.t2))
        n_scored, places = len(stamps) - len(unscored), rows - np.searchsorted(unscored, rows)
        kept = _worth_keeping(places, consecutive)
        rows, places = rows[kept], places[kept]
        alarms = {
            **dict.fromkeys(("first", "last"), places),
            **dict.fromkeys(("first_row", "last_row"), rows),
            **dict.fromkeys(("start", "end"), stamps.take(rows, axis=0)),
            **dict.fromkeys(("n_alarms", "streak"), np.ones(len(rows), dtype=np.int64)),
            "peak_t2": flags.t2[rows],
            "peak_spe": flags.spe[rows],
            "blame": flags.contributions[kept],
        }
        return cls(consecutive, len(stamps), n_scored, alarms)._bounded()

    def merge(self, other: Episodes) -> Episodes:
        return Episodes(
            self.consecutive,
            self.n_rows + other.n_rows,
            self.n_scored + other.n_scored,
            _stacked(self.pending, self._after(other.pending)),
            (*self.closed, *map(self._after, other.closed)),
        )._bounded()

    def finished(self) -> Columns:
        """Every episode in input order, once no rows are to come."""
        pending, closed = _settled(self.pending, self.n_scored, self.consecutive)
        at_edges = _ranked(_where(pending, pending["streak"] >= self.consecutive))
        episodes = _stacked(*self.closed, closed, at_edges)
        episodes["n_rows"] = episodes["last_row"] - episodes["first_row"] + 1
        return _where(episodes, np.argsort(episodes["first_row"]))

    def _bounded(self) -> Episodes:
        if len(self.pending["first"]) <= _FEW:
            return self
        pending, closed = _settled(self.pending, self.n_scored, self.consecutive)
        more = (closed,) if len(closed["first"]) else ()
        return replace(self, pending=pending, closed=self.closed + more)

    def _after(self, spans: Columns) -> Columns:
        scored = {name: spans[name] + self.n_scored for name in ("first", "last")}
        rows = {name: spans[name] + self.n_rows for name in ("first_row", "last_row")}
        return spans | scored | rows


def _worth_keeping(places: Ints, consecutive: int) -> slice | Ints:
    """A shortcut for healthy rows: without a streak, only the alarms at either end can matter."""
    lasts = places[consecutive - 1 :]
    if (lasts - places[: len(lasts)] < consecutive).any():
        return slice(None)
    at_ends = np.cumsum(np.diff(places, prepend=-1) > consecutive) == 0
    at_ends[-consecutive:] = True
    return np.flatnonzero(at_ends)


def _settled(spans: Columns, n_scored: int, consecutive: int) -> tuple[Columns, Columns]:
    """The spans that are still pending, and the episodes that are closed."""
    spans = _joined(spans, _lulls(spans) > 0, np.add)
    lulls = _lulls(spans)
    # A chain is a series of spans with only brief lulls. Once open, it stays so to its end.
    chain = np.cumsum(lulls >= consecutive)
    is_open = np.maximum.accumulate(chain * (spans["streak"] >= consecutive)) == chain
    # The first chain may continue an episode of earlier rows, and the last span may yet open one.
    may_continue = (chain == 1) & (spans["first"][:1] < consecutive).any()
    at_edge = (spans["first"] == 0) | (spans["last"] == n_scored - 1)
    stands_alone = at_edge & ~is_open
    begins = (lulls >= consecutive) | (is_open != np.roll(is_open, 1))
    begins |= stands_alone | np.roll(stands_alone, 1)
    matters = is_open | may_continue | at_edge
    spans = _where(spans | {"may_continue": may_continue}, matters)
    spans = _joined(spans, begins[matters], np.maximum)
    is_pending = spans.pop("may_continue") | (spans["last"] >= n_scored - consecutive)
    return _where(spans, is_pending), _ranked(_where(spans, ~is_pending))


def _lulls(spans: Columns) -> Ints:
    """The quiet rows before each span; very many before the first."""
    lulls: Ints = spans["first"] - np.append(-(2**62), spans["last"])[:-1] - 1
    return lulls


def _joined(spans: Columns, begins: Bools, streaks: np.ufunc) -> Columns:
    """One span from each that `begins` and those up to the next."""
    if begins.all():
        return spans
    firsts = np.flatnonzero(begins)
    lasts = np.append(firsts[1:], len(begins)) - 1
    reducers = _REDUCED | {"streak": streaks}
    return {
        name: reducers[name].reduceat(values, firsts)
        if name in reducers
        else values[lasts if name in _FROM_LAST else firsts]
        for name, values in spans.items()
    }


def _ranked(spans: Columns) -> Columns:
    """Only the worst features are kept, so that many episodes of a wide table stay small."""
    shares = spans["blame"] / spans["n_alarms"][:, None]
    # Rounding must not order features that contribute alike.
    worst = np.argsort(-shares.round(9), axis=1, kind="stable")[:, :_MOST_FEATURES].copy()
    kept = {name: values for name, values in spans.items() if name not in ("blame", "streak")}
    return kept | {"features": worst, "contributions": np.take_along_axis(shares, worst, axis=1)}


def _where(spans: Columns, rows: NDArray[Any]) -> Columns:
    return {name: values[rows] for name, values in spans.items()}


def _stacked(*parts: Columns) -> Columns:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
