"""A model in SQL and scikit-learn, a run in CSV files, and both in a notebook."""

import pickle
import sqlite3
import sys
from contextlib import closing

import duckdb
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import pca_tasks
from pca_tasks import fit_model
from pca_tasks.errors import ConfigError
from pca_tasks.report.spreadsheet import export_csv
from tests.features.tables import COLUMNS, TRANSFORMS, skewed
from tests.support import (
    assert_columns_match_up_to_sign,
    command,
    fit,
    low_rank,
    reference,
    with_holes,
)

# Scores are of order 1 to 100, and differ from ours only in the order of their sums.
ROUNDING = {"rtol": 0, "atol": 1e-11}
FORMS = [
    {},
    {"scale": False},
    {"whiten": True},
    {"rotate": "varimax"},
    {"rotate": "varimax", "whiten": True, "scale": False},
]


def queried(model, frame):
    with duckdb.connect() as database:
        database.register("data", frame)
        return database.sql(model.to_sql("data")).df()[model.component_names]


def in_sqlite(model, frame):
    with closing(sqlite3.connect(":memory:")) as database:
        frame.to_sql("data", database, index=False)
        return pd.read_sql(model.to_sql("data"), database)[model.component_names].astype(float)


@pytest.mark.parametrize("form", FORMS, ids=str)
def test_sql_reproduces_the_saved_scores(form, tmp_path):
    names = ['say "x"', "select", "a.b", "it's", "größe; --", "two\nlines"]
    frame = low_rank().set_axis(names, axis=1)
    run = fit(
        frame,
        tmp_path,
        k=3,
        standardize__scale=form.get("scale", True),
        project__whiten=form.get("whiten", False),
        rotate__method=form.get("rotate"),
    )
    assert_allclose(queried(run.model, frame), run.scores, **ROUNDING)


def test_sql_keeps_precision_at_a_large_offset():
    frame = low_rank() + 1e9
    model = fit_model(frame, 3)
    assert_allclose(queried(model, frame), model.transform(frame), **ROUNDING)


@pytest.mark.parametrize("method", ["drop", "mean"])
def test_sql_treats_holes_and_markers_as_the_model_does(method):
    frame = with_holes(low_rank()).astype({"x1": "float32"})
    frame.loc[3, "x0"], frame.loc[4, "x1"] = 99999999, np.float32(-999.9)
    model = fit_model(
        frame, 3, missing=method, overrides={"input.missing_values": [99999999, -999.9]}
    )
    frame.loc[5] = [1e8, 0, 0, 0, 0, 0]  # the first marker's nearest float32, and a real value
    expected = model.transform(frame)
    assert expected.loc[[3, 4]].isna().all(axis=None) == (method == "drop")
    assert_allclose(queried(model, frame), expected, rtol=1e-14, atol=1e-11)


@pytest.mark.parametrize("method", ["pairwise", "em"])
def test_exports_say_that_they_cannot_score_incomplete_rows(method):
    frame = with_holes(low_rank())
    model, complete = fit_model(frame, 3, missing=method), frame.notna().all(axis=1)
    expected, scores = model.transform(frame)[complete], queried(model, frame)
    assert "gives such a row no scores" in model.to_sql("data").splitlines()[0]
    assert scores[~complete].isna().all(axis=None)
    assert_allclose(scores[complete], expected, **ROUNDING)

    with pytest.warns(UserWarning, match="refuses such a row"):
        transformer = model.to_sklearn()
    assert_allclose(transformer.transform(frame[complete]), expected, **ROUNDING)
    with pytest.raises(ValueError, match="NaN"):
        transformer.transform(frame)


def test_sql_of_more_features_than_an_engine_nests():
    frame = low_rank(20, 1100)
    model = fit_model(frame, 1)
    assert_allclose(queried(model, frame), model.transform(frame), **ROUNDING)


def test_sql_reads_list_columns():
    frame = pd.DataFrame({"embedding": low_rank().to_numpy().tolist()})
    model = fit_model(frame, 2, features=["embedding"])
    assert_allclose(queried(model, frame), model.transform(frame), **ROUNDING)


def test_sql_runs_in_sqlite_on_a_qualified_table():
    frame = low_rank()
    model = fit_model(frame, 2)
    with closing(sqlite3.connect(":memory:")) as database:
        frame.to_sql("my.rows", database, index=False)
        result = pd.read_sql(model.to_sql('main."my.rows"'), database)
    assert list(result) == ["PC1", "PC2", *frame]
    assert_allclose(result[["PC1", "PC2"]], model.transform(frame), **ROUNDING)


@pytest.mark.parametrize("method", ["drop", "mean"])
def test_sqlite_cells_that_are_no_numbers_are_missing(method):
    frame = low_rank(30)
    model, cells = fit_model(frame, 2, missing=method), frame.map("{:.17e}".format)
    cells.loc[:3, "x0"], frame.loc[:3, "x0"] = ["", " ", "NA", "0.00"], [np.nan] * 3 + [0]
    assert_allclose(in_sqlite(model, cells), model.transform(frame), **ROUNDING)


