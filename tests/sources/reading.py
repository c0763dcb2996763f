"""Writing small inputs in each form, and reading them back as the stages do."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pca_tasks.config import ReadConfig
from pca_tasks.errors import InputError
from pca_tasks.stages import ingest
from tests import support

FORMS = ["parquet", "csv", "pandas", "dask", "arrow"]


def as_form(frame, form, folder):
    if form == "parquet":
        frame.to_parquet(folder / "t.parquet", row_group_size=7)
    elif form == "csv":
        frame.to_csv(folder / "t.csv", index=frame.index.name is not None)
    elif form == "dask":
        return dd.from_pandas(frame, npartitions=3, sort=False)
    else:
        return pa.Table.from_pandas(frame) if form == "arrow" else frame
    return folder / f"t.{form}"


def write(path, data, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(data), path, **options)
    return path


def plan(data, as_of=None, **settings):
    return ingest(data, ReadConfig(**settings), as_of=as_of)


def read(data, as_of=None, **settings):
    """The features of the rows that pass, as a frame."""
    dataset = plan(data, as_of, **settings)
    blocks = [block.values for part in dataset.parts for block in part.blocks()]
    values = np.concatenate([np.empty((0, len(dataset.features))), *blocks])
    return pd.DataFrame(values, columns=list(dataset.features))


def refusal(data, **settings):
    with pytest.raises(InputError) as caught:
        read(data, **settings)
    return str(caught.value)


def fit(data, output, **settings):
    return support.fit(data, output, 1, **{f"input.{k}": value for k, value in settings.items()})


def scores(run):
    """The saved scores. Joining the parts fails unless they have one schema."""
    return pa.concat_tables(map(pq.read_table, run.parts("scores")))
