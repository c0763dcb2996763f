"""The summarize stage: one read of the rows, and more only for EM."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial, reduce
from typing import Literal

import numpy as np

from pca_tasks.compute.budget import Budget, fit_budget
from pca_tasks.compute.machine import blas_threads
from pca_tasks.compute.passes import Pass
from pca_tasks.compute.rows import Rows
from pca_tasks.config import MissingConfig
from pca_tasks.config.sections import MissingMethod, Solver
from pca_tasks.core.arrays import Floats, Ints
from pca_tasks.core.gaussian import Gaussian, run_em
from pca_tasks.core.moments import Marginals, Moments
from pca_tasks.core.pairwise import PairMoments, repair
from pca_tasks.core.tally import Sums
from pca_tasks.errors import InputError
from pca_tasks.progress import listener
from pca_tasks.sources.dataset import Dataset
from pca_tasks.stages.scanning import scan
from pca_tasks.stages.stage import stage, warn
from pca_tasks.stages.usage import Usage, check_dropped, n_dropped, settle
from pca_tasks.store.summaries import Summaries
from pca_tasks.store.writer import RunWriter

# Outside this range, the sums that later stages form would leave float64.
_SQUARES_RANGE = (1e-290, 1e300)


@dataclass(frozen=True, eq=False)
class Source:
    """How to read the used rows again."""

    dataset: Dataset
    usage: Usage
    budget: Budget

    def new_pass(self, label: str) -> Pass:
        return Pass(self.dataset, label, self.budget.threads)


@dataclass(frozen=True, eq=False)
class Profile:
    """What is known of the used features without their products. Vectors follow `features`."""

    features: tuple[str, ...]
    n_samples: float  # the rows used, or the sum of their weights
    rows_read: int
    rows_dropped: int
    mean: Floats
    lowest: Floats
    highest: Floats
    n_missing: Ints  # among the rows read
    method: MissingMethod
    missing_values: tuple[float | str, ...]
    widths: dict[str, int]
    weights: str | None  # the column
    # These two are None for a restored run.
    sample: tuple[Floats, Floats | None] | None  # some of the used rows, and their weights
    source: Source | None

    def blas(self) -> AbstractContextManager[None]:
        """The job's share of the cores, for work on these features outside a pass."""
        if self.source is None:
            return nullcontext()
        return blas_threads(self.source.budget.threads, len(self.features))


@dataclass(frozen=True, eq=False)
class Summary:
    profile: Profile
    squares: Floats  # each feature's sum of squares about its mean
    counts: Floats  # the weight of the rows behind each of those
    products: Floats | PairMoments | None  # the scatter matrix, unless the solver needs none


@stage
def summarize(
    dataset: Dataset,
    missing: MissingConfig = MissingConfig(),
    *,
    solver: Solver | Literal["auto"] = "auto",
    run: RunWriter | None = None,
) -> Summary:
    """Reduce the rows to counts, means and centred products. A run reuses saved summaries."""
    method = missing.method
    budget = fit_budget(dataset, method, solver)
    products = budget.solver == "exact"
    # The other solvers read every row anyway.
    store = Summaries(run.output.location) if run and products else None
    scanned, n_reused = scan(dataset, method, products, budget.threads, store)
    tally = scanned.tally
    warn(run, *check_dropped(dataset, tally, missing.max_dropped))
    used, usage, left_out = settle(dataset, tally, method)
    source, columns = Source(dataset, usage, budget), usage.columns
    features = tuple(dataset.features[at] for at in columns)

    with np.errstate(over="ignore", invalid="ignore"):
        mean, squares, counts, scatter = _reduced(used.sums, columns, used.weight, method)
    _check_range(dataset.name, features, squares)
    if method == "em" and isinstance(scatter, PairMoments):
        moments = _maximise(source, scatter, run)
        mean, scatter, counts = moments.mean, moments.scatter, np.full(len(mean), used.weight)
        squares = np.diag(scatter)

    sample = scanned.sample.where(np.argsort(scanned.sample.priority)).columns
    profile = Profile(
        features,
        used.weight,
        tally.n_rows,
        n_dropped(tally),
        mean,
        used.lowest[columns],
        used.highest[columns],
        tally.n_missing[columns],
        method,
        dataset.settings.missing_values,
        dataset.roles.widths,
        dataset.roles.weights,
        usage.select(sample["values"], sample["weights"] if dataset.roles.weights else None),
        source,
    )
    rows = {"read": tally.n_rows, "used": used.n_rows, "dropped": tally.n_rows - used.n_rows}
    listener().note(
        f"Using {used.n_rows:,} of {tally.n_rows:,} rows and {len(features):,} features."
    )
    if run:
        run.record(
            rows=rows,
            files={"read": len(dataset.files) - n_reused, "reused": n_reused},
            n_samples=used.weight,
            features=list(features),
            left_out=dataset.roles.left_out | left_out,
            solver=budget.solver,
        )
    return Summary(profile, squares, counts, scatter)


