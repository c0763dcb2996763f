"""Direct eigen-decompositions: of the matrix itself, or of the rows' Gram matrix."""

import numpy as np
lazy from scipy.linalg import eigh_tridiagonal, eigvalsh_tridiagonal, lapack

from pca_tasks.core.arrays import Floats
from pca_tasks.core.spectrum import Spectrum, orientation

EPSILON = float(np.finfo(np.float64).eps)
# From this width, skipping the unwanted eigenvectors repays the import of SciPy.
_PARTIAL_FROM = 1500
# Each eigenvalue is off by about EPSILON times the largest. Above this share of it, that is 1e-10.
_RESOLVED = 1e-6
# Variances within this ratio leave nothing to gain from solving in common units.
_EVEN_VARIANCES = 10.0


def solve_exact(matrix: Floats, max_rank: int, k: int | None = None) -> Spectrum:
    """All eigenvalues, and the components up to the rank (only `k` of them, where that pays)."""
    variances = np.diag(matrix)
    last = min(max_rank, len(matrix)) - 1
    if k is not None and len(matrix) >= _PARTIAL_FROM and k <= len(matrix) // 5:
        values, components = _leading_eigenpairs(matrix, k)
        accurate = (
            values[min(k - 1, last)] > _RESOLVED * values[0]
            and numerical_rank(values, len(matrix)) > last
        )
    else:
        values, components = eigenpairs(matrix)
        accurate = values[last] > _RESOLVED * values[0]

    if accurate or not _is_graded(variances):
        rank = min(max_rank, numerical_rank(values, len(matrix)))
        return _spectrum(values[:rank], components[:rank], variances, len(matrix))

    # Only in common units can rounding be told from a column that is merely small.
    correlation, scale = correlation_form(matrix)
    values, components = eigenpairs(correlation)
    rank = min(max_rank, numerical_rank(values, len(matrix)))
    factor = np.sqrt(values[:rank, None]) * components[:rank] * scale
    return _spectrum(*_factor_eigenpairs(factor, variances), variances, len(matrix))


def solve_gram(z: Floats, max_rank: int, k: int | None = None) -> Spectrum:
    """The spectrum of `z.T @ z`, in memory linear in the width: one eigenvalue per row."""
    variances = np.einsum("ij,ij->j", z, z)
    size = min(z.shape)
    values, combinations = eigenpairs(z @ z.T)
    if values[min(max_rank, size) - 1] > _RESOLVED * values[0] or not _is_graded(variances):
        rank = min(max_rank, size, numerical_rank(values, z.shape[1]))
        components = combinations[:rank][:k] @ z
        components /= np.linalg.norm(components, axis=1, keepdims=True)
        return _spectrum(values[:rank], components, variances, size)

    even = z / _scale(variances)
    values, combinations = eigenpairs(even @ even.T)
    rank = min(max_rank, size, numerical_rank(values, z.shape[1]))
    values, components = _factor_eigenpairs(combinations[:rank] @ z, variances)
    return _spectrum(values, components[:k], variances, size)


def eigenpairs(matrix: Floats) -> tuple[Floats, Floats]:
    """Descending eigenvalues and their vectors as rows, from the lower triangle."""
    values, vectors = np.linalg.eigh(matrix)
    return values[::-1], np.ascontiguousarray(vectors.T[::-1])


def rounding_level(n_features: int) -> float:
    """The share of the largest eigenvalue that rounding alone can produce."""
    # Summing the products leaves some tens of EPSILON, however narrow the table.
    return max(n_features, 100) * EPSILON


def numerical_rank(values: Floats, n_features: int) -> int:
    return int(np.count_nonzero(values > rounding_level(n_features) * values[0]))


def correlation_form(matrix: Floats) -> tuple[Floats, Floats]:
    """The matrix with a unit diagonal, and the scale that was divided out."""
    scale = _scale(np.diag(matrix))
    return matrix / np.outer(scale, scale), scale


def oriented(components: Floats) -> Floats:
    return components * orientation(components)[:, None]


def _scale(variances: Floats) -> Floats:
    return np.sqrt(np.where(variances > 0, variances, 1.0))


def _is_graded(variances: Floats) -> bool:
    return bool(variances.max() > _EVEN_VARIANCES * variances.min())


def _factor_eigenpairs(factor: Floats, variances: Floats) -> tuple[Floats, Floats]:
    """The eigenpairs of `factor.T @ factor`. Not forming it doubles the range of magnitudes."""
    # Householder steps keep small rows accurate when the large ones come first.
    order = np.argsort(-variances, kind="stable")
    vectors, singular, _ = np.linalg.svd(factor.T[order], full_matrices=False)
    rank = numerical_rank(singular, len(factor))
    return singular[:rank] ** 2, vectors[np.argsort(order), :rank].T


def _leading_eigenpairs(matrix: Floats, k: int) -> tuple[Floats, Floats]:
    """Every eigenvalue and `k` vectors from one reduction; `eigh` would need one for each."""
    size, unit = len(matrix), np.trace(matrix)
    work = int(lapack.dsytrd_lwork(size, lower=True)[0])
    reflectors, diagonal, beside, tau, _ = lapack.dsytrd(
        (matrix / unit).T, lower=True, lwork=work, overwrite_a=True
    )
    values = eigvalsh_tridiagonal(diagonal, beside, lapack_driver="sterf")
    _, vectors = eigh_tridiagonal(diagonal, beside, select="i", select_range=(size - k, size - 1))
    vectors[1:] = lapack.dormqr("L", "N", reflectors[1:, :-1], tau, vectors[1:], work)[0]
    return values[::-1] * unit, vectors.T[::-1]


def _spectrum(values: Floats, components: Floats, variances: Floats, size: int) -> Spectrum:
    padded = np.pad(values, (0, size - len(values)))
    return Spectrum(padded, oriented(components), float(variances.sum()), complete=True)
