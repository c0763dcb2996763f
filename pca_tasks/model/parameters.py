"""A fitted model's numbers, and the arithmetic of scoring."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from pca_tasks.config.sections import MissingMethod, ProjectionConfig
from pca_tasks.core.arrays import Cells, Floats
from pca_tasks.core.diagnostics import RowDiagnostics, row_diagnostics
from pca_tasks.core.linear import centred, centred_product
from pca_tasks.features.missing import POLICIES, Fill, Policy
from pca_tasks.features.spec import FeatureSpec
from pca_tasks.model.deferred import Deferred
from pca_tasks.model.monitor import Monitor


@dataclass(frozen=True)
class ScoresForm:
    """How the scores are given out, as the settings of `project` say."""

    dtype: Literal["float64", "float32"] = "float64"
    vector: str | None = None
    normalize: bool = False

    def changed_by(self, settings: ProjectionConfig) -> ScoresForm:
        """With the settings that the user wrote."""
        written = settings.model_fields_set & vars(self).keys()
        return replace(self, **{name: getattr(settings, name) for name in written})


@dataclass(frozen=True, eq=False, repr=False)
class Parameters:
    """All that scoring needs. Vectors follow the order of `features`."""

    spec: FeatureSpec
    mean: Floats
    std: Floats
    scaled: bool  # correlation PCA
    ddof: int | None  # format 1 did not store it
    components: Floats  # (n_components, n_features): unit rows, before any rotation
    eigenvalues: Floats
    total_variance: float
    n_samples: float
    rotation: Floats | None
    whiten: bool
    missing: MissingMethod
    covariance: Floats | None  # in original units, where holes get conditional means
    form: ScoresForm
    # It can cost more than fitting a frame does, and many models never judge a row.
    monitoring: Deferred[Monitor]

    @property
    def features(self) -> tuple[str, ...]:
        return self.spec.features

    @property
    def policy(self) -> Policy:
        return POLICIES[self.missing]

    @property
    def monitor(self) -> Monitor:
        return self.monitoring.get()

    @property
    def n_components(self) -> int:
        return len(self.components)

    @property
    def component_names(self) -> list[str]:
        return component_names(self.n_components)

    @property
    def explained_variance_ratio(self) -> Floats:
        """Each score column's share of the total variance, after any rotation."""
        shares: Floats = self.eigenvalues / self.total_variance
        return shares if self.rotation is None else shares @ self.rotation**2

    @cached_property
    def scale(self) -> Floats:
        """What the centred features are divided by."""
        return self.std if self.scaled else np.ones(len(self.std))

    @cached_property
    def loadings(self) -> Floats:
        """(n_features, n_components): eigenvector x sqrt(eigenvalue), rotated if asked."""
        loadings = self.components.T * np.sqrt(self.eigenvalues)
        return loadings if self.rotation is None else loadings @ self.rotation

    @cached_property
    def mixing(self) -> Floats:
        """The square matrix that rotates and whitens plain scores."""
        if self.rotation is None:
            return np.diag(self.eigenvalues ** (-0.5 * self.whiten))
        # Rotated unit-variance scores are uncorrelated, and go with the rotated loadings.
        unit: Floats = self.rotation / np.sqrt(self.eigenvalues)[:, None]
        return unit if self.whiten else unit * np.linalg.norm(self.loadings, axis=0)

    @property
    def score_variances(self) -> Floats:
        """Of the score columns, after any rotation and whitening."""
        variances: Floats = self.eigenvalues @ self.mixing**2
        return variances

    @cached_property
    def coefficients(self) -> Floats:
        """(n_features, n_components): scores are `(x - mean) @ coefficients`."""
        coefficients: Floats = (self.components / self.scale).T @ self.mixing
        return coefficients

    # The methods below take prepared rows: transformed, and with NaN where missing.

    def filled(self, values: Cells) -> Floats:
        """The holes filled as the missing method says. Under `drop` they stay."""
        return self._fill(values)

    def standardized(self, values: Cells) -> Floats:
        z = centred(values, self.mean)
        z /= self.scale
        return z

    def scores(self, values: Cells) -> Floats:
        return centred_product(values, self.mean, self.std, self.coefficients)

    def diagnose(self, z: Floats) -> RowDiagnostics:
        return row_diagnostics(z, self.components, self.eigenvalues)

    @cached_property
    def _fill(self) -> Fill:
        return self.policy.filler(self.mean, self.covariance)


def component_names(count: int) -> list[str]:
    return [f"PC{number}" for number in range(1, count + 1)]
