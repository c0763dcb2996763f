from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

import pca_tasks
from pca_tasks.errors import InputError
from pca_tasks.sources import table
from pca_tasks.sources.formats.parquet import inspection as parquet
from pca_tasks.sources.formats.parquet import row_groups
from tests.sources.reading import fit, plan, read, refusal, scores, write
from tests.support import low_rank

NAN = np.nan
NUMBER_TYPES = [
    *(pa.int8(), pa.uint8(), pa.int16(), pa.int32(), pa.uint32(), pa.int64(), pa.uint64()),
    *(pa.float16(), pa.float32(), pa.float64()),
    *(pa.decimal32(7, 2), pa.decimal128(25, 2), pa.decimal256(50, 3)),
]
LIST_TYPES = [pa.list_(pa.float32()), pa.large_list(pa.int64()), pa.list_(pa.float64(), 2)]


@pytest.mark.parametrize("stored", [True, False], ids=["parquet", "arrow"])
def test_every_number_type_is_read_with_its_nulls(tmp_path, stored):
    values = pa.array([1.0, None, 100.0])
    columns = {str(kind): values.cast(kind) for kind in NUMBER_TYPES}
    data = pa.table({**columns, "dictionary": values.dictionary_encode()})
    found = read(write(tmp_path / "t.parquet", data) if stored else data)
    assert list(found) == data.column_names
    assert_array_equal(found, np.tile([[1], [NAN], [100]], data.num_columns))


def test_markers_match_as_each_type_stores_them(tmp_path):
    data = {
        "single": pa.array([-999.9, 99999999.0, 1], pa.float32()),
        "double": [float(np.float32(-999.9)), 99999999, 1e8],
        "decimal": [Decimal("-999.90"), Decimal(99999999), Decimal(1)],
        "whole": [99999999, 100000000, -1000],
    }
    found = read(write(tmp_path / "t.parquet", data), missing_values=[-999.9, 99999999])
    assert_array_equal(found.T, [[NAN, NAN, 1], [NAN, NAN, 1e8], [NAN, NAN, 1], [NAN, 1e8, -1000]])


def test_numbers_stored_as_text_are_read_when_named(tmp_path):
    path = write(tmp_path / "t.parquet", {"x": [" 1.5", "NA", "none yet", "2"]})
    assert_array_equal(read(path, features="x", missing_values="none yet").x, [1.5, NAN, NAN, 2])
    assert "row 3, column 'x': expected a number, found 'none yet'" in refusal(path, features="x")


@pytest.mark.parametrize("kind", LIST_TYPES, ids=str)
def test_a_list_column_is_a_block_of_features(tmp_path, kind):
    data = pa.table({"a": [7, 8, 9], "e": pa.array([[1, 2], None, [3, None]], kind), "z": [0] * 3})
    for source in (data, write(tmp_path / "t.parquet", data)):
        found = read(source)
        assert list(found) == ["a", "e[0]", "e[1]", "z"]
        assert_array_equal(found, [[7, 1, 2, 0], [8, NAN, NAN, 0], [9, 3, NAN, 0]])
    assert_array_equal(read(data, features=["e[1]", "a"]), [[2, 7], [NAN, 8], [NAN, 9]])
    assert list(read(data, exclude="e[0]")) == ["a", "e[1]", "z"]


def test_a_tensor_column_is_a_block_of_features(tmp_path):
    values = np.arange(12.0).reshape(4, 3)
    data = {"e": pa.FixedShapeTensorArray.from_numpy_ndarray(values)}
    assert_array_equal(read(write(tmp_path / "t.parquet", data)), values)


@pytest.mark.parametrize("name", ["a", "c"], ids=["first", "last"])
@pytest.mark.parametrize(
    "empty",
    [pa.nulls(2), pa.array([[], []]), pa.array([[], None], pa.list_(pa.float64()))],
    ids=["null", "untyped", "typed"],
)
def test_a_list_column_may_be_empty_in_one_file(tmp_path, name, empty):
    write(tmp_path / "b.parquet", {"e": [[1.0, 2.0]], "x": [3]})
    write(tmp_path / f"{name}.parquet", {"e": empty, "x": [4, 5]})
    found = read(tmp_path).sort_values("x")
    assert_array_equal(found, [[1, 2, 3], [NAN, NAN, 4], [NAN, NAN, 5]])
    write(tmp_path / "d.parquet", {"e": [[1.0, 2.0, 3.0]], "x": [3]})
    assert "d.parquet, column 'e': expected lists of 2 numbers" in refusal(tmp_path)


