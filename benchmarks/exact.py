"""Eigenvalues by LAPACK, to judge the iterative solvers by."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.linalg


def exact_eigenvalues(files: list[Path], k: int) -> list[float]:
    """The correlation matrix's leading eigenvalues. The first call holds the table in memory."""
    folder = files[0].parent
    saved = folder.with_name(f"{folder.name}-exact-{k}.json")
    if not saved.exists():
        z = pd.read_parquet(folder).drop(columns="id").to_numpy(copy=True)
        z -= z.mean(axis=0)
        z /= np.sqrt(np.einsum("ij,ij->j", z, z))
        products = z @ z.T if len(z) < z.shape[1] else z.T @ z
        size = len(products)
        leading = scipy.linalg.eigvalsh(products, subset_by_index=(size - k, size - 1))
        saved.write_text(json.dumps(leading[::-1].tolist()))
    return [float(value) for value in json.loads(saved.read_text())]
