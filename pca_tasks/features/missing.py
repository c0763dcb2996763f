"""What each `missing.method` does with holes. A new method is one more policy."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from pca_tasks.config.sections import MissingMethod
from pca_tasks.core.arrays import Bools, Cells, Floats
from pca_tasks.core.buffers import widened
from pca_tasks.core.gaussian import Gaussian
from pca_tasks.core.tally import Holes
from pca_tasks.errors import InputError
from pca_tasks.features.spec import Locate

Fill = Callable[[Cells], Floats]


class Policy:
    """The policy `drop`: an incomplete row is not fitted, and has no scores."""

    name: MissingMethod = "drop"
    tallies = Holes.DROP
    refuses_holes = False
    fills_with_mean = False
    # From each pair's own rows, so it needs the whole matrix and fills with conditional means.
    estimates_pairs = False
    reads_again = False

    @property
    def matrices_per_tally(self) -> int:
        return 1 if self.tallies is Holes.DROP else 4

    def usable(self, values: Cells, features: Sequence[str], locate: Locate) -> Bools | None:
        """The rows that count, or None if all do."""
        if self.tallies is not Holes.DROP:
            return None
        holes = np.isnan(values)
        if self.refuses_holes and holes.any():
            row, at = np.argwhere(holes)[0].tolist()
            raise InputError(
                f"{locate(row)}, column {features[at]!r}: the value is missing, and "
                "missing.method is 'error'. Fill it in, or fit with another method."
            )
        complete: Bools = ~np.logical_or.reduce(holes, axis=1)
        return None if complete.all() else complete

    def filler(self, mean: Floats, covariance: Floats | None) -> Fill:
        """What fills the holes of rows, given the statistics of the fit."""
        return widened


class _Error(Policy):
    name = "error"
    refuses_holes = True


class _Mean(Policy):
    name = "mean"
    tallies = Holes.FILL
    fills_with_mean = True

    def filler(self, mean: Floats, covariance: Floats | None) -> Fill:
        return partial(with_mean, mean)


class _Pairwise(Policy):
    name: MissingMethod = "pairwise"
    tallies = Holes.PAIR
    estimates_pairs = True

    def filler(self, mean: Floats, covariance: Floats | None) -> Fill:
        assert covariance is not None
        return Gaussian(mean, covariance).fill


class _Em(_Pairwise):
    name = "em"
    reads_again = True


def with_mean(mean: Floats, values: Cells) -> Floats:
    holes = np.isnan(values)
    return np.where(holes, mean, values) if holes.any() else widened(values)


POLICIES = {policy.name: policy for policy in (Policy(), _Error(), _Mean(), _Pairwise(), _Em())}
