import tracemalloc
from functools import reduce

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pca_tasks.core import gaussian
from pca_tasks.core.gaussian import Gaussian, run_em
from pca_tasks.core.moments import Moments
from pca_tasks.core.pairwise import PairMoments, repair
from tests.support import low_rank, reference


def punch(values, share):
    holes = np.random.default_rng(1).random(values.shape) < share
    punched = np.asfortranarray(np.where(holes, np.nan, values))
    punched.flags.writeable = False
    return punched


def fitted(values):
    return Gaussian(values.mean(axis=0), np.cov(values, rowvar=False))


def pairwise_estimate(values):
    summary = PairMoments.of(values)
    scatter, counts, _ = summary.pairwise()
    return summary.mean, scatter / (counts - 1)


def em(values):
    mean, covariance = pairwise_estimate(values)
    blocks = np.array_split(values, 3)
    return run_em(
        Gaussian(mean, repair(covariance)[0]),
        lambda model: reduce(Moments.merge, map(model.expect, blocks)),
    )


def condition(model, row):
    """The textbook regression of one row's missing part on its observed part."""
    m, o, c = np.isnan(row), ~np.isnan(row), model.covariance
    slopes = np.linalg.solve(c[np.ix_(o, o)], c[np.ix_(o, m)]).T
    filled, doubt = row.copy(), np.zeros_like(c)
    filled[m] = model.mean[m] + slopes @ (row[o] - model.mean[o])
    doubt[np.ix_(m, m)] = c[np.ix_(m, m)] - slopes @ c[np.ix_(o, m)]
    return filled, doubt


@pytest.mark.parametrize(("offset", "unit"), [(0, 1), (1e9, 1), (0, 1e-12)])
@pytest.mark.parametrize("order", ["C", "F"])
def test_fill_and_expect_match_row_by_row_regression(offset, unit, order, monkeypatch):
    monkeypatch.setattr("pca_tasks.core.holes._STACK_CELLS", 500)
    complete = np.round(low_rank(700, 6).to_numpy() * 1024) / 1024  # exact at the offset
    model = Gaussian(np.round(complete.mean(axis=0)), np.cov(complete, rowvar=False))
    values, weights = punch(complete, 0.45), np.arange(700) % 3 + 1
    rows, doubts = map(np.array, zip(*(condition(model, row) for row in values), strict=True))

    moved = Gaussian(model.mean * unit + offset, model.covariance * unit**2)
    stored = np.array(values * unit + offset, order=order)
    assert_allclose(moved.fill(stored), rows * unit + offset, rtol=1e-15, atol=1e-9 * unit)

    moments = moved.expect(stored[:99], weights[:99] * 1.0).merge(
        moved.expect(stored[99:], weights[99:] * 1.0)
    )
    expected = np.cov(rows.T, fweights=weights, ddof=0) + np.average(doubts, 0, weights)
    assert_allclose(moments.scatter / moments.weight / unit**2, expected, rtol=1e-10)
    mean = np.average(rows, 0, weights) * unit + offset
    assert_allclose(moments.mean, mean, rtol=1e-15, atol=1e-9 * unit)


def test_fill_changes_only_holes_and_treats_each_row_alone():
    complete = low_rank(60, 8).to_numpy()
    model, values = fitted(complete), punch(complete, 0.2)
    filled, seen = model.fill(values), ~np.isnan(values)
    assert model.fill(complete) is complete
    assert_array_equal(filled[seen], values[seen])
    assert_allclose([model.fill(row[None])[0] for row in values], filled, rtol=0, atol=1e-10)
    assert_array_equal(model.fill(np.full((1, 8), np.nan))[0], model.mean)


def test_a_repeated_column_is_filled_from_its_twin():
    complete = low_rank(300, 3, noise=1).to_numpy()[:, [0, 0, 1, 2]]
    values = complete.copy()
    values[:, 0] = np.nan
    errors = fitted(complete).fill(values)[:, 0] - complete[:, 0]
    assert errors.std() < 0.05 * complete[:, 0].std()


@pytest.mark.parametrize(("repaired", "most"), [(True, 1.5), (False, 1.15)])
def test_an_indefinite_estimate_fills_nearly_as_well_as_the_truth(repaired, most):
    complete = low_rank(3000, 30).to_numpy()
    values = punch(complete, 0.3)
    mean, covariance = pairwise_estimate(values)
    assert repair(covariance)[1] < 0

    def error(model):
        return ((model.fill(values) - complete) / complete.std(axis=0)).std()

    model = Gaussian(mean, repair(covariance)[0] if repaired else covariance)
    assert error(model) < most * error(fitted(complete))


def test_memory_stays_bounded_with_hundreds_of_holes_per_row():
    values = np.zeros((100, 600))
    values[:, :300] = np.nan
    model = Gaussian(np.zeros(600), np.eye(600))
    tracemalloc.start()
    model.fill(values)
    model.expect(values)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40e6  # one stack of all the rows' systems takes 72 MB


def test_em_finds_the_closed_form_fit_when_one_column_has_holes():
    path, _ = reference("airquality")
    values = pd.read_csv(path)[["Ozone", "Wind", "Temp"]].to_numpy()
    # The likelihood factors into the full columns' own and a regression on the complete rows.
    seen, rest = values[~np.isnan(values[:, 0])], values[:, 1:]
    design = np.column_stack([np.ones(len(seen)), seen[:, 1:]])
    (intercept, *slopes), (residual,), *_ = np.linalg.lstsq(design, seen[:, 0])
    mix = np.vstack([slopes, np.eye(2)])
    expected = mix @ np.cov(rest.T, ddof=0) @ mix.T
    expected[0, 0] += residual / len(seen)

    result = em(values)
    assert result.converged
    assert_allclose(result.moments.scatter / len(values), expected, rtol=1e-4)
    assert result.moments.mean[0] == pytest.approx(intercept + rest.mean(axis=0) @ slopes, rel=1e-4)


def test_em_recovers_leading_eigenvalues_in_few_passes():
    complete = low_rank(20_000, 30).to_numpy()
    result = em(punch(complete, 0.3))
    found = np.linalg.eigvalsh(result.moments.scatter / 19_999)
    assert_allclose(found[-3:], np.linalg.eigvalsh(np.cov(complete.T))[-3:], rtol=0.01)
    assert result.converged
    assert result.passes <= 8


@pytest.mark.parametrize(("offset", "unit"), [(1e9, 1), (0, 1e-12)])
def test_em_copes_with_a_repeated_column_in_any_units(offset, unit):
    complete = low_rank(1000, 4).to_numpy()[:, [0, 0, 1, 2, 3]]
    values = punch(complete, 0.15)
    plain, moved = em(values), em(values * unit + offset)
    assert moved.converged
    assert_allclose(moved.moments.scatter / unit**2, plain.moments.scatter, rtol=1e-4)
    assert_allclose(np.diag(plain.moments.scatter) / 1000, complete.var(axis=0), rtol=0.05)


def test_em_says_when_it_stopped_short(monkeypatch):
    monkeypatch.setattr(gaussian, "_MAX_PASSES", 2)
    result = em(punch(low_rank().to_numpy(), 0.5))
    assert (result.converged, result.passes) == (False, 2)
    assert result.change > 1e-4
