"""Fits with `outliers.method: trim`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import subspace_angles

import pca_tasks
from tests.support import exact_pca, fit, low_rank, write_parts


def clustered(n_rows=2000, n_features=8, share=0.12, seed=0):
    """A table, and which of its rows were moved to a distant cluster."""
    frame, rng = low_rank(n_rows, n_features, seed=seed), np.random.default_rng(seed + 1)
    moved = rng.random(n_rows) < share
    frame.loc[moved] += 6 * frame.std().to_numpy() * rng.choice([-1, 1], n_features)
    return frame, moved


def trimmed_fit(data, output, k=3, **settings):
    return fit(data, output, k, outliers__method="trim", **settings)


def degrees(first, second):
    cosines = np.abs((first.components * second.components).sum(axis=1))
    return np.degrees(np.arccos(np.minimum(cosines, 1)))


def test_a_distant_cluster_does_not_bend_the_components(tmp_path):
    frame, moved = clustered(30_000)  # more than the sample holds
    run = trimmed_fit(write_parts(frame, tmp_path / "in", 3), tmp_path / "out")
    clean, scores = pca_tasks.fit_model(frame[~moved], 3), run.scores

    assert degrees(pca_tasks.fit_model(frame, 3), clean).max() > 20
    assert degrees(run.model, clean).max() < 2
    assert scores.trimmed[moved].all()
    assert scores.trimmed[~moved].mean() < 0.001
    n_trimmed = scores.trimmed.sum()
    expected = {"read": 30_000, "used": 30_000 - n_trimmed, "dropped": 0, "trimmed": n_trimmed}
    assert run.manifest["rows"] == expected
    assert_allclose(scores[["PC1", "PC2", "PC3"]], run.model.transform(frame), atol=1e-9)
    assert any(f"left out {n_trimmed:,} rows" in text for text in run.manifest["warnings"])


@pytest.mark.parametrize("n_features", [1, 2, 20])
def test_gaussian_rows_lose_next_to_no_variance(n_features):
    frame = low_rank(5000, n_features)
    robust, classical = (
        pca_tasks.fit_model(frame, n_features, outliers=how, scale=False)
        for how in ("trim", "keep")
    )
    assert robust.n_samples >= 4990
    assert_allclose(robust.eigenvalues, classical.eigenvalues, rtol=0.01)


@pytest.mark.parametrize(
    "settings",
    [
        {"missing__method": "drop"},
        {"missing__method": "mean"},
        {"missing__method": "pairwise"},
        {"missing__method": "em"},
        {"missing__method": "mean", "decompose__solver": "gram"},
        {"decompose__solver": "krylov"},
        {"input__weights": "w", "project__diagnostics": False},
    ],
    ids=lambda settings: "-".join(map(str, settings.values())),
)
def test_the_fit_is_the_classical_one_of_the_rows_not_flagged(settings, tmp_path):
    frame, moved = clustered(600)
    rng = np.random.default_rng(2)
    frame = frame.mask(rng.random(frame.shape) < 0.02)
    if "input__weights" in settings:
        frame["w"] = rng.integers(0, 4, len(frame))
    run = trimmed_fit(frame, tmp_path / "trim", **settings)
    flags = run.scores.trimmed
    is_scored = run.scores.PC1.notna()
    assert_array_equal(flags.notna(), is_scored)
    assert_array_equal(flags[is_scored].astype(bool), moved[is_scored])

    kept = fit(frame[~(moved & is_scored)], tmp_path / "kept", 3, **settings)
    assert_allclose(run.model.eigenvalues, kept.model.eigenvalues, rtol=1e-9)
    assert_allclose(run.model.components, kept.model.components, atol=1e-7)
    limits, expected = run.model.monitor.limits, kept.model.monitor.limits
    assert_allclose([limits.t2, limits.spe], [expected.t2, expected.spe], rtol=1e-6)
    assert run.facts.rows.dropped == kept.facts.rows.dropped
    assert run.facts.rows.trimmed == (moved & is_scored).sum()


def test_rare_flags_ratings_and_exact_relations_are_not_extreme(tmp_path):
    frame, rng = low_rank(3000), np.random.default_rng(1)
    frame["sum"] = frame.x0 + frame.x1
    frame["flag"] = rng.random(3000) < 0.003
    frame["half"] = np.arange(3000) % 2
    frame["rating"] = rng.choice([1, 2, 3, 4, 5], 3000, p=[0.01, 0.04, 0.1, 0.25, 0.6])
    frame["claim"] = (rng.random(3000) < 0.05) * rng.uniform(100, 900, 3000)
    frame = frame.astype(float)
    frame.loc[10, "rating"], frame.loc[20, "claim"] = 55, 123_456
    run = trimmed_fit(frame, tmp_path)
    assert run.model.features == tuple(frame.columns)
    assert np.flatnonzero(run.scores.trimmed).tolist() == [10, 20]


def test_a_column_that_only_trimmed_rows_vary_in_was_never_there(tmp_path):
    frame, moved = clustered()
    run = trimmed_fit(frame.assign(shutdown=moved * 1.0), tmp_path / "with")
    without = trimmed_fit(frame, tmp_path / "without")
    assert run.manifest["left_out"] == {"shutdown": "constant but for the trimmed rows"}
    pd.testing.assert_frame_equal(run.scores, without.scores)


def test_rows_are_judged_after_their_transforms(tmp_path):
    logs = low_rank(1000) / 30
    logs.loc[5, "x1"] -= 20  # near zero, as many values are, until it is a logarithm
    run = trimmed_fit(np.exp(logs), tmp_path, transform__columns={"*": "log"})
    assert np.flatnonzero(run.scores.trimmed).tolist() == [5]
    assert_allclose(run.model.eigenvalues, exact_pca(logs.drop(index=5))[0][:3])


def test_a_table_with_more_features_than_rows():
    frame, moved = clustered(60, 400)
    robust = pca_tasks.fit_model(frame, 3, outliers="trim")
    clean = pca_tasks.fit_model(frame[~moved], 3)
    assert robust.n_samples == clean.n_samples
    assert subspace_angles(robust.components.T, clean.components.T).max() < 1e-6


def test_each_group_has_its_own_fence_and_a_tiny_one_is_skipped(tmp_path):
    (north, north_moved), (south, south_moved) = clustered(400), clustered(300, seed=5)
    parts = [north.assign(site="n"), (south * 50).assign(site="s"), north[:6].assign(site="t")]
    frame = pd.concat(parts).assign(moved=[*north_moved, *south_moved, *[False] * 6])
    frame = frame.sample(frac=1, random_state=0, ignore_index=True)
    run = trimmed_fit(frame.drop(columns="moved"), tmp_path, input__group_by=["site"])
    flags, is_tiny = run.scores.trimmed, frame.site == "t"
    assert_array_equal(flags[~is_tiny].astype(bool), frame.moved[~is_tiny])
    assert flags[is_tiny].isna().all()
    assert "too few usable rows" in run.groups.set_index("site").skipped["t"]
    assert run.facts.rows.trimmed == frame.moved.sum()


def test_too_few_rows_are_refused():
    with pytest.raises(pca_tasks.InputError, match=r"outliers\.method trim needs 10"):
        pca_tasks.fit_model(low_rank(9), outliers="trim")


def test_trimming_takes_one_more_read_and_a_batch_is_not_flagged(tmp_path, reads):
    frame, _ = clustered()
    folder = write_parts(frame, tmp_path / "in", 2)
    model = pca_tasks.fit_model(folder, 3, outliers="trim")
    assert len(reads) <= 4
    assert "trimmed" not in model.transform(frame, diagnostics=True)
