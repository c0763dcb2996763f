"""The decompose stage: the spectrum, from the matrix or from further passes over the rows."""

from dataclasses import dataclass, replace

import numpy as np

from pca_tasks.config import SelectConfig
from pca_tasks.core.alignment import follow
from pca_tasks.core.spectrum import Spectrum
from pca_tasks.estimators.solvers import SOLVERS, Problem, Standardization
from pca_tasks.model import Model
from pca_tasks.model.parameters import component_names
from pca_tasks.stages.covariance import Covariance
from pca_tasks.stages.stage import per_group, stage
from pca_tasks.stages.standardize import Statistics
from pca_tasks.store.artifacts import Artifacts
from pca_tasks.store.tables import labelled
from pca_tasks.store.writer import RunWriter


@dataclass(frozen=True, eq=False)
class Decomposition:
    covariance: Covariance
    spectrum: Spectrum

    @property
    def statistics(self) -> Statistics:
        return self.covariance.statistics

    def artifacts(self) -> Artifacts:
        spectrum, features = self.spectrum, self.statistics.profile.features
        shares, vectors = spectrum.explained_variance_ratio, spectrum.components
        names = component_names(len(shares))
        eigenvalues = {
            "component": names,
            "eigenvalue": spectrum.eigenvalues,
            "explained_variance_ratio": shares,
            "cumulative_variance_ratio": np.minimum(np.cumsum(shares), 1),
        }
        eigenvectors = labelled(features, names[: len(vectors)], vectors.T)
        facts = {"total_variance": spectrum.total_variance, "complete": spectrum.complete}
        return Artifacts(
            {"eigenvalues": eigenvalues, "eigenvectors": eigenvectors},
            facts={"spectrum": facts | {"rank": spectrum.rank}},
        )


@stage()
@per_group
def decompose(
    covariance: Covariance,
    select: SelectConfig = SelectConfig(),
    *,
    reference: Model | None = None,
    run: RunWriter | None = None,
) -> Decomposition:
    """Eigenvalues and eigenvectors, with the signs of `reference` if there is one.

    `select` tells the solvers for wide tables how many components are needed.
    """
    statistics = covariance.statistics
    profile, mean = statistics.profile, statistics.profile.mean
    # Centred rows span one dimension less than their number. Estimates from pairs may span more.
    is_estimated = profile.policy.estimates_pairs and profile.n_missing.any()
    max_rank = len(mean) if is_estimated else profile.rows.used - 1
    cells = Standardization(
        profile.policy.fills_with_mean, mean, statistics.std, statistics.scale, statistics.divisor
    )
    with profile.blas():
        problem = Problem(covariance.analysed, covariance.rows, cells, max_rank, select)
        spectrum = SOLVERS[profile.solver].solve(problem)
    if reference:
        ours = spectrum.components
        signs = follow(ours, profile.features, reference.components, reference.features)
        spectrum = replace(spectrum, components=ours * signs[:, None])
    return Decomposition(covariance, spectrum)
