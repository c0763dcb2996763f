"""Whether a batch still looks like the training rows, feature by feature.

A test alone fires on every large batch, so a signal must be both significant and large. All values
are in training standard deviations from the training mean.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np

from pca_tasks.core.arrays import Bools, Floats
from pca_tasks.core.moments import Marginals
from pca_tasks.core.spectrum import Spectrum
from pca_tasks.errors import listing

_ALPHA = 0.005  # for a whole batch, shared among its features and signals
_FEWEST_TO_DRIFT = 10  # rows
_FEWEST_TO_PASS = 100
_N_FACTORS = 16
_CLIP = 4.0  # tests of spread and correlation clip values, or a few rows would decide them


@dataclass(frozen=True, eq=False)
class Baseline:
    """What a batch is compared with. Vectors hold one value per feature."""

    n_samples: float
    unusable_share: float
    missing_share: Floats
    kurtosis: Floats
    n_sampled: float  # the rows behind the next two
    clipped_square: Floats  # mean powers of the clipped values
    clipped_fourth: Floats
    commonest_share: Floats  # no single value is more common than this
    factors: Floats  # (n_features, n_factors); factors @ factors.T is near the correlation matrix
    correlation: Floats  # with the sum of the other features, weighted by that matrix
    n_correlated: float  # the rows behind `correlation`; zero where it is unknown


@dataclass(frozen=True, eq=False)
class Observation:
    """The summary of some rows of a batch."""

    weight: float
    marginals: Marginals
    lowest: Floats
    highest: Floats
    # Sums of the clipped values x, holes as zero, and their factor scores t = x @ factors.
    x: Floats
    xx: Floats
    xt: Floats  # per feature, with the scores weighted by that feature's own factors
    t_where_present: Floats  # weighted likewise
    t: Floats
    tt: Floats

    def merge(self, other: "Observation") -> "Observation":
        return Observation(
            self.weight + other.weight,
            self.marginals.merge(other.marginals),
            np.minimum(self.lowest, other.lowest),
            np.maximum(self.highest, other.highest),
            self.x + other.x,
            self.xx + other.xx,
            self.xt + other.xt,
            self.t_where_present + other.t_where_present,
            self.t + other.t,
            self.tt + other.tt,
        )


def fit_baseline(
    z_sample: Floats | None,
    weights: Floats | None,
    spectrum: Spectrum,
    n_samples: float,
    largest_z: Floats,
    missing_share: Floats,
    unusable_share: float,
) -> Baseline:
    """Describe the training rows, whatever the number of components kept."""
    kurtosis = np.maximum(largest_z**2, 1)  # the most that the range allows
    commonest = 1 - 1 / (1 + kurtosis)
    if z_sample is None or len(z_sample) < 2:
        n_sampled, clipped_square = float(n_samples), np.ones(len(kurtosis))
        clipped_fourth = np.minimum(kurtosis, _CLIP**2)
        factors, correlation, n_correlated = _structure_of_spectrum(spectrum, n_samples)
    else:
        z, counts = _distinct(z_sample, np.ones(len(z_sample)) if weights is None else weights)
        shares, squares = counts / counts.sum(), z**2
        # Variance that the sample missed may all lie at the extreme.
        unseen = np.maximum(1 - shares @ squares, 0) * kurtosis
        kurtosis = np.minimum(kurtosis, np.einsum("i,ij,ij->j", shares, squares, squares) + unseen)
        np.minimum(squares, _CLIP**2, out=squares)
        n_sampled, clipped_square = float(counts.sum()), shares @ squares
        clipped_fourth = shares @ np.square(squares, out=squares)
        commonest = np.minimum(commonest, _commonest_share(z, shares))
        # Factors flatter the rows that they came from, so other rows measure the correlation.
        factors = _leading_factors(z[::2], counts[::2])
        held_out = _summarize(z[1::2], counts[1::2], factors)
        correlation, n_correlated = _correlation(held_out, factors), held_out.weight
    return Baseline(
        float(n_samples),
        float(unusable_share),
        missing_share,
        kurtosis,
        n_sampled,
        clipped_square,
        clipped_fourth,
        commonest,
        factors,
        correlation,
        n_correlated,
    )


def observe(z: Floats, weights: Floats | None, baseline: Baseline) -> Observation:
    """Summarize one block of a batch. NaN marks a missing cell."""
    if weights is not None and not weights.all():
        z, weights = z[weights > 0], weights[weights > 0]
    return _summarize(z, weights, baseline.factors)


def judge(observation: Observation, baseline: Baseline, features: Sequence[str]) -> dict[str, Any]:
    """The verdict on a whole batch, with the drifted features worst first."""
    n, (severities, measures) = observation.weight, _signals(observation, baseline)
    worst = np.max(list(severities.values()), axis=0)
    drifted = [
        {
            "feature": features[j],
            "severity": float(worst[j]),
            "signals": [signal for signal, severity in severities.items() if severity[j] > 1],
        }
        | {name: None if np.isnan(of[j]) else float(of[j]) for name, of in measures.items()}
        for j in np.argsort(-worst, kind="stable")[: np.count_nonzero(worst > 1)]
    ]
    if drifted:
        verdict, names = "drifted", listing((entry["feature"] for entry in drifted), 5)
        summary = f"{len(drifted):,} of {len(features):,} features drifted: {names}."
    elif min(n, observation.marginals.weight.max()) < _FEWEST_TO_PASS:
        verdict = "too_small"
        summary = f"The batch is too small to judge: that takes {_FEWEST_TO_PASS} usable rows."
    else:
        verdict, summary = "stable", "No feature has drifted from the training data."
    return {"drifted": bool(drifted), "verdict": verdict, "summary": summary, "features": drifted}


def _signals(seen: Observation, baseline: Baseline) -> tuple[dict[str, Floats], dict[str, Floats]]:
    """Each signal's severity, which is above 1 where it fires, and the measures behind them."""
    chance = _ALPHA / (6 * len(seen.x))
    z = -NormalDist().inv_cdf(chance)
    count, mean = seen.marginals.weight, seen.marginals.mean
    enough, n = count >= _FEWEST_TO_DRIFT, np.maximum(count, 2)
    n_trained = np.maximum(baseline.n_samples * (1 - baseline.missing_share), 1)
    error = 1 / n + 1 / n_trained
    spread = np.sqrt(np.maximum(seen.marginals.squares, 0) / (n - 1))

    narrower = -np.log(spread.clip(1e-3, 1)) / math.log(1.5)
    shrinkage = np.minimum(narrower, (1 - spread**2) / (z * np.sqrt(baseline.kurtosis * error)))
    surprise = np.log(baseline.commonest_share.clip(1e-3)) / error / math.log(chance)
    student = z + (z**3 + z) * error / 4  # both spreads are estimates; to first order
    mean_bar = np.maximum(0.25, student * spread.clip(1) * np.sqrt(error))
    severities = {
        "mean": enough * np.abs(mean) / mean_bar,
        "spread": enough * np.maximum(_wider(spread, seen.xx / n, n, baseline, z), shrinkage),
        "stuck": enough * (seen.lowest == seen.highest) * np.minimum(surprise, 20),
    }

    missing = (1 - count / seen.weight).clip(0, 1) if seen.weight else baseline.missing_share
    disturbed = np.max(list(severities.values()), axis=0) > 1
    now = _correlation(seen, baseline.factors)
    comparable = enough & (spread > 0) & (baseline.n_correlated >= _FEWEST_TO_DRIFT)
    severities["correlation"] = comparable * _broken(now, n, missing, disturbed, baseline, z)
    severities["missing"] = _emptier(missing, seen.weight, baseline, z)
    return severities, {
        "mean_shift": np.where(count > 0, mean, np.nan),
        "spread_ratio": np.where(count > 1, spread, np.nan),
        "correlation_change": np.where(comparable, now - baseline.correlation, np.nan),
        "missing_share": missing,
    }


