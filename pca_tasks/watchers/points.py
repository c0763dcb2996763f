"""Gathering the rows that the report plots: a sample, and the most extreme ones."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from pca_tasks.core.arrays import Floats, Ints
from pca_tasks.core.diagnostics import RowDiagnostics
from pca_tasks.core.sample import Columns, Sampler, Samples
from pca_tasks.estimators.summary import Profile, Summary
from pca_tasks.features.spec import Preparation
from pca_tasks.model import Model
from pca_tasks.model.scorer import Scored, Scorer
from pca_tasks.sources.blocks import Block
from pca_tasks.sources.names import Header
from pca_tasks.store import tables
from pca_tasks.store.artifacts import Artifacts
from pca_tasks.watchers.watcher import Numbering, Scene

SAMPLED_POINTS = 2000
EXTREME_POINTS = 50
_POINTS_OF_ALL_GROUPS = 40_000
_PLOTTED_COMPONENTS = 10
# Most rows that are drawn are dropped again, so rows this narrow are measured only at the end.
_HELD_FEATURES = 128

Points = dict[str, Samples]


@dataclass(frozen=True, eq=False)
class PointsWatcher:
    model: Model
    scorer: Scorer
    tags: dict[str, int]  # the carried columns that give the points a `label` and a `color`
    samplers: dict[str, Sampler]

    @classmethod
    def of(cls, scene: Scene) -> PointsWatcher | None:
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
        n_rows = scene.profile.rows.used + scene.profile.rows.trimmed if scene.profile else 0
        samplers = {"sample": Sampler.among(sampled, n_rows)}
        if not 0 < n_rows <= sampled:
            samplers |= {
                name: Sampler(min(EXTREME_POINTS, sampled // 10)) for name in ("t2", "spe")
            }
        scorer = Scorer(scene.model, Preparation(scene.model.spec), is_training=bool(scene.profile))
        return cls(scene.model, scorer, tags, samplers)

    def chunk(self, block: Block, scored: Scored) -> Points:
        chance = block.chance
        if scored.usable is not None:
            chance = np.where(scored.usable, chance, np.nan)
        priorities = {"sample": chance}
        if len(self.samplers) > 1:
            priorities["t2"], priorities["spe"] = self._priorities(scored)
        take = partial(self._take, block, scored)
        return {name: (self.samplers[name].draw(of, take),) for name, of in priorities.items()}

    def merge(self, first: Points, second: Points) -> Points:
        return {
            name: self.samplers[name].thinned(own + second[name]) for name, own in first.items()
        }

    def artifacts(self, found: Points, numbering: Numbering) -> Artifacts:
        """Each point once. Those that are there only for being extreme are marked."""
        samples = {name: self.samplers[name].merge(*own) for name, own in found.items()}
        drawn = [(name, sample.columns) for name, sample in samples.items() if len(sample)]
        if not drawn:
            return Artifacts()
        columns = {key: np.concatenate([c[key] for _, c in drawn]) for key in drawn[0][1]}
        columns["extreme"] = np.concatenate(
            [np.full(len(c["row"]), n != "sample") for n, c in drawn]
        )
        ids, firsts = np.unique(columns["row"], return_index=True)
        columns = self._measured({key: cells[firsts] for key, cells in columns.items()})
        columns["row"] = numbering.rows(ids)
        files, file_rows = numbering.places(ids)
        if any(files):
            columns |= {"file": np.array(files, dtype=object), "file_row": file_rows}
        features = np.array([*self.model.features, None], dtype=object)
        return _table(self.model, columns | {"top_feature": features[columns["top_feature"]]})

    @np.errstate(over="ignore", invalid="ignore")
    def _priorities(self, scored: Scored) -> tuple[Floats, Floats]:
        """Minus every row's T2 and SPE, well enough to rank them."""
        if scored.scorer.diagnoses or self._needs_residuals:
            return -scored.rows.t2, -scored.rows.spe
        # SPE is what the scores leave of a row's length. The residuals would cost two products.
        plain = self._unmixing @ scored.scores.T
        minus_t2, kept = self._weights @ np.square(plain, out=plain)
        return minus_t2, np.subtract(kept, scored.lengths, out=kept)

    @cached_property
    def _weights(self) -> Floats:
        return np.array([-1 / self.model.eigenvalues, np.ones(self.model.n_components)])

    @cached_property
    def _unmixing(self) -> Floats:
        return np.linalg.inv(self.model.mixing).T.astype(np.float64)

    @cached_property
    def _needs_residuals(self) -> bool:
        """Whether the difference of two lengths would lose a usual SPE to rounding."""
        return bool(self.model.explained_variance_ratio.sum() > 1 - 1e-9)

    def _measured(self, columns: Columns) -> Columns:
        """With the rows' scores and diagnostics in place of their values."""
        if (values := columns.pop("values", None)) is None:
            return columns
        few = Scored(self.scorer, values, values, None)
        return _measures(self.model, few.rows) | {"top_feature": few.top_feature} | columns

    def _take(self, block: Block, scored: Scored, rows: Ints) -> Columns:
        if not len(rows):
            return {"row": rows}
        columns: Columns = {"row": block.ids[rows], "values": scored.values[rows]}
        if len(self.model.features) > _HELD_FEATURES:
            columns = self._measured(columns)
        if scored.trimmed is not None:
            columns["trimmed"] = scored.trimmed[rows]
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
    rows = model.diagnose(model.standardized(values))
    return _table(model, _measures(model, rows) | {"extreme": np.zeros(len(values), bool)})


@np.errstate(over="ignore", invalid="ignore")
def _measures(model: Model, rows: RowDiagnostics) -> Columns:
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
