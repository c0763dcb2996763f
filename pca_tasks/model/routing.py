"""Scoring a pool's rows, each with the model of its group."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from pca_tasks.core.arrays import Floats
from pca_tasks.core.groups import Key
from pca_tasks.core.robust import Fence
from pca_tasks.features.spec import Preparation
from pca_tasks.model.parameters import Parameters, ScoresForm
from pca_tasks.model.scorer import DIAGNOSTICS, TRIMMED, Scored, Scorer, Scores
from pca_tasks.model.sheet import Measure, Sheet
from pca_tasks.sources.groups import KnownKeys
from pca_tasks.sources.pools import Pool, Share


@dataclass(frozen=True, eq=False)
class Router:
    features: Sequence[str]  # of the blocks, as the models spell them
    models: Mapping[Key, Parameters]
    diagnoses: bool = False
    is_training: bool = False
    fences: Mapping[Key, Fence] = field(default_factory=dict)  # if the fit trimmed these rows
    ranks: bool = False  # as in `Scorer`

    @cached_property
    def scorers(self) -> dict[Key, Scorer]:
        return {
            key: Scorer(
                model,
                Preparation.among(self.features, model.spec),
                self.diagnoses,
                self.is_training,
                self.fences.get(key),
                self.ranks,
            )
            for key, model in self.models.items()
        }

    @cached_property
    def n_components(self) -> int:
        return max(model.n_components for model in self.models.values())

    @cached_property
    def used_features(self) -> list[str]:
        return [self.features[at] for at in self._used_columns]

    @property
    def form(self) -> ScoresForm:
        return next(iter(self.models.values())).form

    @cached_property
    def known(self) -> KnownKeys:
        return KnownKeys(self.models)

    @property
    def scores(self) -> Measure:
        """With NaN beyond a group's components."""
        blanks: dict[str, Any] = DIAGNOSTICS if self.diagnoses else {}
        blanks = blanks | ({TRIMMED: False} if self.fences else {})
        return Measure(Scored.given_out, self.n_components, blanks)

    def by_feature(self, cells: Callable[[Scored], Floats]) -> Measure:
        """Rows by `used_features`, with NaN where a row's model lacks the feature."""
        return Measure(partial(self._by_feature, cells), len(self.used_features), {})

    def route(self, pool: Pool) -> Iterator[tuple[Share, Scored]]:
        """The rows of the groups that have a model."""
        for share in pool.shares():
            if scorer := self.scorers.get(share.key):
                block = share.block
                yield share, scorer.score(block.cells, block.has_holes, block.locate)

    def sheet(self, pool: Pool, measure: Measure) -> Sheet:
        sheet = Sheet(pool, measure)
        for share, scored in self.route(pool):
            sheet.enter(share, scored)
        return sheet

    @cached_property
    def _used_columns(self) -> list[int]:
        used = {name for model in self.models.values() for name in model.features}
        return [at for at, name in enumerate(self.features) if name in used]

    def _by_feature(self, cells: Callable[[Scored], Floats], scored: Scored) -> Scores:
        matrix = np.full((len(scored), len(self.features)), np.nan, order="F")
        columns = scored.scorer.preparation.columns
        matrix[:, slice(None) if columns is None else columns] = cells(scored)
        if scored.usable is not None:
            matrix[~scored.usable] = np.nan
        return Scores(matrix[:, self._used_columns], None, {})
