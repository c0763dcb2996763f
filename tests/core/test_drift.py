"""Run with `-s` to print the figures in docs/statistics.md."""

import json
from dataclasses import asdict
from functools import reduce

import numpy as np
import pytest
from numpy.testing import assert_allclose

from pca_tasks.core.drift import Observation, fit_baseline, judge, observe
from tests.core.simulation import TAILS, plain_pca, population

FAULTS = {
    "shift": ("mean", lambda z: z + 1),
    "wider": ("spread", lambda z: z * 2.5),
    "narrower": ("spread", lambda z: z * 0.3),
    "other units": ("spread", lambda z: z * 1000),
    "shuffled": ("correlation", lambda z: z[::-1].copy()),
    "negated": ("correlation", lambda z: -z),
    "stuck": ("stuck", lambda z: np.zeros(len(z))),
    "holes": ("missing", lambda z: np.where(np.arange(len(z)) % 2, z, np.nan)),
}


def train(draw, n, sample=2000, missing_share=0.0):
    """A baseline, and a function that draws standardized batches."""
    rows = draw(n)
    mean, std = rows.mean(axis=0), rows.std(axis=0, ddof=1)
    z = (rows - mean) / std
    spectrum = plain_pca(rows, scale=False)[0]
    extremes, missing = np.abs(z).max(axis=0), np.full(len(mean), missing_share)
    baseline = fit_baseline(z[:sample] if sample else None, None, spectrum, n, extremes, missing, 0)
    return baseline, lambda size: (draw(size) - mean) / std


def verdict(z, baseline):
    found = judge(observe(z, None, baseline), baseline, [f"x{j}" for j in range(z.shape[1])])
    return json.loads(json.dumps(found, allow_nan=False))


def blamed(z, baseline):
    return [entry["feature"] for entry in verdict(z, baseline)["features"]]


def awkward(p, seed):
    """Unrelated features: rare flags, counts and Gaussian noise."""
    rng = np.random.default_rng(seed)

    def draw(n):
        rows = rng.poisson(np.geomspace(0.003, 3, p), size=(n, p)).astype(float)
        rows[:, ::3] = rng.normal(size=rows[:, ::3].shape)
        return rows

    def varied(n):
        # A fit leaves out constant features, so its first draw must vary.
        rows = draw(n)
        if not seen:
            rows[0] += rows.std(axis=0) == 0
        seen.append(n)
        return rows

    seen = []
    return varied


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
            baseline, batch = train(draw, n)
            verdicts += [verdict(batch(size), baseline)["drifted"] for size in sizes]
    print(f"\n{tails}: {sum(verdicts)} false verdicts in {len(verdicts)}")
    assert np.mean(verdicts) < 0.01


@pytest.mark.parametrize("tails", TAILS)
def test_the_faulty_feature_comes_first(tails):
    hits = {fault: [] for fault in FAULTS}
    for seed, p in enumerate([10] * 18 + [100, 500]):
        baseline, batch = train(population(p, tails, seed=seed), 5000)
        healthy = batch(5000)
        for fault, (signal, damage) in FAULTS.items():
            z = healthy.copy()
            z[:, 3] = damage(z[:, 3])
            first = verdict(z, baseline)["features"][:1]
            hits[fault].append(any(e["feature"] == "x3" and signal in e["signals"] for e in first))
    print(f"\n{tails}, of 20:", {fault: sum(found) for fault, found in hits.items()})
    assert min(map(np.mean, hits.values())) >= 0.9


@pytest.mark.parametrize("fault", FAULTS)
def test_faults_are_found_without_a_sample(fault):
    draw, units = population(8), 10.0 ** np.arange(-2, 2, 0.5)
    baseline, batch = train(lambda n: draw(n) * units, 5000, None)
    z = batch(2000)
    assert verdict(z, baseline)["verdict"] == "stable"
    z[:, 0] = FAULTS[fault][1](z[:, 0])
    assert blamed(z, baseline)[0] == "x0"


