"""The pass that scores every row, writes the scores, and shows the rows to the watchers."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import pyarrow as pa

from pca_tasks.compute.budget import scoring_budget
from pca_tasks.compute.passes import Pass
from pca_tasks.compute.rows import Rows
from pca_tasks.core.groups import Key
from pca_tasks.model.routing import Router
from pca_tasks.model.scores_table import ScoresTable
from pca_tasks.model.sheet import Measure, Sheet
from pca_tasks.sources.dataset import Dataset
from pca_tasks.sources.groups import MAX_GROUPS, too_many_groups
from pca_tasks.sources.pools import Pool
from pca_tasks.store.artifacts import Artifacts
from pca_tasks.store.run import part_name
from pca_tasks.store.tables import table_writer
from pca_tasks.watchers.registry import WATCHERS
from pca_tasks.watchers.watcher import Numbering, Scene, Watcher

Watchers = dict[str, Watcher[Any]]


@dataclass(frozen=True, eq=False)
class Destination:
    """A folder that gets a row for each row that is read."""

    folder: str
    table: ScoresTable
    measure: Measure


@dataclass(frozen=True, eq=False)
class Findings:
    """What the watchers of one group found."""

    scene: Scene
    watchers: Watchers
    found: dict[str, Any]
    numbering: Numbering

    def artifacts(self) -> Artifacts:
        return Artifacts.together(
            watcher.artifacts(self.found[name], self.numbering)
            for name, watcher in self.watchers.items()
        )


@dataclass(frozen=True, eq=False)
class Outcome:
    findings: dict[Key, Findings]  # of the groups that have a model and rows
    sizes: Mapping[Key, int]  # of all the groups that have rows
    n_parts: int  # in each destination


def score_rows(
    dataset: Dataset,
    router: Router,
    scenes: Mapping[Key, Scene],
    destinations: Sequence[Destination] = (),
) -> Outcome:
    watchers = {
        key: {name: watcher for name, of in WATCHERS.items() if (watcher := of(scene))}
        for key, scene in scenes.items()
    }
    work = _Work(router, watchers, destinations, dataset.roles.group_by)
    graph = Pass(dataset, "project", _threads(dataset, scenes), work.n_results)
    tasks = graph.split(dataset.parts)
    nodes = [graph.read(partial(work.over, at), parts) for at, parts in enumerate(tasks)]
    seen = graph.compute(graph.fold(work.merge, nodes))
    if not seen.sizes:
        raise dataset.no_rows()
    numbering = Numbering(dataset, seen.lengths)
    findings = {
        key: Findings(scene, watchers[key], seen.found[key], numbering)
        for key, scene in scenes.items()
        if key in seen.found
    }
    return Outcome(findings, seen.sizes, len(tasks))


def _threads(dataset: Dataset, scenes: Mapping[Key, Scene]) -> int:
    if (profile := next(iter(scenes.values())).profile) is None:
        return scoring_budget(dataset, len(scenes)).threads
    # The groups of a fit still hold the memory that its first read allowed for them.
    return (len(scenes) > 1 and profile.threads) or scoring_budget(dataset).threads


@dataclass(frozen=True, eq=False)
class _Seen:
    found: dict[Key, dict[str, Any]] = field(default_factory=dict)
    sizes: Counter[Key] = field(default_factory=Counter)
    lengths: dict[int, int] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class _Work:
    router: Router
    watchers: Mapping[Key, Watchers]
    destinations: Sequence[Destination]
    group_by: tuple[str, ...]

    @property
    def n_results(self) -> int:
        return sum(to.measure.n_numbers for to in self.destinations)

    def over(self, index: int, rows: Rows) -> _Seen:
        seen = _Seen()
        with ExitStack() as stack:
            writers: list[Callable[[pa.Table], None]] = [
                stack.enter_context(
                    table_writer(f"{to.folder}/{part_name(index)}", to.table.schema)
                )
                for to in self.destinations
            ]
            for pool in rows.pools(True, self.router.known, self.n_results):
                seen = self.merge(seen, self._score(pool, writers))
        return _Seen(seen.found, seen.sizes, rows.lengths)

    def merge(self, first: _Seen, second: _Seen) -> _Seen:
        found = dict(first.found)
        for key, values in second.found.items():
            self._add(found, key, values)
        if len(sizes := first.sizes + second.sizes) > MAX_GROUPS:
            raise too_many_groups(self.group_by)
        return _Seen(found, sizes, first.lengths | second.lengths)

    def _score(self, pool: Pool, writers: Sequence[Callable[[pa.Table], None]]) -> _Seen:
        sheets = [Sheet(pool, to.measure) for to in self.destinations]
        seen = _Seen(sizes=Counter(pool.sizes))
        for share, scored in self.router.route(pool):
            for sheet in sheets:
                sheet.enter(share, scored)
            watchers = self.watchers[share.key]
            values = {name: own.chunk(share.block, scored) for name, own in watchers.items()}
            self._add(seen.found, share.key, values)
        for write, to, sheet in zip(writers, self.destinations, sheets, strict=True):
            for page in sheet.pages():
                write(to.table.of(*page))
        return seen

    def _add(self, found: dict[Key, dict[str, Any]], key: Key, values: dict[str, Any]) -> None:
        if before := found.get(key):
            watchers = self.watchers[key]
            values = {name: watchers[name].merge(before[name], v) for name, v in values.items()}
        found[key] = values
