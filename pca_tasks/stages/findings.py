"""What the projection pass learns on its way: counts, drift, correlations and points to plot."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from pca_tasks.core.arrays import Floats, Ints
from pca_tasks.core.drift import Observation, observe
from pca_tasks.core.pairwise import PairMoments
from pca_tasks.core.sample import Columns, Sample, Sampler
from pca_tasks.model import Model
from pca_tasks.stages.scorer import Scored, Scorer
from pca_tasks.store import tables

SAMPLED_POINTS = 2000
EXTREME_POINTS = 50
_PLOTTED_COMPONENTS = 10


@dataclass(frozen=True, eq=False)
class Findings:
    n_rows: int = 0
    n_scored: int = 0
    weights: dict[str, float] = field(default_factory=dict)  # of the scored and the flagged rows
    observation: Observation | None = None
    supplementary: PairMoments | None = None  # of those columns, then the scores
    points: dict[str, Sample] = field(default_factory=dict)

    def alarm_rates(self, model: Model) -> dict[str, float] | None:
        """The shares of the scored rows that were flagged, if there were diagnostics."""
        if "t2_alarm" not in self.weights or not self.weights["scored"]:
            return None
        rates = {
            name: self.weights[f"{name}_alarm"] / self.weights["scored"] for name in ("t2", "spe")
        }
        return rates | {"expected": model.monitor.limits.alpha}


@dataclass(frozen=True, eq=False)
class Finder:
    scorer: Scorer
    watches_drift: bool
    tags: dict[str, int]  # the carried columns that give the points a `label` and a `color`
    samplers: dict[str, Sampler]  # none without a report

    @classmethod
    def for_report(
        cls, scorer: Scorer, n_fitted: int | None, tags: dict[str, int] | None
    ) -> "Finder":
        """`n_fitted` counts the usable rows if the model was fitted on them; else they are new."""
        samplers = {
            "sample": Sampler.among(SAMPLED_POINTS, n_fitted or 0),
            "t2": Sampler(EXTREME_POINTS),
            "spe": Sampler(EXTREME_POINTS),
        }
        return cls(scorer, n_fitted is None, tags or {}, {} if tags is None else samplers)

    def examine(self, scored: Scored, chance: Floats) -> Findings:
        block, model = scored.block, self.scorer.model
        n_rows = len(scored.scores)
        usable = np.ones(n_rows, dtype=bool) if scored.usable is None else scored.usable
        flagged = {"scored": usable, **scored.alarms}
        weights = {
            name: float(np.count_nonzero(rows) if block.weights is None else block.weights @ rows)
            for name, rows in flagged.items()
        }
        observation = supplementary = None
        if self.watches_drift:
            with np.errstate(over="ignore"):
                z = self.scorer.usage.features(block.values) - model.mean
                z /= model.std
            observation = observe(z, block.weights, model.monitor.baseline)
        if block.roles.supplementary:
            together = np.hstack([block.supplementary, scored.scores])
            supplementary = PairMoments.of(together, block.weights)
        points = self._points(scored, chance) if self.samplers else {}
        n_scored = int(np.count_nonzero(usable))
        return Findings(n_rows, n_scored, weights, observation, supplementary, points)

    def merge(self, first: Findings, second: Findings) -> Findings:
        if not first.n_rows or not second.n_rows:
            return first if first.n_rows else second
        return Findings(
            first.n_rows + second.n_rows,
            first.n_scored + second.n_scored,
            {name: weight + second.weights[name] for name, weight in first.weights.items()},
            _merged(first.observation, second.observation),
            _merged(first.supplementary, second.supplementary),
            {
                name: self.samplers[name].merge(points, _after(first.n_rows, second.points[name]))
                for name, points in first.points.items()
            },
        )

    def _points(self, scored: Scored, chance: Floats) -> dict[str, Sample]:
        if scored.usable is not None:
            chance = np.where(scored.usable, chance, np.nan)
        # T2 follows from the scores. SPE would cost another sweep, so it takes diagnostics.
        with np.errstate(over="ignore"):
            t2 = np.einsum("ij,ij,j->i", scored.scores, scored.scores, self._precisions)
        priorities = {"sample": chance, "t2": -t2}
        if "spe" in scored.measures:
            priorities["spe"] = -scored.measures["spe"]
        take = partial(self._take, scored)
        return {name: self.samplers[name].draw(of, take) for name, of in priorities.items()}

    @property
    def _precisions(self) -> Floats:
        model = self.scorer.model
        return 1 / (model.eigenvalues @ model.mixing**2)

    def _take(self, scored: Scored, rows: Ints) -> Columns:
        if not len(rows):
            return {"row": rows}
        columns = point_columns(self.scorer.model, scored.values[rows]) | {"row": rows + 1}
        for name, at in self.tags.items():
            cells = scored.block.carried[at]
            columns[name] = np.array([_text(cells[row]) for row in rows.tolist()], dtype=object)
        return columns


def point_columns(model: Model, values: Floats) -> Columns:
    with np.errstate(over="ignore", invalid="ignore"):
        rows = model.diagnose(model.standardized(values))
        scores = rows.scores @ model.mixing[:, :_PLOTTED_COMPONENTS]
    return {"scores": scores, "t2": rows.t2, "spe": rows.spe}


def points_table(model: Model, points: dict[str, Sample]) -> tables.Columns:
    """Each point once. Those that are there only for being extreme are marked."""
    drawn = [(name, sample.columns) for name, sample in points.items() if len(sample)]
    columns = {key: np.concatenate([c[key] for _, c in drawn]) for key in drawn[0][1]}
    columns["extreme"] = np.concatenate([np.full(len(c["t2"]), n != "sample") for n, c in drawn])
    once = np.unique(columns["row"], return_index=True)[1] if "row" in columns else slice(None)
    scores = columns.pop("scores")[once]
    table = {
        key: cells[once].tolist() if cells.dtype == object else cells[once]
        for key, cells in columns.items()
    }
    return table | dict(zip(model.component_names, scores.T, strict=False))


def _text(cell: Any) -> str | None:
    return str(cell)[:200] if cell.is_valid else None


def _after(n_rows: int, points: Sample) -> Sample:
    columns = points.columns | {"row": points.columns["row"] + n_rows}
    return Sample(points.priority, columns, points.cut)


def _merged(first: Any, second: Any) -> Any:
    return first and first.merge(second)
