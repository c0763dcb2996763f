"""What the components say about each feature and each row, and whether PCA suits the data."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pca_tasks.core.arrays import Bools, Floats, Ints
from pca_tasks.core.spectrum import Spectrum

_ADEQUACY_UP_TO = 2000  # features; the inverse costs their cube
_SINGULAR = 1e12  # a variance inflation that leaves the inverse about three good digits
_ROUNDING = 1e-22  # of a row's squared length


@dataclass(frozen=True, eq=False)
class VariableDiagnostics:
    correlations: Floats  # (n_features, k), of each feature with each component
    contributions: Floats  # percent; each component's sum to 100
    cos2: Floats  # the share of the feature's variance that the component explains
    communality: Floats  # (n_features,), that share over all kept components


@dataclass(frozen=True, eq=False)
class RowDiagnostics:
    scores: Floats  # (n_rows, k)
    t2: Floats
    spe: Floats
    cos2: Floats  # (n_rows,), the share of the row's squared length that the components keep
    residuals: Floats  # (n_rows, n_features)


def variable_diagnostics(loadings: Floats, std: Floats) -> VariableDiagnostics:
    """`std` is each feature's standard deviation in the analysed units."""
    correlations = np.clip(loadings / std[:, None], -1, 1)
    squares, cos2 = loadings**2, correlations**2
    return VariableDiagnostics(correlations, 100 * squares / squares.sum(0), cos2, cos2.sum(1))


def redundant_pairs(correlation: Floats, most: int = 20) -> list[tuple[int, int, float]]:
    """The most correlated pairs `(i, j, r)` with i < j, strongest first."""
    p, cells = len(correlation), correlation.ravel(order="K")
    if p < 2:
        return []
    # Each row's cells above the diagonal are one stretch of the flat, symmetric matrix.
    starts = np.arange(p - 1) * (p + 1) + 1
    bounds: Ints = np.column_stack([starts, np.arange(1, p) * p]).ravel()
    highest, lowest = (of.reduceat(cells, bounds)[::2] for of in (np.maximum, np.minimum))
    # The strongest pairs lie in the rows with the strongest entries, so only those are sorted.
    rows = np.sort(np.argsort(-np.maximum(highest, -lowest), kind="stable")[:most])
    at, others = np.nonzero(np.arange(p) > rows[:, None])
    r = correlation[rows[at], others]
    best = np.argsort(-np.abs(r), kind="stable")[:most]
    return list(zip(rows[at[best]].tolist(), others[best].tolist(), r[best].tolist(), strict=True))


def adequacy(correlation: Floats, n_samples: float) -> dict[str, Any]:
    """The Kaiser-Meyer-Olkin measure and Bartlett's test of sphericity, or why there are none."""
    p = len(correlation)
    absent = dict.fromkeys(["kmo", "kmo_per_feature", "bartlett"])
    if not 2 <= p <= _ADEQUACY_UP_TO:
        return absent | {"note": f"KMO and Bartlett's test take 2 to {_ADEQUACY_UP_TO:,} features."}
    if n_samples <= p:
        return absent | {"note": "KMO and Bartlett's test need more rows than features."}
    root = _inverse_root(correlation)
    if root is None:
        return absent | {
            "note": "KMO and Bartlett's test are undefined: the correlation matrix is singular, "
            "so some features are exact combinations of others."
        }
    chi_square = max(0.0, (n_samples - 1 - (2 * p + 5) / 6) * 2 * np.log(root.diagonal()).sum())
    df = p * (p - 1) // 2
    bartlett = {"chi_square": float(chi_square), "df": df, "p": _chi_square_tail(chi_square, df)}

    root /= np.sqrt(np.einsum("ij,ij->j", root, root))
    plain, partial = _off_diagonal_squares(correlation.copy()), _off_diagonal_squares(root.T @ root)
    # As correlations vanish they equal the partial ones, so the measure tends to a half.
    plain, both = plain + 1e-24, plain + partial + 2e-24
    return {
        "kmo": float(plain.sum() / both.sum()),
        "kmo_per_feature": (plain / both).tolist(),
        "bartlett": bartlett,
        "note": None,
    }


def _inverse_root(correlation: Floats) -> Floats | None:
    """The inverse of the Cholesky factor, unless the matrix is singular."""
    try:
        root = np.linalg.cholesky(correlation).astype(np.float64, copy=False)
    except np.linalg.LinAlgError:
        return None
    _invert_lower(root)
    return root if np.einsum("ij,ij->j", root, root).max() < _SINGULAR else None


def _invert_lower(lower: Floats) -> None:
    # NumPy has no triangular inverse, its general one does four times the work, and importing
    # scipy.linalg takes longer than either.
    half = len(lower) // 2
    if half < 32:
        lower[:] = np.linalg.inv(lower)
        return
    _invert_lower(lower[:half, :half])
    _invert_lower(lower[half:, half:])
    lower[half:, :half] = -lower[half:, half:] @ lower[half:, :half] @ lower[:half, :half]


