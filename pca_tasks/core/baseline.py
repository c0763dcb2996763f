"""What a batch is compared with: a description of the training rows, in standard deviations."""

import math
from dataclasses import dataclass

import numpy as np

from pca_tasks.core.arrays import Floats
from pca_tasks.core.dependence import Dependence
from pca_tasks.core.partners import CLIP, structure_of_rows, structure_of_spectrum
from pca_tasks.core.training import Training

QUANTILES = np.array([0, 0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99, 1])
QUANTILE_ROWS = 1000  # enough to draw them


@dataclass(frozen=True, eq=False)
class Order:
    """What the order of the training rows showed."""

    spacing: float  # of the sampled rows; dependence that fades sooner went unseen
    features: Dependence
    alarms: Dependence  # of T2 and SPE
    longest_tie: Floats  # the most rows for which each feature kept one value
    swing: Floats  # the farthest that each one's slow part went


@dataclass(frozen=True, eq=False)
class Baseline:
    """Vectors hold one value per feature. Counts of rows are effective ones, whatever the weights.

    Models of format 1 lack the fields that have defaults.
    """

    n_samples: float
    unusable_share: float
    missing_share: Floats
    kurtosis: Floats
    n_sampled: float  # the rows behind the next two
    clipped_square: Floats  # mean powers of the clipped values
    clipped_fourth: Floats
    commonest_share: Floats  # no single value is more common than this
    factors: Floats  # (n_features, n_factors)
    correlation: Floats  # with the feature's partners
    n_correlated: float  # the rows behind `correlation`; zero where it is unknown
    reach: Floats | None = None  # the farthest value from the mean
    quantiles: Floats | None = None  # (n_features, len(QUANTILES)), of the sample
    order: Order | None = None

    @property
    def farthest(self) -> Floats:
        """The reach, or the most that the kurtosis allows it to be."""
        return (self.n_samples * self.kurtosis) ** 0.25 if self.reach is None else self.reach


def fit_baseline(training: Training, left_out: Floats) -> Baseline:
    """`left_out` has the T2 and the SPE of the sampled rows."""
    n = training.n_effective
    kurtosis = np.maximum(training.reach**2, 1)  # the most that the range allows
    commonest = 1 - 1 / (1 + kurtosis)
    if len(training.z) < 2:
        n_sampled, clipped_square = n, np.ones(len(kurtosis))
        clipped_fourth = np.minimum(kurtosis, CLIP**2)
        factors, correlation, correlated = structure_of_spectrum(training.spectrum, n)
        drawn = order = None
    else:
        z, counts = _distinct(training.z, training.weights)
        shares, squares = counts / counts.sum(), z**2
        # Variance that the sample missed may all lie at the extreme.
        unseen = np.maximum(1 - shares @ squares, 0) * kurtosis
        kurtosis = np.minimum(kurtosis, np.einsum("i,ij,ij->j", shares, squares, squares) + unseen)
        np.minimum(squares, CLIP**2, out=squares)
        n_sampled, clipped_square = n / training.spacing, shares @ squares
        clipped_fourth = shares @ np.square(squares, out=squares)
        commonest = np.minimum(commonest, _commonest_share(z, shares))
        factors, correlation, correlated = structure_of_rows(z, counts)
        drawn, order = quantiles(z, counts), _order(training, left_out)
    return Baseline(
        n,
        float(training.unusable_share),
        training.missing_share,
        kurtosis,
        n_sampled,
        clipped_square,
        clipped_fourth,
        commonest,
        factors,
        correlation,
        correlated * n_sampled,
        training.reach,
        drawn,
        order,
    )


def quantiles(values: Floats, weights: Floats) -> Floats:
    """(n_columns, len(QUANTILES)), roughly, from rows in no particular order and without holes."""
    # Rows are drawn by weight, so that one plain sort serves every column.
    reached = np.cumsum(weights)
    count = min(QUANTILE_ROWS, len(values) * (1 if weights.min() == weights.max() else 4))
    rows = np.searchsorted(reached, (np.arange(count) + 0.5) / count * reached[-1])
    (drawn := np.ascontiguousarray(values[rows].T)).sort()
    found = drawn[:, np.round(QUANTILES * (count - 1)).astype(int)]
    found[:, 0], found[:, -1] = values.min(axis=0), values.max(axis=0)
    return found


def _order(training: Training, left_out: Floats) -> Order:
    z, spacing, features = training.z, training.spacing, training.dependence
    if not features:
        return Order(
            spacing, features, Dependence.none(2), np.ones(z.shape[1]), np.zeros(z.shape[1])
        )
    # Ranks, since only the order of T2 and SPE bears on an alarm.
    ranks = np.array([np.searchsorted(np.sort(values), values) for values in left_out]).T
    alarms = Dependence.of(ranks / len(ranks), spacing)
    rows = np.arange(1, len(z))[:, None]
    last_change = np.maximum.accumulate(rows * (z[1:] != z[:-1]), axis=0)
    longest_tie = (rows - last_change).max(axis=0) * spacing + 1
    return Order(spacing, features, alarms, longest_tie, _swing(z, features, spacing))


def _swing(z: Floats, dependence: Dependence, spacing: float) -> Floats:
    """The farthest mean of as many rows as each feature's memory."""
    swing = np.zeros(z.shape[1])
    for at in np.flatnonzero(dependence.slow_share):
        width, sums = math.ceil(dependence.memory[at] / spacing), np.cumsum(z[:, at])
        swing[at] = np.abs(sums[width:] - sums[:-width]).max() / width
    return swing


def _distinct(z: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Each row once with its total weight, so that neither order nor repetition matters."""
    key = np.einsum("ij,j->i", z, np.sin(np.arange(1, z.shape[1] + 1))).round(9)
    _, first, group = np.unique(key, return_index=True, return_inverse=True)
    return z[first], np.bincount(group, weights).astype(np.float64)


def _commonest_share(z: Floats, shares: Floats) -> Floats:
    """A bound without sorting: any one value lies wholly below, at or above a pivot."""
    few = np.sort(z[:: len(z) // 32 + 1], axis=0)
    below, above = shares @ (z < few[len(few) // 2]), shares @ (z > few[len(few) // 2])
    bound: Floats = np.max([below, above, 1 - below - above], axis=0)
    return bound
