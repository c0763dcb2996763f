"""The decompose stage: the spectrum, from the matrix or from further passes over the rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from operator import add

import numpy as np

from pca_tasks.compute.rows import Rows
from pca_tasks.config import SelectConfig
from pca_tasks.core.alignment import follow
from pca_tasks.core.arrays import Floats
from pca_tasks.core.krylov import solve_krylov
from pca_tasks.core.linear import scatter_product
from pca_tasks.core.selection import needs_whole_spectrum, settled
from pca_tasks.core.solvers import solve_exact, solve_gram
from pca_tasks.core.spectrum import Spectrum
from pca_tasks.errors import ConfigError
from pca_tasks.model.model import Model, component_names
from pca_tasks.stages.matrices import Covariance, Statistics
from pca_tasks.stages.stage import stage
from pca_tasks.stages.summary import Source
from pca_tasks.stages.usage import Usage
from pca_tasks.store.tables import labelled
from pca_tasks.store.writer import RunWriter


@dataclass(frozen=True, eq=False)
class Decomposition:
    covariance: Covariance
    spectrum: Spectrum

    @property
    def statistics(self) -> Statistics:
        return self.covariance.statistics


def check_solver_suits_rule(solver: str | None, select: SelectConfig) -> None:
    if solver == "krylov" and needs_whole_spectrum(select):
        raise ConfigError(
            f"select.rule {select.rule!r} needs every eigenvalue, and the Krylov solver for large "
            "tables computes only the leading ones. Set select.k, use the variance, kaiser or "
            "broken_stick rule, or set decompose.solver to exact."
        )


@stage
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
    features = covariance.statistics.profile.features
    spectrum = _solve(covariance, select)
    if reference:
        signs = follow(spectrum.components, features, reference.components, reference.features)
        spectrum = replace(spectrum, components=spectrum.components * signs[:, None])
    if run:
        shares = spectrum.explained_variance_ratio
        names = component_names(len(shares))
        eigenvalues = {
            "eigenvalue": spectrum.eigenvalues,
            "explained_variance_ratio": shares,
            "cumulative_variance_ratio": np.minimum(np.cumsum(shares), 1),
        }
        run.save_table("eigenvalues", {"component": names, **eigenvalues})
        vectors = spectrum.components
        run.save_table("eigenvectors", labelled(features, names[: len(vectors)], vectors.T))
        facts = {"total_variance": spectrum.total_variance, "complete": spectrum.complete}
        run.record(spectrum=facts | {"rank": spectrum.rank})
    return Decomposition(covariance, spectrum)


def _solve(covariance: Covariance, select: SelectConfig) -> Spectrum:
    statistics, matrix = covariance.statistics, covariance.analysed
    profile, source = statistics.profile, statistics.profile.source
    p = len(profile.features)
    # Centred rows span one dimension less than their number. Estimates from pairs may span more.
    is_estimated = profile.method in ("pairwise", "em") and profile.n_missing.any()
    max_rank = p if is_estimated else profile.rows_read - profile.rows_dropped - 1
    if source is None:
        if matrix is None:
            raise ConfigError("That run saved no covariance matrix, so it cannot be solved again.")
        return solve_exact(matrix, max_rank, select.k)
    check_solver_suits_rule(source.budget.solver, select)
    cells = _Cells(source.usage, profile.mean, statistics.std, statistics.scale)
    with profile.blas():
        if matrix is not None:
            return solve_exact(matrix, max_rank, select.k)
        if source.budget.solver == "gram":
            z = np.concatenate(source.new_pass("gather").reduce(cells.standardized, add))
            z /= np.sqrt(statistics.divisor)
            return solve_gram(z, max_rank, select.k)
        total = float(((statistics.std / statistics.scale) ** 2).sum())
        multiply = partial(_multiply, source, cells, statistics.divisor)
        wanted = partial(settled, total_variance=total, n_features=p, settings=select)
        return solve_krylov(multiply, p, total, max_rank, wanted, select.k)


@dataclass(frozen=True, eq=False)
class _Cells:
    """The work of the passes for wide tables, where holes are dropped or filled with means."""

    usage: Usage
    mean: Floats
    std: Floats
    scale: Floats

    def standardized(self, rows: Rows) -> list[Floats]:
        blocks = []
        for values, weights in self._filled(rows):
            z = values - self.mean
            z /= self.scale
            blocks.append(z if weights is None else z * np.sqrt(weights)[:, None])
        return blocks

    def scatter_times(self, matrix: Floats, rows: Rows) -> Floats:
        total = np.zeros(matrix.shape, order="F")
        for values, weights in self._filled(rows):
            total += scatter_product(values, weights, self.mean, self.std, matrix)
        return total

    def _filled(self, rows: Rows) -> Iterator[tuple[Floats, Floats | None]]:
        for values, weights in self.usage.read(rows):
            filled = (
                np.where(np.isnan(values), self.mean, values) if self.usage.has_holes else values
            )
            yield filled, weights


def _multiply(source: Source, cells: _Cells, divisor: float, block: Floats) -> Floats:
    scale = cells.scale[:, None]
    product: Floats = source.new_pass("Krylov").reduce(
        partial(cells.scatter_times, block / scale), add
    )
    return product / scale / divisor
