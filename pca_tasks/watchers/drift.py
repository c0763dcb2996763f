"""Summarizing a new batch, for the verdict on its drift and for a picture of what drifted."""

from dataclasses import dataclass

import numpy as np

from pca_tasks.core.arrays import Floats, Ints
from pca_tasks.core.baseline import QUANTILE_ROWS, QUANTILES, quantiles
from pca_tasks.core.observation import Observation
from pca_tasks.core.sample import Columns, Sample, Sampler, Samples
from pca_tasks.model import Model
from pca_tasks.model.scorer import Scored
from pca_tasks.sources.blocks import Block
from pca_tasks.store import tables
from pca_tasks.store.artifacts import Artifacts
from pca_tasks.watchers.watcher import Numbering, Scene

_MOST_DRAWN = 12  # features
_SAMPLED_CELLS = 100_000
_FEWEST_SAMPLED = 100  # rows


@dataclass(frozen=True, eq=False)
class Observed:
    seen: Observation
    samples: Samples  # `z` and `weights`
    sampler: Sampler

    def distributions(self, model: Model, features: list[str]) -> tables.Columns:
        """The quantiles of the first few features, in training and here, in their own units."""
        features, trained = features[:_MOST_DRAWN], model.monitor.baseline.quantiles
        places = [model.features.index(name) for name in features]
        sample = self.sampler.merge(*self.samples)
        batch = np.array([self._quantiles(sample, at) for at in places])
        training = np.full(batch.shape, np.nan) if trained is None else trained[places]
        mean, std = model.mean[places, None], model.std[places, None]
        return {
            "feature": [name for name in features for _ in QUANTILES],
            "quantile": np.tile(QUANTILES, len(places)),
            "training": (mean + std * training).ravel(),
            "batch": (mean + std * batch).ravel(),
        }

    def _quantiles(self, sample: Sample, at: int) -> Floats:
        found = np.full(len(QUANTILES), np.nan)
        z, weights = sample.columns["z"][:, at], sample.columns["weights"]
        if (rows := ~np.isnan(z) & (weights > 0)).any():
            found = quantiles(z[rows, None], weights[rows])[0]
            found[[0, -1]] = self.seen.lowest[at], self.seen.highest[at]
        return found


@dataclass(frozen=True, eq=False)
class DriftWatcher:
    sampler: Sampler
    n_groups: int

    @classmethod
    def of(cls, scene: Scene) -> DriftWatcher | None:
        rows = _SAMPLED_CELLS // len(scene.model.features) // scene.n_groups
        size = min(max(rows, _FEWEST_SAMPLED), QUANTILE_ROWS)
        return None if scene.profile else cls(Sampler(size), scene.n_groups)

    def chunk(self, block: Block, scored: Scored) -> Observed:
        z, weights = _standardized(scored), block.weights

        def take(rows: Ints) -> Columns:
            return {
                "z": z[rows],
                "weights": np.ones(len(rows)) if weights is None else weights[rows],
            }

        seen = Observation.of(z, weights, scored.scorer.model.monitor.baseline, self.n_groups)
        return Observed(seen, (self.sampler.draw(block.chance, take),), self.sampler)

    def merge(self, first: Observed, second: Observed) -> Observed:
        samples = self.sampler.thinned(first.samples + second.samples)
        return Observed(first.seen.merge(second.seen), samples, self.sampler)

    def artifacts(self, found: Observed, numbering: Numbering) -> Artifacts:
        return Artifacts()  # the verdict is a stage of its own


@np.errstate(over="ignore")
def _standardized(scored: Scored) -> Floats:
    """In training standard deviations, with the holes."""
    model = scored.scorer.model
    if model.scaled and scored.values is scored.prepared:
        return scored.z
    z = np.subtract(scored.prepared, model.mean, dtype=np.float64)
    z /= model.std
    return z
