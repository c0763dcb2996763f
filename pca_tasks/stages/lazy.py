"""Scores as a lazy Dask frame."""

from dataclasses import replace
from functools import partial

import dask.dataframe as dd
import pyarrow as pa
from dask.delayed import delayed

from pca_tasks.compute.passes import Pass, pending, read
from pca_tasks.compute.rows import Rows
from pca_tasks.sources.arrow import dask_meta, to_pandas
from pca_tasks.sources.dataset import Dataset
from pca_tasks.sources.formats.frames import Frame
from pca_tasks.stages.scorer import Scorer


def lazy_scores(dataset: Dataset, scorer: Scorer) -> Frame:
    # Any spill is gone by the time that the frame is computed.
    parts = [replace(part, spill=None) for part in dataset.parts]
    partitions = [
        delayed(read(partial(_scores, scorer), task), pure=False)(*pending(task))
        for task in Pass(dataset, "scores", 1).split(parts)
    ]
    with dask_meta(scorer.scores_schema) as meta:
        return dd.from_delayed(partitions, meta, verify_meta=False)


def _scores(scorer: Scorer, rows: Rows) -> Frame:
    tables = [scorer.scores_table(scorer.score(block)) for block, _ in rows.blocks(carry=True)]
    return to_pandas(pa.concat_tables(tables or [scorer.scores_schema.empty_table()]), is_part=True)
