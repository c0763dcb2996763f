"""Relating the supplementary columns of numbers to the scores."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pca_tasks.core.arrays import Floats
from pca_tasks.core.pairwise import PairMoments
from pca_tasks.core.sample import Sample, Sampler
from pca_tasks.core.tally import Extremes
from pca_tasks.features.fill_values import Look, fill_refusal, fill_values
from pca_tasks.features.markers import Markers
from pca_tasks.model.scorer import Scored
from pca_tasks.sources.blocks import Block
from pca_tasks.store.artifacts import Artifacts
from pca_tasks.store.tables import labelled
from pca_tasks.watchers.watcher import Numbering, Scene

_SAMPLED_CELLS = 200_000  # of all groups


class Related(NamedTuple):
    pairs: PairMoments  # of those columns, then the scores
    # The first read does not look at these columns, so fill values are looked for here.
    extremes: Extremes
    sample: Sample


@dataclass(frozen=True)
class SupplementaryWatcher:
    where: str
    names: tuple[str, ...]
    markers: Markers
    least: Look
    components: list[str]
    sampler: Sampler

    @classmethod
    def of(cls, scene: Scene) -> SupplementaryWatcher | None:
        dataset, n_groups = scene.dataset, scene.n_groups
        if not (names := dataset.roles.supplementary):
            return None
        sampler = Sampler(max(_SAMPLED_CELLS // len(names) // n_groups, 200))
        least = Look.FAINT if n_groups == 1 else Look.STRONG  # as for the features
        components = scene.model.component_names
        return cls(dataset.name, names, dataset.spec.markers, least, components, sampler)

    def chunk(self, block: Block, scored: Scored) -> Related:
        values = block.supplementary
        cells = np.hstack([values, scored.scores])
        if scored.trimmed is not None:
            cells[scored.trimmed] = np.nan
        sample = self.sampler.draw(block.chance, lambda rows: {"values": values[rows]})
        return Related(PairMoments.of(cells, block.weights), Extremes.of(values), sample)

    def merge(self, first: Related, second: Related) -> Related:
        return Related(
            first.pairs.merge(second.pairs),
            first.extremes.merge(second.extremes),
            self.sampler.merge(first.sample, second.sample),
        )

    def artifacts(self, found: Related, numbering: Numbering) -> Artifacts:
        def sampled(at: int) -> Floats:
            return np.asarray(found.sample.columns["values"][:, at])

        names = self.names
        if fills := list(fill_values(names, self.markers, found.extremes, sampled, self.least)):
            raise fill_refusal(self.where, fills)
        correlations = found.pairs.pairwise()[2][: len(names), len(names) :]
        return Artifacts({"supplementary": labelled(names, self.components, correlations)})
