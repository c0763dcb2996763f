"""Reading again just the rows and features that a fit uses."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial, reduce

from pca_tasks.compute.passes import Pass
from pca_tasks.compute.rows import Rows
from pca_tasks.core.arrays import Floats
from pca_tasks.core.groups import Key
from pca_tasks.core.robust import Fence
from pca_tasks.errors import InputError
from pca_tasks.estimators.scanning import Scan
from pca_tasks.features.missing import POLICIES, Policy
from pca_tasks.features.spec import FeatureSpec, Locate, Preparation
from pca_tasks.sources.dataset import Dataset

Weighted = tuple[Floats, Floats | None]  # rows, and their weights


@dataclass(frozen=True, eq=False)
class RowChoice:
    """Which of some rows a fit uses."""

    preparation: Preparation
    policy: Policy
    fence: Fence | None = None

    def __call__(
        self, values: Floats, weights: Floats | None, has_holes: bool, locate: Locate
    ) -> Weighted:
        """Those rows, prepared. Holes that the policy would fill are still there."""
        values, features = self.preparation(values, locate), self.preparation.spec.features
        rows = self.policy.usable(values, features, locate) if has_holes else None
        if weights is not None and not weights.all():
            rows = weights > 0 if rows is None else rows & (weights > 0)
        if self.fence and (trimmed := self.fence.outside(values, among=rows)).any():
            rows = ~trimmed if rows is None else rows & ~trimmed
        if rows is None:
            return values, weights
        return values.T.compress(rows, axis=1).T, None if weights is None else weights[rows]


@dataclass(frozen=True, eq=False)
class TrainingRows:
    dataset: Dataset
    choice: RowChoice
    threads: int

    def reduce[T](
        self, label: str, chunk: Callable[[Floats, Floats | None], T], merge: Callable[[T, T], T]
    ) -> T:
        """One pass. Both functions must pickle."""
        work = partial(_over, self.choice, chunk, merge)
        graph = Pass(self.dataset, label, self.threads)
        totals: list[T] = graph.reduce(work, partial(_merged, merge))
        return totals[0]


def sampled_rows(spec: FeatureSpec, policy: Policy, scan: Scan) -> Weighted:
    """Those of a scan's sample that a fit uses, prepared."""
    sampled, has_holes = scan.sample.columns, bool(scan.tally.n_missing.any())
    weights = sampled["weights"] if spec.weights else None
    return RowChoice(Preparation(spec), policy)(sampled["values"], weights, has_holes, str)


def refuse_holes(dataset: Dataset, specs: Mapping[Key, FeatureSpec], threads: int) -> None:
    """Name the first hole in any group's features. Only the whole read shows which those are."""
    preparations = {
        key: Preparation.among(dataset.features, s) for key, s in specs.items() if s.features
    }
    work = partial(_first_hole, preparations)
    if message := Pass(dataset, "find holes", threads).reduce(work, _earlier):
        raise InputError(message)


def _first_hole(preparations: Mapping[Key, Preparation], rows: Rows) -> str:
    for key, _, block in (share for pool in rows.pools() for share in pool.shares()):
        try:
            if own := preparations.get(key):
                POLICIES["error"].usable(own.raw(block.values), own.spec.features, block.locate)
        except InputError as error:
            return str(error)
    return ""


def _earlier(first: str, second: str) -> str:
    return first or second


def _over[T](
    choice: RowChoice,
    chunk: Callable[[Floats, Floats | None], T],
    merge: Callable[[T, T], T],
    rows: Rows,
) -> list[T]:
    """One value, or none if no row is used."""
    return reduce(partial(_merged, merge), ([chunk(*used)] for used in _used(choice, rows)), [])


def _used(choice: RowChoice, rows: Rows) -> Iterator[Weighted]:
    for block in rows.blocks():
        values, weights = choice(block.values, block.weights, block.has_holes, block.locate)
        if len(values):
            yield values, weights


def _merged[T](merge: Callable[[T, T], T], first: list[T], second: list[T]) -> list[T]:
    return [merge(first[0], second[0])] if first and second else first or second
