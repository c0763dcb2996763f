"""What the reads of a fit have learned about one group's rows."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pca_tasks.compute.budget import Budget
from pca_tasks.compute.machine import blas_threads
from pca_tasks.config import MissingConfig
from pca_tasks.config.sections import SolverName
from pca_tasks.core.arrays import Floats, Ints
from pca_tasks.core.dominance import Cell, dominant_cells
from pca_tasks.core.gaussian import EmResult
from pca_tasks.core.moments import Marginals, Moments
from pca_tasks.core.pairwise import PairMoments
from pca_tasks.core.robust import Fence
from pca_tasks.core.tally import Extremes, Tally, UsedRows
from pca_tasks.errors import InputError, counted, listing, quote
from pca_tasks.estimators.advice import advice
from pca_tasks.estimators.em import maximise
from pca_tasks.estimators.settling import Settled
from pca_tasks.estimators.training_rows import RowChoice, TrainingRows, Weighted, sampled_rows
from pca_tasks.estimators.trimming import Trimming, trimming_warnings
from pca_tasks.features.missing import POLICIES, Policy
from pca_tasks.features.spec import FeatureSpec, Preparation
from pca_tasks.progress import listener
from pca_tasks.sources.dataset import Dataset
from pca_tasks.store.artifacts import Artifacts
from pca_tasks.store.manifest import RowCounts

# Outside this range, the sums that later stages form would leave float64.
_SQUARES_RANGE = (1e-290, 1e300)
_WARN_DROPPED = 0.05


@dataclass(frozen=True, eq=False)
class Profile:
    """What is known of the used features without their products. Vectors follow the spec."""

    spec: FeatureSpec
    policy: Policy
    solver: SolverName
    rows: RowCounts
    n_samples: float  # the rows used, or the sum of their weights
    mean: Floats
    extremes: Extremes
    n_missing: Ints  # among the rows read
    facts: dict[str, Any]  # for the manifest: the input, what was left out, and how it was read
    warnings: tuple[str, ...] = ()
    # A restored run has none of these.
    sample: Weighted | None = field(default=None, repr=False)  # used rows, in input order
    threads: int | None = None
    fence: Fence | None = field(default=None, repr=False)  # if the fit trims
    dominant_cells: Sequence[Cell] = ()

    @property
    def features(self) -> tuple[str, ...]:
        return self.spec.features

    def artifacts(self) -> Artifacts:
        counts = {"rows": self.rows.model_dump(exclude_unset=True), "n_samples": self.n_samples}
        return Artifacts(facts=self.facts | counts)

    def blas(self) -> AbstractContextManager[None]:
        """The job's share of the cores, for work on these features outside a pass."""
        return blas_threads(self.threads, len(self.features)) if self.threads else nullcontext()


@dataclass(frozen=True, eq=False)
class Summary:
    profile: Profile
    squares: Floats  # each feature's sum of squares about its mean
    counts: Floats  # the weight of the rows behind each of those
    products: Floats | PairMoments | None  # the scatter matrix, unless the solver needs none
    rows: TrainingRows  # for the solvers that read them again

    @property
    def warnings(self) -> tuple[str, ...]:
        return self.profile.warnings

    def artifacts(self) -> Artifacts:
        return self.profile.artifacts()


def summary_of(
    dataset: Dataset,
    group: Settled,
    trimming: Trimming | None,
    missing: MissingConfig,
    budget: Budget,
    facts: dict[str, Any],
) -> Summary:
    spec, tally, policy = group.spec, group.scan.tally, POLICIES[missing.method]
    if tally.n_rows - tally.n_weightless > 1 and not spec.features:
        raise InputError(
            f"{dataset.name} has no feature that varies: {listing(group.left_out)} are constant "
            "or empty."
        )
    warnings = _check_dropped(dataset, spec, tally, missing.max_dropped) if spec.features else []
    fitted, fence = (trimming.kept, trimming.fence) if trimming else (group.scan, None)
    used = _enough_rows(dataset, fitted.tally)
    row_counts = RowCounts(
        read=tally.n_rows, used=used.n_rows, dropped=fitted.tally.n_rows - used.n_rows
    )
    if trimming:
        row_counts.trimmed = tally.n_rows - fitted.tally.n_rows
        warnings += trimming_warnings(row_counts.trimmed, used.n_rows)
    choice = RowChoice(Preparation.among(dataset.features, spec), policy, fence)
    rows = TrainingRows(dataset, choice, budget.threads)
    with np.errstate(over="ignore", invalid="ignore"):
        mean, squares, counts, products = _reduced(used, policy)
    _check_range(dataset.name, spec.features, squares)
    sample = sampled_rows(spec, policy, fitted)
    cells = dominant_cells(mean, used.extremes, squares, used.weight, *sample)
    warnings += _cell_warnings(spec.features, cells, fence)
    warnings += advice(spec, group.scan, dataset.roles.presumed)
    facts = facts | {"left_out": dataset.roles.left_out | group.left_out}
    if policy.reads_again and isinstance(products, PairMoments):
        em = maximise(products, rows)
        mean, products = em.moments.mean, em.moments.scatter
        squares, counts = np.diag(products), np.full(len(mean), used.weight)
        facts["em"] = {"passes": em.passes, "converged": em.converged, "change": em.change}
        warnings += _em_warnings(em)
    assert budget.solver
    profile = Profile(
        spec=spec,
        policy=policy,
        solver=budget.solver,
        rows=row_counts,
        n_samples=used.weight,
        mean=mean,
        extremes=used.extremes,
        n_missing=tally.n_missing,
        facts=facts,
        warnings=tuple(warnings),
        sample=sample,
        threads=budget.threads,
        fence=fence,
        dominant_cells=cells,
    )
    return Summary(profile, squares, counts, products, rows)


