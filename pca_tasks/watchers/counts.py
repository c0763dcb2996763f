"""Counting the rows, those that have scores, and those that alarm."""

from dataclasses import dataclass

import numpy as np

from pca_tasks.model.scorer import Scored
from pca_tasks.sources.blocks import Block
from pca_tasks.store.artifacts import Artifacts
from pca_tasks.watchers.watcher import Numbering, Scene


@dataclass(frozen=True)
class Counts:
    n_rows: int
    n_scored: int
    weights: dict[str, float]  # of the scored rows, and of those that raised each alarm


@dataclass(frozen=True)
class CountsWatcher:
    alpha: float | None  # None where alarms are not counted

    @classmethod
    def of(cls, scene: Scene) -> "CountsWatcher":
        return cls(scene.model.monitor.limits.alpha if scene.diagnoses else None)

    def chunk(self, block: Block, scored: Scored) -> Counts:
        usable = np.ones(len(block), dtype=bool) if scored.usable is None else scored.usable
        flagged, weights = (
            {"scored": usable, **(scored.alarms if self.alpha else {})},
            block.weights,
        )
        totals = {
            name: float(np.count_nonzero(rows) if weights is None else weights @ rows)
            for name, rows in flagged.items()
        }
        return Counts(len(block), int(np.count_nonzero(usable)), totals)

    def merge(self, first: Counts, second: Counts) -> Counts:
        weights = {name: weight + second.weights[name] for name, weight in first.weights.items()}
        return Counts(first.n_rows + second.n_rows, first.n_scored + second.n_scored, weights)

    def artifacts(self, found: Counts, numbering: Numbering) -> Artifacts:
        return Artifacts(facts={"alarm_rates": self.alarm_rates(found)})

    def alarm_rates(self, found: Counts) -> dict[str, float] | None:
        """The shares of the scored rows that were flagged."""
        weights = found.weights
        if not self.alpha or not weights["scored"]:
            return None
        rates = {name: weights[f"{name}_alarm"] / weights["scored"] for name in ("t2", "spe")}
        return rates | {"expected": self.alpha}
