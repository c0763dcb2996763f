"""dask-ml, for the three named workloads."""

import dask.dataframe as dd
from dask_ml.decomposition import PCA
from dask_ml.preprocessing import StandardScaler

from benchmarks.peers.job import answer_scaled_by_n, asked

job = asked()
frame = dd.read_csv(job.path) if job.csv else dd.read_parquet(job.path)
x = frame.drop(columns="id").to_dask_array(lengths=True)
z = StandardScaler().fit_transform(x)
pca = PCA(job.k, svd_solver="full").fit(z)

if job.csv:  # each partition's index starts again at zero, so rows cannot be aligned on it
    ids, index = dd.from_dask_array(frame["id"].to_dask_array(lengths=x.chunks[0])), None
else:
    ids, index = frame["id"], frame.index
scores = dd.from_dask_array(pca.transform(z), columns=job.components, index=index)
scores.assign(id=ids).to_parquet(job.scores, write_index=False)
answer_scaled_by_n(pca.explained_variance_, len(x))