def _em_warnings(em: EmResult) -> list[str]:
    if em.converged:
        listener().note(f"EM converged in {em.passes} passes.")
        return []
    return [
        f"EM did not converge in {em.passes} passes: the last moved an estimate by "
        f"{em.change:.2g} standard units. Exclude the columns with the most holes."
    ]


def _enough_rows(dataset: Dataset, tally: Tally) -> UsedRows:
    if tally.used and tally.used.n_rows > 1:
        return tally.used
    raise too_few_rows(dataset, tally.used.n_rows if tally.used else 0, tally.n_rows)


def too_few_rows(dataset: Dataset, n_usable: int, n_read: int) -> InputError:
    advice = " Check input.filters and input.window." if dataset.is_filtered else ""
    return InputError(
        f"{dataset.name} has {counted(n_usable, 'usable row')} of {n_read:,} read, and PCA needs "
        f"at least 2.{advice}"
    )


def _check_dropped(dataset: Dataset, spec: FeatureSpec, tally: Tally, most: float) -> list[str]:
    """Refuse to drop too many rows, or return a warning."""
    share = tally.n_dropped / max(tally.n_rows - tally.n_weightless, 1)
    if share <= min(_WARN_DROPPED, most):
        return []
    holes = tally.n_missing
    worst = [at for at in np.argsort(-holes, kind="stable")[:5] if holes[at]]
    columns = ", ".join(f"{spec.features[at]!r} ({holes[at]:,})" for at in worst)
    count = f"{tally.n_dropped:,} of {tally.n_rows:,} rows ({share:.1%})"
    methods = "mean or pairwise" if dataset.roles.group_by else "mean, pairwise or em"
    advice = f"Most are in {columns}. Exclude such columns, or set missing.method to {methods}."
    if share > most:
        raise InputError(
            f"{dataset.name}: missing values would drop {count}, more than missing.max_dropped "
            f"allows. {advice}"
        )
    return [f"Missing values dropped {count}. {advice}"]


def _cell_warnings(
    features: Sequence[str], cells: Sequence[Cell], fence: Fence | None
) -> list[str]:
    if not cells:
        return []
    worst, others = cells[0], [features[cell.feature] for cell in cells[1:]]
    also = f", and one holds most of that of {listing(others, 5)}" if others else ""
    return [
        f"One cell holds {worst.share:.0%} of the variance of {quote(features[worst.feature])}"
        f"{also}. {dominance_remedy(fence)}"
    ]


def dominance_remedy(fence: Fence | None) -> str:
    trim = "" if fence else "set outliers.method to trim to fit without such rows, "
    return f"Correct any wrong cells, {trim}or transform or exclude the columns."


def _reduced(
    used: UsedRows, policy: Policy
) -> tuple[Floats, Floats, Floats, Floats | PairMoments | None]:
    """The mean, squares, counts and products."""
    sums, mean = used.sums, used.sums.mean
    counts = np.full(len(mean), used.weight)
    if isinstance(sums, Marginals):
        return mean, sums.squares, counts, None
    if isinstance(sums, Moments):
        return mean, np.diag(sums.scatter), counts, sums.scatter
    filled = sums.filled_scatter()
    if not policy.estimates_pairs or (sums.counts >= used.weight).all():
        return mean, np.diag(filled), counts, filled
    return mean, np.diag(filled), np.diag(sums.counts), sums


def _check_range(name: str, features: tuple[str, ...], squares: Floats) -> None:
    smallest, largest = _SQUARES_RANGE
    for at in np.flatnonzero(~((squares > smallest) & (squares < largest)))[:1]:
        problem = "small that their squares vanish" if squares[at] <= smallest else None
        raise InputError(
            f"{name}, column {features[at]!r}: its values are so "
            f"{problem or 'large that their squares overflow'}. Rescale the column, exclude it, "
            "or list a marker under input.missing_values."
        )
