"""Alarm limits for T2 and SPE that about alpha of new, healthy rows exceed.

Training rows helped to shape the components, so they fit them better than new rows will. Each
sampled row is therefore first scored as if it had been left out of the fit.
"""

import math
from dataclasses import dataclass

import numpy as np

from pca_tasks.core.arrays import Floats
from pca_tasks.core.diagnostics import RowDiagnostics
from pca_tasks.core.spectrum import Spectrum

_FEWEST_ROWS = 10  # that say anything about a tail
_FEWEST_BEYOND = 10  # rows beyond a quantile that is read straight from the sample
_SCALES_EXACT_FROM = 2000  # rows; one of them then barely moves a standard deviation
_MARGIN = 1 + 1e-4  # above the integration error, so that rows tied at a limit never alarm


@dataclass(frozen=True)
class Limits:
    """A row alarms when its value is above the limit."""

    alpha: float
    t2: float
    spe: float
    method: str  # "quantile" or "tail" from the sample, or "theory" for Gaussian rows


def fit_limits(
    alpha: float,
    spectrum: Spectrum,
    k: int,
    n_samples: float,
    rows: RowDiagnostics | None,
    weights: Floats | None,
) -> Limits:
    """`rows` diagnoses a uniform sample of the training rows, and `weights` are theirs."""
    # Fractional weights can add up to fewer rows than the rank proves.
    n = max(n_samples, spectrum.rank + 1, 3)
    kept, rest = spectrum.eigenvalues[:k], _residual_eigenvalues(spectrum, k, n)
    if weights is None:
        weights = np.ones(0 if rows is None else len(rows.t2))
    counts = _counts(weights)

    if rows is None or counts.sum() < _FEWEST_ROWS:
        method = "theory"
        t2, spe = _gaussian_limits(alpha, kept, rest, n, spectrum.n_features)
    else:
        pull = _pull(rows, weights, n)
        # A thousand rows at a time stay in the cache.
        slabs = [slice(start, start + 1000) for start in range(0, len(pull), 1000)]
        new_t2, new_spe = np.hstack(
            [_left_out(rows.scores[at] ** 2, rows.spe[at], kept, rest, pull[at], n) for at in slabs]
        )
        # Near-equal eigenvalues at the cut let that fall too far. No kept axis truly has less
        # variance than an average residual one.
        noise = rest.sum() / max(spectrum.n_features - k, 1)
        new_t2 = np.maximum(new_t2, rows.scores**2 @ (noise / kept / kept))
        if n - 1 <= k < spectrum.n_features:
            # Without the row one component is gone too. For noise, T2 averages k^2 / (p - k - 1).
            spare = max(spectrum.n_features - k - 1, 1)
            new_t2 *= (k / (k - 1)) ** 2 * (spare + 1) / spare
        if n < _SCALES_EXACT_FROM and math.isclose(spectrum.total_variance, spectrum.n_features):
            t2_growth, spe_growth = _rescaling(rows, spectrum.components[:k], pull, n)
            new_t2, new_spe = new_t2 * t2_growth, new_spe * spe_growth
        method = "quantile" if alpha * counts.sum() >= _FEWEST_BEYOND else "tail"
        estimate = _quantile if method == "quantile" else _tail_quantile
        t2, spe = (estimate(values, counts, alpha) * _MARGIN for values in (new_t2, new_spe))

    # At the rank only rounding is left, unless the rank is just the shortage of rows.
    rounding = 1e-12 * spectrum.total_variance
    if not len(rest) and (k == spectrum.n_features or k < n - 1):
        spe = rounding if rows is None else max(rounding, 100 * rows.spe.max(initial=0))
    return Limits(alpha, float(t2), float(spe if spe > 0 else rounding), method)


def _residual_eigenvalues(spectrum: Spectrum, k: int, n: float) -> Floats:
    """Those beyond k. Variance that the solver did not resolve is shared out evenly."""
    known = spectrum.eigenvalues[: spectrum.rank]
    unknown = spectrum.total_variance - known.sum()
    count = min(spectrum.n_features, math.ceil(n - 1)) - len(known)
    if spectrum.complete or count < 1 or unknown <= 1e-12 * spectrum.total_variance:
        return known[k:]
    return np.append(known[k:], np.full(count, min(unknown / count, known[-1])))


def _counts(weights: Floats) -> Floats:
    """Weights, scaled up where they are so small that they understate the rows sampled."""
    total = weights.sum()
    return weights * max(1, total / (weights @ weights)) if total else weights


def _pull(rows: RowDiagnostics, weights: Floats, n: float) -> Floats:
    """For each row z, the c for which leaving it out takes c z z' from the covariance."""
    # T2 sums to k times the divisor over all the rows, which reveals ddof.
    summed = weights @ rows.t2 / rows.scores.shape[1]
    divisor = n if math.isclose(summed, n) else n - 1
    pull: Floats = np.minimum(weights, 1) * (n / (n - 1) / divisor)
    return pull


