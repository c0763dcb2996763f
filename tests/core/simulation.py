"""Populations with a known structure, and a plain PCA of rows drawn from them."""

import numpy as np
import pandas as pd

from pca_tasks.core.spectrum import Spectrum
from tests.support import reference

TAILS = ("gaussian", "t", "lognormal")


def population(p, tails="gaussian", rank=3, noise=0.5, seed=0):
    """A function that draws n rows: `rank` factors plus noise, with the named tails."""
    rng = np.random.default_rng(seed)
    mixing = rng.normal(size=(rank, p))
    mixing /= np.linalg.norm(mixing, axis=0)

    def draw(n):
        rows = rng.normal(size=(n, rank)) @ mixing + noise * rng.normal(size=(n, p))
        if tails == "t":
            return rows / np.sqrt(rng.chisquare(4, size=(n, 1)) / 4)
        return np.exp(rows / np.hypot(1, noise)) if tails == "lognormal" else rows

    return draw


def plain_pca(rows, scale=True, ddof=1):
    """The spectrum, and a function that standardizes rows as these were."""
    mean, std = rows.mean(axis=0), rows.std(axis=0, ddof=ddof) if scale else 1
    z = (rows - mean) / std
    if len(z) > z.shape[1]:
        squares, vectors = np.linalg.eigh(z.T @ z)
        squares, components = squares[::-1], vectors.T[::-1]
    else:
        _, singular, components = np.linalg.svd(z, full_matrices=False)
        squares = singular**2
    eigenvalues = np.where(squares > squares[0] * 1e-14, squares, 0) / (len(z) - ddof)
    spectrum = Spectrum(eigenvalues, components, float(eigenvalues.sum()), complete=True)
    return spectrum, lambda new: (new - mean) / std


def spectrum_of(eigenvalues, p=None, total=None):
    """A spectrum with these eigenvalues, which is incomplete where a larger total is given."""
    eigenvalues = np.array(eigenvalues, dtype=float)
    components = np.eye(len(eigenvalues), p or len(eigenvalues))
    return Spectrum(eigenvalues, components, total or eigenvalues.sum(), complete=total is None)


def reference_pca(case):
    """A reference table's complete rows, standardized; their spectrum; R's diagnostics."""
    path, expected = reference(case)
    rows = pd.read_csv(path)[expected["features"]].dropna().to_numpy(dtype=float)
    spectrum, standardize = plain_pca(rows)
    return standardize(rows), spectrum, expected["diagnostics"]


def loadings_of(spectrum, k=None):
    return spectrum.components[:k].T * np.sqrt(spectrum.eigenvalues[:k])
