"""Holes and weights, through whole jobs."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pca_tasks
from pca_tasks import InputError, fit_model
from tests.support import exact_pca, fit, low_rank, with_holes, write_parts

HOLED = pd.concat([low_rank(400)[:100], with_holes(low_rank(400)[100:], 0.1)])
HOLED.loc[300:, "x5"] = np.nan


@pytest.mark.parametrize("solver", ["exact", "gram", "krylov"])
def test_mean_equals_filling_first(solver, tmp_path):
    data = write_parts(HOLED, tmp_path / "data", 4)
    run = fit(data, tmp_path / "out", 3, missing__method="mean", decompose__solver=solver)
    filled = HOLED.fillna(HOLED.mean())
    assert_allclose(run.model.eigenvalues, exact_pca(filled)[0][:3], rtol=1e-10)
    assert_allclose(run.scores, fit_model(filled, 3).transform(filled), atol=1e-6)


def test_pairwise_equals_pandas_in_one_read(tmp_path, reads):
    data = write_parts(HOLED, tmp_path / "data", 4)
    run = fit(
        data,
        tmp_path / "out",
        missing__method="pairwise",
        standardize__scale=True,
        project__enabled=False,
    )
    assert len(reads) == 4
    assert_allclose(run.covariance, HOLED.cov(), rtol=1e-10)


def test_negative_eigenvalues_are_repaired_and_reported(tmp_path):
    x, gap = np.arange(10.0), np.full(10, np.nan)
    frame = pd.DataFrame({"a": [*x, *x, *gap], "b": [*x, *gap, *x], "c": [*gap, *x, *-x]})
    run = fit(frame, tmp_path, missing__method="pairwise")
    lowest = np.linalg.eigvalsh(frame.corr())[0]
    assert run.manifest["pairwise"] == {
        "repaired": True,
        "lowest_eigenvalue": pytest.approx(lowest),
    }
    assert "negative eigenvalues" in run.manifest["warnings"][0]
    assert np.linalg.eigvalsh(run.correlation)[0] > -1e-12


def test_columns_that_share_no_rows_are_named():
    frame = pd.DataFrame({"a": [1, 2, 3, None, None, None], "b": [None, None, None, 1, 5, 2]})
    with pytest.raises(InputError, match="'a' and 'b'"):
        fit_model(frame, missing="pairwise")


def test_em_recovers_the_complete_tables_eigenvalues(tmp_path):
    complete = low_rank(20_000, 30)
    data = write_parts(with_holes(complete, 0.3), tmp_path / "data", 3)
    run = fit(data, tmp_path / "out", 3, missing__method="em", project__enabled=False)
    assert_allclose(run.model.eigenvalues, exact_pca(complete)[0][:3], rtol=0.01)
    assert run.manifest["em"]["converged"]
    assert run.manifest["em"]["passes"] <= 15


@pytest.mark.parametrize("method", ["drop", "mean", "pairwise", "em"])
def test_fitting_scoring_and_transform_agree_on_incomplete_rows(method, tmp_path):
    run = fit(HOLED, tmp_path / "fit", 3, missing__method=method, missing__max_dropped=1)
    scored = pca_tasks.score(
        HOLED, model=run, output=tmp_path / "s", overrides={"report.enabled": False}
    )
    expected = pca_tasks.load_run(run.path).model.transform(HOLED)
    assert expected.isna().any(axis=None) == (method == "drop")
    assert_allclose(run.scores, expected, atol=1e-10)
    assert_allclose(scored.scores[expected.columns], expected, atol=1e-10)


def test_a_hole_gets_its_conditional_mean():
    model = fit_model(HOLED, 6, missing="em")
    row, matrix = low_rank(400).iloc[[0]].assign(x0=np.nan), model.covariance
    weights = np.linalg.solve(matrix[1:, 1:], matrix[1:, 0])
    expected = model.mean[0] + (row.to_numpy()[0, 1:] - model.mean[1:]) @ weights
    assert model.inverse_transform(model.transform(row)).loc[0, "x0"] == pytest.approx(expected)


def test_the_error_method_names_the_cell():
    frame = low_rank()
    frame.loc[4, "x2"] = np.nan
    with pytest.raises(InputError, match="row 5, column 'x2'"):
        fit_model(frame, missing="error")


@pytest.mark.parametrize(
    ("method", "solver"),
    [
        ("drop", "exact"),
        ("mean", "exact"),
        ("pairwise", "exact"),
        ("em", "exact"),
        ("drop", "gram"),
        ("mean", "krylov"),
    ],
)
def test_integer_weights_equal_repeated_rows(method, solver, tmp_path):
    frame = with_holes(low_rank(400), 0.03).assign(extra=low_rank(400, seed=3)["x0"])
    weights = np.random.default_rng(0).integers(0, 5, len(frame))
    options = {
        "missing__method": method,
        "decompose__solver": solver,
        "input__supplementary": "extra",
    }
    weighted = fit(frame.assign(w=weights), tmp_path / "a", 3, input__weights="w", **options)
    repeated = fit(frame.loc[frame.index.repeat(weights)], tmp_path / "b", 3, **options)
    for table in ("loadings", "supplementary"):
        assert_allclose(getattr(weighted, table), getattr(repeated, table), atol=1e-6)
    assert_allclose(weighted.statistics.iloc[:, :4], repeated.statistics.iloc[:, :4], rtol=1e-8)
    assert weighted.selection["rules"] == repeated.selection["rules"]
    assert weighted.adequacy["bartlett"] == pytest.approx(repeated.adequacy["bartlett"])
    ours, theirs = weighted.model.monitor.limits, repeated.model.monitor.limits
    assert (ours.t2, ours.spe) == pytest.approx((theirs.t2, theirs.spe), rel=1e-5)


@pytest.mark.parametrize(("weight", "found"), [(-1, "-1"), (np.nan, "no value")])
def test_bad_weights_are_refused_with_their_place(weight, found):
    frame = low_rank().assign(w=1.0)
    frame.loc[9, "w"] = weight
    with pytest.raises(InputError, match=f"row 10, column 'w'.*found {found}"):
        fit_model(frame, weights="w")


def test_weights_that_are_shares_are_refused():
    with pytest.raises(InputError, match="frequencies"):
        fit_model(low_rank().assign(w=1 / 200), weights="w")


@pytest.mark.parametrize("method", ["drop", "error", "mean", "pairwise"])
@pytest.mark.parametrize("kept", [2, 150], ids=["nearly empty", "with holes"])
def test_leaving_a_column_out_gives_the_result_of_never_having_had_it(method, kept, tmp_path):
    plain = low_rank()
    frame = plain.assign(u=[1] * kept + [np.nan] * (200 - kept), v=1, empty=np.nan)
    frame.to_parquet(tmp_path / "a.parquet")
    run = fit(tmp_path / "a.parquet", tmp_path / "out", 2, missing__method=method)
    assert run.manifest["rows"] == {"read": 200, "used": 200, "dropped": 0}
    assert run.manifest["left_out"] == {"u": "constant", "v": "constant", "empty": "no values"}
    expected = fit(plain, tmp_path / "plain", 2)
    assert_allclose(run.scores, expected.scores, rtol=0, atol=1e-10)


def test_a_column_that_varies_only_over_rows_brought_back_is_a_feature():
    frame = low_rank().assign(u=[1, np.nan] * 100, v=[0, 1, 0, 2] * 50)
    model = fit_model(frame)
    assert (model.features[-1], model.n_samples) == ("v", 200)