def _wider(spread: Floats, mean_square: Floats, n: Floats, baseline: Baseline, z: float) -> Floats:
    # Filling holes with the mean narrows the training spread.
    present = 1 - baseline.missing_share
    size = np.log(np.maximum(spread * np.sqrt(present), 1)) / math.log(1.5)
    # Bernstein's bound holds for clipped values whatever their tails.
    error = 1 / n + 1 / baseline.n_sampled
    reach = (z * _CLIP) ** 2 * error / 6
    bar = reach + np.sqrt(reach**2 + z**2 * baseline.clipped_fourth * error)
    severity: Floats = np.minimum(size, (mean_square * present - baseline.clipped_square) / bar)
    return severity


def _broken(
    now: Floats, n: Floats, missing: Floats, disturbed: Bools, baseline: Baseline, z: float
) -> Floats:
    before, factors = baseline.correlation, baseline.factors
    # Holes and drift in a feature's partners weaken its correlation through no fault of its own.
    lost = _over_partners(factors, np.where(disturbed, 1, missing))
    lost /= np.maximum(_over_partners(factors, np.ones(len(n))), 1e-12)
    slack = np.abs(before) * lost.clip(0, 1) + baseline.missing_share
    expected = now.clip(before - slack, before + slack)
    error = 1 / np.maximum(n - 3, 1) + 1 / max(baseline.n_correlated - 3, 1)
    noise = np.sqrt((1 + np.minimum(baseline.kurtosis, _CLIP**2) / 3) * error)
    significance = np.abs(np.arctanh(now) - np.arctanh(expected)) / (z * noise)
    severity: Floats = np.minimum(np.abs(now - expected) / 0.2, significance)
    return severity


def _over_partners(factors: Floats, values: Floats) -> Floats:
    """For each feature, the sum of the others' values times its squared correlation with them."""
    everyone = ((factors @ (factors.T * values @ factors)) * factors).sum(axis=1)
    others: Floats = everyone - values * (factors**2).sum(axis=1) ** 2
    return others


