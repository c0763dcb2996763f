"""The summarize stage: one read of the rows, and more only where the estimator needs them."""

from copy import copy
from dataclasses import replace
from typing import Literal, cast

from pca_tasks.compute.budget import Budget
from pca_tasks.config import MissingConfig, OutliersConfig
from pca_tasks.config.sections import SolverName
from pca_tasks.core.groups import EVERYONE, Key, in_order
from pca_tasks.errors import counted
from pca_tasks.estimators.groups import GroupCheck
from pca_tasks.estimators.refit import scan_changed
from pca_tasks.estimators.scanning import Scan, Scanners, scan
from pca_tasks.estimators.screening import no_features
from pca_tasks.estimators.settling import Settled, settle
from pca_tasks.estimators.solvers import SOLVERS, fit_budget
from pca_tasks.estimators.summary import Summary, summary_of, too_few_rows
from pca_tasks.estimators.training_rows import refuse_holes
from pca_tasks.estimators.trimming import too_few_to_trim, trim
from pca_tasks.features.missing import POLICIES, Policy
from pca_tasks.features.spec import Preparation
from pca_tasks.features.transforms import SteadyColumnError, Transforms
from pca_tasks.progress import listener
from pca_tasks.sources.dataset import Dataset
from pca_tasks.sources.groups import Grouped
from pca_tasks.stages.stage import for_each_group, stage
from pca_tasks.store.writer import RunWriter


@stage()
def summarize(
    dataset: Dataset,
    missing: MissingConfig = MissingConfig(),
    *,
    solver: SolverName | Literal["auto"] = "auto",
    outliers: OutliersConfig = OutliersConfig(),
    run: RunWriter | None = None,
) -> Summary:
    """Reduce the rows to counts, means and centred products. A run reuses saved summaries."""
    policy = POLICIES[missing.method]
    budget = fit_budget(dataset, policy, solver)
    try:
        scanners, scans, n_reused = _first_read(dataset, policy, budget, run)
    except SteadyColumnError:
        dataset = _transforming_only_features(dataset, policy, budget)
        scanners, scans, n_reused = _first_read(dataset, policy, budget, None)
    if not scans:
        raise too_few_rows(dataset, 0, 0)
    sizes = {key: scans[key].tally.n_rows for key in sorted(scans, key=in_order)}
    # The rows of some inputs are known only now.
    budget = fit_budget(dataset, policy, budget.solver or solver, sum(sizes.values()))
    groups, was_read_again = settle(dataset, scanners, scans, budget.threads)
    if policy.refuses_holes and any(_has_holes(group) for group in groups.values()):
        refuse_holes(dataset, {key: group.spec for key, group in groups.items()}, budget.threads)
    trimmings = None
    if outliers.method == "trim":
        groups, trimmings = trim(dataset, scanners, groups, budget.threads)

    n_reused = 0 if was_read_again or trimmings else n_reused
    files = {"read": len(dataset.files) - n_reused, "reused": n_reused}
    facts = dataset.describe() | {"files": files, "solver": budget.solver}

    def summary(key: Key) -> Summary:
        trimming = trimmings.get(key) if trimmings else None
        own = summary_of(dataset, groups[key], trimming, missing, budget, facts)
        if trimmings is not None and not trimming:
            raise too_few_to_trim(dataset)
        return own

    if not dataset.roles.group_by:
        return _announced(summary(EVERYONE))
    every = Grouped(dataset.key_columns, sizes, {}, sizes)
    grouped = for_each_group(every, summary)
    listener().note(f"Found {len(sizes):,} groups in {sum(sizes.values()):,} rows.")
    return cast(Summary, grouped)


def _first_read(
    dataset: Dataset, policy: Policy, budget: Budget, run: RunWriter | None
) -> tuple[Scanners, dict[Key, Scan], int]:
    """Also counts the files that did not have to be read."""
    assert budget.solver
    products = SOLVERS[budget.solver].forms_matrix
    check = GroupCheck.of(dataset, policy, budget)
    scanners = Scanners(Preparation(dataset.spec), policy, products, check)
    is_counted = all(source.table.is_counted for source in dataset.inputs)
    if is_counted and not (dataset.is_filtered or dataset.roles.group_by):
        scanners = replace(scanners, n_rows=dataset.expected_rows)
    # The other solvers read every row anyway.
    if run and products and any(file.identity for file in dataset.files):
        return scanners, *scan_changed(dataset, scanners, budget.threads, run)
    return scanners, scanners.finalize(scan(dataset, scanners, budget.threads)), 0


def _transforming_only_features(dataset: Dataset, policy: Policy, budget: Budget) -> Dataset:
    """Read the rows as they are, to spare the columns that will be left out their transforms."""
    spec, plain = dataset.spec, copy(dataset)
    plain.spec = replace(spec, transforms=Transforms())
    left_out = no_features(plain, _first_read(plain, policy, budget, None)[1])
    features = [name for name in spec.features if name not in left_out]
    plain.spec = replace(spec, transforms=spec.transforms.only(features))
    return plain


def _has_holes(group: Settled) -> bool:
    return bool(group.spec.features and group.scan.tally.n_missing.any())


def _announced(summary: Summary) -> Summary:
    rows, n_features = summary.profile.rows, len(summary.profile.features)
    if summary.profile.fence:
        listener().note(f"Trimmed {counted(rows.trimmed, 'extreme row')}.")
    listener().note(f"Using {rows.used:,} of {rows.read:,} rows and {n_features:,} features.")
    return summary