def _reduced(
    sums: Sums, columns: Ints, weight: float, method: MissingMethod
) -> tuple[Floats, Floats, Floats, Floats | PairMoments | None]:
    """The mean, squares, counts and products of the used columns."""
    mean, counts = sums.mean[columns], np.full(len(columns), weight)
    if isinstance(sums, Marginals):
        return mean, sums.squares[columns], counts, None
    if isinstance(sums, Moments):
        is_whole = len(columns) == len(sums.scatter)
        scatter = sums.scatter if is_whole else sums.scatter[np.ix_(columns, columns)]
        return mean, np.diag(scatter), counts, scatter
    pairs = sums.take(columns)
    filled = pairs.filled_scatter()
    if method == "mean" or (pairs.counts >= weight).all():
        return mean, np.diag(filled), counts, filled
    return mean, np.diag(filled), np.diag(pairs.counts), pairs


def _check_range(name: str, features: tuple[str, ...], squares: Floats) -> None:
    smallest, largest = _SQUARES_RANGE
    for at in np.flatnonzero(~((squares > smallest) & (squares < largest)))[:1]:
        problem = "small that their squares vanish" if squares[at] <= smallest else None
        raise InputError(
            f"{name}, column {features[at]!r}: its values are so "
            f"{problem or 'large that their squares overflow'}. Rescale the column, exclude it, "
            "or list a marker under input.missing_values."
        )


def _maximise(source: Source, pairs: PairMoments, run: RunWriter | None) -> Moments:
    """Gaussian EM, from the pairwise estimate."""
    scatter, counts, correlation = pairs.pairwise()
    std = np.sqrt(np.diag(scatter) / np.diag(counts))
    start = Gaussian(pairs.mean, repair(np.nan_to_num(correlation))[0] * np.outer(std, std))

    def expect(gaussian: Gaussian) -> Moments:
        work = partial(_expected, source.usage, gaussian)
        (moments,) = source.new_pass("EM").reduce(work, _merged)
        return moments

    result = run_em(start, expect)
    if run:
        run.record(
            em={"passes": result.passes, "converged": result.converged, "change": result.change}
        )
    if result.converged:
        listener().note(f"EM converged in {result.passes} passes.")
    else:
        warn(
            run,
            f"EM did not converge in {result.passes} passes: the last moved an estimate by "
            f"{result.change:.2g} standard units. Exclude the columns with the most holes.",
        )
    return result.moments


def _expected(usage: Usage, gaussian: Gaussian, rows: Rows) -> list[Moments]:
    """One sum, or none if no row is used."""
    blocks = ([gaussian.expect(values, weights)] for values, weights in usage.read(rows))
    return reduce(_merged, blocks, [])


def _merged(first: list[Moments], second: list[Moments]) -> list[Moments]:
    return [first[0].merge(second[0])] if first and second else first or second
