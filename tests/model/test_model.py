"""What a model holds, and what it gives for rows in memory."""

import copy
import json
import pickle
from base64 import b64decode

import dask.dataframe as dd
import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import pca_tasks
from pca_tasks import ConfigError, InputError, Model, fit_model
from pca_tasks.model import stored_arrays
from tests.support import exact_pca, fit, low_rank

TABLE = low_rank(500)
BATCH = low_rank(500)[:120] + np.random.default_rng(1).normal(size=(120, 6))
BATCH.iloc[3, 2], BATCH.iloc[5, 1] = np.nan, 400


@pytest.mark.parametrize("group_by", [None, "unit"])
def test_a_pickled_model_holds_no_training_row(group_by):
    frame = low_rank(20_000)
    model = fit_model(frame.assign(unit="a"), 2, group_by=group_by)
    model.transform(frame.assign(unit="a")[:5])
    content = pickle.dumps(model)
    assert len(content) < 20_000
    middle = frame["x0"].sort_values()[1000:-1000:10]
    assert not any(value.tobytes() in content for value in middle.to_numpy())
    rows = BATCH.assign(unit="a")
    for again in (pickle.loads(content), copy.deepcopy(model)):
        assert again.transform(rows, diagnostics=True).equals(model.transform(rows, True))


@pytest.mark.parametrize("rotate", [None, "varimax"])
def test_aligning_leaves_the_alarm_limits_alone(rotate):
    frame = low_rank(60)
    mirrored = fit_model(frame * [1, -1, 1, -1, -1, 1], 3, rotate=rotate)
    expected = fit_model(frame, 3, rotate=rotate)
    aligned = fit_model(frame, 3, rotate=rotate).align(mirrored)
    assert not np.allclose(aligned.components, expected.components)
    assert aligned.monitor.limits == expected.monitor.limits
    assert (
        fit_model(frame, 3, rotate=rotate, align=mirrored).monitor.limits == expected.monitor.limits
    )


@pytest.mark.parametrize("missing", ["drop", "mean", "em"])
@pytest.mark.parametrize("options", [{}, {"rotate__method": "varimax", "project__whiten": True}])
def test_diagnostics_in_memory_equal_those_of_a_scoring_run(missing, options, tmp_path):
    run = fit(TABLE, tmp_path / "fit", 3, missing__method=missing, **options)
    written = pca_tasks.score(BATCH, model=run, output=tmp_path / "scored").scores
    assert written["spe_alarm"].any()
    assert_frame_equal(run.model.transform(BATCH, diagnostics=True), written)
    assert_frame_equal(run.model.transform(BATCH.to_numpy(), diagnostics=True), written)
    lazy = run.model.transform(dd.from_pandas(BATCH, npartitions=3), diagnostics=True).compute()
    assert_allclose(lazy["spe"], written["spe"])
    contributions = run.model.contributions(BATCH)
    assert list(contributions) == list(TABLE)
    assert_allclose(contributions.sum(axis=1, min_count=1), written["spe"], rtol=1e-12)


def test_contributions_are_the_squared_residuals():
    z = ((TABLE - TABLE.mean()) / TABLE.std()).to_numpy()
    vectors = exact_pca(TABLE)[1][:, :2]
    model, expected = fit_model(TABLE, 2), (z - z @ vectors @ vectors.T) ** 2
    assert_allclose(model.contributions(TABLE.to_numpy()), expected, atol=1e-12)
    indexed = TABLE.set_axis([f"r{at}" for at in range(len(TABLE))])
    assert model.contributions(indexed).index.equals(indexed.index)


@pytest.mark.parametrize(
    ("convert", "kind"),
    [
        (pl.from_pandas, pl.DataFrame),
        (pa.Table.from_pandas, pa.Table),
        (lambda frame: duckdb.connect().from_df(frame), pa.Table),
    ],
)
def test_arrow_data_comes_back_as_its_own_kind(convert, kind):
    model = fit_model(TABLE, 2)
    scores = model.transform(convert(BATCH), diagnostics=True)
    assert isinstance(scores, kind)
    expected = model.transform(BATCH, diagnostics=True)
    assert_frame_equal(pa.table(scores).to_pandas(), expected, check_dtype=False)
    assert_allclose(
        pa.table(model.inverse_transform(scores)).to_pandas(), model.inverse_transform(expected)
    )


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas])
def test_an_empty_table_has_no_scores(convert):
    assert fit_model(TABLE, 2).transform(convert(BATCH[:0])).shape == (0, 2)


def test_scores_can_be_one_column_of_unit_vectors_and_scoring_inherits_that(tmp_path):
    form = {"vector": "embedding", "normalize": True, "dtype": "float32"}
    named = TABLE.assign(doc=[f"d{at}" for at in range(len(TABLE))])
    run = fit(named, tmp_path / "fit", 3, project=form, input__keep=["doc"])
    (part,) = map(pq.read_table, run.parts("scores"))
    assert part.schema.names == ["doc", "embedding"]
    assert part["embedding"].type.list_size == 3
    plain = exact_pca(TABLE)[2][:, :3]
    expected = np.abs(plain) / np.linalg.norm(plain, axis=1, keepdims=True)
    assert_allclose(np.abs(np.stack(run.scores["embedding"])), expected, atol=1e-6)

    batch = BATCH.assign(doc="new")
    scores = pca_tasks.score(batch, model=tmp_path / "fit", output=tmp_path / "a").scores
    assert list(scores)[:3] == ["doc", "embedding", "t2"]
    assert scores["embedding"][3] is None
    vectors = np.stack(scores["embedding"].dropna())
    assert vectors.dtype == np.float32
    assert_allclose(vectors, run.model.transform(batch).dropna(), atol=1e-6)

    own = {"project": {"vector": None, "normalize": False, "dtype": "float64"}}
    scores = pca_tasks.score(TABLE, model=run, output=tmp_path / "b", overrides=own).scores
    assert_allclose(np.abs(scores[["PC1", "PC2", "PC3"]]), np.abs(plain), atol=1e-10)
    with pytest.raises(ConfigError, match="lengths"):
        run.model.inverse_transform(scores)


@pytest.mark.parametrize("ddof", [0, 1])
@pytest.mark.parametrize("vector", [None, "v"])
def test_row_contributions_of_the_training_rows_add_up_in_a_scoring_run(ddof, vector, tmp_path):
    run = fit(TABLE[:10], tmp_path / "fit", 2, standardize__ddof=ddof, project__vector=vector)
    run.model.save(tmp_path / "model.json")
    scored = pca_tasks.score(TABLE[:10], model=tmp_path / "model.json", output=tmp_path / "s")
    assert_allclose(scored.row_contributions.sum(), 100)


def test_large_arrays_are_stored_as_bytes_and_lose_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(stored_arrays, "_LISTED_UP_TO", 12)
    model, path = fit_model(TABLE, 3, missing="pairwise"), tmp_path / "model.json"
    model.save(path)
    stored = json.loads(path.read_text())
    content = b"".join(map(b64decode, stored["components"]["float64"]))
    assert_allclose(np.frombuffer(content, "<f8").reshape(3, -1), model.components, rtol=0)
    assert_allclose(Model.load(path).monitor.baseline.factors, model.monitor.baseline.factors, 0)
    assert Model.load(path).transform(BATCH).equals(model.transform(BATCH))
    stored["components"]["float64"][0] = "AAAA"
    path.write_text(json.dumps(stored))
    with pytest.raises(InputError, match="damaged"):
        Model.load(path)