def test_a_batch_whose_lists_are_all_null_gets_null_scores(tmp_path):
    values = low_rank().to_numpy()
    run = fit(write(tmp_path / "a.parquet", {"e": list(values)}), tmp_path / "fit")
    batch = write(tmp_path / "b.parquet", {"e": pa.nulls(3, pa.list_(pa.float64()))})
    options = {"output": tmp_path / "score", "overrides": {"report.enabled": False}}
    assert pca_tasks.score(batch, model=run, **options).scores.PC1.isna().tolist() == [True] * 3


def test_lists_of_another_length_are_left_out_or_refused_by_row(tmp_path):
    early = write(tmp_path / "a.parquet", {"e": [[1], [1, 2]], "x": [1, 2]})
    assert plan(early).roles.left_out == {"e": "lists of different lengths"}
    late = write(tmp_path / "b.parquet", {"e": [[1, 2]] * 5000 + [[1, 2, 3]]})
    assert "row 5001, column 'e': expected a list of 2 numbers, found 3" in refusal(late)


def test_a_column_named_like_an_element_is_refused():
    assert "'e[0]' is both" in refusal(pa.table({"e": [[1, 2]], "e[0]": [9]}))


def test_nested_columns_do_not_shift_the_others(tmp_path):
    pairs = pa.array([[("k", 1)]] * 2, pa.map_(pa.string(), pa.int8()))
    data = {"s": [{"a": 1, "b": {"c": 2, "d": 3}}] * 2, "x": [4, 5], "m": pairs, "y": [6, 7]}
    found = read(write(tmp_path / "t.parquet", data), features=["y", "x"])
    assert_array_equal(found, [[6, 4], [7, 5]])


@pytest.mark.parametrize("held_bytes", [1 << 30, 0], ids=["in memory", "spooled"])
def test_wide_row_groups_give_the_same_rows(tmp_path, monkeypatch, held_bytes):
    monkeypatch.setattr(row_groups, "HELD_BYTES", held_bytes)
    n = table.block_rows(143) + 900
    values = np.random.default_rng(0).normal(size=(n + 50, 143)).astype(np.float32)
    columns = {f"x{at}": values[:, at] for at in range(140)}
    names = pa.array([f"n{row % 9}" for row in range(len(values))]).dictionary_encode()
    data = {"e": list(values[:, 140:]), "name": names, **columns, "id": range(len(values))}
    path = write(tmp_path / "t.parquet", data, row_group_size=n, use_dictionary=["name"])
    dataset = plan(path, features=["x*", "e"], keep=["id", "name"], filters=[("name", "!=", "n3")])
    blocks = [block for part in dataset.parts for block in part.blocks(carry=True)]
    rows = np.flatnonzero(np.arange(len(values)) % 9 != 3)
    assert_array_equal(np.concatenate([block.values for block in blocks]), values[rows])
    assert_array_equal(np.concatenate([block.carried[0] for block in blocks]), rows)


def test_a_file_is_split_by_row_group_and_errors_count_rows_from_its_top(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "PIECE_BYTES", 2000)
    frame = low_rank()
    path = write(tmp_path / "t.parquet", frame, row_group_size=17)
    assert len(plan(path).parts) > 3
    assert_frame_equal(read(path), frame)
    frame.loc[150, "x2"] = np.inf
    write(path, frame, row_group_size=17)
    assert "row 151, column 'x2': the value is infinite" in refusal(path)


@pytest.mark.parametrize("damage", [lambda b: b[:-20], lambda b: b[:3], lambda b: b"a,b\n1,2\n"])
def test_a_damaged_file_is_named(tmp_path, damage):
    write(tmp_path / "a.parquet", low_rank())
    (tmp_path / "b.parquet").write_bytes(damage((tmp_path / "a.parquet").read_bytes()))
    assert "b.parquet is not a readable Parquet file" in refusal(tmp_path)


@pytest.mark.parametrize("width", [3, 130], ids=["narrow", "wide"])
def test_damaged_pages_with_checksums_are_refused(tmp_path, width):
    path = write(tmp_path / "t.parquet", low_rank(50, width), write_page_checksum=True)
    content = bytearray(path.read_bytes())
    content[pq.read_metadata(path).row_group(0).column(1).dictionary_page_offset + 99] ^= 1
    path.write_bytes(content)
    assert "t.parquet is not a readable Parquet file" in refusal(path)


