"""Relating the supplementary columns of text to the scores, level by level."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from pca_tasks.core.arrays import Floats
from pca_tasks.core.moments import Marginals
from pca_tasks.errors import ConfigError, listing
from pca_tasks.model.scorer import Scored
from pca_tasks.sources.blocks import Block
from pca_tasks.sources.groups import group_rows
from pca_tasks.store.artifacts import Artifacts
from pca_tasks.store.tables import Columns
from pca_tasks.watchers.watcher import Numbering, Scene

MOST_LEVELS = 100


@dataclass(frozen=True, eq=False)
class Level:
    n_rows: int
    scores: Marginals

    def merge(self, other: Level) -> Level:
        return Level(self.n_rows + other.n_rows, self.scores.merge(other.scores))


Levels = dict[str, Level]
Found = dict[str, Levels]  # by column; one with too many levels is absent


@dataclass(frozen=True)
class LevelsWatcher:
    names: tuple[str, ...]
    components: list[str]

    @classmethod
    def of(cls, scene: Scene) -> LevelsWatcher | None:
        names = scene.dataset.roles.categories
        return cls(names, scene.model.component_names) if names else None

    def chunk(self, block: Block, scored: Scored) -> Found:
        weights = scored.fitted_weights(block.weights)
        found = {n: _levels(block.column(n), n, scored.scores, weights) for n in self.names}
        return {name: levels for name, levels in found.items() if levels is not None}

    def merge(self, first: Found, second: Found) -> Found:
        both = {name: _merged(own, second[name]) for name, own in first.items() if name in second}
        return {name: levels for name, levels in both.items() if len(levels) <= MOST_LEVELS}

    def artifacts(self, found: Found, numbering: Numbering) -> Artifacts:
        warnings = []
        if crowded := [name for name in self.names if name not in found]:
            warnings.append(
                f"input.supplementary leaves out {listing(crowded)}: a column of text may have at "
                f"most {MOST_LEVELS} levels. input.keep would put it beside the scores."
            )
        if not (found := {name: levels for name, levels in found.items() if levels}):
            why = f"no supplementary column of text has from 1 to {MOST_LEVELS} levels"
            omitted = dict.fromkeys(["levels.parquet", "eta_squared.parquet"], why)
            return Artifacts(omitted=omitted, warnings=warnings)
        lines = [(name, *item) for name, own in found.items() for item in sorted(own.items())]
        names, texts, levels = zip(*lines, strict=True)
        centroids: Columns = {
            "column": names,
            "level": texts,
            "n_rows": np.array([level.n_rows for level in levels]),
            "weight": np.array([level.scores.weight[0] for level in levels]),
            **self._by_component([level.scores.mean for level in levels]),
        }
        shares = self._by_component([_eta_squared(own) for own in found.values()])
        tables = {"levels": centroids, "eta_squared": {"column": list(found), **shares}}
        return Artifacts(tables, warnings=warnings)

    def _by_component(self, rows: list[Floats]) -> Columns:
        return dict(zip(self.components, np.transpose(rows), strict=True))


def _levels(
    column: pa.Array | pa.ChunkedArray, name: str, scores: Floats, weights: Floats | None
) -> Levels | None:
    """Over the rows that count. Null and empty text are no level."""
    try:
        keys, order, ends = group_rows([column], [name])
    except ConfigError:  # more than even groups may be
        return None
    levels = {}
    for (text,), start, stop in zip(keys, [0, *ends], ends, strict=False):
        rows = order[start:stop]
        rows = rows if weights is None else rows[weights[rows] > 0]
        if text and len(rows):
            own = None if weights is None else weights[rows]
            levels[text] = Level(len(rows), Marginals.of(scores[rows], own))
        if len(levels) > MOST_LEVELS:
            return None
    return levels


def _merged(first: Levels, second: Levels) -> Levels:
    shared = {text: own.merge(second[text]) for text, own in first.items() if text in second}
    return first | second | shared


def _eta_squared(levels: Levels) -> Floats:
    """The share of each component's variance that lies between the levels."""
    parts = [level.scores for level in levels.values()]
    weights, means = np.array([p.weight[0] for p in parts]), np.array([p.mean for p in parts])
    between = weights @ (means - np.average(means, axis=0, weights=weights)) ** 2
    with np.errstate(invalid="ignore"):
        shares: Floats = between / (between + sum(part.squares for part in parts))
    return shares
