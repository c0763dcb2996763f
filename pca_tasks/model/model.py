"""The fitted model, and the arithmetic of scoring."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from pca_tasks.config.sections import MissingMethod
from pca_tasks.core import alignment
from pca_tasks.core.arrays import Floats
from pca_tasks.core.diagnostics import RowDiagnostics, row_diagnostics
from pca_tasks.core.drift import Baseline
from pca_tasks.core.gaussian import Gaussian
from pca_tasks.core.limits import Limits
from pca_tasks.core.linear import centred_product
from pca_tasks.sources.formats.frames import Frame


@dataclass(frozen=True, eq=False)
class Monitor:
    """What new rows and batches are judged against."""

    limits: Limits
    baseline: Baseline


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """All that scoring needs. Vectors follow the order of `features`."""

    features: tuple[str, ...]
    mean: Floats
    std: Floats
    scaled: bool  # correlation PCA
    components: Floats  # (n_components, n_features): unit rows, before any rotation
    eigenvalues: Floats
    total_variance: float
    n_samples: float
    rotation: Floats | None
    whiten: bool
    missing: MissingMethod
    covariance: Floats | None  # in original units, where holes get conditional means
    missing_values: tuple[float | str, ...]
    widths: dict[str, int]  # of the list columns that hold features
    weights: str | None  # the column that weighted the fit, and so weights a batch's drift
    # A function until it is needed: it can cost more than fitting a frame does.
    monitoring: Monitor | Callable[["Model"], Monitor]

    def __repr__(self) -> str:
        return (
            f"<Model: {self.n_components:,} components of {len(self.features):,} features, "
            f"{self.explained_variance_ratio.sum():.1%} of the variance>"
        )

    def _repr_html_(self) -> str:
        from pca_tasks.model.notebook import summary_html

        return summary_html(self)

    @property
    def n_components(self) -> int:
        return len(self.components)

    @property
    def component_names(self) -> list[str]:
        return component_names(self.n_components)

    @property
    def explained_variance_ratio(self) -> Floats:
        """Each score column's share of the total variance, after any rotation."""
        shares: Floats = (self.loadings**2).sum(axis=0) / self.total_variance
        return shares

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

    @cached_property
    def coefficients(self) -> Floats:
        """(n_features, n_components): scores are `(x - mean) @ coefficients`."""
        return (self.components / self.scale).T @ self.mixing

    @cached_property
    def monitor(self) -> Monitor:
        return self.monitoring if isinstance(self.monitoring, Monitor) else self.monitoring(self)

    def transform(self, data: Frame) -> Frame:
        """The scores of a pandas or Dask frame, as the same kind of frame with the same index."""
        from pca_tasks.model.frames import transform

        return transform(self, data)

    def inverse_transform(self, scores: Frame) -> Frame:
        """The rows, in original units, that a frame of scores stands for."""
        from pca_tasks.model.frames import inverse_transform

        return inverse_transform(self, scores)

    def align(self, reference: "Model") -> "Model":
        """This model with each component pointing the way of its match in `reference`."""
        signs = alignment.follow(
            self.components, self.features, reference.components, reference.features
        )
        model = replace(self, components=self.components * signs[:, None])
        if self.rotation is None:
            return model
        turned = alignment.follow(
            self.loadings.T, self.features, reference.loadings.T, reference.features
        )
        return replace(model, rotation=self.rotation * np.outer(signs, turned))

    def compare(self, reference: "Model") -> alignment.Comparison:
        """How the components differ from those of `reference`."""
        return alignment.compare(
            self.loadings.T, self.features, reference.loadings.T, reference.features
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as one JSON file, which `Model.load` and `--model` accept."""
        from pca_tasks.model.document import save

        save(self, os.fspath(path))

    @staticmethod
    def load(path: str | os.PathLike[str]) -> "Model":
        from pca_tasks.model.document import load

        return load(os.fspath(path))

    def to_sklearn(self) -> Any:
        """A fitted scikit-learn transformer that gives the same scores."""
        from pca_tasks.model.exports import to_sklearn

        return to_sklearn(self)

    def to_sql(self, table: str) -> str:
        """A SELECT that computes the scores of a table's rows."""
        from pca_tasks.model.exports import to_sql

        return to_sql(self, table)

    # The methods below take a matrix with one column per feature, and NaN where missing.

    def filled(self, values: Floats) -> Floats:
        """The holes filled as the missing method says. Under `drop` they stay."""
        if self.missing == "mean":
            return np.where(np.isnan(values), self.mean, values)
        return values if self._gaussian is None else self._gaussian.fill(values)

    def standardized(self, values: Floats) -> Floats:
        z = values - self.mean
        z /= self.scale
        return z

    def scores(self, values: Floats) -> Floats:
        return centred_product(values, self.mean, self.std, self.coefficients)

    def diagnose(self, z: Floats) -> RowDiagnostics:
        return row_diagnostics(z, self.components, self.eigenvalues)

    @cached_property
    def _gaussian(self) -> Gaussian | None:
        return None if self.covariance is None else Gaussian(self.mean, self.covariance)


def component_names(count: int) -> list[str]:
    return [f"PC{number}" for number in range(1, count + 1)]
