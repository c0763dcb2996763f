"""The solvers: what each needs of the rows and of the memory. A new one is one more class."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import partial
from operator import add
from typing import Literal

import numpy as np

from pca_tasks.compute.budget import Budget, first_to_fit, reading_bytes, tallies_held
from pca_tasks.config import SelectConfig
from pca_tasks.config.sections import SolverName
from pca_tasks.core.arrays import Floats
from pca_tasks.core.krylov import solve_krylov
from pca_tasks.core.linear import scatter_product
from pca_tasks.core.selection import needs_whole_spectrum, settled
from pca_tasks.core.solvers import solve_exact, solve_gram
from pca_tasks.core.spectrum import Spectrum
from pca_tasks.errors import ConfigError
from pca_tasks.estimators.groups import GroupCost
from pca_tasks.estimators.training_rows import TrainingRows
from pca_tasks.features.missing import Policy, with_mean
from pca_tasks.sources.dataset import Dataset

_EXACT_UP_TO = 4000  # features
_GRAM_FROM = 2000  # features, with at most half as many rows
_GRAM_UP_TO = 5000  # rows
_KRYLOV_VECTORS = 1500  # the basis, its copies, and the blocks


@dataclass(frozen=True, eq=False)
class Standardization:
    """How the solvers for wide tables get from prepared rows to the analysed ones."""

    fills: bool  # holes with the mean; else the rows have none
    mean: Floats
    std: Floats
    scale: Floats
    divisor: float

    def rows(self, values: Floats, weights: Floats | None) -> list[Floats]:
        z = self._filled(values) - self.mean
        z /= self.scale
        return [z if weights is None else z * np.sqrt(weights)[:, None]]

    def scatter_times(self, matrix: Floats, values: Floats, weights: Floats | None) -> Floats:
        return scatter_product(self._filled(values), weights, self.mean, self.std, matrix)

    def _filled(self, values: Floats) -> Floats:
        return with_mean(self.mean, values) if self.fills else values


@dataclass(frozen=True, eq=False)
class Problem:
    matrix: Floats | None  # the one to decompose, if it was formed
    rows: TrainingRows | None  # None for a restored run
    standardization: Standardization
    max_rank: int
    select: SelectConfig


class Solver(ABC):
    forms_matrix = False  # in the first read. The others read the rows again.

    @abstractmethod
    def memory(self, dataset: Dataset, policy: Policy, n_rows: int, threads: int) -> int:
        """The bytes that it needs at its peak."""

    @abstractmethod
    def solve(self, problem: Problem) -> Spectrum: ...

    def check(self, select: SelectConfig) -> None:  # noqa: B027
        """Refuse settings that it cannot serve."""


class _Exact(Solver):
    forms_matrix = True

    def memory(self, dataset: Dataset, policy: Policy, n_rows: int, threads: int) -> int:
        matrix = 8 * len(dataset.features) ** 2
        tally = matrix * policy.matrices_per_tally
        groups = GroupCost.of(dataset, policy, threads)(dataset.roles.mixed_groups)
        return groups + max(
            reading_bytes(dataset, threads) + tally * tallies_held(dataset, threads),
            8 * matrix + tally,
        )

    def solve(self, problem: Problem) -> Spectrum:
        assert problem.matrix is not None
        return solve_exact(problem.matrix, problem.max_rank, problem.select.k)


class _Gram(Solver):
    def memory(self, dataset: Dataset, policy: Policy, n_rows: int, threads: int) -> int:
        solving = 8 * 4 * n_rows * (len(dataset.features) + n_rows)
        # The rows are gathered while they are read, and the allocator keeps what reading freed.
        return reading_bytes(dataset, threads) + solving

    def solve(self, problem: Problem) -> Spectrum:
        z = np.concatenate(_rows(problem).reduce("gather", problem.standardization.rows, add))
        z /= np.sqrt(problem.standardization.divisor)
        return solve_gram(z, problem.max_rank, problem.select.k)


class _Krylov(Solver):
    def memory(self, dataset: Dataset, policy: Policy, n_rows: int, threads: int) -> int:
        p = len(dataset.features)
        return reading_bytes(dataset, threads) + 8 * p * min(_KRYLOV_VECTORS, 3 * p)

    def check(self, select: SelectConfig) -> None:
        if needs_whole_spectrum(select):
            raise ConfigError(
                f"select.rule {select.rule!r} needs every eigenvalue, and the Krylov solver for "
                "large tables computes only the leading ones. Set select.k, use the variance, "
                "kaiser or broken_stick rule, or set decompose.solver to exact."
            )

    def solve(self, problem: Problem) -> Spectrum:
        self.check(problem.select)
        cells, rows = problem.standardization, _rows(problem)
        scale, p = cells.scale[:, None], len(cells.mean)

        def multiply(block: Floats) -> Floats:
            product: Floats = rows.reduce(
                "Krylov", partial(cells.scatter_times, block / scale), add
            )
            return product / scale / cells.divisor

        total = float(((cells.std / cells.scale) ** 2).sum())
        wanted = partial(settled, total_variance=total, n_features=p, settings=problem.select)
        return solve_krylov(multiply, p, total, problem.max_rank, wanted, problem.select.k)


SOLVERS: dict[SolverName, Solver] = {"exact": _Exact(), "gram": _Gram(), "krylov": _Krylov()}


def _rows(problem: Problem) -> TrainingRows:
    if problem.rows is None:
        raise ConfigError("That run saved no covariance matrix, so it cannot be solved again.")
    return problem.rows


def fit_budget(
    dataset: Dataset,
    policy: Policy,
    asked: SolverName | Literal["auto"] = "auto",
    n_rows: int | None = None,
) -> Budget:
    """The solver and the threads. `n_rows` is for when they have been counted."""
    n, p = n_rows or dataset.expected_rows, len(dataset.features)
    if dataset.roles.group_by and policy.reads_again:
        raise ConfigError(
            f"missing.method {policy.name!r} reads the rows many times for each group, so it "
            "cannot go with input.group_by. Use pairwise, which needs one read."
        )
    if asked != "auto" and not SOLVERS[asked].forms_matrix:
        if policy.estimates_pairs:
            raise ConfigError(
                f"missing.method {policy.name!r} needs the whole covariance matrix, which the "
                f"{asked} solver never forms. Use missing.method drop or mean, or decompose.solver "
                "exact."
            )
        if dataset.roles.group_by:
            raise ConfigError(
                f"The {asked} solver reads the rows again for each group, so it cannot go with "
                "input.group_by. Remove decompose.solver."
            )
    names: list[SolverName] = ["exact"] if asked == "auto" else [asked]
    if asked == "auto" and not (policy.estimates_pairs or dataset.roles.group_by):
        names = ["gram"] if p > _GRAM_FROM and 0 < n <= min(p / 2, _GRAM_UP_TO) else []
        names += ["exact", "krylov"] if p <= _EXACT_UP_TO else ["krylov"]
    return first_to_fit(
        dataset, {name: partial(SOLVERS[name].memory, dataset, policy, n) for name in names}
    )