def test_sql_finds_a_large_marker_in_a_float32_column():
    frame = low_rank().astype("float32")
    model = fit_model(frame, 2, missing_values={"x0": [99999999]})
    frame.loc[3, "x0"] = np.float32(99999999)
    assert np.flatnonzero(queried(model, frame).PC1.isna()).tolist() == [3]


def test_sql_reads_booleans_integers_and_text():
    frame = low_rank(30, 3).assign(flag=[True, False] * 15, whole=np.arange(30) % 7)
    model = fit_model(frame, 2, features=list(frame))
    stored = frame.astype({"x0": str})
    assert_allclose(queried(model, stored), model.transform(frame), **ROUNDING)


@pytest.mark.parametrize("engine", [queried, in_sqlite])
@pytest.mark.parametrize("method", ["drop", "mean"])
@pytest.mark.parametrize("transform", TRANSFORMS, ids=str)
def test_sql_transforms_as_the_model_does(engine, method, transform):
    frame = with_holes(skewed())
    frame["x1"] *= 1e-9
    model = fit_model(frame, 3, transform=transform, missing=method)
    assert_allclose(engine(model, frame), model.transform(frame), **ROUNDING)


@pytest.mark.parametrize("engine", [queried, in_sqlite])
def test_sql_gives_no_scores_outside_a_domain(engine):
    frame = skewed()
    model = fit_model(frame, 2, transform={"columns": COLUMNS}, missing="mean")
    frame.loc[0, "x0"], frame.loc[1, "x1"], frame.loc[2, "x3"] = 0, -1, -0.1
    assert np.flatnonzero(engine(model, frame).PC1.isna()).tolist() == [0, 1, 2]


@pytest.mark.parametrize("rows", [None, "snv"])
@pytest.mark.parametrize(("name", "value"), [("x0", -1), ("x1", -2), ("x3", -0.1)])
def test_sklearn_fills_a_hole_but_refuses_a_value_outside_a_domain(name, value, rows):
    frame = skewed()
    model = fit_model(frame, 2, transform={"columns": COLUMNS, "rows": rows}, missing="mean")
    pipeline = model.to_sklearn()
    frame.loc[0, name] = np.nan
    assert_allclose(pipeline.transform(frame), model.transform(frame), **ROUNDING)
    frame.loc[0, name] = value
    with pytest.raises(ValueError, match="infinity"):
        pipeline.transform(frame)


def test_exports_give_unit_rows_if_the_model_does():
    frame = skewed()
    model = fit_model(frame, 3, transform={"rows": "l2"}, overrides={"project.normalize": True})
    expected = model.transform(frame)
    assert_allclose(np.linalg.norm(expected, axis=1), 1)
    for scores in (queried(model, frame), in_sqlite(model, frame)):
        assert_allclose(scores, expected, **ROUNDING)
    assert_allclose(model.to_sklearn().transform(frame), expected, **ROUNDING)


@pytest.mark.parametrize("as_array", [False, True])
@pytest.mark.parametrize("transform", TRANSFORMS, ids=str)
def test_sklearn_applies_transforms_both_ways(transform, as_array):
    data = skewed().to_numpy() if as_array else skewed()
    if as_array:
        by_place = {name[1]: how for name, how in transform.get("columns", {}).items()}
        transform = transform | {"columns": by_place}
    model = fit_model(data, 3, transform=transform)
    stored = pickle.dumps(model.to_sklearn())
    assert b"pca_tasks" not in stored
    transformer, scores = pickle.loads(stored), np.asarray(model.transform(data))
    assert_allclose(transformer.transform(data), scores, **ROUNDING)
    assert_allclose(transformer.inverse_transform(scores), model.inverse_transform(scores))


def test_sklearn_transforms_incomplete_rows_or_says_that_it_cannot():
    frame = with_holes(skewed())
    model = fit_model(frame, 2, transform=TRANSFORMS[-1], missing="mean")
    assert_allclose(model.to_sklearn().transform(frame), model.transform(frame), **ROUNDING)
    with pytest.warns(UserWarning, match="refuses such a row"):
        transformer = fit_model(frame, 2, transform={"rows": "l2"}, missing="mean").to_sklearn()
    with pytest.raises(ValueError, match="NaN"):
        transformer.transform(frame)


@pytest.mark.parametrize("transform", [None, TRANSFORMS[-1]], ids=str)
def test_a_refitted_clone_of_an_unscaled_model_does_not_scale(transform):
    frame = skewed()
    model = fit_model(frame, 2, scale=False, transform=transform)
    scores = clone(model.to_sklearn()).fit_transform(frame)
    assert_columns_match_up_to_sign(scores, model.transform(frame), 1e-9)


@pytest.mark.parametrize("table", ["", "a..b", '"open', "a\nb"])
def test_a_malformed_table_name_is_refused(table):
    with pytest.raises(ConfigError, match="not a table's name"):
        fit_model(low_rank(), 1).to_sql(table)


