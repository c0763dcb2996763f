"""When a batch's alarms came: its episodes, and the points of its control charts."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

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
_STAMP = np.dtype([("id", np.int64), ("ticks", np.float64)])


@dataclass(frozen=True, eq=False)
class Timeline:
    clock: Clock
    episodes: Episodes
    chart: ControlChart

    @property
    def is_dated(self) -> bool:
        return self.clock.kind is not None and self.clock.is_ordered


@dataclass(frozen=True, eq=False)
class TimelineWatcher:
    features: Sequence[str]
    time: str | None
    consecutive: int
    most_stretches: int
    is_grouped: bool

    @classmethod
    def of(cls, scene: Scene) -> "TimelineWatcher | None":
        if scene.profile or not scene.diagnoses:
            return None
        most = min(_MOST_STRETCHES, max(_STRETCHES_OF_ALL_GROUPS // scene.n_groups, 50))
        time = scene.dataset.roles.time
        return cls(scene.model.features, time, scene.consecutive, most, scene.n_groups > 1)

    def chunk(self, block: Block, scored: Scored) -> Timeline:
        clock, stamps = Clock(), np.zeros(len(block), _STAMP)
        stamps["id"] = block.ids
        if self.time:
            clock, stamps["ticks"] = Clock.read(block.column(self.time), self.time)
        episodes = Episodes.of(scored.flags, stamps, self.consecutive)
        return Timeline(clock, episodes, ControlChart.of(scored.flags, stamps, self.most_stretches))

    def merge(self, first: Timeline, second: Timeline) -> Timeline:
        return Timeline(
            first.clock.merge(second.clock),
            first.episodes.merge(second.episodes),
            first.chart.merge(second.chart),
        )

    def artifacts(self, found: Timeline, numbering: Numbering) -> Artifacts:
        tables = {"control": _control(found, numbering)}
        if not found.clock.is_ordered:
            why = f"The rows are not in time order by {self.time!r}, so episodes are left out."
            advice = f"{why} Sort the rows, and name the files so that they sort by time."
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
    first, last = (numbering.rows(episodes[name]["id"]) for name in ("start", "end"))
    if found.is_dated:
        start, end = (found.clock.times(episodes[name]["ticks"]) for name in ("start", "end"))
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
    times = {"time": found.clock.times(stamps["ticks"])} if found.is_dated else {}
    return {**chart, "row": numbering.rows(stamps["id"]), **times}


def _plain(cell: pa.Scalar) -> str | float | None:
    """A number, or a time as ISO text. One that has a zone is given in UTC."""
    if not cell.is_valid or not pa.types.is_temporal(cell.type):
        number: float | None = cell.as_py()
        return number
    if pa.types.is_date(cell.type):
        return str(cell.as_py())
    epoch = datetime(1970, 1, 1, tzinfo=UTC if cell.type.tz else None)
    return (epoch + timedelta(microseconds=cell.value)).isoformat()
