"""Run with `-s` to print the alarm rates in docs/statistics.md."""

import json
from dataclasses import asdict, replace

import numpy as np
import pytest
from scipy import stats

from pca_tasks.core.diagnostics import row_diagnostics
from pca_tasks.core.limits import fit_limits
from tests.core.simulation import TAILS, plain_pca, population, spectrum_of


def diagnose(z, spectrum, k):
    return row_diagnostics(z, spectrum.components[:k], spectrum.eigenvalues[:k])


def alarm_rates(n, p, k, alpha, tails, fits, sample=2000, known=None, **pca):
    """The mean shares of new rows above the T2 and SPE limits, as multiples of alpha."""
    rates = []
    for seed in range(fits):
        draw = population(p, tails, seed=seed)
        rows = draw(n)
        spectrum, standardize = plain_pca(rows, **pca)
        if known:
            spectrum = replace(spectrum, eigenvalues=spectrum.eigenvalues[:known], complete=False)
        sampled = diagnose(standardize(rows[:sample]), spectrum, k) if sample else None
        limits = fit_limits(alpha, spectrum, k, n, sampled, None)
        new = diagnose(standardize(draw(int(max(5, 100 / fits) / alpha))), spectrum, k)
        rates.append([np.mean(new.t2 > limits.t2), np.mean(new.spe > limits.spe)])
    return np.mean(rates, axis=0) / alpha


@pytest.mark.parametrize("tails", TAILS)
@pytest.mark.parametrize(
    ("n", "p", "k", "alpha", "fits", "lowest", "highest"),
    [
        (5000, 10, 3, 0.01, 20, 0.75, 1.3),
        (5000, 100, 60, 0.01, 8, 0.7, 1.4),  # the cut lies in the noise
        (200, 10, 3, 0.01, 60, 0.6, 1.5),
        (2000, 10, 3, 0.001, 30, 0.5, 2),
        # So few rows say little about a 1% tail.
        (60, 50, 25, 0.01, 40, 0.5, 4),
        (50, 200, 3, 0.01, 30, 0.2, 2.5),
        (20, 5, 3, 0.01, 100, 0.4, 5),
    ],
)
def test_about_alpha_of_new_rows_alarm(n, p, k, alpha, fits, lowest, highest, tails):
    rates = alarm_rates(n, p, k, alpha, tails, fits)
    print(f"\n{n} x {p}, k={k}, alpha={alpha}, {tails}: {(100 * alpha * rates).round(2)}%")
    assert lowest < rates.min() <= rates.max() < highest


@pytest.mark.parametrize(
    ("n", "p", "k", "options"),
    [
        (500, 10, 3, {"sample": None}),
        (30, 6, 3, {"sample": None}),
        (100, 200, 3, {"known": 3}),
        (60, 100, 20, {"scale": False}),
        (60, 100, 20, {"ddof": 0}),
        (60, 100, 59, {}),  # at the rank, but only for want of rows
    ],
)
def test_other_kinds_of_fit_are_calibrated(n, p, k, options):
    rates = alarm_rates(n, p, k, 0.05, "gaussian", 30, **options)
    assert 0.5 < rates.min() <= rates.max() < 1.5


def test_limits_are_quantiles_of_rows_left_out_by_refitting():
    rows = population(12)(199)
    left_out = []
    for i, row in enumerate(rows):
        spectrum, centre = plain_pca(np.delete(rows, i, axis=0), scale=False)
        alone = diagnose(centre(row[None]), spectrum, 3)
        left_out.append([alone.t2[0], alone.spe[0]])
    spectrum, centre = plain_pca(rows, scale=False)
    limits = fit_limits(0.1, spectrum, 3, 199, diagnose(centre(rows), spectrum, 3), None)
    # Leaving out adds about 5% here, and the approximation errs by a fiftieth of that.
    assert [limits.t2, limits.spe] == pytest.approx(np.sort(left_out, axis=0)[-20], rel=1e-3)


@pytest.mark.parametrize("n", [1e6, 1e12])
def test_theory_tends_to_chi_square(n):
    limits = fit_limits(0.01, spectrum_of([9, 5] + [0.5] * 6), 2, n, None, None)
    assert [limits.t2, limits.spe] == pytest.approx(stats.chi2.isf(0.01, [2, 6]) * [1, 0.5], 1e-4)


def test_theory_copes_with_one_dominant_residual_eigenvalue():
    rest = np.array([5] + [0.1] * 100)
    limits = fit_limits(0.01, spectrum_of([50, *rest]), 1, 1e6, None, None)
    spe = np.random.default_rng(0).normal(size=(40_000, 101)) ** 2 @ rest
    assert np.mean(spe > limits.spe) == pytest.approx(0.01, rel=0.2)


@pytest.mark.parametrize("alpha", [0.2, 0.001])
def test_integer_weights_equal_repeated_rows(alpha):
    rows, weights = population(6, "t")(80), np.arange(80) % 4
    repeated = rows.repeat(weights, axis=0)
    spectrum, standardize = plain_pca(repeated)
    weighted, plain = (
        fit_limits(alpha, spectrum, 2, 120, diagnose(standardize(x), spectrum, 2), w)
        for x, w in [(rows, weights.astype(float)), (repeated, None)]
    )
    assert asdict(weighted) == pytest.approx(asdict(plain))


def test_at_the_rank_only_rows_that_leave_the_subspace_alarm():
    draw = population(6, noise=0)
    rows = draw(100) + 1e6
    spectrum, standardize = plain_pca(rows)
    limits = fit_limits(0.01, spectrum, 3, 100, diagnose(standardize(rows), spectrum, 3), None)
    new = draw(1000) + 1e6
    new[7, 0] += 1e-3
    assert np.flatnonzero(diagnose(standardize(new), spectrum, 3).spe > limits.spe).tolist() == [7]


@pytest.mark.parametrize("n", [2, 3, 10, 16, 200, 5000])
@pytest.mark.parametrize("p", [1, 2, 20])
@pytest.mark.parametrize("alpha", [1e-12, 0.01, 0.49])
def test_limits_of_tiny_and_binary_tables_are_finite_and_positive(n, p, alpha):
    rows = np.random.default_rng(0).integers(2, size=(n, p)).astype(float)
    rows[:2] = [[0], [1]]
    spectrum, standardize = plain_pca(rows)
    for k in {1, spectrum.rank}:
        sampled = diagnose(standardize(rows), spectrum, k)
        limits = fit_limits(alpha, spectrum, k, n, sampled, None)
        json.dumps(asdict(limits), allow_nan=False)
        assert min(limits.t2, limits.spe) > 0
        if n >= 200 and p <= 2:  # so few distinct rows that many tie at the limit
            assert np.mean(sampled.t2 > limits.t2) <= 2 * alpha


@pytest.mark.parametrize("n", [200, 5000])
def test_unrelated_flags_with_near_equal_eigenvalues_are_calibrated(n):
    rates = []
    for seed in range(30):
        rows, new = np.split(np.random.default_rng(seed).integers(2, size=(n + 2000, 20)), [n])
        spectrum, standardize = plain_pca(rows)
        limits = fit_limits(0.01, spectrum, 1, n, diagnose(standardize(rows), spectrum, 1), None)
        rates.append(np.mean(diagnose(standardize(new), spectrum, 1).t2 > limits.t2))
    assert 0.005 < np.mean(rates) < 0.015
