"""`dask.dataframe` with a one-pass covariance."""

from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.base import compute
from dask.delayed import delayed

from benchmarks.peers.job import answer, asked

job = asked()
frame = dd.read_csv(job.path) if job.csv else dd.read_parquet(job.path)
features = frame.columns.drop("id")


def moments(part: pd.DataFrame) -> tuple[int, Any, Any]:
    x = part[features].to_numpy()
    centre = x.mean(axis=0)
    x = x - centre
    return len(x), centre, x.T @ x


parts = compute(*map(delayed(moments), frame.to_delayed()))
counts, means, scatters = map(np.array, zip(*parts, strict=True))
mean = counts @ means / counts.sum()
covariance = (scatters.sum(axis=0) + (means - mean).T * counts @ (means - mean)) / (
    counts.sum() - 1
)
std = np.sqrt(covariance.diagonal())
eigenvalues, vectors = np.linalg.eigh(covariance / np.outer(std, std))
weights = vectors[:, ::-1][:, : job.k] / std[:, None]


def project(part: pd.DataFrame) -> pd.DataFrame:
    scores = pd.DataFrame((part[features].to_numpy() - mean) @ weights, part.index, job.components)
    scores.insert(0, "id", part["id"])
    return scores


frame.map_partitions(project).to_parquet(job.scores, write_index=False)
answer(eigenvalues[::-1][: job.k])
