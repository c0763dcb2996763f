"""Which of a dataset's rows and columns a fit uses, and reading just those again."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pca_tasks.compute.rows import Rows
from pca_tasks.config.sections import MissingMethod
from pca_tasks.core.arrays import Bools, Floats, Ints
from pca_tasks.core.tally import Tally, UsedRows
from pca_tasks.errors import InputError, listing
from pca_tasks.sources.dataset import Dataset

_WARN_DROPPED = 0.05
# Only the whole read shows that a column is constant, and by then its holes have dropped rows.
_CONSTANT_WITH_HOLES = "constant, but its holes dropped rows; exclude it to keep them"
_OTHER_METHODS = "Exclude such columns, or set missing.method to mean, pairwise or em."


@dataclass(frozen=True, eq=False)
class Usage:
    columns: Ints  # of the dataset's features
    # A hole in one of these drops its row. None where no row is dropped.
    required: Bools | None
    has_holes: bool

    def features(self, values: Floats) -> Floats:
        is_all = np.array_equal(self.columns, np.arange(values.shape[1]))
        return values if is_all else values.T[self.columns].T

    def complete(self, values: Floats) -> Bools:
        if self.required is None:
            return np.ones(len(values), dtype=bool)
        return np.asarray(~(np.isnan(values) & self.required).any(axis=1))

    def select(self, values: Floats, weights: Floats | None) -> tuple[Floats, Floats | None]:
        """The used cells of some rows, and those rows' weights."""
        rows = self.complete(values) if weights is None else self.complete(values) & (weights > 0)
        if rows.all():
            return self.features(values), weights
        values = self.features(values).T.compress(rows, axis=1).T
        return values, None if weights is None else weights[rows]

    def read(self, rows: Rows) -> Iterator[tuple[Floats, Floats | None]]:
        for block, _ in rows.blocks():
            values, weights = self.select(block.values, block.weights)
            if len(values):
                yield values, weights


def n_dropped(tally: Tally) -> int:
    """Rows lost to missing values. Those of weight zero are not counted."""
    return tally.n_rows - tally.n_weightless - (tally.used.n_rows if tally.used else 0)


def check_dropped(dataset: Dataset, tally: Tally, max_dropped: float) -> list[str]:
    """Refuse to drop too many rows, or return a warning."""
    dropped = n_dropped(tally)
    share = dropped / max(tally.n_rows - tally.n_weightless, 1)
    if share <= min(_WARN_DROPPED, max_dropped):
        return []
    holes = np.where(tally.spared, 0, tally.n_missing)
    worst = [at for at in np.argsort(-holes, kind="stable")[:5] if holes[at]]
    columns = ", ".join(f"{dataset.features[at]!r} ({holes[at]:,})" for at in worst)
    count = f"{dropped:,} of {tally.n_rows:,} rows ({share:.1%})"
    if share > max_dropped:
        raise InputError(
            f"{dataset.name}: missing values would drop {count}, more than missing.max_dropped "
            f"allows. Most are in {columns}. {_OTHER_METHODS}"
        )
    return [f"Missing values dropped {count}. Most are in {columns}. {_OTHER_METHODS}"]


def settle(
    dataset: Dataset, tally: Tally, method: MissingMethod
) -> tuple[UsedRows, Usage, dict[str, str]]:
    """The rows and columns to use, and why other features are left out."""
    used = tally.used
    if used is None or used.n_rows < 2:
        is_filtered = dataset.settings.filters or dataset.settings.window
        advice = " Check input.filters and input.window." if is_filtered else ""
        raise InputError(
            f"{dataset.name} has {used.n_rows if used else 0} usable rows of {tally.n_rows:,} "
            f"read, and PCA needs at least 2.{advice}"
        )
    empty = (tally.n_missing == tally.n_rows) | np.isnan(used.lowest)
    varies = (used.lowest < used.highest) & ~empty
    drops = method == "drop" and n_dropped(tally) > 0
    left_out = {}
    for at in np.flatnonzero(~varies):
        constant = _CONSTANT_WITH_HOLES if drops and tally.n_missing[at] else "constant"
        left_out[dataset.features[at]] = "no values" if empty[at] else constant
    if not varies.any():
        raise InputError(
            f"{dataset.name} has no feature that varies: {listing(left_out)} are constant or empty."
        )
    has_holes = not drops and bool(tally.n_missing[varies].any())
    return used, Usage(np.flatnonzero(varies), ~empty if drops else None, has_holes), left_out
