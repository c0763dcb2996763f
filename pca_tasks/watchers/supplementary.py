"""Relating the supplementary columns of numbers to the scores."""

from dataclasses import dataclass

import numpy as np

from pca_tasks.core.pairwise import PairMoments
from pca_tasks.model.scorer import Scored
from pca_tasks.sources.blocks import Block
from pca_tasks.store.artifacts import Artifacts
from pca_tasks.store.tables import labelled
from pca_tasks.watchers.watcher import Numbering, Scene


@dataclass(frozen=True)
class SupplementaryWatcher:
    names: tuple[str, ...]
    components: list[str]

    @classmethod
    def of(cls, scene: Scene) -> "SupplementaryWatcher | None":
        names = scene.dataset.roles.supplementary
        return cls(names, scene.model.component_names) if names else None

    def chunk(self, block: Block, scored: Scored) -> PairMoments:
        cells = np.hstack([block.supplementary, scored.scores])
        if scored.trimmed is not None:
            cells[scored.trimmed] = np.nan
        return PairMoments.of(cells, block.weights)

    def merge(self, first: PairMoments, second: PairMoments) -> PairMoments:
        return first.merge(second)

    def artifacts(self, found: PairMoments, numbering: Numbering) -> Artifacts:
        correlations = found.pairwise()[2][: len(self.names), len(self.names) :]
        return Artifacts({"supplementary": labelled(self.names, self.components, correlations)})
