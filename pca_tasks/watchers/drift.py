"""Summarizing a new batch, for the verdict on its drift."""

import numpy as np

from pca_tasks.core.drift import Observation, observe
from pca_tasks.model.scorer import Scored
from pca_tasks.sources.blocks import Block
from pca_tasks.store.artifacts import Artifacts
from pca_tasks.watchers.watcher import Numbering, Scene


class DriftWatcher:
    @classmethod
    def of(cls, scene: Scene) -> "DriftWatcher | None":
        return None if scene.profile else cls()

    def chunk(self, block: Block, scored: Scored) -> Observation:
        model = scored.scorer.model
        with np.errstate(over="ignore"):
            z = scored.prepared - model.mean
            z /= model.std
        return observe(z, block.weights, model.monitor.baseline)

    def merge(self, first: Observation, second: Observation) -> Observation:
        return first.merge(second)

    def artifacts(self, found: Observation, numbering: Numbering) -> Artifacts:
        return Artifacts()  # the verdict is a stage of its own
