"""The covariance stage, which derives the matrices from the summary."""

from dataclasses import dataclass

import numpy as np

from pca_tasks.core.arrays import Floats
from pca_tasks.core.pairwise import PairMoments, repair
from pca_tasks.core.solvers import correlation_form
from pca_tasks.errors import InputError
from pca_tasks.estimators.summary import Summary
from pca_tasks.estimators.training_rows import TrainingRows
from pca_tasks.stages.stage import per_group, stage
from pca_tasks.stages.standardize import Statistics
from pca_tasks.store.artifacts import Artifacts
from pca_tasks.store.tables import labelled
from pca_tasks.store.writer import RunWriter

_NAMES = ("covariance", "correlation")


@dataclass(frozen=True, eq=False)
class Covariance:
    """The two matrices or, where the solver never forms them, the rows that stand for them."""

    statistics: Statistics
    covariance: Floats | None
    correlation: Floats | None
    rows: TrainingRows | None = None
    lowest_eigenvalue: float | None = None  # of a pairwise matrix, before repair; else 0

    @property
    def analysed(self) -> Floats | None:
        return self.correlation if self.statistics.settings.scale else self.covariance

    @property
    def warnings(self) -> tuple[str, ...]:
        if not (lowest := self.lowest_eigenvalue):
            return ()
        return (
            f"The pairwise matrix had negative eigenvalues, down to {lowest:.3g} in standard "
            "units. It was repaired by setting them to zero. missing.method "
            f"{'mean' if self.statistics.profile.spec.group_by else 'em'} avoids this.",
        )

    def artifacts(self) -> Artifacts:
        if self.covariance is None or self.correlation is None:
            reason = "the solver for wide tables never forms it"
            return Artifacts(omitted={f"{name}.parquet": reason for name in _NAMES})
        features, lowest = self.statistics.profile.features, self.lowest_eigenvalue
        # The matrices are symmetric, and their rows are contiguous.
        tables = [labelled(features, features, m.T) for m in (self.covariance, self.correlation)]
        repairs = {"repaired": bool(lowest), "lowest_eigenvalue": lowest or None}
        facts = {} if lowest is None else {"pairwise": repairs}
        return Artifacts(dict(zip(_NAMES, tables, strict=True)), facts=facts)


@stage()
@per_group
def covariance(
    summary: Summary, statistics: Statistics, *, run: RunWriter | None = None
) -> Covariance:
    """The covariance and correlation matrices."""
    if (products := summary.products) is None:
        return Covariance(statistics, None, None, summary.rows)
    if isinstance(products, PairMoments):
        with summary.profile.blas():
            return _pairwise(products, statistics)
    matrix = products / statistics.divisor
    correlation = np.clip(correlation_form(matrix)[0], -1, 1)
    np.fill_diagonal(correlation, 1)
    return Covariance(statistics, matrix, correlation)


def _pairwise(pairs: PairMoments, statistics: Statistics) -> Covariance:
    features, settings = statistics.profile.features, statistics.settings
    scatter, counts, correlation = pairs.pairwise()
    for first, second in np.argwhere(counts <= settings.ddof)[:1]:
        raise InputError(
            f"The columns {features[first]!r} and {features[second]!r} have values in fewer than "
            "two of the same rows, so their covariance is unknown. Exclude one, or set "
            f"missing.method to {'mean' if statistics.profile.spec.group_by else 'mean or em'}."
        )
    # A column that is constant over the shared rows does not covary.
    matrices = [scatter / (counts - settings.ddof), np.nan_to_num(correlation)]
    matrices[settings.scale], lowest = repair(matrices[settings.scale])
    return Covariance(statistics, matrices[0], matrices[1], lowest_eigenvalue=lowest)
