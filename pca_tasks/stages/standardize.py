"""The standardize stage."""

from dataclasses import dataclass

import numpy as np

from pca_tasks.config import StandardizeConfig
from pca_tasks.core.arrays import Floats
from pca_tasks.errors import InputError
from pca_tasks.estimators.summary import Profile, Summary
from pca_tasks.stages.stage import per_group, stage
from pca_tasks.store.artifacts import Artifacts
from pca_tasks.store.writer import RunWriter


@dataclass(frozen=True, eq=False)
class Statistics:
    profile: Profile
    settings: StandardizeConfig
    std: Floats

    @property
    def scale(self) -> Floats:
        return self.std if self.settings.scale else np.ones(len(self.std))

    @property
    def divisor(self) -> float:
        return self.profile.n_samples - self.settings.ddof

    def artifacts(self) -> Artifacts:
        profile = self.profile
        table = {
            "feature": profile.features,
            "mean": profile.mean,
            "std": self.std,
            "min": profile.extremes.lowest,
            "max": profile.extremes.highest,
            "n_missing": profile.n_missing,
        }
        return Artifacts({"statistics": table})


@stage()
@per_group
def standardize(
    summary: Summary,
    settings: StandardizeConfig = StandardizeConfig(),
    *,
    run: RunWriter | None = None,
) -> Statistics:
    """Each feature's mean and standard deviation, and whether to scale by it."""
    if summary.counts.min() <= settings.ddof * (1 + 1e-9):
        raise InputError(
            f"The weights add up to {summary.counts.min():.6g}, so they count as less than two "
            "rows. input.weights are frequencies: scale them up to the number of observations."
        )
    std = np.sqrt(summary.squares / (summary.counts - settings.ddof))
    return Statistics(summary.profile, settings, std)
