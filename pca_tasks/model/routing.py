"""Scoring a block's rows, each with the model of its group."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pca_tasks.core.arrays import Floats, Ints
from pca_tasks.core.groups import Key
from pca_tasks.core.robust import Fence
from pca_tasks.features.spec import Preparation
from pca_tasks.model.parameters import Parameters, ScoresForm
from pca_tasks.model.scorer import TRIMMED, Scored, Scorer, Scores
from pca_tasks.sources.blocks import Block
from pca_tasks.sources.groups import KnownKeys

# The diagnostics of a row that has none.
DIAGNOSTICS: dict[str, Any] = {
    **dict.fromkeys(("t2", "spe", "cos2"), np.nan),
    **dict.fromkeys(("t2_alarm", "spe_alarm"), False),
    "top_feature": -1,
}


class Share(NamedTuple):
    """One group's rows of a block."""

    key: Key
    places: Ints | None  # None for all of them
    block: Block
    scored: Scored | None  # None if the group has no model


@dataclass(frozen=True, eq=False)
class Router:
    features: Sequence[str]  # of the blocks, as the models spell them
    models: Mapping[Key, Parameters]
    diagnoses: bool = False
    is_training: bool = False
    fences: Mapping[Key, Fence] = field(default_factory=dict)  # if the fit trimmed these rows

    @cached_property
    def scorers(self) -> dict[Key, Scorer]:
        return {
            key: Scorer(
                model,
                Preparation.among(self.features, model.spec),
                self.diagnoses,
                self.is_training,
                self.fences.get(key),
            )
            for key, model in self.models.items()
        }

    @cached_property
    def n_components(self) -> int:
        return max(model.n_components for model in self.models.values())

    @cached_property
    def used_features(self) -> list[str]:
        used = {name for model in self.models.values() for name in model.features}
        return [name for name in self.features if name in used]

    @property
    def form(self) -> ScoresForm:
        return next(iter(self.models.values())).form

    @cached_property
    def _known(self) -> KnownKeys:
        return KnownKeys(self.models)

    def route(self, block: Block) -> list[Share]:
        shares = []
        for key, places, own in block.groups(self._known):
            scorer = self.scorers.get(key)
            scored = scorer.score(own.values, own.has_holes, own.locate) if scorer else None
            shares.append(Share(key, places, own, scored))
        return shares

    def scores(self, shares: Sequence[Share]) -> Scores:
        """In input order, with NaN beyond a group's components."""
        first = shares[0]
        is_whole = first.places is None and first.scored is not None
        if is_whole and first.scored and first.scored.scores.shape[1] == self.n_components:
            return first.scored.given_out()
        # Laid out group after group, and then put in order at once, which suits the cache.
        n_rows = sum(len(share.block) for share in shares)
        matrix = np.full((self.n_components, n_rows), np.nan)
        usable, origins, start = np.zeros(n_rows, bool), np.arange(n_rows), 0
        diagnostics: dict[str, NDArray[Any]] = {
            name: np.full(n_rows, absent) for name, absent in DIAGNOSTICS.items() if self.diagnoses
        }
        if self.fences:
            diagnostics[TRIMMED] = np.zeros(n_rows, bool)
        for _, _, block, scored in shares:
            rows, start = slice(start, start + len(block)), start + len(block)
            if scored is not None:
                own = scored.given_out()
                matrix[: own.matrix.shape[1], rows] = own.matrix.T
                usable[rows] = True if own.usable is None else own.usable
                for name, values in own.diagnostics.items():
                    diagnostics[name][rows] = values
        if first.places is not None:
            origins[np.concatenate([share.places for share in shares])] = np.arange(n_rows)
        return Scores(
            matrix.take(origins, axis=1).T,
            None if usable.all() else usable[origins],
            {name: values[origins] for name, values in diagnostics.items()},
        )

    def by_feature(self, shares: Sequence[Share], cells: Callable[[Scored], Floats]) -> Scores:
        """Rows by `used_features`, with NaN where a row's model lacks the feature."""
        matrix = np.full((sum(len(s.block) for s in shares), len(self.features)), np.nan, order="F")
        for _, places, block, scored in shares:
            if scored is not None:
                rows = np.arange(len(block)) if places is None else places
                columns, own = scored.scorer.preparation.columns, cells(scored)
                if scored.usable is not None:
                    rows, own = rows[scored.usable], own[scored.usable]
                matrix[rows if columns is None else np.ix_(rows, columns)] = own
        used = set(self.used_features)
        return Scores(matrix[:, [name in used for name in self.features]], None, {})
