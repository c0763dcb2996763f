import json
from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import chi2

from pca_tasks.core.diagnostics import (
    adequacy,
    alarm_contributions,
    reconstruction,
    redundant_pairs,
    row_diagnostics,
    top_contributors,
    variable_diagnostics,
)
from tests.core.simulation import loadings_of, plain_pca, population, reference_pca, spectrum_of
from tests.support import CASES, assert_columns_match_up_to_sign


def diagnose(z, spectrum, k):
    return row_diagnostics(z, spectrum.components[:k], spectrum.eigenvalues[:k])


@pytest.mark.parametrize("case", CASES)
def test_variables_match_r(case):
    z, spectrum, expected = reference_pca(case)
    found = variable_diagnostics(loadings_of(spectrum, 10), np.ones(z.shape[1]))
    assert_columns_match_up_to_sign(found.correlations, expected["variable_correlations"], 1e-10)
    assert_allclose(found.contributions, expected["variable_contributions"], atol=1e-8)
    assert_allclose(found.cos2, expected["variable_cos2"], atol=1e-10)
    assert_allclose(found.communality, np.sum(expected["variable_cos2"], axis=1))


@pytest.mark.parametrize("case", CASES)
def test_rows_match_r(case):
    z, spectrum, expected = reference_pca(case)
    k = expected["outliers"]["k"]
    rows = diagnose(z[:10], spectrum, k)
    assert_allclose(rows.t2, expected["outliers"]["t2_head"], atol=1e-10)
    assert_allclose(rows.spe, expected["outliers"]["spe_head"], atol=1e-10)
    assert_allclose(rows.cos2, np.array(expected["row_cos2_head"])[:, :k].sum(axis=1))


@pytest.mark.parametrize("case", CASES)
def test_adequacy_matches_r(case):
    z, _, expected = reference_pca(case)
    found = adequacy(np.corrcoef(z.T), len(z))
    assert found["kmo"] == pytest.approx(expected["kmo"], rel=1e-9)
    assert found["bartlett"] == pytest.approx(expected["bartlett"], rel=1e-8, abs=0)


def test_correlations_are_right_for_covariance_pca():
    rows = population(5)(100) * [1, 10, 100, 0.1, 3]
    spectrum, centre = plain_pca(rows, scale=False)
    found = variable_diagnostics(loadings_of(spectrum, 2), rows.std(axis=0, ddof=1))
    scores = centre(rows) @ spectrum.components[:2].T
    assert_allclose(found.correlations, np.corrcoef(rows.T, scores.T)[:5, 5:])


@pytest.mark.parametrize("p", [2, 3, 4, 30, 150])
def test_adequacy_of_noise_matches_the_definitions(p):
    correlation = np.corrcoef(np.random.default_rng(p).normal(size=(p, 400)))
    inverse = np.linalg.inv(correlation)
    partial = (inverse**2 / np.outer(inverse.diagonal(), inverse.diagonal())).sum(axis=0) - 1
    plain = (correlation**2).sum(axis=0) - 1
    found = adequacy(correlation, 400)
    assert_allclose(found["kmo_per_feature"], plain / (plain + partial))
    test = found["bartlett"]
    assert test["p"] == pytest.approx(chi2.sf(test["chi_square"], test["df"]), rel=1e-9)


@pytest.mark.parametrize("seed", range(10))
def test_a_singular_matrix_gets_a_note(seed):
    rows = population(5, seed=seed)(50)
    found = adequacy(np.corrcoef(rows.T, rows.sum(axis=1)), 50)
    assert (found["kmo"], found["bartlett"]) == (None, None)
    assert "singular" in found["note"]


def test_adequacy_at_the_edges_is_valid_json():
    assert "2 to" in adequacy(np.eye(1), 10)["note"]
    assert "more rows" in adequacy(np.eye(5), 5)["note"]
    uncorrelated = json.loads(json.dumps(adequacy(np.eye(3), 10), allow_nan=False))
    assert (uncorrelated["kmo"], uncorrelated["bartlett"]["p"]) == (0.5, 1)


@pytest.mark.parametrize("p", [1, 2, 60])
def test_redundant_pairs_are_the_strongest(p):
    correlation = np.atleast_2d(np.corrcoef(population(p)(50).T))
    pairs = [(i, j, correlation[i, j]) for i, j in combinations(range(p), 2)]
    assert redundant_pairs(correlation) == sorted(pairs, key=lambda pair: -abs(pair[2]))[:20]


@pytest.mark.parametrize("ddof", [0, 1])
def test_reconstruction_error_is_that_of_the_rows(ddof):
    rows = population(6)(40)
    spectrum, standardize = plain_pca(rows, ddof=ddof)
    z = standardize(rows)
    errors = np.array([np.mean(diagnose(z, spectrum, k).residuals ** 2) for k in range(1, 7)])
    table = reconstruction(spectrum, 40, ddof)
    assert_allclose(table["rmse"], np.sqrt(errors), atol=1e-12)
    assert_allclose(table["residual_variance_ratio"], errors / np.mean(z**2), atol=1e-12)
    assert table["compression_ratio"][1] == 240 / (80 + 12 + 6)


def test_reconstruction_counts_the_variance_that_was_not_resolved():
    table = reconstruction(spectrum_of([5, 3], p=9, total=10), 100, 1)
    assert_allclose(table["residual_variance_ratio"], [0.5, 0.2])


@pytest.mark.parametrize(("n", "p", "rank"), [(100, 5, 5), (100, 40, 3), (20, 3000, 19)])
def test_spe_at_the_rank_is_exactly_zero(n, p, rank):
    rows = population(p, rank=rank, noise=0)(n)
    spectrum, standardize = plain_pca(rows)
    assert not diagnose(standardize(rows), spectrum, rank).spe.any()


def test_a_tiny_spe_is_accurate_and_the_rows_are_untouched():
    axes = np.linalg.qr(np.random.default_rng(0).normal(size=(4, 4)))[0]
    z = np.asfortranarray(np.array([[3, 2, 1e-8, 0], [0, 0, 0, 0]]) @ axes)
    z.flags.writeable = False
    rows = row_diagnostics(z, axes[:2], np.ones(2))
    assert_allclose(rows.spe, [1e-16, 0], rtol=1e-6)
    assert_allclose(rows.cos2, 1)


@pytest.mark.parametrize(("p", "k", "alarm"), [(8, 3, "spe"), (4, 3, "spe"), (8, 8, "t2")])
def test_flagged_rows_name_the_faulty_feature(p, k, alarm):
    draw = population(p, noise=0.3)
    spectrum, standardize = plain_pca(draw(2000))
    z = standardize(draw(p + 1))
    z[:p] += 12 * np.eye(p)
    flagged, none = np.arange(p + 1) < p, np.zeros(p + 1, dtype=bool)
    alarms = (flagged, none) if alarm == "t2" else (none, flagged)
    model = spectrum.components[:k], spectrum.eigenvalues[:k]
    shares = alarm_contributions(z, diagnose(z, spectrum, k), *model, *alarms)
    assert_allclose(shares.sum(axis=1), np.ones(p))
    assert_array_equal(top_contributors(z, flagged, shares), [*range(p), -1])