def _emptier(missing: Floats, n: float, baseline: Baseline, z: float) -> Floats:
    if n < _FEWEST_TO_DRIFT:
        return np.zeros(len(missing))
    # On this scale a share's sampling error is about 1 / sqrt(n), and more near 0 and 1.
    rise = 2 * (np.arcsin(np.sqrt(missing)) - np.arcsin(np.sqrt(baseline.missing_share)))
    bar = max(0.4, 1.4 * z * math.sqrt(1 / n + 1 / baseline.n_samples))
    severity: Floats = np.minimum((missing - baseline.missing_share) / 0.1, rise / bar)
    return severity


def _summarize(z: Floats, weights: Floats | None, factors: Floats) -> Observation:
    counts = np.ones(len(z)) if weights is None else weights
    lowest = np.fmin.reduce(z, axis=0, initial=np.inf)
    highest = np.fmax.reduce(z, axis=0, initial=-np.inf)
    if max(-lowest.min(), highest.max()) > 1e60:
        z = z.clip(-1e60, 1e60)  # fourth powers must not overflow
        lowest, highest = lowest.clip(-1e60, 1e60), highest.clip(-1e60, 1e60)
    marginals = Marginals.of(z, counts)
    x = z.clip(-_CLIP, _CLIP)
    holes = np.isnan(x) if np.isnan(counts @ x).any() else None
    if holes is not None:
        x[holes] = 0
    scores = factors.T @ x.T
    weighted = scores if weights is None else scores * weights
    t = scores @ counts
    t_where_present = factors @ t
    if holes is not None:
        t_where_present -= np.einsum("ij,ji->j", weighted @ holes, factors)
    xt, sums = np.einsum("ij,ji->j", weighted @ x, factors), counts @ x
    xx = counts @ np.square(x, out=x)
    weight, tt = float(counts.sum()), weighted @ scores.T
    return Observation(weight, marginals, lowest, highest, sums, xx, xt, t_where_present, t, tt)


def _correlation(seen: Observation, factors: Floats) -> Floats:
    count, total = np.maximum(seen.marginals.weight, 1e-300), seen.weight or 1.0
    mean, t = seen.x / count, seen.t / total
    variance = seen.xx / count - mean**2
    covariance = (seen.xt - mean * seen.t_where_present) / count
    whole = ((factors @ (seen.tt / total - np.outer(t, t))) * factors).sum(axis=1)
    own = (factors**2).sum(axis=1)
    # Take the feature's own term out of the sum, over all rows as `whole` is.
    own_covariance = seen.xt / total - seen.x / total * (factors @ t)
    own_variance = seen.xx / total - (seen.x / total) ** 2
    others = whole - 2 * own * own_covariance + own**2 * own_variance
    return _normalised(covariance - own * variance, variance * others)


def _normalised(covariance: Floats, variances: Floats) -> Floats:
    return (covariance / np.sqrt(np.where(variances > 1e-12, variances, np.inf))).clip(-0.99, 0.99)


def _distinct(z: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Each row once with its total weight, so that neither order nor repetition matters."""
    if not weights.all():
        z, weights = z[weights > 0], weights[weights > 0]
    if np.isnan(z).any():
        z = np.nan_to_num(z)
    key = np.einsum("ij,j->i", z, np.sin(np.arange(1, z.shape[1] + 1))).round(9)
    _, first, group = np.unique(key, return_index=True, return_inverse=True)
    return z[first], np.bincount(group, weights).astype(np.float64)


def _commonest_share(z: Floats, shares: Floats) -> Floats:
    """A bound without sorting: any one value lies wholly below, at or above a pivot."""
    few = np.sort(z[:: len(z) // 32 + 1], axis=0)
    below, above = shares @ (z < few[len(few) // 2]), shares @ (z > few[len(few) // 2])
    bound: Floats = np.max([below, above, 1 - below - above], axis=0)
    return bound


def _leading_factors(z: Floats, counts: Floats) -> Floats:
    """The leading loadings of these rows, roughly, by subspace iteration."""
    x = z.clip(-_CLIP, _CLIP) * np.sqrt(counts / counts.sum())[:, None]
    basis = np.random.default_rng(0).standard_normal((x.shape[1], min(_N_FACTORS, x.shape[1])))
    for _ in range(3):
        basis = np.linalg.qr(x.T @ (x @ basis))[0]
    scores = x @ basis
    variances, axes = np.linalg.eigh(scores.T @ scores)
    factors: Floats = basis @ axes * np.sqrt(variances.clip(0))
    return factors


def _structure_of_spectrum(spectrum: Spectrum, n_samples: float) -> tuple[Floats, Floats, float]:
    """Factors and correlations without a sample, where the rows are too many to overfit."""
    p, computed = spectrum.n_features, len(spectrum.components)
    if not spectrum.complete or computed < spectrum.rank or n_samples < 50 * p:
        return np.zeros((p, 1)), np.zeros(p), 0.0
    loadings = spectrum.components.T * np.sqrt(spectrum.eigenvalues[:computed])
    loadings /= np.linalg.norm(loadings, axis=1, keepdims=True).clip(1e-300)
    factors = loadings[:, :_N_FACTORS]
    others = factors @ (factors.T @ loadings) - (factors**2).sum(axis=1)[:, None] * loadings
    correlation = _normalised((others * loadings).sum(axis=1), (others**2).sum(axis=1))
    return factors, correlation, float(n_samples)