def _left_out(
    squares: Floats, spe: Floats, kept: Floats, rest: Floats, pull: Floats, n: float
) -> tuple[Floats, Floats]:
    """Each row's T2 and SPE under a fit without that row, from its squared scores and its SPE.

    With g(w) = z'(S - w)^-1 z, removing the row turns g into g / (1 - c g), whose poles are the
    new eigenvalues and whose residues are the new squared scores. Eigenvalues interlace, so a
    circle through the first residual one encloses exactly the new residual poles, for every row.
    Two integrals around it give both statistics with no further decomposition. The one
    approximation is that a row's SPE is spread over the residual axes like the variance.
    """
    # With n - 1 components, each row left out leaves a pole at zero, which spoils a small circle.
    radius = rest[0] if len(rest) else kept[-1] * (0.5 if len(kept) >= n - 1 else 1e-3)
    # Nodes crowd toward the first residual eigenvalue, which has poles within about 1 / n of it.
    step = 0.7
    y = np.exp(np.arange(-math.log(1e5 * n), 16, step))
    offset = 2j * y / (1 - 1j * y)  # the node is radius * (1 + offset)
    arc = offset / (1 - 1j * y) * step / np.pi

    def resolvent(eigenvalues: Floats) -> Floats:
        parts: Floats = (1 / ((eigenvalues / radius - 1)[:, None] - offset)).view(np.float64)
        return parts

    g = (squares / radius) @ resolvent(kept)
    if len(rest):
        g += np.outer(spe / radius, rest / rest.sum() @ resolvent(rest))
    # No row removes more variance than there is, though a filled-in one can appear to.
    leverage = squares @ (1 / kept) + spe / radius
    pull = pull / np.maximum(1, pull * leverage)
    without = g.view(np.complex128)
    without /= 1 - pull[:, None] * without
    recentred = (n / (n - 1)) ** 2
    new_t2 = (without @ (arc / (1 + offset))).imag * recentred * (n - 2) / (n - 1)
    new_spe = -(without @ arc).imag * radius * recentred
    return np.maximum(new_t2, 0), np.maximum(new_spe, spe)


def _rescaling(
    rows: RowDiagnostics, components: Floats, pull: Floats, n: float
) -> tuple[Floats, Floats]:
    """Roughly how much T2 and SPE grow when the standard deviations leave the row out too."""
    z = rows.scores @ components + rows.residuals
    # A feature that varies in one row alone would have no variance left.
    variance = np.maximum(1 - pull[:, None] * z**2, 0.1) * ((n - 1) / (n - 2))

    def growth(cells: Floats) -> Floats:
        before, after = (np.einsum("ij,ij->i", cells, cells / by) for by in (1, variance))
        ratio: Floats = np.divide(after, before, out=np.ones(len(z)), where=before > 0)
        return ratio

    # With every component kept, T2 does not depend on the scales.
    k, p = components.shape
    return growth(z) ** (1 - k / p), growth(rows.residuals)


def _quantile(values: Floats, counts: Floats, alpha: float) -> float:
    """A new value exceeds the r-th largest of m with probability r / (m + 1)."""
    order = np.argsort(-values)
    reached = np.cumsum(counts[order])
    position = np.searchsorted(reached, round(alpha * (reached[-1] + 1)) - 1e-9)
    return float(values[order[position]])


def _tail_quantile(values: Floats, counts: Floats, alpha: float) -> float:
    """A quantile too far out to read off, from a generalized Pareto fit to the largest values.

    The fit is averaged over tails from short to heavy, each by its likelihood, so the
    limit allows for how little a small sample says.
    """
    total = counts.sum()
    share = min(0.25, 100 / total)
    start = _quantile(values, counts, max(share, alpha))
    beyond = (values > start * _MARGIN) & (counts > 0)
    excess, counts = values[beyond] - start, counts[beyond]
    r = counts.sum()
    if alpha >= share or r < 2:
        return start if alpha >= share else float(excess.max(initial=0) + start)
    # For the right bend, log(1 + bend * excess) is exponential, and its rate integrates out.
    bends = np.append(-np.geomspace(0.03, 0.3, 15), np.geomspace(0.03, 30, 30))
    bends *= r / (counts @ excess)
    bends = bends[bends * excess.max() > -1]
    sums = np.log1p(np.outer(bends, excess)) @ counts
    evidence = r * np.log(bends / sums) - sums
    belief = np.exp(evidence - evidence.max())
    candidates = np.geomspace(1e-3, 1e9, 2000) * excess.max()
    # A negative bend is a tail that ends.
    exponential = np.log1p(np.outer(bends, candidates).clip(-1 + 1e-15))
    survival = belief @ (1 + exponential / sums[:, None]) ** -r
    rate = survival / belief.sum() * (r + 1) / (total + 1)
    return start + float(np.interp(-alpha, -rate, candidates))


def _gaussian_limits(
    alpha: float, kept: Floats, rest: Floats, n: float, p: int
) -> tuple[float, float]:
    """An F limit for T2 and a three-moment one for SPE, sized by a typical row left out."""
    from scipy.special import fdtri

    k, shrink = len(kept), (n - 1) / n
    typical_spe, pull = np.array([rest.sum() * shrink]), np.array([n / (n - 1) ** 2])
    (t2,), (spe,) = _left_out(kept[None] * shrink, typical_spe, kept, rest, pull, n)
    level = 1 - max(alpha, 1e-15)
    # The residual shares' second and third moments, less what sampling alone adds to them.
    shares, df = (rest if len(rest) else kept) / (rest.sum() or kept.sum()), max(n - 1 - k, 1)
    second = max((shares**2).sum() - 1 / df, 1 / max(p - k, 1))
    third = np.clip((shares**3).sum() - 3 * second / df - 1 / df**2, second**2, second**1.5)
    nu = second**3 / third**2
    spe *= 1 + third / second * nu * (fdtri(nu, nu * df, level) - 1)
    return t2 * fdtri(k, n - k, level), spe