@pytest.mark.parametrize("fault", ["other units", "stuck", "holes"])
def test_a_faulty_features_partner_is_not_blamed(fault):
    baseline, batch = train(population(2, rank=1, noise=0.2), 5000)
    z = batch(5000)
    z[:, 0] = FAULTS[fault][1](z[:, 0])
    assert blamed(z, baseline) == ["x0"]


def test_measures_are_in_training_units():
    baseline, batch = train(population(5), 5000)
    z = batch(1000)
    z[:, 1] = 2 * z[:, 1] + 1e9
    z[:50, 1] = np.nan
    (entry,) = verdict(z, baseline)["features"]
    measured = [entry[name] for name in ("mean_shift", "spread_ratio", "missing_share")]
    assert_allclose(measured, [z[50:, 1].mean(), z[50:, 1].std(ddof=1), 0.05])


def test_small_changes_usual_holes_and_one_wild_cell_are_not_drift():
    baseline, batch = train(population(10), 20_000, missing_share=0.3)
    z = batch(100_000) * 1.1 + 0.1
    z[np.random.default_rng(0).random(z.shape) < 0.33] = np.nan
    assert verdict(z, baseline)["verdict"] == "stable"
    baseline, batch = train(population(10), 5000)
    z = batch(1000)
    z[0, 0] = 1000
    assert verdict(z, baseline)["verdict"] == "stable"


def test_a_small_batch_drifts_only_on_strong_evidence():
    baseline, batch = train(population(5), 1000)
    assert [verdict(batch(n), baseline)["verdict"] for n in (0, 1, 50)] == ["too_small"] * 3
    assert verdict(batch(5) + 100, baseline)["verdict"] == "too_small"
    z = batch(40)
    z[:, 0], z[:, 1], z[:, 2] = np.nan, 0.1, z[:, 2] * 1e300
    assert sorted(blamed(z, baseline)) == ["x0", "x1", "x2"]


def test_one_feature():
    baseline, batch = train(population(1), 500)
    assert (blamed(batch(500), baseline), blamed(batch(500) + 1, baseline)) == ([], ["x0"])


def test_blocks_and_weights_equal_the_repeated_rows():
    baseline, batch = train(population(6), 1000)
    z, weights = batch(600), np.arange(600.0) % 4
    z[:, 0], z[:, 1] = z[::-1, 0] + 1, 0
    z[::4, 1], z[:100, 2], z[::3, 3] = 5, np.nan, np.nan
    blocks = zip(np.split(z, [0, 1, 70, 400]), np.split(weights, [0, 1, 70, 400]), strict=True)
    merged = reduce(Observation.merge, (observe(*block, baseline) for block in blocks))
    expected = verdict(z.repeat(weights.astype(int), axis=0), baseline)["features"]
    found = judge(merged, baseline, [f"x{j}" for j in range(6)])["features"]
    assert len(expected) >= 3
    assert [entry.pop("signals") for entry in found] == [entry.pop("signals") for entry in expected]
    assert found == [pytest.approx(entry) for entry in expected]


@pytest.mark.parametrize("p", [5, 2000])
def test_a_weighted_baseline_equals_the_repeated_one_and_is_small(p):
    rows, weights = population(p)(100), np.arange(100) % 4
    spectrum, standardize = plain_pca(rows.repeat(weights, axis=0))
    z = standardize(rows)
    rest = spectrum, 150, np.abs(z).max(axis=0), np.zeros(p), 0
    weighted = asdict(fit_baseline(z, weights.astype(float), *rest))
    repeated = asdict(fit_baseline(z.repeat(weights, axis=0)[::-1], None, *rest))
    for name, value in weighted.items():
        assert isinstance(value, float | np.ndarray)
        assert_allclose(value, repeated[name], atol=1e-9, err_msg=name)
    assert sum(map(np.size, weighted.values())) < 24 * p
