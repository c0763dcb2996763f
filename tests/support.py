"""Reference cases, made-up tables and comparisons that many tests share."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

import pca_tasks

ROOT = Path(__file__).parent.parent
REFERENCE = ROOT / "tests" / "reference"
CASES = sorted(path.name for path in REFERENCE.iterdir() if path.is_dir())


def reference(case):
    """The path of a reference table, and R's results for it."""
    folder = REFERENCE / case
    return folder / "data.csv", json.loads((folder / "expected.json").read_text())


def low_rank(n_rows=200, n_features=6, rank=3, seed=0, noise=0.3):
    """A signal of the given rank plus noise, each column with its own scale and offset."""
    rng = np.random.default_rng(seed)
    signal = rng.normal(size=(n_rows, rank)) @ rng.normal(size=(rank, n_features))
    values = signal + noise * rng.normal(size=signal.shape)
    values = values * rng.uniform(0.5, 20, n_features) + rng.uniform(-50, 50, n_features)
    return pd.DataFrame(values, columns=[f"x{i}" for i in range(n_features)])


def assert_columns_match_up_to_sign(actual, expected, atol):
    actual, expected = np.asarray(actual, dtype=float), np.asarray(expected, dtype=float)
    signs = np.sign(np.nansum(actual * expected, axis=0))
    assert_allclose(actual * signs, expected, rtol=0, atol=atol)


def with_holes(frame, share=0.05, seed=1):
    return frame.mask(np.random.default_rng(seed).random(frame.shape) < share)


def fit(data, output, k=None, as_of=None, **settings):
    """A saved fit with no report. `missing__method="em"` stands for missing.method."""
    return pca_tasks.fit(data, k=k, output=output, as_of=as_of, overrides=_overrides(settings))


def score(data, model, output, as_of=None, **settings):
    """A scoring run, with settings as for `fit`."""
    overrides = _overrides(settings)
    return pca_tasks.score(data, model=model, output=output, as_of=as_of, overrides=overrides)


def _overrides(settings):
    dotted = {key.replace("__", "."): value for key, value in settings.items()}
    return {"report.enabled": False} | dotted


def write_parts(frame, folder, n_files, **options):
    """Consecutive rows in Parquet files."""
    folder.mkdir(exist_ok=True)
    for index, rows in enumerate(np.array_split(np.arange(len(frame)), n_files)):
        frame.iloc[rows].to_parquet(folder / f"{index:04d}.parquet", index=False, **options)
    return folder


def exact_pca(frame, scale=True, ddof=1):
    """Eigenvalues, eigenvectors as columns, and scores, from NumPy's SVD."""
    z = np.asarray(frame, dtype=float)
    z = z - z.mean(axis=0)
    z -= z.mean(axis=0)
    if scale:
        z /= z.std(axis=0, ddof=ddof)
    _, singular, vectors = np.linalg.svd(z, full_matrices=False)
    return singular**2 / (len(z) - ddof), vectors.T, z @ vectors.T


def command(*arguments, **options):
    """Run `pca-tasks` as a process of its own."""
    line = [sys.executable, "-m", "pca_tasks", *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, timeout=120, **options)
