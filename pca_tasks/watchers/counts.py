"""Counting the rows, those that have scores, and those that alarm."""

from dataclasses import dataclass

import numpy as np

from pca_tasks.core.alarms import Alarms
from pca_tasks.model.scorer import Scored
from pca_tasks.sources.blocks import Block
from pca_tasks.store.artifacts import Artifacts
from pca_tasks.watchers.watcher import Numbering, Scene


@dataclass(frozen=True)
class Counts:
    n_rows: int
    n_scored: int
    scored: float  # the weight of those rows
    alarms: Alarms | None  # None without diagnostics

    def alarm_rates(self, alpha: float) -> dict[str, float] | None:
        """The shares of the scored rows that were flagged."""
        if not self.alarms or not self.scored:
            return None
        t2, spe = (self.alarms.weights / self.scored).tolist()
        return {"t2": t2, "spe": spe, "expected": alpha}


@dataclass(frozen=True)
class CountsWatcher:
    alpha: float
    diagnoses: bool

    @classmethod
    def of(cls, scene: Scene) -> CountsWatcher:
        return cls(scene.model.monitor.limits.alpha, scene.diagnoses)

    def chunk(self, block: Block, scored: Scored) -> Counts:
        usable = np.ones(len(block), dtype=bool) if scored.usable is None else scored.usable
        n_scored, weights = int(np.count_nonzero(usable)), block.weights
        weight = float(n_scored if weights is None else weights @ usable)
        alarms = Alarms.of(scored.flags, weights) if self.diagnoses else None
        return Counts(len(block), n_scored, weight, alarms)

    def merge(self, first: Counts, second: Counts) -> Counts:
        return Counts(
            first.n_rows + second.n_rows,
            first.n_scored + second.n_scored,
            first.scored + second.scored,
            first.alarms and second.alarms and first.alarms.merge(second.alarms),
        )

    def artifacts(self, found: Counts, numbering: Numbering) -> Artifacts:
        return Artifacts(facts={"alarm_rates": found.alarm_rates(self.alpha)})
