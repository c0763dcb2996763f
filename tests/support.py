"""Reference cases, made-up tables and comparisons that many tests share."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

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
