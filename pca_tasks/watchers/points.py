"""Gathering the rows that the report plots: a sample, and the most extreme ones."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from pca_tasks.core.arrays import Floats, Ints
from pca_tasks.core.sample import Columns, Sample, Sampler
from pca_tasks.estimators.summary import Profile, Summary
from pca_tasks.model import Model
from pca_tasks.model.scorer import Scored
from pca_tasks.sources.blocks import Block
from pca_tasks.sources.names import Header
from pca_tasks.store import tables
from pca_tasks.store.artifacts import Artifacts
from pca_tasks.watchers.watcher import Numbering, Scene

SAMPLED_POINTS = 2000
EXTREME_POINTS = 50
_POINTS_OF_ALL_GROUPS = 40_000
_PLOTTED_COMPONENTS = 10

Points = dict[str, Sample]


@dataclass(frozen=True, eq=False)
class PointsWatcher:
    model: Model
    tags: dict[str, int]  # the carried columns that give the points a `label` and a `color`
    samplers: dict[str, Sampler]

    @classmethod
    def of(cls, scene: Scene) -> "PointsWatcher | None":
        if not scene.report.enabled:
            return None
        spec, header = scene.dataset.spec, Header.of_names(scene.dataset.roles.carried)
        first_kept = next((name for name in spec.keep if name not in spec.group_by), None)
        names = {
            "label": scene.report.label or spec.label or first_kept,
            "color": scene.report.color or spec.color,
        }
        tags = {
            t: at for t, name in names.items() if name and (at := header.find(name)) is not None
        }
        sampled = min(SAMPLED_POINTS, max(_POINTS_OF_ALL_GROUPS // scene.n_groups, 50))
        extreme = min(EXTREME_POINTS, sampled // 10)
        samplers = {
            "sample": Sampler.among(sampled, scene.profile.rows.used if scene.profile else 0)
        }
        # T2 follows from the scores. SPE would cost another sweep, so it takes diagnostics.
        samplers |= {name: Sampler(extreme) for name in ("t2", "spe")[: 1 + scene.diagnoses]}
        return cls(scene.model, tags, samplers)

    def chunk(self, block: Block, scored: Scored) -> Points:
        model, chance = self.model, block.chance
        if scored.usable is not None:
            chance = np.where(scored.usable, chance, np.nan)
        with np.errstate(over="ignore"):
            precisions = 1 / (model.eigenvalues @ model.mixing**2)
            t2 = np.einsum("ij,ij,j->i", scored.scores, scored.scores, precisions)
        priorities = {"sample": chance, "t2": -t2}
        if "spe" in self.samplers:
            priorities["spe"] = -scored.rows.spe
        take = partial(self._take, block, scored)
        return {name: self.samplers[name].draw(of, take) for name, of in priorities.items()}

    def merge(self, first: Points, second: Points) -> Points:
        return {name: self.samplers[name].merge(own, second[name]) for name, own in first.items()}

    def artifacts(self, found: Points, numbering: Numbering) -> Artifacts:
        """Each point once. Those that are there only for being extreme are marked."""
        drawn = [(name, sample.columns) for name, sample in found.items() if len(sample)]
        if not drawn:
            return Artifacts()
        columns = {key: np.concatenate([c[key] for _, c in drawn]) for key in drawn[0][1]}
        columns["extreme"] = np.concatenate(
            [np.full(len(c["t2"]), n != "sample") for n, c in drawn]
        )
        columns["row"] = numbering.rows(columns["row"])
        once = np.unique(columns["row"], return_index=True)[1]
        return _table(self.model, {key: cells[once] for key, cells in columns.items()})

    def _take(self, block: Block, scored: Scored, rows: Ints) -> Columns:
        if not len(rows):
            return {"row": rows}
        columns = _measures(self.model, scored.values[rows]) | {"row": block.ids[rows]}
        for name, at in self.tags.items():
            cells = block.carried[at]
            columns[name] = np.array([_text(cells[row]) for row in rows.tolist()], dtype=object)
        return columns


def sampled_points(model: Model, fit: Summary | Profile) -> Artifacts:
    """For a fit with no scores, from the rows that its first read sampled."""
    profile = fit.profile if isinstance(fit, Summary) else fit
    if profile.sample is None or not len(values := profile.sample[0]):
        return Artifacts()
    values = model.filled(values[:: -(-len(values) // SAMPLED_POINTS)])
    return _table(model, _measures(model, values) | {"extreme": np.zeros(len(values), bool)})


def _measures(model: Model, values: Floats) -> Columns:
    with np.errstate(over="ignore", invalid="ignore"):
        rows = model.diagnose(model.standardized(values))
        scores = rows.scores @ model.mixing[:, :_PLOTTED_COMPONENTS]
    return {"scores": scores, "t2": rows.t2, "spe": rows.spe}


def _table(model: Model, columns: Columns) -> Artifacts:
    scores = dict(zip(model.component_names, columns.pop("scores").T, strict=False))
    table: tables.Columns = {
        key: cells.tolist() if cells.dtype == object else cells for key, cells in columns.items()
    }
    return Artifacts({"points": {**table, **scores}})


def _text(cell: Any) -> str | None:
    return str(cell)[:200] if cell.is_valid else None
