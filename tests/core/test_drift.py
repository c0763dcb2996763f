"""Verdicts. `python -m benchmarks.monitoring` measures their rates on more batches."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from pca_tasks.core.observation import Observation
from tests.core.simulation import (
    FAULTS,
    TAILS,
    Fitted,
    awkward,
    classes,
    cycling,
    population,
    wandering,
)
from tests.support import reference


@pytest.mark.parametrize("tails", [*TAILS, "awkward"])
def test_healthy_batches_rarely_drift(tails):
    verdicts = []
    for p, n, fits, sizes in [
        (10, 20, 30, [12, 50, 300, 2000]),
        (10, 200, 30, [12, 50, 300, 2000]),
        (10, 5000, 5, [12, 50, 300, 2000] * 5 + [50_000]),
        (100, 2000, 2, [12, 50, 300, 2000] * 5 + [20_000]),
        (500, 50, 5, [12, 50, 300, 1000]),
        (500, 1000, 1, [12, 50, 300] * 10 + [5000]),
    ]:
        for seed in range(fits):
            draw = awkward(p, seed) if tails == "awkward" else population(p, tails, seed=seed)
            fitted = Fitted(draw(n), 3)
            verdicts += [fitted.judge(draw(size))["drifted"] for size in sizes]
    assert np.mean(verdicts) < 0.01


@pytest.mark.parametrize("tails", TAILS)
def test_the_faulty_feature_comes_first(tails):
    hits = {fault: [] for fault in FAULTS}
    for seed, p in enumerate([10] * 18 + [100, 500]):
        draw = population(p, tails, seed=seed)
        fitted, healthy = Fitted(draw(5000), 3), draw(5000)
        for fault, (signal, _) in FAULTS.items():
            first = fitted.judge(fitted.damaged(healthy, 3, fault))["features"][:1]
            hits[fault].append(any(e["feature"] == "x3" and signal in e["signals"] for e in first))
    assert min(map(np.mean, hits.values())) >= 0.9


@pytest.mark.parametrize("fault", FAULTS)
def test_faults_are_found_without_a_sample(fault):
    draw, units = population(8), 10.0 ** np.arange(-2, 2, 0.5)
    fitted, rows = Fitted(draw(5000) * units, 3, sample=0, scaled=False), draw(2000) * units
    assert fitted.judge(rows)["verdict"] == "stable"
    assert fitted.blamed(fitted.damaged(rows, 0, fault))[0] == "x0"


@pytest.mark.parametrize("fault", ["other units", "stuck", "holes"])
def test_a_faulty_features_partner_is_not_blamed(fault):
    draw = population(2, rank=1, noise=0.2)
    fitted = Fitted(draw(5000))
    assert fitted.blamed(fitted.damaged(draw(5000), 0, fault)) == ["x0"]


def test_measures_are_in_training_units():
    draw = population(5)
    fitted, rows = Fitted(draw(5000)), draw(1000)
    rows[:, 1] = 2 * rows[:, 1] + 1e9
    rows[:50, 1] = np.nan
    z = (rows[50:, 1] - fitted.mean[1]) / fitted.std[1]
    (entry,) = fitted.judge(rows)["features"]
    measured = [entry[name] for name in ("mean_shift", "spread_ratio", "missing_share")]
    assert_allclose(measured, [z.mean(), z.std(ddof=1), 0.05])


@pytest.mark.parametrize("shift", [1, 2, 3, 5, 8, 100])
def test_a_pure_shift_shows_as_nothing_else(shift):
    draw = population(6, rank=1, noise=0.25)
    fitted, rows = Fitted(draw(5000)), draw(5000)
    rows[:, 2] += shift * fitted.std[2]
    (entry,) = fitted.judge(rows)["features"]
    assert (entry["feature"], entry["signals"]) == ("x2", ["mean"])
    assert abs(entry["correlation_change"] or 0) < 0.05


def test_small_changes_usual_holes_and_one_wild_cell_are_not_drift():
    draw = population(10)
    rng = np.random.default_rng(0)
    filled = np.where(rng.random((20_000, 10)) < 0.3, 0, draw(20_000))
    fitted, rows = Fitted(filled, 3, missing_share=np.full(10, 0.3)), draw(100_000) * 1.1 + 0.1
    rows[rng.random(rows.shape) < 0.33] = np.nan
    assert fitted.judge(rows, fills=True)["verdict"] == "stable"
    rows = draw(1000)
    rows[0, 0] = 1000
    assert Fitted(draw(5000)).judge(rows)["verdict"] == "stable"


def test_a_small_batch_drifts_only_on_strong_evidence():
    draw = population(5)
    fitted = Fitted(draw(1000))
    assert [fitted.judge(draw(n))["verdict"] for n in (0, 1, 50)] == ["too_small"] * 3
    assert fitted.judge(draw(5) + 100)["verdict"] == "too_small"
    rows = draw(40)
    rows[:, 0], rows[:, 1], rows[:, 2] = np.nan, 0.1, rows[:, 2] * 1e300
    assert sorted(fitted.blamed(rows)) == ["x0", "x1", "x2"]


def test_one_feature():
    draw = population(1)
    fitted = Fitted(draw(500))
    assert (fitted.blamed(draw(500)), fitted.blamed(draw(500) + 1)) == ([], ["x0"])


@pytest.mark.parametrize("old", [False, True])
@pytest.mark.parametrize("draw", [population(6), wandering(6, 0.7)])
def test_neither_blocks_nor_the_scale_of_weights_matter(draw, old):
    fitted = Fitted(draw(5000), sample=1000)
    fitted = fitted.in_format_1() if old else fitted
    rows, weights = draw(3000), np.arange(3000.0) % 4
    rows[:, 0], rows[:, 1] = rows[::-1, 0] + 1, 0
    rows[::4, 1], rows[:100, 2], rows[::3, 3], rows[5::50, 4] = 5, np.nan, np.nan, -99
    expected = fitted.judge(rows, weights)["features"]
    found = fitted.judge(rows, weights * 1000, cuts=[0, 1, 70, 400, 2900])["features"]
    assert len(expected) >= 3
    assert [entry.pop("signals") for entry in found] == [entry.pop("signals") for entry in expected]
    assert found == [pytest.approx(entry) for entry in expected]


@pytest.mark.parametrize("p", [6, 40])
def test_rows_without_weights_are_summed_as_rows_of_weight_one(p):
    draw = population(p)
    baseline, z = Fitted(draw(500)).monitor.baseline, 2 * draw(300) + 0.5
    plain, weighted = (Observation.of(z, of, baseline) for of in (None, np.ones(300)))
    assert_allclose(plain.marginals.mean, weighted.marginals.mean)
    assert_allclose(plain.marginals.squares, weighted.marginals.squares)
    for name, sums in vars(plain.clipped).items():
        assert_allclose(sums, getattr(weighted.clipped, name), atol=1e-9, err_msg=name)


def test_large_weights_are_not_many_rows():
    draw = population(5)
    fitted = Fitted(draw(1000))
    assert fitted.judge(draw(1), np.array([5000.0]))["verdict"] == "too_small"
    assert fitted.judge(draw(300), np.append(1e6, np.ones(299)))["verdict"] == "too_small"
    assert fitted.judge(draw(100), np.full(100, 0.1))["verdict"] == "stable"
    assert Fitted(draw(40), weights=np.full(40, 500)).judge(draw(5000))["verdict"] == "stable"


def test_a_baseline_is_small():
    baseline = Fitted(population(2000)(100), 3).monitor.baseline
    assert sum(map(np.size, vars(baseline).values())) < 36 * 2000


def test_many_small_holes_that_cost_most_rows_are_drift():
    draw = population(100)
    fitted, rows = Fitted(draw(2000)), draw(10_000)
    rows[:, :60][np.random.default_rng(0).random((10_000, 60)) < 0.06] = np.nan
    found = fitted.judge(rows)
    assert {entry["feature"] for entry in found["features"]} == {f"x{j}" for j in range(60)}
    assert {signal for entry in found["features"] for signal in entry["signals"]} == {"unusable"}
    assert "of the rows have no scores" in found["summary"]


@pytest.mark.parametrize("old", [False, True])
@pytest.mark.parametrize("n", [200, 1000, 20_000])
@pytest.mark.parametrize("draw", [population(8), population(8, "lognormal"), wandering(8, 0.95)])
def test_a_marker_in_a_few_cells_is_drift(draw, n, old):
    fitted, rows = Fitted(draw(2000)), draw(n)
    rows[::67, 5] = -9999
    assert (fitted.in_format_1() if old else fitted).blamed(rows) == ["x5"]


def test_a_broken_link_that_only_the_alarms_show_is_drift():
    draw = population(10, noise=0.05)
    fitted, rows = Fitted(draw(2000), 3), draw(1000)
    rows[:, 4] += 0.2 * np.random.default_rng(0).choice([-1, 1], 1000)
    found = fitted.judge(rows)
    assert [(entry["feature"], entry["signals"]) for entry in found["features"]] == [
        ("x4", ["alarms"])
    ]
    assert "exceed the SPE limit" in found["summary"]


@pytest.mark.parametrize("phi", [0.9, 0.99])
@pytest.mark.parametrize(("n", "fits"), [(200, 30), (2000, 15)])
def test_healthy_series_rarely_drift(phi, n, fits):
    verdicts = []
    for seed in range(fits):
        series = wandering(8, phi, seed, rank=8)
        fitted = Fitted(series(n))
        verdicts += [fitted.judge(series(size))["drifted"] for size in (200, 200, 2000)]
    assert np.mean(verdicts) <= 0.05


@pytest.mark.parametrize("old", [False, True])
def test_a_batch_shows_the_dependence_that_a_thin_sample_or_format_1_cannot(old):
    series = wandering(6, 0.9)
    fitted = Fitted(series(300_000), sample=300)
    assert not fitted.training.dependence
    fitted = fitted.in_format_1() if old else fitted
    assert np.mean([fitted.judge(series(200))["drifted"] for _ in range(40)]) <= 0.05
    assert fitted.blamed(series(2000) + 2 * np.eye(6)[1]) == ["x1"]


@pytest.mark.parametrize("fault", ["shift", "wider", "other units", "negated", "stuck", "holes"])
def test_faults_are_found_in_a_series(fault):
    series = wandering(8, 0.9)
    fitted = Fitted(series(5000), 3, sample=5000)
    assert fitted.blamed(fitted.damaged(series(5000), 3, fault))[0] == "x3"


def test_a_stuck_sensor_is_found_however_slow_it_was():
    series = wandering(4, 0.99)
    fitted = Fitted(series(300))
    assert fitted.blamed(fitted.damaged(series(100), 1, "stuck")) == ["x1"]


@pytest.mark.parametrize("shape", [np.sin, lambda angle: np.sign(np.sin(angle))])
@pytest.mark.parametrize(("days", "amplitude"), [(2, 0.5), (3, 3), (7, 10)])
def test_the_hours_of_a_known_daily_cycle_are_stable(days, amplitude, shape):
    series = cycling(6, 2880, amplitude, shape=shape)
    fitted = Fitted(series(2880 * days), 3, sample=5000)
    hours = [series(120, 120 * hour) for hour in range(24)]
    assert [fitted.judge(rows)["verdict"] for rows in hours] == ["stable"] * 24
    assert all(fitted.blamed(rows + 5 * fitted.std * np.eye(6)[3])[0] == "x3" for rows in hours)


def test_a_nightly_burst_is_no_drift():
    series = cycling(4, 2880, 8, shape=lambda angle: np.sin(angle) > 0.99)
    fitted = Fitted(series(2880 * 3), sample=5000)
    assert not any(fitted.judge(series(120, 60 * start))["drifted"] for start in range(48))


def test_the_groups_of_a_fleet_share_the_risk_of_a_false_verdict():
    draw = population(5)
    fitted, rows = Fitted(draw(5000)), draw(100)
    rows[:, 0] += 0.44 * fitted.std[0] + fitted.mean[0] - rows[:, 0].mean()
    assert (fitted.blamed(rows), fitted.blamed(rows, n_groups=500)) == (["x0"], [])


def test_a_sensor_that_rests_at_night_is_not_stuck():
    series = cycling(4, 2880, 3)
    rows = series(2880 * 4)
    rows[:, 0] = np.maximum(np.sin(2 * np.pi * np.arange(len(rows)) / 2880), 0)
    fitted = Fitted(rows[: 2880 * 3], sample=5000)
    assert not any(fitted.judge(hour)["drifted"] for hour in np.split(rows[2880 * 3 :], 24))


@pytest.mark.parametrize("old", [False, True])
@pytest.mark.parametrize("n_classes", [1, 3, 20])
def test_a_sorted_table_is_judged_as_keenly_as_a_shuffled_one(n_classes, old):
    for seed in range(3):
        table = classes(8, n_classes, seed)
        fitted = Fitted(table(2000))
        fitted = fitted.in_format_1() if old else fitted
        for rows in (table(1000), np.random.default_rng(0).permutation(table(1000))):
            assert fitted.judge(rows)["verdict"] == "stable"
            assert fitted.blamed(rows + 0.5 * fitted.std * np.eye(8)[0])[0] == "x0"


@pytest.mark.parametrize("noise", [0, 1])
def test_a_table_may_be_sorted_by_a_column_that_is_no_feature(noise):
    for seed in range(3):
        draw, rng = population(8, seed=seed), np.random.default_rng([seed, 1])
        rows = draw(2000)
        target = rows[:, 0] + rows[:, 1] / 2 + noise * rng.normal(size=len(rows))
        fitted = Fitted(rows[np.argsort(target)])
        assert fitted.judge(draw(1000))["verdict"] == "stable"
        assert fitted.blamed(draw(1000) + 0.5 * fitted.std * np.eye(8)[0])[:1] == ["x0"]


def test_a_noisy_wander_does_not_pass_for_a_table_sorted_by_an_unseen_column():
    series = wandering(8, 0.99, noise=1)
    assert all(Fitted(series(500)).training.dependence for _ in range(20))


def test_a_faint_cycle_that_long_slices_average_out_is_no_trend():
    for seed in range(3):
        series = cycling(8, 400, 0.3, seed)
        assert Fitted(series(20_000), sample=20_000).training.dependence


@pytest.mark.parametrize("case", ["iris", "wine"])
def test_real_tables_that_are_sorted_by_class_count_as_independent(case):
    path, expected = reference(case)
    assert not Fitted(pd.read_csv(path)[expected["features"]].to_numpy()).training.dependence


def test_one_day_of_shifts_is_no_sorted_table_if_its_rows_are_dated():
    series = cycling(4, 2880, 2, shape=lambda angle: np.sign(np.sin(angle)))
    fitted = Fitted(series(2880), is_dated=True)
    assert not any(fitted.judge(hour)["drifted"] for hour in np.split(series(2880), 24))


def test_a_stable_verdict_says_which_features_it_could_hardly_judge():
    series = wandering(4, 0.99)
    assert "too slowly" in Fitted(series(300)).judge(series(300))["summary"]
    assert "too slowly" not in Fitted(series(30_000), sample=5000).judge(series(300))["summary"]


def test_a_stable_verdict_owns_up_to_many_alarms():
    series = wandering(6, 0.99)
    fitted, told = Fitted(series(1000), k=3), []
    for _ in range(10):
        rows = series(1000) + 4 * fitted.std * np.eye(6)[0]
        found, rate = fitted.judge(rows), fitted.alarm_rates(rows).max()
        if found["verdict"] == "stable" and rate > 0.2:
            told.append(f"{rate:.1%} of the scored rows exceed" in found["summary"])
    assert told
    assert all(told)
    draw = population(6)
    assert "exceed" not in Fitted(draw(2000)).judge(draw(1000))["summary"]


def test_a_counter_does_not_make_a_series_pass_for_sorted():
    rows = np.column_stack([np.arange(1000), wandering(5, 0.9)(1000)])
    assert (Fitted(rows).training.dependence.slow_share > 0.8).all()
