"""scikit-learn's `IncrementalPCA` on pyarrow batches, for the three named workloads."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from sklearn.decomposition import IncrementalPCA
from sklearn.preprocessing import StandardScaler

from benchmarks.peers.job import answer_scaled_by_n, asked

job = asked()


def record_batches() -> Iterator[pa.RecordBatch]:
    if job.csv:
        yield from pyarrow.csv.open_csv(job.path, pyarrow.csv.ReadOptions(block_size=2**24))
    else:
        for path in sorted(Path(job.path).iterdir()):
            yield from pq.ParquetFile(path).iter_batches()


def batches() -> Iterator[tuple[pa.Array, Any]]:
    for batch in record_batches():
        yield batch["id"], batch.drop_columns("id").to_tensor(row_major=False).to_numpy()


scaler, pca = StandardScaler(), IncrementalPCA(job.k)
for _, x in batches():
    scaler.partial_fit(x)
for _, x in batches():
    pca.partial_fit(scaler.transform(x))

schema = pa.schema({"id": pa.int64()} | dict.fromkeys(job.components, pa.float64()))
with pq.ParquetWriter(job.scores, schema) as writer:
    for ids, x in batches():
        writer.write_table(pa.table([ids, *pca.transform(scaler.transform(x)).T], schema=schema))
answer_scaled_by_n(pca.explained_variance_, int(pca.n_samples_seen_))
