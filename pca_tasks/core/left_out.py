"""T2 and SPE of training rows, as if they were new.

Training rows helped to shape the components, so they fit them better than new rows will. Each is
therefore scored as by a fit without it, and without its neighbours if they resemble it.
"""

import math
from itertools import pairwise

import numpy as np

from pca_tasks.core.arrays import Floats
from pca_tasks.core.dependence import Dependence
from pca_tasks.core.diagnostics import RowDiagnostics, row_diagnostics
from pca_tasks.core.training import Training

_SCALES_EXACT_FROM = 2000  # rows; one of them then barely moves a standard deviation
_N_STRETCHES = 10
_LEAST_VARIANCE = 0.1  # of a feature's own, since it may vary in the rows left out alone


def left_out(training: Training) -> Floats:
    """(2, n_sampled): the T2 and the SPE of each sampled row."""
    if not len(training.centred):
        return np.empty((2, 0))
    singly = _singly(training)
    if not _neighbours_matter(training):
        return singly
    by_stretches = _by_stretches(training)
    # Refits of a sample are rougher than the fit itself, which can make T2 too small.
    shortfall = singly.mean(axis=1) / np.maximum(by_stretches.mean(axis=1), 1e-300)
    # A short series hides variance in its own mean. Go halfway, by ratio, to the worst case.
    worst = training.dependence.at_worst(training.n_rows)
    hidden = np.median(worst.excess(training.n_rows) * (1 - worst.recurrence))
    raised: Floats = by_stretches * np.maximum(shortfall, 1)[:, None] * np.sqrt(1 + hidden)
    return raised


def fitted_size(training: Training) -> float:
    # Fractional weights can add up to fewer rows than the rank proves.
    return max(training.n_samples, training.spectrum.rank + 1, 3)


def residual_eigenvalues(training: Training) -> Floats:
    """Those beyond k. Variance that the solver did not resolve is shared out evenly."""
    spectrum, k, n = training.spectrum, training.n_components, fitted_size(training)
    known = spectrum.eigenvalues[: spectrum.rank]
    unknown = spectrum.total_variance - known.sum()
    count = min(spectrum.n_features, math.ceil(n - 1)) - len(known)
    if spectrum.complete or count < 1 or unknown <= 1e-12 * spectrum.total_variance:
        return known[k:]
    return np.append(known[k:], np.full(count, min(unknown / count, known[-1])))


def _neighbours_matter(training: Training) -> bool:
    """Not if they are hardly alike, or if the fit has many independent draws for each feature."""
    m, p = training.centred.shape
    rows_per_draw = training.dependence.rows_per_draw.max()
    if rows_per_draw < 4 or training.n_rows / rows_per_draw > 100 * p:
        return False
    # A row that is written twice gets the same limits as one of weight 2.
    is_new = np.append(True, np.diff(training.z, axis=0).any(axis=1))
    can_refit = training.n_components < 0.7 * m
    return can_refit and bool(is_new.all() or Dependence.of(training.z[is_new]))


def _by_stretches(training: Training) -> Floats:
    """Refit the sample without each stretch of it, nor the rows that lead into and out of it."""
    x, weights, k = training.analysed, training.weights, training.n_components
    m, p = x.shape
    margin = int(min(np.median(training.dependence.memory) / training.spacing, m / _N_STRETCHES))
    found = []
    for start, stop in pairwise(np.linspace(0, m, _N_STRETCHES + 1).astype(int).tolist()):
        others = np.r_[: max(start - margin, 0), stop + margin : m]
        shares = weights[others] / weights[others].sum()
        rest = x[others]
        mean = shares @ rest
        rest -= mean
        rest *= np.sqrt(shares)[:, None]
        variance = np.einsum("ij,ij->j", rest, rest) if training.scaled else np.ones(p)
        scale = np.sqrt(np.maximum(variance, _LEAST_VARIANCE))
        eigenvalues, components = _leading(rest / scale, k)
        floor = _LEAST_VARIANCE * training.spectrum.eigenvalues[k - 1]
        rows = row_diagnostics((x[start:stop] - mean) / scale, components, eigenvalues.clip(floor))
        found.append([rows.t2, rows.spe])
    return np.hstack(found)


def _leading(x: Floats, k: int) -> tuple[Floats, Floats]:
    """The largest eigenvalues of x'x and their vectors as rows, by the smaller of two products."""
    is_tall = len(x) >= x.shape[1]
    eigenvalues, vectors = np.linalg.eigh(x.T @ x if is_tall else x @ x.T)
    eigenvalues, vectors = eigenvalues[::-1][:k], vectors[:, ::-1][:, :k]
    return eigenvalues, (vectors if is_tall else np.linalg.qr(x.T @ vectors)[0]).T


def _singly(training: Training) -> Floats:
    spectrum, k, rows = training.spectrum, training.n_components, training.diagnostics
    n, p = fitted_size(training), spectrum.n_features
    kept, rest = spectrum.eigenvalues[:k], residual_eigenvalues(training)
    # Leaving out a row z takes pull * z z' from the covariance.
    pull = np.minimum(training.weights, 1) * (n / (n - 1) / (n - training.ddof))
    # A thousand rows at a time stay in the cache.
    slabs = [slice(start, start + 1000) for start in range(0, len(pull), 1000)]
    t2, spe = np.hstack(
        [downdated(rows.scores[at] ** 2, rows.spe[at], kept, rest, pull[at], n) for at in slabs]
    )
    # Near-equal eigenvalues at the cut let that fall too far. No kept axis truly has less
    # variance than an average residual one.
    noise = rest.sum() / max(p - k, 1)
    t2 = np.maximum(t2, rows.scores**2 @ (noise / kept / kept))
    if n - 1 <= k < p:
        # Without the row one component is gone too. For noise, T2 averages k^2 / (p - k - 1).
        spare = max(p - k - 1, 1)
        t2 *= (k / (k - 1)) ** 2 * (spare + 1) / spare
    if training.scaled and n < _SCALES_EXACT_FROM:
        t2_growth, spe_growth = _rescaling(training.z, rows, pull, n)
        t2, spe = t2 * t2_growth, spe * spe_growth
    return np.array([t2, spe])


def downdated(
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


def _rescaling(z: Floats, rows: RowDiagnostics, pull: Floats, n: float) -> tuple[Floats, Floats]:
    """Roughly how much T2 and SPE grow when the standard deviations leave the row out too."""
    variance = np.maximum(1 - pull[:, None] * z**2, _LEAST_VARIANCE) * ((n - 1) / (n - 2))

    def growth(cells: Floats) -> Floats:
        before, after = (np.einsum("ij,ij->i", cells, cells / by) for by in (1, variance))
        ratio: Floats = np.divide(after, before, out=np.ones(len(z)), where=before > 0)
        return ratio

    # With every component kept, T2 does not depend on the scales.
    k, p = rows.scores.shape[1], z.shape[1]
    return growth(z) ** (1 - k / p), growth(rows.residuals)
