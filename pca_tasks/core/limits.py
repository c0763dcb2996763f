"""Alarm limits for T2 and SPE that about alpha of healthy rows exceed."""

from dataclasses import dataclass, replace

import numpy as np
lazy from scipy.special import fdtri

from pca_tasks.core.arrays import Bools, Floats
from pca_tasks.core.left_out import downdated, fitted_size, residual_eigenvalues
from pca_tasks.core.tails import is_within_sample, upper_limit
from pca_tasks.core.training import Training

_FEWEST_ROWS = 10  # that say anything about a tail
_MOST_GROSS = 3  # rows; more than that are a part of the population
_GROSS = 10  # times the next largest value, which heavy tails seldom reach


@dataclass(frozen=True)
class Limits:
    """A row alarms when its value is above the limit."""

    alpha: float
    t2: float
    spe: float
    method: str  # "quantile" or "tail" from the sample, or "theory" for Gaussian rows


def fit_limits(alpha: float, training: Training, left_out: Floats) -> tuple[Limits, Limits]:
    """Limits for new rows, from the sample's `left_out` T2 and SPE, and for the training rows."""
    counts = _counts(training.weights)
    if counts.sum() < _FEWEST_ROWS:
        limits = _above_rounding(Limits(alpha, *_gaussian(alpha, training), "theory"), training)
        return limits, limits
    own = np.array([training.diagnostics.t2, training.diagnostics.spe])
    if is_within_sample(counts, alpha):
        method, own_counts = "quantile", [counts, counts]
    else:
        # A fitted tail follows its largest value, so no row may help to set its own limit.
        counts = counts * ~(_gross(left_out[0], counts) | _gross(left_out[1], counts))
        method, own_counts = "tail", [_without_largest(values, counts) for values in own]

    def limits_of(values: Floats, counts: list[Floats]) -> Limits:
        t2, spe = (upper_limit(*each, alpha) for each in zip(values, counts, strict=True))
        return _above_rounding(Limits(alpha, t2, spe, method), training)

    return limits_of(left_out, [counts, counts]), limits_of(own, own_counts)


def _counts(weights: Floats) -> Floats:
    """Weights, scaled up where they are so small that they understate the rows sampled."""
    total = weights.sum()
    return weights * max(1, total / (weights @ weights)) if total else weights


def _gross(values: Floats, counts: Floats) -> Bools:
    """The few largest values, if a gulf parts them from the rest."""
    order = np.argsort(-values)[: _MOST_GROSS + 1]
    largest, reached = values[order], np.cumsum(counts[order])[:-1]
    are_few = reached <= min(_MOST_GROSS, counts.sum() / _FEWEST_ROWS)
    above_gulf = largest[:-1][are_few & (largest[:-1] > _GROSS * largest[1:])]
    gross: Bools = values >= above_gulf.min(initial=np.inf)
    return gross


def _without_largest(values: Floats, counts: Floats) -> Floats:
    is_largest = np.arange(len(values)) == np.where(counts > 0, values, -1).argmax()
    fewer: Floats = np.maximum(counts - is_largest, 0)
    return fewer


def _above_rounding(limits: Limits, training: Training) -> Limits:
    spectrum, k = training.spectrum, training.n_components
    rounding = 1e-12 * spectrum.total_variance
    spe = limits.spe
    # At the rank only rounding is left, unless the rank is just the shortage of rows.
    is_whole = k == spectrum.n_features or k < fitted_size(training) - 1
    if is_whole and not len(residual_eigenvalues(training)):
        spe = 100 * training.diagnostics.spe.max(initial=0)
    return replace(limits, t2=max(float(limits.t2), 1e-12), spe=max(float(spe), rounding))


def _gaussian(alpha: float, training: Training) -> tuple[float, float]:
    """An F limit for T2 and a three-moment one for SPE, sized by a typical row left out."""
    k, n, p = training.n_components, fitted_size(training), training.spectrum.n_features
    kept, rest = training.spectrum.eigenvalues[:k], residual_eigenvalues(training)
    shrink = (n - 1) / n
    typical_spe, pull = np.array([rest.sum() * shrink]), np.array([n / (n - 1) ** 2])
    (t2,), (spe,) = downdated(kept[None] * shrink, typical_spe, kept, rest, pull, n)
    level = 1 - max(alpha, 1e-15)
    # The residual shares' second and third moments, less what sampling alone adds to them.
    shares, df = (rest if len(rest) else kept) / (rest.sum() or kept.sum()), max(n - 1 - k, 1)
    second = max((shares**2).sum() - 1 / df, 1 / max(p - k, 1))
    third = np.clip((shares**3).sum() - 3 * second / df - 1 / df**2, second**2, second**1.5)
    nu = second**3 / third**2
    spe *= 1 + third / second * nu * (fdtri(nu, nu * df, level) - 1)
    return t2 * fdtri(k, n - k, level), spe
