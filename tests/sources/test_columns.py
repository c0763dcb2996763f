"""Which columns are features, and how kept ones come out, in every form of input."""

import uuid
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.sources.reading import FORMS, as_form, fit, plan, read, refusal, scores, write
from tests.support import low_rank

BIG = 2**53 + 1


@pytest.fixture
def frame():
    extra = {
        "ID": range(20),
        "user_Id": range(20),
        "code": [f"c{row:02}" for row in range(20)],
        "day": pd.date_range("2026-01-01", periods=20),
        "flag": [True, False] * 10,
        "valid": range(20),
    }
    return low_rank(20, 3).assign(**extra)


@pytest.mark.parametrize("form", FORMS)
def test_default_features_and_the_reasons_for_the_rest(tmp_path, frame, form):
    data = as_form(frame, form, tmp_path)
    roles = plan(data).roles
    assert roles.keep == ("ID", "user_Id")
    assert roles.left_out == {
        "ID": "an identifier",
        "user_Id": "an identifier",
        "code": "text",
        "day": "dates or times",
        "flag": "booleans",
    }
    assert_array_equal(read(data), frame[["x0", "x1", "x2", "valid"]])


@pytest.mark.parametrize("form", FORMS)
def test_names_and_patterns_choose_the_features(tmp_path, frame, form):
    data = as_form(frame.assign(**{"x?": frame.valid * 2}), form, tmp_path)
    assert_array_equal(read(data, features=["X2", "id", "flag"]), frame[["x2", "ID", "flag"]] * 1)
    assert plan(data, features="x?").features == ("x?",)
    assert plan(data, features="*", exclude="x[01]").features == ("x2", "valid", "x?")
    assert plan(data, supplementary="x0", weights="valid").features == ("x1", "x2", "x?")
    assert "Did you mean 'valid'?" in refusal(data, features="vaild")
    assert "column 'code'" in refusal(data, features="code")
    assert "column 'day'" in refusal(data, features="day")
    assert "no numeric column" in refusal(data, exclude="*")


@pytest.mark.parametrize("form", ["parquet", "pandas", "dask", "arrow"])
@pytest.mark.parametrize("index", [pd.RangeIndex(5, 45, 2), pd.Index(np.arange(20) ** 2)])
def test_a_named_index_is_kept_and_is_no_feature(tmp_path, form, index):
    frame = low_rank(20, 3).set_axis(index.rename("case"))
    run = fit(as_form(frame, form, tmp_path), tmp_path / "out")
    assert run.model.features == ("x0", "x1", "x2")
    assert run.scores.case.tolist() == list(index)


@pytest.mark.parametrize("form", FORMS)
def test_scores_follow_the_rows_that_pass_with_their_kept_columns(tmp_path, form):
    frame = low_rank(30, 3).assign(id=[f"{row:03}" for row in range(30)])
    frame["big_id"] = pd.array([BIG, None] * 15, "Int64")
    frame.loc[4, "x1"] = np.nan
    run = fit(as_form(frame, form, tmp_path), tmp_path / "out", filters=[("id", "!=", "002")])
    found, frame = scores(run), frame.drop(2)
    assert found["id"].to_pylist() == frame.id.tolist()
    assert found["big_id"].cast(pa.int64()).to_pylist() == pa.array(frame.big_id).to_pylist()
    z = (frame.iloc[:, :3] - frame.iloc[:, :3].dropna().mean()) / frame.iloc[:, :3].dropna().std()
    axis = np.linalg.svd(z.dropna())[2][0]
    assert_allclose(np.abs(found["PC1"]), np.abs(z.to_numpy() @ axis), atol=1e-10)


