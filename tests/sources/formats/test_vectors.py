from datetime import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

from tests.sources.reading import fit, plan, read, refusal, scores, write

# Written by PySpark 4.3 with its default settings: dense, sparse, null, all zero, dense.
SPARK = Path(__file__).with_name("from_spark.parquet")
ROWS = [[1.5, 2, 3, 4], [0, 5, 0, -1], [np.nan] * 4, [0, 0, 0, 0], [0, 7, 1, 2]]
VECTOR = pq.read_schema(SPARK).field("features").type


def sparse(size, indices, values):
    return {"type": 0, "size": size, "indices": indices, "values": values}


@pytest.mark.parametrize("load", [str, pq.read_table, pd.read_parquet])
def test_spark_vectors_are_a_block_of_features(load):
    found = read(load(SPARK))
    assert list(found) == [f"features[{at}]" for at in range(4)]
    assert_array_equal(found, ROWS)


@pytest.mark.parametrize("rows", [[0, 4], [1], [3], [2, 3], [2, 4]], ids=str)
def test_any_mix_of_vectors_is_read(rows):
    table = pq.read_table(SPARK, columns=["features"]).take([0, *rows])[1:]
    for data in (table, table.to_pandas()):
        assert_array_equal(read(data), np.array(ROWS)[rows])


def test_what_spark_wrote_is_fitted(tmp_path):
    saved = scores(fit(SPARK, tmp_path, keep="valid_to"))
    assert saved["valid_to"][0].as_py() == datetime(9999, 12, 31)
    assert saved["PC1"].is_null().to_pylist() == [False, False, True, False, False]


@pytest.mark.parametrize(
    ("last", "message"),
    [
        (sparse(3, [0], [1]), "expected a list of 2 numbers, found 3"),
        (sparse(2, [2], [1]), "the vector's indices do not fit"),
        (sparse(2, [-1], [1]), "the vector's indices do not fit"),
        (sparse(2, [0], [1, 2]), "the vector's indices do not fit"),
    ],
)
def test_a_wrong_vector_is_refused_by_row(tmp_path, last, message):
    vectors = pa.array([sparse(2, [1], [5])] * 2000 + [last], VECTOR)
    assert f"row 2001, column 'v': {message}" in refusal(write(tmp_path / "t.pq", {"v": vectors}))


def test_another_struct_is_no_vector():
    other = {"type": "a", "size": 1, "indices": [0], "values": [1.0]}
    assert plan(pa.table({"x": [1], "s": [other]})).roles.left_out == {"s": "not numbers"}
