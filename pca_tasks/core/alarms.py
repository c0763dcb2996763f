"""How many of a batch's rows were flagged, and whether that is more than chance gives."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from pca_tasks.core.arrays import Bools, Floats
from pca_tasks.core.chance import Excess


@dataclass(frozen=True, eq=False)
class Flags:
    """One block's alarms. Rows without scores have NaN for T2 and SPE, and no alarm."""

    t2: Floats
    spe: Floats
    t2_alarm: Bools
    spe_alarm: Bools
    contributions: Floats  # (n_flagged, n_features): each feature's share of each alarm

    @property
    def flagged(self) -> Bools:
        return self.t2_alarm | self.spe_alarm


@dataclass(frozen=True, eq=False)
class Alarms:
    """Weights of the flagged rows."""

    weights: Floats  # past the T2 limit, and past the SPE limit
    blame: Floats  # each feature's contributions to them

    @classmethod
    def of(cls, flags: Flags, weights: Floats | None) -> Alarms:
        counts = np.ones(len(flags.t2)) if weights is None else weights
        alarmed = np.array([counts[flags.t2_alarm].sum(), counts[flags.spe_alarm].sum()])
        return cls(alarmed, counts[flags.flagged] @ flags.contributions)

    @property
    def shares(self) -> Floats:
        return self.blame / (self.blame.sum() or 1)

    def merge(self, other: Alarms) -> Alarms:
        return Alarms(self.weights + other.weights, self.blame + other.blame)


def too_many(
    rates: Floats, alpha: float, n: float, n_sampled: float, excess: Excess, risk: float
) -> float:
    """The severity of a batch's T2 and SPE alarm rates, which is above 1 where it fires.

    A limit is itself an estimate, so the rate is set against alpha as seen in `n_sampled` rows, by
    a likelihood ratio test of two shares.
    """
    draws, trained = 1 / (1 / n + excess.batch), 1 / (1 / n_sampled + excess.training)
    pooled = (draws * rates + trained * alpha) / (draws + trained)
    evidence = draws * _divergence(rates, pooled) + trained * _divergence(np.full(2, alpha), pooled)
    size = (rates - alpha) / (alpha + 0.03)
    significance = np.sqrt(2 * evidence.clip(0)) / -NormalDist().inv_cdf(risk)
    return float(np.minimum(size, significance).max())


def _divergence(share: Floats, expected: Floats) -> Floats:
    share = share.clip(1e-15, 1 - 1e-15)
    expected = expected.clip(1e-15, 1 - 1e-15)
    rest = (1 - share) * np.log((1 - share) / (1 - expected))
    divergence: Floats = share * np.log(share / expected) + rest
    return divergence