@pytest.mark.parametrize("form", [*FORMS, {"missing": "mean"}], ids=str)
def test_sklearn_transforms_both_ways(form):
    frame = with_holes(low_rank()) if "missing" in form else low_rank()
    model = fit_model(frame, 3, **form)
    stored = pickle.dumps(model.to_sklearn())
    assert b"pca_tasks" not in stored
    transformer, scores = pickle.loads(stored), model.transform(frame)
    assert_allclose(transformer.transform(frame), scores, **ROUNDING)
    rows = transformer.inverse_transform(scores.to_numpy())
    assert_allclose(rows, model.inverse_transform(scores), **ROUNDING)


@pytest.mark.parametrize("form", [{}, {"missing": "mean", "rotate": "varimax"}], ids=str)
def test_sklearn_can_return_frames(form):
    frame = low_rank().rename(index=str)
    model = fit_model(frame, 3, **form)
    scores = model.to_sklearn().set_output(transform="pandas").transform(frame)
    assert scores.index.equals(frame.index)
    assert_allclose(scores, model.transform(frame), **ROUNDING)


def test_sklearn_takes_arrays_if_the_model_did():
    values = low_rank().to_numpy()
    model = fit_model(values, 2)
    assert_allclose(model.to_sklearn().transform(values), model.transform(values), **ROUNDING)


def test_sklearn_warns_of_markers():
    model = fit_model(low_rank(), 2, overrides={"input.missing_values": [-200]})
    with pytest.warns(UserWarning, match="-200"):
        model.to_sklearn()


def test_without_sklearn_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn.pipeline", None)
    with pytest.raises(ConfigError, match="sklearn extra"):
        fit_model(low_rank(), 2).to_sklearn()


def test_csv_keeps_text_as_text_and_numbers_exact(tmp_path):
    frame = low_rank(6, 3).set_axis(["=1+1", "-x", "größe"], axis=1)
    frame["@id"] = ["=2*3", "+1", " =1", 'a,"b"\nc', "007", "a=b"]
    run = fit(frame, tmp_path / "out", k=2, input__keep=["@id"])
    export_csv(run, str(tmp_path / "csv"))

    def read(name):
        return pd.read_csv(tmp_path / "csv" / f"{name}.csv", dtype=str)

    names = ["'=1+1", "'-x", "größe"]
    assert list(read("correlation")) == ["feature", *names]
    assert read("loadings")["feature"].tolist() == names
    assert read("scores")["'@id"].tolist() == ["'=2*3", "'+1", "' =1", 'a,"b"\nc', "007", "a=b"]
    assert list(map(float, read("scores")["PC1"])) == run.scores["PC1"].tolist()
    answers = read("selection").set_index("rule")["n_components"]
    assert int(answers["kaiser"]) == run.selection["rules"]["kaiser"]


def test_csv_replaces_an_earlier_export_and_nothing_else(tmp_path):
    frame, folder = low_rank(400), tmp_path / "csv"
    fitted = fit(frame, tmp_path / "fit", k=2)
    export_csv(fitted, str(folder))
    (folder / "mine.csv").write_text("mine")
    scored = pca_tasks.score(
        frame.assign(x2=frame.x2 + 100), model=fitted, output=tmp_path / "scored"
    )
    export_csv(scored, str(folder))
    tables = {"control", "distributions", "drift", "episodes", "scores", "mine"}
    assert {path.stem for path in folder.glob("*.csv")} == tables
    assert pd.read_csv(folder / "drift.csv")["feature"][0] == "x2"

    (folder / "scores.csv").write_text("edited")
    with pytest.raises(ConfigError, match=r"scores\.csv"):
        export_csv(fitted, str(folder))
    assert (folder / "scores.csv").read_text() == "edited"


def test_the_export_command(tmp_path):
    path = reference("iris")[0]
    run = fit(path, tmp_path / "out", k=2)
    sql = command("export", run.path / "model.json", "--format", "sql", "--table", "my flowers")
    with duckdb.connect() as database:
        database.register("my flowers", pd.read_csv(path))
        assert_allclose(database.sql(sql.stdout).df()[["PC1", "PC2"]], run.scores, **ROUNDING)

    listed = command("export", "out", "--format", "csv", cwd=tmp_path).stdout.splitlines()
    assert sorted(listed) == sorted(map(str, (tmp_path / "data-csv").glob("*.csv")))
    assert len(pd.read_csv(tmp_path / "data-csv" / "scores.csv")) == 150


def test_a_notebook_summarizes_a_run_and_its_model(tmp_path):
    frame = pd.read_csv(reference("iris")[0]).rename(columns={"Petal.Length": "<b>petal"})
    run = fit(frame, tmp_path, k=2)
    for html in (run._repr_html_(), run.model._repr_html_()):
        assert "2 components of 4 features, 95.8% of the variance" in html
        assert "73.0%: &lt;b&gt;petal (+0.99)" in html
    assert "150 of 150 used" in run._repr_html_()
    assert "Species" in run._repr_html_()


def test_a_notebook_summary_stays_short():
    html = fit_model(low_rank(100, 300), 50)._repr_html_()
    assert "42 more" in html
    assert len(html) < 2500
