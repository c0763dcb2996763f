"""pandas and a loop of scikit-learn over the groups, in memory."""

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.peers.job import answer_scaled_by_n, asked

job = asked()
frame = pd.read_parquet(job.path)
ids, units = frame.pop("id"), frame.pop("unit")
scores, fits = np.empty((len(frame), job.k)), []
for _, rows in frame.groupby(units):
    pca = PCA(job.k, svd_solver=job.solver)
    scores[rows.index] = make_pipeline(StandardScaler(), pca).fit_transform(rows)
    fits.append((pca.explained_variance_, len(rows)))
table = pd.DataFrame(scores, columns=job.components, copy=False).assign(id=ids, unit=units)
table.to_parquet(job.scores, index=False)
answer_scaled_by_n(*fits[0])
