"""When a batch's alarms came: its episodes, and the points of its control charts."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pca_tasks.core.arrays import Ints
from pca_tasks.core.control import ControlChart
from pca_tasks.core.episodes import Episodes
from pca_tasks.model.scorer import Scored
from pca_tasks.sources.arrow import from_numpy, from_strings
from pca_tasks.sources.blocks import Block
from pca_tasks.store.artifacts import Artifacts
from pca_tasks.store.tables import Columns
from pca_tasks.watchers.clock import Clock
from pca_tasks.watchers.watcher import Numbering, Scene

_MOST_STRETCHES = 2000
_STRETCHES_OF_ALL_GROUPS = 100_000
_MOST_NAMED = 10  # episodes
_MOST_NAMED_FEATURES = 3


@dataclass(frozen=True, eq=False)
class Timeline:
    clock: Clock
    episodes: Episodes
    chart: ControlChart

    @property
    def is_dated(self) -> bool:
        return self.clock.kind is not None and self.clock.is_ordered

    def times(self, stamps: Ints) -> pa.Array:
        return self.clock.times(stamps[:, 1].view(np.float64))


@dataclass(frozen=True, eq=False)
class TimelineWatcher:
    features: Sequence[str]
    time: str | None
    consecutive: int
    most_stretches: int
    n_expected: int
    is_grouped: bool

    @classmethod
    def of(cls, scene: Scene) -> TimelineWatcher | None:
        if scene.profile or not scene.diagnoses:
            return None
        most = min(_MOST_STRETCHES, max(_STRETCHES_OF_ALL_GROUPS // scene.n_groups, 50))
        dataset, is_grouped = scene.dataset, scene.n_groups > 1
        # The count of a text table's rows is a guess.
        n_expected = 0 if is_grouped or dataset.is_filtered else dataset.expected_rows // 2
        features, time = scene.model.features, dataset.roles.time
        return cls(features, time, scene.consecutive, most, n_expected, is_grouped)

    def chunk(self, block: Block, scored: Scored) -> Timeline:
        # A row's stamp is its id, then the bits of its time if it has one.
        clock, stamps, flags = Clock(), block.ids[:, None], scored.flags
        if self.time:
            clock, ticks = Clock.read(block.column(self.time), self.time)
            stamps = np.column_stack([block.ids, ticks.view(np.int64)])
        chart = ControlChart.of(flags, stamps, self.most_stretches, self.n_expected)
        return Timeline(clock, Episodes.of(flags, stamps, self.consecutive), chart)

    def merge(self, first: Timeline, second: Timeline) -> Timeline:
        return Timeline(
            first.clock.merge(second.clock),
            first.episodes.merge(second.episodes),
            first.chart.merge(second.chart),
        )

    def artifacts(self, found: Timeline, numbering: Numbering) -> Artifacts:
        tables = {"control": _control(found, numbering)}
        if not found.clock.is_ordered:
            why = f"the rows are not in time order by {self.time!r}"
            advice = (
                f"Episodes are left out, since {why}. Sort the rows, and name the files so that "
                "they sort by time."
            )
            return Artifacts(tables, omitted={"episodes.parquet": why}, warnings=[advice])
        tables["episodes"] = episodes = _episodes(found, self.features, numbering)
        if self.time and self.is_grouped and not found.is_dated:
            # Other groups have times in these columns. The row numbers are beside them.
            episodes |= dict.fromkeys(("start", "end"), pa.nulls(len(episodes["start"])))
        trouble = found.clock.trouble
        warnings = [f"{trouble} Charts and episodes count rows instead."] if trouble else []
        return Artifacts(tables, facts={"episodes": len(episodes["start"])}, warnings=warnings)


def in_brief(
    found: Timeline | None, features: Sequence[str], numbering: Numbering
) -> dict[str, Any]:
    """The keys of `drift.json` on time and on the longest episodes."""
    is_ordered = found.clock.is_ordered if found and found.clock.kind is not None else None
    if found is None or not found.clock.is_ordered:
        return {"in_time_order": is_ordered, "n_episodes": None, "episodes": []}
    table = _episodes(found, features, numbering)
    longest = np.sort(np.argsort(-np.asarray(table["n_rows"]), kind="stable")[:_MOST_NAMED])
    episodes = [
        {name: _plain(table[name][at]) for name in ("start", "end")}
        | {name: table[name][at].item() for name in ("n_rows", "peak_t2", "peak_spe")}
        | {"features": table["features"][at].as_py()[:_MOST_NAMED_FEATURES]}
        for at in longest.tolist()
    ]
    return {"in_time_order": is_ordered, "n_episodes": len(table["start"]), "episodes": episodes}


def _episodes(found: Timeline, features: Sequence[str], numbering: Numbering) -> dict[str, Any]:
    episodes = found.episodes.finished()
    first, last = (numbering.rows(episodes[name][:, 0]) for name in ("start", "end"))
    if found.is_dated:
        start, end = (found.times(episodes[name]) for name in ("start", "end"))
    else:
        start, end = from_numpy(first), from_numpy(last)
    places: NDArray[Any] = episodes["features"]
    offsets = from_numpy(np.arange(len(places) + 1, dtype=np.int32) * np.int32(places.shape[1]))
    lists = {
        "features": from_strings(features).take(from_numpy(places.ravel())),
        "contributions": from_numpy(episodes["contributions"].ravel()),
    }
    return (
        {"start": start, "end": end, "first_row": first, "last_row": last}
        | {name: episodes[name] for name in ("n_rows", "n_alarms", "peak_t2", "peak_spe")}
        | {name: pa.ListArray.from_arrays(offsets, cells) for name, cells in lists.items()}
    )


def _control(found: Timeline, numbering: Numbering) -> Columns:
    chart = found.chart.finished()
    stamps = chart.pop("stamp")
    times = {"time": found.times(stamps)} if found.is_dated else {}
    return {**chart, "row": numbering.rows(stamps[:, 0]), **times}


def _plain(cell: pa.Scalar) -> str | float | None:
    """A number, or a time as ISO text. One that has a zone is given as its clocks showed it."""
    if not cell.is_valid or not pa.types.is_temporal(cell.type):
        number: float | None = cell.as_py()
        return number
    if pa.types.is_date(cell.type):
        return str(cell.as_py())
    local = pc.local_timestamp(cell).value
    zone = timezone(timedelta(microseconds=local - cell.value)) if cell.type.tz else None
    return (datetime(1970, 1, 1, tzinfo=zone) + timedelta(microseconds=local)).isoformat()
