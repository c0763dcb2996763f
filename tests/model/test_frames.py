"""Fitting and scoring frames in memory."""

import threading

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal, assert_index_equal

from pca_tasks import fit_model
from pca_tasks.errors import InputError
from pca_tasks.sources.arrow import dask_meta
from tests.support import assert_columns_match_up_to_sign, exact_pca, fit, low_rank

FRAME = low_rank(60, 4)
INDEXES = {
    "range": pd.RangeIndex(60),
    "numbers": pd.Index(np.arange(60)[::-1] // 2, name="case"),
    "times": pd.date_range("2026-01-01", periods=60, tz="Europe/Paris", name="at"),
}
either_kind = pytest.mark.parametrize("kind", ["pandas", "dask"])


@pytest.fixture(scope="module")
def model():
    return fit_model(FRAME, 2)


def as_kind(frame, kind):
    return dd.from_pandas(frame, npartitions=3, sort=False) if kind == "dask" else frame


def computed(frame):
    return dask.compute(frame)[0]


@either_kind
@pytest.mark.parametrize("index", INDEXES)
def test_scores_and_rebuilt_rows_keep_the_kind_and_the_index(kind, index, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = FRAME.set_axis(INDEXES[index])
    data = as_kind(frame, kind)
    model = fit_model(data, 2)
    scores = model.transform(data)
    rebuilt = model.inverse_transform(scores)
    assert type(scores) is type(rebuilt) is type(data)
    assert (list(scores.columns), list(rebuilt.columns)) == (["PC1", "PC2"], list(frame))
    for result in (scores, rebuilt):
        assert_index_equal(computed(result).index, frame.index, exact="equiv")
    _, vectors, expected = exact_pca(frame)
    assert_columns_match_up_to_sign(computed(scores), expected[:, :2], atol=1e-10)
    nearest = expected[:, :2] @ vectors[:, :2].T * frame.std().to_numpy() + frame.mean().to_numpy()
    assert_allclose(computed(rebuilt), nearest, rtol=0, atol=1e-10)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("scale", [True, False])
@pytest.mark.parametrize("whiten", [True, False])
@pytest.mark.parametrize("rotate", [None, "varimax"])
def test_all_components_give_the_rows_back(scale, whiten, rotate):
    model = fit_model(FRAME, 4, scale=scale, whiten=whiten, rotate=rotate)
    scores = model.transform(FRAME).iloc[:, ::-1].assign(note="x")
    assert_allclose(model.inverse_transform(scores), FRAME, rtol=0, atol=1e-10)


@either_kind
@pytest.mark.parametrize(
    "change",
    [
        lambda frame: frame.iloc[:, ::-1],
        lambda frame: frame.assign(note="x", other=np.inf)[["note", "other", *frame]],
        lambda frame: frame.rename(columns={"x0": " X0 "}),
        lambda frame: frame.astype({"x1": "Float64", "x2": "float64[pyarrow]"}),
        lambda frame: frame.set_index("x3"),
    ],
    ids=["order", "extra", "spelling", "types", "index"],
)
def test_features_match_by_name(model, kind, change):
    found = computed(model.transform(as_kind(change(FRAME), kind)))
    assert_allclose(found, model.transform(FRAME), rtol=0, atol=1e-12)


@either_kind
def test_a_missing_feature_is_named_at_once(model, kind):
    with pytest.raises(InputError, match=r"lacks 'x1'.*Did you mean 'x_1'"):
        model.transform(as_kind(FRAME.rename(columns={"x1": "x_1"}), kind))
    with pytest.raises(InputError, match="lacks 'PC2'"):
        model.inverse_transform(as_kind(model.transform(FRAME)[["PC1"]], kind))


def test_a_dask_frame_is_scored_only_on_demand(model):
    calls = []

    def part():
        calls.append(1)
        return FRAME

    scores = model.transform(dd.from_delayed([dask.delayed(part)()], meta=FRAME[:0]))
    assert not calls
    assert_frame_equal(scores.compute(), model.transform(FRAME))


@pytest.mark.parametrize("rows", [slice(0), slice(7, 8)], ids=["none", "one"])
def test_a_row_scores_alone_as_it_does_in_a_batch(model, rows):
    frame = FRAME.set_axis(pd.MultiIndex.from_product([list("abc"), range(20)]))
    assert_frame_equal(model.transform(frame[rows]), model.transform(frame)[rows], rtol=1e-12)


@either_kind
@pytest.mark.parametrize("method", ["drop", "mean", "error"])
def test_holes_and_markers_follow_the_model(kind, method):
    model = fit_model(FRAME, 2, missing=method, overrides={"input.missing_values": [-200]})
    holed, filled = FRAME.copy(), FRAME.copy()
    holed.loc[[1, 2], "x1"] = [np.nan, -200]
    filled.loc[[1, 2], "x1"] = FRAME.x1.mean() if method == "mean" else np.nan
    if method == "error":
        with pytest.raises(InputError, match="row 2, column 'x1': the value is missing"):
            computed(model.transform(as_kind(holed, kind)))
        return
    expected = ((filled - FRAME.mean()) / FRAME.std()).to_numpy() @ model.components.T
    assert_allclose(computed(model.transform(as_kind(holed, kind))), expected, rtol=0, atol=1e-12)
    assert holed.x1[2] == -200


@pytest.mark.parametrize(("cell", "message"), [(np.inf, "infinite"), ("oops", "found 'oops'")])
def test_a_bad_cell_is_named(model, cell, message):
    with pytest.raises(InputError, match=f"row 60, column 'x2': .*{message}"):
        model.transform(FRAME.assign(x2=[*FRAME.x2[:-1], cell]))


def test_arrays_and_list_columns_score_as_plain_columns_do(model):
    expected, values = model.transform(FRAME).to_numpy(), FRAME.to_numpy()
    for data in (values, pd.DataFrame({"embedding": list(values)})):
        assert_allclose(fit_model(data, 2).transform(data), expected, rtol=0, atol=1e-10)
    assert_array_equal(model.transform(values), expected)
    with pytest.raises(InputError, match=r"array of 4 columns, found shape \(60, 3\)"):
        model.transform(values[:, :3])


def test_signs_can_follow_a_run(tmp_path):
    run = fit(FRAME, tmp_path, 2)
    run.model.components[:] *= -1
    assert_allclose(fit_model(FRAME, 2, align=run).components, run.model.components, atol=1e-12)


@pytest.mark.parametrize("shape", [(), (4, 3, 2)])
def test_an_array_that_is_no_table_is_refused(shape):
    with pytest.raises(InputError, match="rows and columns, found shape"):
        fit_model(np.ones(shape))


def test_lazy_frames_made_at_once_leave_dasks_settings_alone():
    schema, before = pa.schema([("x", pa.int64())]), dask.config.get("dataframe.convert-string")
    entered, first_left = threading.Event(), threading.Event()

    def second():
        with dask_meta(schema):
            entered.set()
            first_left.wait()

    thread = threading.Thread(target=second)
    with dask_meta(schema):
        thread.start()
        entered.wait(0.2)  # its chance to overlap
    first_left.set()
    thread.join()
    assert dask.config.get("dataframe.convert-string") == before


def test_a_vector_of_scores_gives_the_rows_back(tmp_path):
    rows = low_rank()
    run = fit(rows, tmp_path, len(rows.columns), project__vector="v")
    assert_allclose(run.model.inverse_transform(run.scores), rows, atol=1e-9)
    assert_allclose(run.model.inverse_transform(run.model.transform(rows)), rows, atol=1e-9)


def test_a_series_is_refused_as_no_table(model):
    with pytest.raises(InputError, match=r"Expected a pandas or Dask frame.*found Series"):
        model.transform(low_rank().iloc[0])


def test_scores_do_not_share_their_column_names():
    frame = low_rank(30, 3)
    model = fit_model(frame, 2)
    model.transform(frame).columns.name = "mine"
    assert model.transform(frame).columns.name is None


def test_an_array_is_scored_whole_though_the_fit_left_columns_out():
    values = low_rank(30, 3).to_numpy()
    whole = np.column_stack([np.arange(30), values[:, 0], np.ones(30), values[:, 1:]])
    model, expected = fit_model(whole, 2), fit_model(values, 2).transform(values)
    assert_allclose(model.transform(whole), expected, atol=1e-12)
    assert_allclose(model.transform(values), expected, atol=1e-12)