def unusual_columns(n_rows):
    def cycle(values, kind=None):
        return pa.array([*values, None] * (n_rows // (len(values) + 1)), kind)

    return {
        "big": cycle([BIG, -BIG]),
        "unsigned": cycle([2**64 - 1, 0], pa.uint64()),
        "half": cycle([1.5, 2.0]).cast(pa.float16()),
        "zoned": cycle([1_700_000_000_123_456_789, 5], pa.timestamp("ns", "Asia/Kolkata")),
        "day": cycle([date(1, 1, 1), date(9999, 12, 31)]),
        "time": cycle([time(1, 2, 3), time(0)]),
        "span": cycle([timedelta(1), timedelta(0)]),
        "money": cycle([Decimal("1.10"), Decimal("12345678901234567890.12")]),
        "bytes": cycle([b"\xff\0", b""]),
        "view": cycle(["007", "a long text that is not inlined"], pa.string_view()),
        "large": cycle([" a ", ""], pa.large_string()),
        "category": pa.array([f"c{row // 100}" for row in range(n_rows)]).dictionary_encode(),
        "uuid": cycle([uuid.UUID(int=1).bytes, uuid.UUID(int=2).bytes], pa.uuid()),
        "tags": cycle([["a", None], []]),
        "record": cycle([{"a": 1, "b": "x"}, {"a": None, "b": None}]),
        "map": cycle([[("k", 1)], []], pa.map_(pa.string(), pa.int8())),
        "nothing": pa.nulls(n_rows),
    }


@pytest.mark.parametrize("stored", [True, False], ids=["parquet", "arrow"])
def test_kept_columns_of_any_type_come_out_as_they_went_in(tmp_path, stored):
    n = 9000
    kept = unusual_columns(n)
    data = pa.table({**dict(low_rank(n, 70).items()), **kept, "row": range(n)})
    if stored:
        # Short row groups take the path through the spill.
        write(tmp_path / "t.parquet", data, row_group_size=3000)
    source = tmp_path / "t.parquet" if stored else data
    run = fit(source, tmp_path / "out", features="x*", keep=list(kept), filters=[("row", ">", 0)])
    found = scores(run)
    for name, array in kept.items():
        assert found[name].type == array.type, name
        assert found[name].to_pylist() == array[1:].to_pylist(), name


def test_spilled_blocks_may_each_have_their_own_dictionary(tmp_path):
    with pq.ParquetWriter(tmp_path / "t.parquet", _with_category("a").schema) as writer:
        for name in "ab":
            writer.write_table(_with_category(name))
    found = scores(fit(tmp_path / "t.parquet", tmp_path / "out", keep="category"))
    assert found["category"].to_pylist() == ["a"] * 5 + ["b"] * 5


def _with_category(name):
    return pa.table(low_rank(5, 130).assign(category=pd.Categorical([name] * 5)))


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (pa.array([1], pa.int8()), [BIG], [1, BIG]),
        ([BIG], [2.0], [BIG, 2]),
        ([None], ["007"], [None, "007"]),
        ([7], ["007"], ["7", "007"]),
        (pa.array(["a"]).dictionary_encode(), pa.array(["b"], pa.large_string()), ["a", "b"]),
        (pa.array(["a"], pa.string_view()), ["b"], ["a", "b"]),
        (
            pa.array([1000], pa.timestamp("ms")),
            pa.array([1], pa.timestamp("us")),
            [datetime(1970, 1, 1, 0, 0, 1), datetime(1970, 1, 1, 0, 0, 0, 1)],
        ),
    ],
)
def test_a_kept_column_gets_one_type_that_loses_nothing(tmp_path, first, second, expected):
    write(tmp_path / "in/a.parquet", {"x": [1], "id": first})
    write(tmp_path / "in/b.parquet", {"x": [2], "id": second})
    assert scores(fit(tmp_path / "in", tmp_path / "out"))["id"].to_pylist() == expected


def test_pandas_types_are_read_or_kept(tmp_path):
    numbers = {
        "nullable": pd.array([1, None, 3], "Int16"),
        "arrow": pd.array([1, None, 3], "float32[pyarrow]"),
        "sparse": pd.arrays.SparseArray([1, np.nan, 3]),
        "category": pd.Categorical([1, None, 3]),
        "objects": np.array([1, None, 3.0], object),
        "decimals": [Decimal(1), None, Decimal("3.0")],
        "marked": np.array([1, "unknown", 3], object),
    }
    kept = {
        "period": pd.period_range("2026-01", periods=3, freq="M"),
        "interval": pd.interval_range(0, 3),
        "zoned": pd.date_range("2026-01-01", periods=3, tz="Europe/Paris"),
        "binned": pd.cut([1, 2, 3], 2),
    }
    frame = pd.DataFrame(numbers | kept | {"complex": [1j, 2, 3]})
    for name in numbers:
        assert_array_equal(
            read(frame, features=name, missing_values="unknown"), [[1], [np.nan], [3]]
        )
    assert list(read(frame, missing_values="unknown")) == list(numbers)
    assert "row 2, column 'marked': expected a number, found 'unknown'" in refusal(frame)
    found = fit(frame, tmp_path, keep=list(kept), missing_values="unknown").scores
    for name, values in kept.items():
        assert found[name].astype(str).tolist() == list(map(str, values))


