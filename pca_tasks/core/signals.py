"""The signs that a feature has drifted, each as a severity that is above 1 where it fires.

A test alone fires on every large batch, so a signal must be both significant and large. All values
are in training standard deviations from the training mean.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist

import numpy as np

from pca_tasks.core.arrays import Bools, Floats
from pca_tasks.core.baseline import Baseline
from pca_tasks.core.chance import Excess
from pca_tasks.core.observation import Observation
from pca_tasks.core.partners import CLIP, partners_mean

FEWEST_TO_DRIFT = 10  # rows


@dataclass(frozen=True, eq=False)
class Signals:
    """A batch against the training rows. Vectors hold one value per feature."""

    seen: Observation
    baseline: Baseline
    excess: Excess
    risk: float  # of a false verdict, which the features and their signals share

    def severities(self) -> dict[str, Floats]:
        found = self._own_signals | {"correlation": self._broken(), "missing": self._emptier()}
        # A shifted or rescaled feature has wild cells too, which then tell nothing new.
        return found | {"wild": self._wild() * ~self._disturbed}

    def measures(self) -> dict[str, Floats]:
        """What lies behind the signals; NaN where it cannot be measured."""
        seen = self.seen
        return {
            "mean_shift": np.where(self._count > 0, seen.marginals.mean, np.nan),
            "spread_ratio": np.where(self._count > 1, self._spread, np.nan),
            "correlation_change": np.where(
                self._comparable, self._correlation - self._expected_correlation, np.nan
            ),
            "missing_share": self.missing_share,
            "wild_share": seen.wild / (seen.weight or 1),
        }

    @property
    def missing_share(self) -> Floats:
        return 1 - self.seen.present_share if self.seen.weight else self.baseline.missing_share

    @property
    def _chance(self) -> float:
        return self.risk / (6 * len(self._count))

    @cached_property
    def _z(self) -> float:
        return -NormalDist().inv_cdf(self._chance)

    @cached_property
    def _count(self) -> Floats:
        return self.seen.n_effective * self.seen.present_share

    @cached_property
    def _n(self) -> Floats:
        return np.maximum(self._count, 2)

    @cached_property
    def _n_trained(self) -> Floats:
        return np.maximum(self.baseline.n_samples * (1 - self.baseline.missing_share), 1)

    @cached_property
    def _independent_error(self) -> Floats:
        """The variance of the gap between the two means, were the rows independent."""
        return 1 / self._n + 1 / self._n_trained

    @cached_property
    def _error(self) -> Floats:
        return self._independent_error + self.excess.both

    def _per_value(self, total: Floats) -> Floats:
        return total / np.maximum(self.seen.marginals.weight, 1e-300)

    @cached_property
    def _spread(self) -> Floats:
        variance = self._per_value(np.maximum(self.seen.marginals.squares, 0))
        return np.sqrt(variance * self._n / (self._n - 1))

    @cached_property
    def _own_signals(self) -> dict[str, Floats]:
        enough = self._count >= FEWEST_TO_DRIFT
        return {
            "mean": enough * self._moved(),
            "spread": np.maximum(self._wider(), self._narrower()) * enough,
            "stuck": enough * self._stuck(),
        }

    @cached_property
    def _disturbed(self) -> Bools:
        disturbed: Bools = np.max(list(self._own_signals.values()), axis=0) > 1
        return disturbed

    def _moved(self) -> Floats:
        z, error = self._z, self._independent_error
        student = z + (z**3 + z) * error / 4  # both spreads are estimates; to first order
        noise = student * self._spread.clip(1) * np.sqrt(error)
        # The slow part is the training rows': a step within the batch must not excuse itself.
        bar = np.sqrt(noise**2 + z**2 * self.excess.both)
        if order := self.baseline.order:
            # A burst is no bell curve, but it was seen. It lasts about two memories.
            covered = np.minimum(3 * order.features.memory / self._n, 1)
            bar = np.maximum(bar, order.swing * covered + noise)
        severity: Floats = np.abs(self.seen.marginals.mean) / np.maximum(0.25, bar)
        return severity

    def _wider(self) -> Floats:
        baseline, z = self.baseline, self._z
        # Filling holes with the mean narrows the training spread.
        present = 1 - baseline.missing_share
        size = np.log(np.maximum(self._spread * np.sqrt(present), 1)) / math.log(1.5)
        # Bernstein's bound holds for clipped values whatever their tails.
        error = 1 / self._n + 1 / baseline.n_sampled + self.excess.both / 2
        reach = (z * CLIP) ** 2 * error / 6
        bar = reach + np.sqrt(reach**2 + z**2 * baseline.clipped_fourth * error)
        growth = self._per_value(self.seen.clipped.xx) * present - baseline.clipped_square
        severity: Floats = np.minimum(size, growth / bar)
        return severity

    def _narrower(self) -> Floats:
        size = -np.log(self._spread.clip(1e-3, 1)) / math.log(1.5)
        bar = self._z * np.sqrt(self.baseline.kurtosis * self._error)
        severity: Floats = np.minimum(size, (1 - self._spread**2) / bar)
        return severity

    def _stuck(self) -> Floats:
        error, order = self._error, self.baseline.order
        if order:
            # However slow a feature is, it changed this often.
            error = np.minimum(error, self._independent_error * order.longest_tie)
        surprise = np.log(self.baseline.commonest_share.clip(1e-3)) / error / math.log(self._chance)
        severity: Floats = (self.seen.lowest == self.seen.highest) * np.minimum(surprise, 20)
        return severity

    def _wild(self) -> Floats:
        seen, excess = self.seen, self.excess
        share = self._per_value(seen.wild)
        draws = 1 / (1 / self._n + excess.batch)
        # One new value in n + 1 passes the farthest of n. Beyond it, a lognormal tail is allowed.
        reach = self.baseline.farthest * np.sqrt(1 + excess.unseen)
        beyond = np.log(np.maximum(seen.least_wild / reach, 1))
        thinning = np.exp(-2 / 3 * beyond**2)
        expected = draws * (1 / self._n_trained + excess.training) * thinning
        # The count of such values is geometric.
        each = np.log((expected / (1 + expected)).clip(1e-300)) / math.log(self._chance)
        significance = each * np.maximum(share * draws, 1)
        size = share / np.maximum(0.005, 1.5 / self._n)  # one cell is an outlier, not drift
        severity: Floats = (self._count >= FEWEST_TO_DRIFT) * np.minimum(size, significance)
        return severity

    @cached_property
    def _correlation(self) -> Floats:
        seen = self.seen
        return seen.clipped.correlation(self.baseline.factors, seen.marginals.weight, seen.weight)

    @cached_property
    def _clipped_away(self) -> Bools:
        """Features that have moved so near the clip that it hides how they vary."""
        mean = self._per_value(self.seen.clipped.x)
        return np.abs(mean) > CLIP / 2

    @cached_property
    def _comparable(self) -> Bools:
        varies = (self._count >= FEWEST_TO_DRIFT) & (self._spread > 0) & ~self._clipped_away
        return varies & (self.baseline.n_correlated >= FEWEST_TO_DRIFT)

    @cached_property
    def _expected_correlation(self) -> Floats:
        """Of those that the training rows allow, the nearest to the batch's."""
        baseline, before = self.baseline, self.baseline.correlation
        # Holes and drift in its partners weaken a correlation through no fault of the feature.
        faults = np.where(self._disturbed | self._clipped_away, 1, self.missing_share)
        slack = np.abs(before) * partners_mean(baseline.factors, faults) + baseline.missing_share
        return self._correlation.clip(before - slack, before + slack)

    def _broken(self) -> Floats:
        baseline, now, expected = self.baseline, self._correlation, self._expected_correlation
        error = 1 / np.maximum(self._n - 3, 1) + 1 / max(baseline.n_correlated - 3, 1)
        # A short stretch lacks the slow part of the feature and of its partners.
        error += np.maximum(self.excess.both, partners_mean(baseline.factors, self.excess.both))
        noise = np.sqrt((1 + np.minimum(baseline.kurtosis, CLIP**2) / 3) * error)
        significance = np.abs(np.arctanh(now) - np.arctanh(expected)) / (self._z * noise)
        severity: Floats = self._comparable * np.minimum(np.abs(now - expected) / 0.2, significance)
        return severity

    def _emptier(self) -> Floats:
        return self.rise(self.missing_share, self.baseline.missing_share)

    def rise(self, share: Floats, before: Floats) -> Floats:
        """The severity of a rise in a share of the rows."""
        n = self.seen.n_effective
        if n < FEWEST_TO_DRIFT:
            return np.zeros(len(share))
        # On this scale a share's sampling error is about 1 / sqrt(n), and more near 0 and 1.
        rise = 2 * (np.arcsin(np.sqrt(share)) - np.arcsin(np.sqrt(before)))
        bar = max(0.4, 1.4 * self._z * math.sqrt(1 / n + 1 / self.baseline.n_samples))
        severity: Floats = np.minimum((share - before) / 0.1, rise / bar)
        return severity
