"""Whole jobs against R's figures."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tests.support import CASES, assert_columns_match_up_to_sign, fit, reference

BASES = ["correlation", "covariance"]


def fit_case(case, output, basis="correlation", k=None, **settings):
    path, expected = reference(case)
    k = k or min(len(expected["features"]), 10)
    settings |= {"input__features": expected["features"]}
    return fit(path, output, k, standardize__scale=basis == "correlation", **settings), expected


def assert_matches(run, expected, basis):
    wanted, names = expected[basis], run.model.component_names
    assert_allclose(run.eigenvalues["eigenvalue"], wanted["eigenvalues"], rtol=1e-9)
    assert_columns_match_up_to_sign(run.eigenvectors[names], wanted["eigenvectors"], atol=1e-8)
    assert_allclose(getattr(run, basis), wanted["matrix"], rtol=1e-10)
    if "scores_head" in wanted:
        size = np.abs(wanted["scores_head"]).max()
        scores = run.scores[names].dropna().head(10)
        assert_columns_match_up_to_sign(scores, wanted["scores_head"], atol=1e-9 * size)
        assert_allclose(run.statistics["mean"], expected["mean"], rtol=1e-12, atol=1e-15)
        assert_allclose(run.statistics["std"], expected["std"], rtol=1e-12)


@pytest.mark.parametrize("basis", BASES)
@pytest.mark.parametrize("case", CASES)
def test_fit_matches_prcomp(case, basis, tmp_path):
    run, expected = fit_case(case, tmp_path, basis)
    assert_matches(run, expected, basis)
    assert run.manifest["rows"]["used"] == expected["n_used"]
    assert len(run.scores) == run.manifest["rows"]["read"] == expected["n_rows"]


@pytest.mark.parametrize("basis", BASES)
@pytest.mark.parametrize(("method", "key"), [("mean", "mean_imputed"), ("pairwise", "pairwise")])
def test_missing_methods_match(method, key, basis, tmp_path):
    run, expected = fit_case("airquality", tmp_path, basis, missing__method=method)
    assert_matches(run, expected["missing"][key], basis)
    assert run.statistics["n_missing"].tolist() == expected["missing"]["n_missing"]


@pytest.mark.parametrize("basis", BASES)
def test_weights_match(basis, tmp_path):
    run, expected = fit_case("usarrests", tmp_path, basis, input__weights="weight")
    assert_matches(run, expected["diagnostics"]["weighted"], basis)


def test_printed_z_scores_of_the_tutorial(tmp_path):
    run, expected = fit_case("tutorial20", tmp_path, standardize__write=True)
    z = pd.read_parquet(run.path / "standardized").drop(columns="label")
    assert z.round(2).to_numpy().tolist() == expected["published"]["z_scores"]


def test_printed_figures_of_the_slides(tmp_path):
    run, expected = fit_case("slides10", tmp_path, "covariance", k=1)
    printed = expected["published"]
    assert_allclose(run.covariance, printed["covariance"], rtol=0, atol=1e-9)
    assert_allclose(-run.eigenvectors["PC1"], printed["eigenvector"], rtol=0, atol=1e-9)
    assert_allclose(-run.scores["PC1"], printed["scores"], rtol=0, atol=1e-8)


@pytest.mark.parametrize("case", CASES)
def test_diagnostics_match_factominer_and_psych(case, tmp_path):
    run, expected = fit_case(case, tmp_path, project__diagnostics=True)
    wanted = expected["diagnostics"]
    assert_columns_match_up_to_sign(
        run.variable_correlations, wanted["variable_correlations"], 1e-9
    )
    assert_allclose(run.contributions, wanted["variable_contributions"], atol=1e-8)
    assert_allclose(run.cos2, wanted["variable_cos2"], atol=1e-9)
    assert_allclose(run.row_cos2.dropna().head(10), wanted["row_cos2_head"], atol=1e-9)
    contributions = run.row_contributions.dropna().head(10)
    assert_allclose(contributions, wanted["row_contributions_head"], atol=1e-8)
    assert run.adequacy["kmo"] == pytest.approx(wanted["kmo"], rel=1e-9)
    assert run.adequacy["bartlett"] == pytest.approx(wanted["bartlett"], rel=1e-8, abs=1e-300)
    rules = run.selection["rules"]
    assert rules["kaiser"] == wanted["kaiser_count"]
    assert rules["broken_stick"] == wanted["broken_stick_count"]
    assert rules["variance"] == wanted["variance_90_count"]


@pytest.mark.parametrize("case", CASES)
def test_row_distances_match(case, tmp_path):
    wanted = reference(case)[1]["diagnostics"]["outliers"]
    run, _ = fit_case(case, tmp_path, k=wanted["k"], project__diagnostics=True)
    rows = run.scores.dropna(subset="t2").head(10)
    assert_allclose(rows["t2"], wanted["t2_head"], rtol=1e-9)
    assert_allclose(rows["spe"], wanted["spe_head"], atol=1e-10)


@pytest.mark.parametrize("case", [c for c in CASES if reference(c)[1]["diagnostics"]["varimax"]])
def test_varimax_matches(case, tmp_path):
    wanted = reference(case)[1]["diagnostics"]["varimax"]
    run, _ = fit_case(case, tmp_path, k=wanted["k"], rotate__method="varimax")
    order = np.argsort(wanted["variance"])[::-1]
    assert_columns_match_up_to_sign(run.loadings, np.array(wanted["loadings"])[:, order], 1e-5)


def test_supplementary_variables_match(tmp_path):
    run, expected = fit_case("decathlon", tmp_path, input__supplementary=["Rank", "Points"])
    wanted = expected["diagnostics"]["supplementary"]["correlations"]
    assert_columns_match_up_to_sign(run.supplementary, wanted, atol=1e-9)