def test_an_object_column_is_not_typed_by_its_first_rows(tmp_path):
    frame = low_rank(2000, 2).assign(id=np.array([*range(1999), "007"], object))
    assert scores(fit(frame, tmp_path / "pandas"))["id"].to_pylist()[-2:] == ["1998", "007"]
    with dask.config.set({"dataframe.convert-string": False}):
        lazy = dd.from_pandas(frame, chunksize=1999)
        with pytest.raises(ValueError, match="column 'id'"):
            fit(lazy, tmp_path / "dask")


def test_dask_partitions_may_be_empty_or_out_of_order(tmp_path):
    frame = pd.DataFrame({"x": [1.0, 2], "y": [3.0, 4], "e": [[5, 6], [7, 8]]})
    parts = [frame[:0], frame[:1], frame[1:].iloc[:, ::-1]]
    with dask.config.set({"dataframe.convert-string": False}):
        lazy = dd.from_delayed(list(map(dask.delayed, parts)), frame[:0], verify_meta=False)
        assert_array_equal(read(lazy), [[1, 3, 5, 6], [2, 4, 7, 8]])
        assert_array_equal(fit(lazy, tmp_path).model.mean, [1.5, 3.5, 6, 7])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (pd.Series([1.0, 2.0]), "found Series"),
        ({1, 2}, "found set"),
        (pd.DataFrame({"x": []}), "has no rows"),
        (pd.DataFrame({("a", "b"): [1]}), "several levels"),
    ],
)
def test_what_is_not_a_table_is_refused(data, message):
    assert message in refusal(data)


@pytest.mark.parametrize(("weight", "found"), [(-1, "-1"), (None, "no value")])
def test_a_bad_weight_is_refused_by_row(weight, found):
    message = refusal(pa.table({"x": [1, 2], "w": [1, weight]}), weights="w")
    assert f"row 2, column 'w': a weight must be zero or more, found {found}" in message


@pytest.mark.parametrize("indexed", ["a", "b"])
def test_an_index_in_any_file_is_an_identifier(tmp_path, indexed):
    frame = low_rank(20, 2).assign(t=np.arange(20) ** 2)
    for name in "ab":
        (frame.set_index("t") if name == indexed else frame).to_parquet(tmp_path / name)
    assert plan(tmp_path).roles.left_out == {"t": "an identifier"}


@pytest.mark.parametrize("rewrites", [0, 1])
def test_every_level_of_an_unnamed_index_is_an_identifier(tmp_path, rewrites):
    path = tmp_path / "t.csv"
    low_rank(20, 2).set_axis(pd.MultiIndex.from_product([range(4), range(5)])).to_csv(path)
    for _ in range(rewrites):
        pd.read_csv(path).to_csv(path)
    assert plan(path).features == ("x0", "x1")


DAYS = pd.date_range("2027-01-01", periods=20)


@pytest.mark.parametrize("index", [DAYS, DAYS.strftime("r%d"), pd.Index(DAYS.date)])
@pytest.mark.parametrize("name", [None, "day"])
def test_a_dask_frame_keeps_an_index_of_labels(tmp_path, index, name):
    frame = low_rank(20, 3).set_axis(index.rename(name))
    with dask.config.set({"dataframe.convert-string": False}):
        run = fit(as_form(frame, "dask", tmp_path), tmp_path / "out")
    assert run.scores[name or "index"].tolist() == list(index)


@pytest.mark.parametrize("folder", ["run [v2]", "day=5", "a*b"])
def test_lazy_scores_equal_the_scores_wherever_they_are(tmp_path, folder):
    kept = {
        "id": pd.array([BIG, None] * 10, "Int64"),
        "on": DAYS.date,
        "kind": pd.Categorical(["a", "b"] * 10),
    }
    run = fit(low_rank(20, 3).assign(**kept), tmp_path / folder / "out", keep=list(kept))
    lazy = run.lazy_scores()
    pd.testing.assert_frame_equal(lazy.compute(), run.scores)
    assert lazy.id.compute().iloc[0] == BIG
    assert not lazy.kind.cat.known


def test_long_doubles_are_read_as_float64(tmp_path):
    frame = low_rank(20, 3)
    run = fit(frame.astype(np.longdouble), tmp_path, keep="x0")
    assert_array_equal(run.scores.x0, frame.x0)
    assert_array_equal(read(frame.astype(np.longdouble)), frame)
