"""Polars and NumPy by hand, in memory, with no checks."""

import numpy as np
import polars as pl

from benchmarks.peers.job import answer, asked

job = asked()
if job.csv:
    frame = pl.scan_csv(job.files).select(job.columns or pl.all()).collect()
else:
    frame = pl.read_parquet(job.path, columns=job.columns)
ids = frame["id"]
if job.embedding:
    lists = frame["embedding"]
    x = lists.list.to_array(len(lists[0])).to_numpy(writable=True)
else:
    x = frame.drop("id").select(pl.selectors.numeric()).to_numpy(writable=True)
del frame

x -= x.mean(axis=0, dtype=np.float64).astype(x.dtype)
covariance = x.T @ x / (len(x) - 1)
std = np.sqrt(covariance.diagonal())
eigenvalues, vectors = np.linalg.eigh(covariance / np.outer(std, std))
if job.scores:
    scores = x @ (vectors[:, ::-1][:, : job.k] / std[:, None])
    pl.DataFrame(scores, job.components, orient="row").insert_column(0, ids).write_parquet(
        job.scores
    )
answer(eigenvalues[::-1][: job.k])
