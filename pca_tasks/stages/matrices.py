"""The standardize and covariance stages, which derive everything from the summary."""

from dataclasses import dataclass

import numpy as np

from pca_tasks.config import StandardizeConfig
from pca_tasks.core.arrays import Floats
from pca_tasks.core.pairwise import PairMoments, repair
from pca_tasks.core.solvers import correlation_form
from pca_tasks.errors import InputError
from pca_tasks.stages.stage import stage, warn
from pca_tasks.stages.summary import Profile, Summary
from pca_tasks.store.tables import labelled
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


@dataclass(frozen=True, eq=False)
class Covariance:
    """Both matrices are None where the solver never forms them."""

    statistics: Statistics
    covariance: Floats | None
    correlation: Floats | None

    @property
    def analysed(self) -> Floats | None:
        return self.correlation if self.statistics.settings.scale else self.covariance


@stage
def standardize(
    summary: Summary,
    settings: StandardizeConfig = StandardizeConfig(),
    *,
    run: RunWriter | None = None,
) -> Statistics:
    """Each feature's mean and standard deviation, and whether to scale by it."""
    profile = summary.profile
    if summary.counts.min() <= settings.ddof * (1 + 1e-9):
        raise InputError(
            f"The weights add up to {summary.counts.min():.6g}, so they count as less than two "
            "rows. input.weights are frequencies: scale them up to the number of observations."
        )
    std = np.sqrt(summary.squares / (summary.counts - settings.ddof))
    if run:
        columns = {"mean": profile.mean, "std": std, "min": profile.lowest, "max": profile.highest}
        run.save_table(
            "statistics", {"feature": profile.features, **columns, "n_missing": profile.n_missing}
        )
    return Statistics(profile, settings, std)


@stage
def covariance(
    summary: Summary, statistics: Statistics, *, run: RunWriter | None = None
) -> Covariance:
    """The covariance and correlation matrices."""
    products, features = summary.products, summary.profile.features
    if products is None:
        if run:
            reason = "the solver for wide tables never forms it"
            run.omit(reason, "covariance.parquet", "correlation.parquet")
        return Covariance(statistics, None, None)
    if isinstance(products, PairMoments):
        with summary.profile.blas():
            matrix, correlation = _pairwise(products, statistics, run)
    else:
        matrix = products / statistics.divisor
        correlation = np.clip(correlation_form(matrix)[0], -1, 1)
        np.fill_diagonal(correlation, 1)
    if run:
        # The matrices are symmetric, and their rows are contiguous.
        run.save_table("covariance", labelled(features, features, matrix.T))
        run.save_table("correlation", labelled(features, features, correlation.T))
    return Covariance(statistics, matrix, correlation)


def _pairwise(
    pairs: PairMoments, statistics: Statistics, run: RunWriter | None
) -> tuple[Floats, Floats]:
    features, settings = statistics.profile.features, statistics.settings
    scatter, counts, correlation = pairs.pairwise()
    for first, second in np.argwhere(counts <= settings.ddof)[:1]:
        raise InputError(
            f"The columns {features[first]!r} and {features[second]!r} have values in fewer than "
            "two of the same rows, so their covariance is unknown. Exclude one, or set "
            "missing.method to mean or em."
        )
    # A column that is constant over the shared rows does not covary.
    matrices = [scatter / (counts - settings.ddof), np.nan_to_num(correlation)]
    matrices[settings.scale], lowest = repair(matrices[settings.scale])
    if run:
        run.record(pairwise={"repaired": lowest < 0, "lowest_eigenvalue": lowest or None})
    if lowest < 0:
        warn(
            run,
            f"The pairwise matrix had negative eigenvalues, down to {lowest:.3g} in standard "
            "units. It was repaired by setting them to zero. missing.method em avoids this.",
        )
    return matrices[0], matrices[1]
