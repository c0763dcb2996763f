"""Scoring new batches, and the drift gate."""

import shutil

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from pca_tasks import ConfigError, DriftError, InputError, Model, load_run, stages
from tests.core.simulation import population
from tests.support import fit, low_rank, score, write_parts

ROWS = low_rank(12_000, 8)
TRAINING, BATCH = ROWS[:6000], ROWS[6000:].reset_index(drop=True)
SHIFTED = BATCH.assign(x3=BATCH["x3"] + 2 * BATCH["x3"].std())


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    output = tmp_path_factory.mktemp("model")
    fit(TRAINING, output, 3, input__missing_values=[-200])
    return output


def test_a_healthy_batch_is_scored_in_one_read_with_the_training_statistics(model, tmp_path, reads):
    shuffled = BATCH[BATCH.columns[::-1]].rename(columns=str.upper).assign(extra=1.5)
    run = score(write_parts(shuffled, tmp_path / "data", 2), model, tmp_path / "out")
    assert len(reads) == 2
    z = (BATCH - TRAINING.mean()) / TRAINING.std()
    assert_allclose(run.scores[["PC1", "PC2", "PC3"]], z @ run.model.components.T, atol=1e-10)
    assert (run.drift["drifted"], run.drift["verdict"]) == (False, "stable")
    for name in ("t2", "spe"):
        assert run.drift["alarm_rates"][name] == run.scores[f"{name}_alarm"].mean()
        assert 0.005 < run.drift["alarm_rates"][name] < 0.02
    assert (run.path / "model.json").read_bytes() == (model / "latest/model.json").read_bytes()


def test_a_row_scores_the_same_alone_and_names_its_feature(model, tmp_path):
    batch = BATCH.copy()
    batch.loc[17, "x5"] += 9 * batch["x5"].std()
    together = score(batch, model, tmp_path).scores.iloc[[17]].reset_index(drop=True)
    alone = score(batch.iloc[[17]].reset_index(drop=True), model, tmp_path)
    pd.testing.assert_frame_equal(alone.scores, together, rtol=1e-12)
    assert together.loc[0, ["spe_alarm", "top_feature"]].tolist() == [True, "x5"]
    assert alone.drift["verdict"] == "too_small"


def test_the_models_markers_make_rows_unusable(model, tmp_path):
    run = score(BATCH.assign(x1=BATCH["x1"].mask(BATCH.index < 1500, -200)), model, tmp_path)
    assert run.drift["unusable_share"] == 0.25
    assert run.scores[:1500].isna().all(axis=None)
    assert run.drift["features"][0]["signals"] == ["missing"]


def test_a_missing_feature_is_named(model, tmp_path):
    with pytest.raises(InputError, match="lacks 'x2'"):
        score(BATCH.drop(columns="x2"), model, tmp_path)


def test_a_value_that_overflows_the_scores_is_named(model, tmp_path):
    batch = BATCH.assign(x1=BATCH["x1"].mask(BATCH.index == 4, 1e60))
    with pytest.raises(InputError, match="row 5, column 'x1'"):
        score(batch, model, tmp_path, project__dtype="float32")


def test_the_gate_keeps_the_evidence_and_leaves_latest(model, tmp_path):
    gate = {"monitor.on_drift": "fail"}
    healthy = score(BATCH, model, tmp_path, **gate)
    with pytest.raises(DriftError, match="'x3'") as raised:
        score(SHIFTED, model, tmp_path, **gate)
    assert load_run(raised.value.path).drift["features"][0]["feature"] == "x3"
    assert load_run(tmp_path).path == healthy.path
    assert score(SHIFTED, model, tmp_path).path == load_run(tmp_path).path


def test_model_json_alone_is_enough(model, tmp_path):
    portable = shutil.copy(model / "latest/model.json", tmp_path / "wine.json")
    scores = score(BATCH, portable, tmp_path / "out").scores[["PC1", "PC2", "PC3"]]
    assert_allclose(Model.load(portable).transform(BATCH), scores, atol=1e-12)