def test_no_damaged_byte_loses_rows_silently_or_crashes(tmp_path):
    data = {"x": np.arange(12.0), "e": [[1, 2]] * 12, "id": list("abcdefghijkl")}
    path = write(tmp_path / "t.parquet", data, row_group_size=8, store_schema=False)
    whole, refused = path.read_bytes(), 0
    for at in range(0, len(whole), 3):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :])
        try:
            blocks = [block for part in plan(path).parts for block in part.blocks(carry=True)]
        except InputError as error:
            refused += "t.parquet" in str(error)
        else:
            assert sum(len(block.values) for block in blocks) == 12
    assert refused > 50


def test_a_stored_index_is_kept_however_pandas_wrote_it(tmp_path):
    frame = low_rank(9)
    frame.index = pd.Index([10, 12, 14, 7, 99, 8, 3, 2, 1], name="case")
    (tmp_path / "in").mkdir()
    frame[:3].set_axis(pd.RangeIndex(10, 16, 2, name="case")).to_parquet(tmp_path / "in/a.pq")
    frame[3:6].to_parquet(tmp_path / "in/b.pq")
    frame[6:].reset_index().to_parquet(tmp_path / "in/c.pq")
    run = fit(tmp_path / "in", tmp_path / "out")
    assert run.model.features == tuple(frame)
    assert scores(run)["case"].to_pylist() == list(frame.index)
    found = read(tmp_path / "in", features=["x0", "case", "x1"], filters=[("case", ">", 10)])
    assert_array_equal(found, frame.reset_index().query("case > 10")[["x0", "case", "x1"]])


@pytest.mark.parametrize("kind", [pa.float32(), pa.float64()])
@pytest.mark.parametrize("start", [0, 3, 8, 13])
def test_a_slice_keeps_its_own_nulls(kind, start):
    cells = [None if row % 5 == 0 else row for row in range(40)]
    found = read(pa.table({"x": pa.array(cells, kind)}).slice(start, 20))
    assert_array_equal(found["x"], np.array(cells[start : start + 20], dtype=float))


@given(
    group_rows=st.integers(1, 90),
    batch_rows=st.integers(1, 70),
    verbatim=st.lists(st.sampled_from([0, 4, 5, 6]), unique=True),
    numbers=st.lists(st.sampled_from([0, 1, 2, 3, 6]), unique=True),
    method=st.sampled_from(row_groups._Method),
)
@example(group_rows=7, batch_rows=10, verbatim=[6], numbers=[0], method=row_groups._Method.HOLD)
@example(group_rows=7, batch_rows=10, verbatim=[], numbers=[6], method=row_groups._Method.SPOOL)
def test_columns_stay_in_step_however_they_are_read(
    tmp_path_factory, group_rows, batch_rows, verbatim, numbers, method
):
    frame = low_rank(80, 3).astype({"x1": "float32"}).assign(whole=np.arange(80, dtype="int16"))
    frame["text"] = [f"{row}" * row for row in range(80)]
    frame["kind"] = pd.Categorical(frame["whole"].astype(str).str[-1])
    frame.index = pd.RangeIndex(100, 260, 2, name="case")
    frame.to_parquet(path := tmp_path_factory.mktemp("data") / "t.pq", row_group_size=group_rows)
    (part,) = plan(path).parts
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(row_groups, "block_rows", lambda _: batch_rows)
        patch.setattr(row_groups, "BATCH_BYTES", 900)
        patch.setattr(row_groups.RowGroups, "method", lambda *_: method)
        if not numbers and method is not row_groups._Method.STREAM:
            numbers = [0]
        batches = list(part.piece.read(table.Request(tuple(numbers), tuple(verbatim))))
    expected = frame.assign(case=frame.index)
    assert_array_equal(np.concatenate([b.numbers for b in batches]), expected.iloc[:, numbers])
    assert all(len(array) == len(b.numbers) for b in batches for array in b.verbatim)
    for place, at in enumerate(verbatim):
        cells = [cell for batch in batches for cell in batch.verbatim[place].to_pylist()]
        assert cells == expected.iloc[:, at].tolist()
