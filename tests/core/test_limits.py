"""Alarm limits. `python -m benchmarks.monitoring` measures their rates on more fits."""

import json
from dataclasses import asdict, replace

import numpy as np
import pytest
from scipy import stats

from pca_tasks.core.diagnostics import row_diagnostics
from pca_tasks.core.left_out import left_out
from pca_tasks.core.limits import fit_limits
from tests.core.simulation import TAILS, Fitted, plain_pca, population, spectrum_of, wandering


def alarm_rates(n, p, k, alpha, tails, fits, **options):
    """The mean shares of new rows above the T2 and SPE limits, as multiples of alpha."""
    rates = []
    for seed in range(fits):
        draw = population(p, tails, seed=seed)
        fitted = Fitted(draw(n), k, alpha, **options)
        rates.append(fitted.alarm_rates(draw(int(max(5, 100 / fits) / alpha))))
    return np.mean(rates, axis=0) / alpha


def theory(eigenvalues, k, n):
    """The limits at 1% of a fit that has no sample."""
    training = Fitted(population(len(eigenvalues))(5), k, sample=0).training
    training = replace(training, spectrum=spectrum_of(eigenvalues), n_samples=n)
    return fit_limits(0.01, training, left_out(training))[0]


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
    assert lowest < rates.min() <= rates.max() < highest


@pytest.mark.parametrize(
    ("n", "p", "k", "options"),
    [
        (500, 10, 3, {"sample": 0}),
        (30, 6, 3, {"sample": 0}),
        (100, 200, 3, {"known": 3}),
        (60, 100, 20, {"scaled": False}),
        (60, 100, 20, {"ddof": 0}),
        (60, 100, 59, {}),  # at the rank, but only for want of rows
    ],
)
def test_other_kinds_of_fit_are_calibrated(n, p, k, options):
    rates = alarm_rates(n, p, k, 0.05, "gaussian", 30, **options)
    assert 0.5 < rates.min() <= rates.max() < 1.5


def test_limits_are_quantiles_of_rows_left_out_by_refitting():
    rows = population(12)(199)
    refitted = []
    for i, row in enumerate(rows):
        spectrum, centre = plain_pca(np.delete(rows, i, axis=0), scale=False)
        alone = row_diagnostics(centre(row[None]), spectrum.components[:3], spectrum.eigenvalues)
        refitted.append([alone.t2[0], alone.spe[0]])
    limits = Fitted(rows, 3, 0.1, scaled=False).monitor.limits
    # Leaving out adds about 5% here, and the approximation errs by a fiftieth of that.
    assert [limits.t2, limits.spe] == pytest.approx(np.sort(refitted, axis=0)[-20], rel=1e-3)


@pytest.mark.parametrize("n", [1e6, 1e12])
def test_theory_tends_to_chi_square(n):
    limits = theory([9, 5] + [0.5] * 6, 2, n)
    assert [limits.t2, limits.spe] == pytest.approx(stats.chi2.isf(0.01, [2, 6]) * [1, 0.5], 1e-4)


def test_theory_copes_with_one_dominant_residual_eigenvalue():
    rest = np.array([5] + [0.1] * 100)
    limits = theory([50, *rest], 1, 1e6)
    spe = np.random.default_rng(0).normal(size=(40_000, 101)) ** 2 @ rest
    assert np.mean(spe > limits.spe) == pytest.approx(0.01, rel=0.2)


@pytest.mark.parametrize("alpha", [0.2, 0.001])
def test_integer_weights_equal_repeated_rows(alpha):
    rows, weights = population(6, "t")(80), np.arange(80) % 4
    weighted = Fitted(rows, 2, alpha, weights=weights).monitor
    plain = Fitted(rows.repeat(weights, axis=0), 2, alpha).monitor
    assert asdict(weighted.limits) == pytest.approx(asdict(plain.limits))
    assert asdict(weighted.training_limits) == pytest.approx(asdict(plain.training_limits))


def test_at_the_rank_only_rows_that_leave_the_subspace_alarm():
    draw = population(6, noise=0)
    fitted, new = Fitted(draw(100) + 1e6, 3), draw(1000) + 1e6
    new[7, 0] += 1e-3
    assert np.flatnonzero(fitted.flags(new).spe_alarm).tolist() == [7]


@pytest.mark.parametrize("n", [2, 3, 10, 16, 200, 5000])
@pytest.mark.parametrize("p", [1, 2, 20])
@pytest.mark.parametrize("alpha", [1e-12, 0.01, 0.49])
def test_limits_of_tiny_and_binary_tables_are_finite_and_positive(n, p, alpha):
    rows = np.random.default_rng(0).integers(2, size=(n, p)).astype(float)
    rows[:2] = [[0], [1]]
    for k in {1, plain_pca(rows)[0].rank}:
        fitted = Fitted(rows, k, alpha, sample=n)
        for limits in (fitted.monitor.limits, fitted.monitor.training_limits):
            json.dumps(asdict(limits), allow_nan=False)
            assert min(limits.t2, limits.spe) > 0
            if n >= 200 and p <= 2:  # so few distinct rows that many tie at the limit
                assert fitted.alarm_rates(rows, limits)[0] <= 2 * alpha


@pytest.mark.parametrize("n", [200, 5000])
def test_unrelated_flags_with_near_equal_eigenvalues_are_calibrated(n):
    rates = []
    for seed in range(30):
        rows, new = np.split(np.random.default_rng(seed).integers(2, size=(n + 2000, 20)), [n])
        rates.append(Fitted(rows, 1, sample=n).alarm_rates(new)[0])
    assert 0.005 < np.mean(rates) < 0.015


@pytest.mark.parametrize(
    ("n", "p", "k"), [(60, 100, 20), (40, 5, 2), (300, 10, 3), (2000, 100, 60)]
)
def test_about_alpha_of_the_training_rows_alarm(n, p, k):
    rates = []
    for seed in range(max(4000 // n, 2)):
        fitted = Fitted(rows := population(p, seed=seed)(n), k)
        rates.append(fitted.alarm_rates(rows, fitted.monitor.training_limits))
    assert 0.004 < np.mean(rates, axis=0).min() <= np.mean(rates, axis=0).max() < 0.02


@pytest.mark.parametrize("scaled", [True, False])
@pytest.mark.parametrize("size", [20, 1e6])
def test_a_gross_outlier_does_not_raise_the_limits_above_itself(scaled, size):
    for seed in range(20):
        rows = population(6, seed=seed)(40)
        rows[seed, seed % 6] += size
        fitted = Fitted(rows, 2, scaled=scaled)
        for limits in (fitted.monitor.limits, fitted.monitor.training_limits):
            assert fitted.flags(rows, limits).flagged[seed]


def test_limits_suit_dependent_rows():
    rates = []
    for seed in range(15):
        series = wandering(20, 0.9, seed, rank=20)
        rates.append(Fitted(series(400)).alarm_rates(series(3000)))
    assert 0.003 < np.mean(rates, axis=0).min() <= np.mean(rates, axis=0).max() < 0.02


@pytest.mark.parametrize("draw", [population(6), wandering(6, 0.9)])
def test_limits_ignore_the_signs_of_components(draw):
    training = Fitted(draw(300), 3).training

    def limits(signs):
        # Both sides are multiplied, since another layout in memory may round differently.
        components = training.spectrum.components * np.array(signs)[:, None]
        turned = replace(training, spectrum=replace(training.spectrum, components=components))
        return fit_limits(0.01, turned, left_out(turned))

    assert limits([1, -1, -1, 1, -1, 1]) == limits([1] * 6)