def _off_diagonal_squares(scratch: Floats) -> Floats:
    np.fill_diagonal(scratch, 0)
    squares: Floats = np.einsum("ij,ij->i", scratch, scratch)
    return squares


def _chi_square_tail(value: float, df: int) -> float:
    """The upper tail, which is a finite sum for whole degrees of freedom."""
    x = value / 2
    if x == 0:
        return 1.0
    powers = np.arange(df % 2 / 2, df / 2)
    # Terms far from the largest vanish.
    powers = powers[np.abs(powers - min(x, df / 2)) < 10 * math.sqrt(df) + 50]
    log_factorials = np.fromiter(map(math.lgamma, (powers + 1).tolist()), float)
    terms = np.exp(powers * math.log(x) - x - log_factorials)
    return min(1.0, float(terms.sum()) + df % 2 * math.erfc(math.sqrt(x)))


def reconstruction(spectrum: Spectrum, n_samples: float, ddof: int) -> dict[str, NDArray[Any]]:
    """For each k, the error per cell of the training rows and how much smaller they become."""
    eigenvalues, p = spectrum.eigenvalues[: spectrum.rank], spectrum.n_features
    k = np.arange(1, len(eigenvalues) + 1)
    unknown = 0 if spectrum.complete else max(spectrum.total_variance - eigenvalues.sum(), 0)
    # Summed from the small end: subtracting from the total would lose small errors.
    residual = np.cumsum(np.append(unknown, eigenvalues[:0:-1]))[::-1]
    return {
        "k": k,
        "residual_variance_ratio": residual / spectrum.total_variance,
        "rmse": np.sqrt(residual * (n_samples - ddof) / (n_samples * p)),
        # Cells, against scores, components and means.
        "compression_ratio": n_samples * p / (k * (n_samples + p) + p),
    }


def row_diagnostics(z: Floats, components: Floats, eigenvalues: Floats) -> RowDiagnostics:
    """Diagnose standardized rows against the kept components."""
    # Transposed products come out column-major, like the rows.
    scores = (components @ z.T).T
    residuals = (components.T @ scores.T).T
    # The difference of two squared lengths would lose a small SPE to rounding.
    np.subtract(z, residuals, out=residuals)
    spe = np.einsum("ij,ij->i", residuals, residuals)
    kept = np.einsum("ij,ij->i", scores, scores)
    spe[spe <= _ROUNDING * kept] = 0
    t2 = np.einsum("ij,ij,j->i", scores, scores, 1 / eigenvalues[: len(components)])
    cos2 = np.divide(kept, kept + spe, out=np.ones(len(z)), where=spe != 0)
    return RowDiagnostics(scores, t2, spe, cos2, residuals)


def alarm_contributions(
    z: Floats,
    rows: RowDiagnostics,
    components: Floats,
    eigenvalues: Floats,
    t2_alarm: Bools,
    spe_alarm: Bools,
) -> Floats:
    """For each flagged row, the features' shares of its alarm. With both alarms, SPE decides."""
    flagged = np.flatnonzero(t2_alarm | spe_alarm)
    # How far SPE would fall if one cell were corrected. The largest residual often belongs to
    # another feature, because the components absorb part of a fault.
    outside = np.maximum(1 - np.einsum("ij,ij->j", components, components), 1e-9)
    # Features by rows, as the residuals lie in memory.
    terms = rows.residuals.T.take(flagged, axis=1)
    np.square(terms, out=terms)
    terms /= outside[:, None]
    only_t2 = np.flatnonzero(~spe_alarm[flagged])
    pull = (rows.scores[flagged[only_t2]] / eigenvalues[: len(components)]) @ components
    terms[:, only_t2] = np.maximum(z[flagged[only_t2]] * pull, 0).T  # with the negative ones, T2
    totals = terms.sum(axis=0)
    if np.isinf(totals).any():
        totals = np.minimum(terms, 1e300 / len(terms), out=terms).sum(axis=0)
    terms /= totals
    return terms.T


def top_contributors(z: Floats, flagged: Bools, contributions: Floats) -> Ints:
    """The feature behind each flagged row, and -1 elsewhere."""
    top, rows = np.full(len(z), -1, dtype=np.int64), np.flatnonzero(flagged)
    tied = contributions >= contributions.max(axis=1, keepdims=True) * (1 - 1e-6)
    top[rows] = tied.argmax(axis=1)
    if np.count_nonzero(tied) > len(rows):
        # Among equal contributions, as with one residual dimension, the most extreme cell wins.
        several = np.count_nonzero(tied, axis=1) > 1
        top[rows[several]] = np.where(tied[several], np.abs(z[rows[several]]), -1).argmax(axis=1)
    return top
