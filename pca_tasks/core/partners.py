"""Each feature's correlation with its partners: the sum of the others, weighted by their likeness.

That is one number for each feature, where a correlation matrix would be too large to test or store.
A few factors stand for the matrix: `factors @ factors.T` is near it.
"""

from dataclasses import dataclass, fields

import numpy as np

from pca_tasks.core.arrays import Floats
from pca_tasks.core.spectrum import Spectrum

CLIP = 4.0  # tests of spread and correlation clip values, or a few rows would decide them
_N_FACTORS = 16


@dataclass(frozen=True, eq=False)
class ClippedSums:
    """Sums of the clipped values x, holes as zero, and of their factor scores t = x @ factors."""

    x: Floats
    xx: Floats
    xt: Floats  # per feature, with the scores weighted by that feature's own factors
    t_where_present: Floats  # weighted likewise
    t: Floats
    tt: Floats

    @classmethod
    def of(cls, z: Floats, weights: Floats | None, factors: Floats) -> ClippedSums:
        counts = np.ones(len(z)) if weights is None else weights
        x = z.clip(-CLIP, CLIP)
        sums, holes = counts @ x, None
        if np.isnan(sums).any():
            holes = np.isnan(x)
            x[holes] = 0
            sums = counts @ x
        if holes is None and weights is None and len(factors) <= 2 * _N_FACTORS:
            # With so few features, one product of the values costs less than those of the scores.
            products, t = x.T @ x, sums @ factors
            crossed = products @ factors
            xt = np.einsum("ij,ij->i", crossed, factors)
            return cls(sums, products.diagonal(), xt, factors @ t, t, factors.T @ crossed)
        scores = factors.T @ x.T
        weighted = scores if weights is None else scores * weights
        t = scores @ counts
        t_where_present = factors @ t
        if holes is not None:
            t_where_present -= np.einsum("ij,ji->j", weighted @ holes, factors)
        xt = np.einsum("ij,ji->j", weighted @ x, factors)
        xx = np.vecdot(x.T, x.T) if weights is None else weights @ np.square(x, out=x)
        return cls(sums, xx, xt, t_where_present, t, weighted @ scores.T)

    def merge(self, other: ClippedSums) -> ClippedSums:
        return ClippedSums(*(getattr(self, f.name) + getattr(other, f.name) for f in fields(self)))

    def correlation(self, factors: Floats, present: Floats, total: float) -> Floats:
        """`total` is the weight of the rows, and `present` that of each feature's values."""
        count, total = np.maximum(present, 1e-300), total or 1.0
        mean, t = self.x / count, self.t / total
        variance = self.xx / count - mean**2
        covariance = (self.xt - mean * self.t_where_present) / count
        whole = ((factors @ (self.tt / total - np.outer(t, t))) * factors).sum(axis=1)
        own = (factors**2).sum(axis=1)
        # Take the feature's own term out of the sum, over all rows as `whole` is.
        own_covariance = self.xt / total - self.x / total * (factors @ t)
        own_variance = self.xx / total - (self.x / total) ** 2
        others = whole - 2 * own * own_covariance + own**2 * own_variance
        return _normalised(covariance - own * variance, variance * others)


def partners_mean(factors: Floats, values: Floats) -> Floats:
    """For each feature, the mean of the others' values, by its squared correlation with them."""

    def total(values: Floats) -> Floats:
        everyone = ((factors @ (factors.T * values @ factors)) * factors).sum(axis=1)
        others: Floats = everyone - values * (factors**2).sum(axis=1) ** 2
        return others

    return (total(values) / np.maximum(total(np.ones(len(values))), 1e-12)).clip(0, values.max())


def structure_of_rows(z: Floats, counts: Floats) -> tuple[Floats, Floats, float]:
    """Factors, correlations, and the share of the rows behind the correlations."""
    # Factors flatter the rows that they came from, so other rows measure the correlation.
    factors, weight = _leading_factors(z[::2], counts[::2]), float(counts[1::2].sum())
    sums = ClippedSums.of(z[1::2], counts[1::2], factors)
    correlation = sums.correlation(factors, np.full(z.shape[1], weight), weight)
    return factors, correlation, weight / counts.sum()


def structure_of_spectrum(spectrum: Spectrum, n_samples: float) -> tuple[Floats, Floats, float]:
    """The same without a sample, where the rows are too many to overfit."""
    p, computed = spectrum.n_features, len(spectrum.components)
    if not spectrum.complete or computed < spectrum.rank or n_samples < 50 * p:
        return np.zeros((p, 1)), np.zeros(p), 0.0
    loadings = spectrum.components.T * np.sqrt(spectrum.eigenvalues[:computed])
    loadings /= np.linalg.norm(loadings, axis=1, keepdims=True).clip(1e-300)
    factors = loadings[:, :_N_FACTORS]
    others = factors @ (factors.T @ loadings) - (factors**2).sum(axis=1)[:, None] * loadings
    correlation = _normalised((others * loadings).sum(axis=1), (others**2).sum(axis=1))
    return factors, correlation, 1.0


def _leading_factors(z: Floats, counts: Floats) -> Floats:
    """The leading loadings of these rows, roughly, by subspace iteration."""
    x = z.clip(-CLIP, CLIP) * np.sqrt(counts / counts.sum())[:, None]
    basis = np.random.default_rng(0).standard_normal((x.shape[1], min(_N_FACTORS, x.shape[1])))
    for _ in range(3):
        basis = np.linalg.qr(x.T @ (x @ basis))[0]
    scores = x @ basis
    variances, axes = np.linalg.eigh(scores.T @ scores)
    factors: Floats = basis @ axes * np.sqrt(variances.clip(0))
    return factors


def _normalised(covariance: Floats, variances: Floats) -> Floats:
    return (covariance / np.sqrt(np.where(variances > 1e-12, variances, np.inf))).clip(-0.99, 0.99)
