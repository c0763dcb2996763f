"""pandas and scikit-learn, in memory."""

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.peers.job import answer_scaled_by_n, asked

job = asked()
if job.csv:
    parts = (pd.read_csv(file, usecols=job.columns, engine="pyarrow") for file in job.files)
    frame = pd.concat(parts, ignore_index=True)
else:
    frame = pd.read_parquet(job.path, columns=job.columns)
ids = frame.pop("id")
x = np.stack(frame["embedding"].to_numpy()) if job.embedding else frame.select_dtypes("number")

pca = PCA(job.k, svd_solver=job.solver, random_state=0)
pipeline = make_pipeline(StandardScaler(), pca)
if job.scores:
    scores = pd.DataFrame(pipeline.fit_transform(x), columns=job.components)
    scores.insert(0, "id", ids)
    scores.to_parquet(job.scores, index=False)
else:
    pipeline.fit(x)
answer_scaled_by_n(pca.explained_variance_, len(x))
