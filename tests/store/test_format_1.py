"""What release 0.1.0 stored opens whole, and scores as it did."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pca_tasks
from pca_tasks import Model, load_run, stages
from pca_tasks.config import SelectConfig
from pca_tasks.report import render
from tests.support import command, fit

STORED = Path(__file__).parent / "format_1"
AIR = STORED / "air.parquet"
FITS = ["plain", "em"]


@pytest.mark.parametrize("name", [*FITS, "plain-scores", "em-scores"])
def test_a_run_opens_whole(name, tmp_path):
    run = load_run(STORED / name)
    assert run.manifest == json.loads((run.path / "manifest.json").read_text())
    for artifact in run.manifest["artifacts"]:
        stem = artifact.partition(".")[0]
        assert stem == "model" or len(getattr(run, stem))
    assert b"<html" in render(run)
    assert "Results" in command("show", STORED / name).stdout
    assert command("export", STORED / name, "--format", "csv", "-o", tmp_path).returncode == 0


@pytest.mark.parametrize("name", FITS)
def test_a_model_scores_as_it_did(name, tmp_path):
    then = load_run(STORED / f"{name}-scores")
    now = pca_tasks.score(AIR, model=STORED / name, output=tmp_path)
    pd.testing.assert_frame_equal(now.scores, then.scores, rtol=1e-12, atol=1e-12)
    assert now.drift["alarm_rates"] == then.drift["alarm_rates"]
    model = load_run(STORED / name).model
    expected = then.scores[model.component_names]
    assert_allclose(model.transform(pd.read_parquet(AIR)), expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize("name", FITS)
def test_a_model_saved_again_keeps_its_scores_and_limits(name, tmp_path):
    run = load_run(STORED / name)
    run.model.save(tmp_path / "model.json")
    again, rows = Model.load(tmp_path / "model.json"), pd.read_parquet(AIR)
    assert again.transform(rows).equals(run.model.transform(rows))
    limits = json.loads((run.path / "model.json").read_text())["limits"]
    assert (again.monitor.limits.t2, again.monitor.limits.spe) == (limits["t2"], limits["spe"])


def test_a_fit_can_be_selected_from_again():
    model = stages.select(stages.restore(STORED / "plain"), SelectConfig(k=3))
    assert_allclose(model.coefficients, load_run(STORED / "plain").model.coefficients, atol=1e-12)


def test_a_refit_follows_the_stored_run(tmp_path):
    output = shutil.copytree(STORED / "plain", tmp_path / "plain")
    before = load_run(output)
    settings = {"missing_values": [-999], "exclude": ["w"], "supplementary": ["Day"]}
    run = fit(AIR, output, k=3, as_of="2027-01-03", input=settings)
    assert run.manifest["alignment"]["reference"] == before.manifest["run"]
    assert_allclose(run.model.coefficients, before.model.coefficients, rtol=0, atol=1e-12)
    assert load_run(output).path == run.path
