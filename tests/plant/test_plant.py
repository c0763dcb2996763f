"""Verdicts and episodes on a simulated chemical plant, with default settings."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import pca_tasks
from tests.support import ROOT, command, fit, score, write_parts

FOLDERS = ROOT / "configs/data/plant", Path(__file__).parent
PLANT = {path.stem: path for folder in FOLDERS for path in folder.glob("*.parquet")}
FAULTS = ["fault01", "fault04", "fault10"]
HEALTHY_ROWS = 160


@pytest.fixture(scope="module")
def watch(tmp_path_factory):
    model = fit(PLANT["train"], tmp_path_factory.mktemp("model"), input__time="time")

    return lambda data: score(data, model, tmp_path_factory.mktemp("scores"))


def test_healthy_days_are_stable(watch):
    drift = watch(PLANT["normal"]).drift
    assert drift["verdict"] == "stable"
    assert drift["alarm_rates"]["spe"] < 0.02


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_caught_and_the_hours_before_it_are_not(watch, fault):
    rows = pd.read_parquet(PLANT[fault])
    before = watch(rows[:HEALTHY_ROWS]).drift
    assert (before["verdict"], before["n_episodes"]) == ("stable", 0)
    assert watch(rows[HEALTHY_ROWS:]).drift["drifted"]


@pytest.mark.parametrize("fault", ["fault01", "fault04"])
def test_a_step_is_one_episode_that_begins_on_time_however_it_is_filed(watch, fault, tmp_path):
    rows = pd.read_parquet(PLANT[fault])
    episodes = watch(PLANT[fault]).episodes
    (episode,) = episodes.itertuples()
    assert 161 <= episode.first_row <= 175
    assert (episode.start, episode.end) == (rows.time[episode.first_row - 1], rows.time.iloc[-1])
    split = watch(write_parts(rows, tmp_path / "parts", 120)).episodes
    pd.testing.assert_frame_equal(split, episodes)


def test_the_example_goes_from_a_fit_to_an_episode_in_two_commands(tmp_path):
    configs = shutil.copytree(ROOT / "configs", tmp_path / "configs")
    assert command("fit", configs / "plant.yaml").returncode == 0
    assert command("score", configs / "plant-watch.yaml").returncode == 0
    run = pca_tasks.load_run(tmp_path / "pca-output/plant-watch")
    assert run.episodes["features"][0][0] == run.drift["features"][0]["feature"] == "XMV10"