def test_fitting_and_scoring_never_share_a_folder(model, tmp_path, monkeypatch):
    with pytest.raises(ConfigError, match="fit job"):
        score(BATCH, model, model)
    monkeypatch.chdir(tmp_path)
    BATCH.to_parquet("rows.parquet")
    fitted = fit("rows.parquet", None)
    assert score("rows.parquet", fitted, None).path.parent != fitted.path.parent


def test_drift_is_judged_with_no_output_folder(model):
    loaded = load_run(model).model
    drift = stages.detect_drift(stages.project(stages.ingest(SHIFTED, model=loaded), loaded))
    assert drift["features"][0]["feature"] == "x3"
    assert drift["features"][0]["mean_shift"] == pytest.approx(2, abs=0.1)


def test_heavy_tailed_rows_alarm_at_about_alpha(tmp_path):
    tails = np.random.default_rng(0).standard_t(3, (60_000, 1))
    rows = low_rank(60_000, 8).pipe(lambda frame: (frame - frame.mean()) * tails)
    fit(rows[:30_000], tmp_path / "fit", 3, monitor__alpha=0.02)
    rates = score(rows[30_000:], tmp_path / "fit", tmp_path / "out").drift["alarm_rates"]
    assert rates == pytest.approx({"t2": 0.02, "spe": 0.02, "expected": 0.02}, abs=0.005)


def test_a_weighted_model_weighs_a_batch_by_the_same_column(tmp_path):
    rows = TRAINING.assign(w=np.where(TRAINING.x0 > TRAINING.x0.mean(), 10, 1))
    fitted = fit(rows, tmp_path / "model", 3, input__weights="w")
    weighted = score(rows, fitted, tmp_path / "a")
    assert weighted.drift["verdict"] == "stable"
    assert weighted.drift == score(rows, fitted, tmp_path / "a", input__weights="w").drift
    assert (weighted.manifest["left_out"], weighted.manifest["notes"]) == ({"w": "weights"}, [])
    for batch in (TRAINING, rows.assign(w=np.nan), rows.assign(w="heavy"), rows.assign(w=0)):
        pd.testing.assert_frame_equal(score(batch, fitted, tmp_path / "b").scores, weighted.scores)
    plain = score(TRAINING, fitted, tmp_path / "b")
    assert plain.drift["drifted"]
    assert "weighted by 'w', which is absent" in plain.manifest["notes"][0]


def test_a_batch_whose_rows_mostly_lack_scores_is_not_stable(model, tmp_path):
    holes = np.random.default_rng(0).random(BATCH.shape) < 0.08
    drift = score(BATCH.mask(holes), model, tmp_path).drift
    assert drift["drifted"]
    assert {signal for entry in drift["features"] for signal in entry["signals"]} == {"unusable"}


@pytest.mark.parametrize("diagnostics", [True, False])
def test_a_marker_that_the_model_does_not_know_is_drift(model, diagnostics, tmp_path):
    batch = BATCH[:1000].assign(x4=BATCH["x4"].mask(BATCH.index % 67 == 0, -9999))
    drift = score(batch, model, tmp_path, project__diagnostics=diagnostics).drift
    assert [entry["feature"] for entry in drift["features"]] == ["x4"]


def test_one_heavy_row_is_too_small(model, tmp_path):
    run = score(BATCH[:1].assign(w=5000), model, tmp_path, input__weights="w")
    assert run.drift["verdict"] == "too_small"


def test_a_fit_flags_its_own_rows_by_limits_that_suit_them(tmp_path):
    tables = [pd.DataFrame(population(100, seed=seed)(60)).add_prefix("x") for seed in range(5)]
    runs = [fit(table, tmp_path, 20, project__diagnostics=True) for table in tables]
    assert np.mean([run.scores[["t2_alarm", "spe_alarm"]] for run in runs]) < 0.025
    assert np.mean([run.scores["t2"] > run.model.monitor.limits.t2 for run in runs]) > 0.05
