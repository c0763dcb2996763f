"""Episodes, control charts and distributions, as a scoring run saves them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pca_tasks
from tests.support import fit, low_rank, write_parts

ROWS = low_rank(9000, 8)
TRAINING, HEALTHY = ROWS[:6000], ROWS[6000:].reset_index(drop=True)
TIMES = pd.Series(pd.date_range("2025-03-30", periods=len(HEALTHY), freq="min", unit="us"))
# Rows 1,001 to 1,100 with a lull of three, and the last 40.
BATCH = HEALTHY.copy()
BATCH.loc[np.r_[1000:1050, 1053:1100], "x3"] += 9 * BATCH["x3"].std()
BATCH.loc[2960:, "x5"] -= 9 * BATCH["x5"].std()
FIRSTS, LASTS = [1000, 2960], [1099, 2999]


@pytest.fixture(scope="module")
def score(tmp_path_factory):
    model = fit(TRAINING, tmp_path_factory.mktemp("model"), 3, monitor__alpha=0.001)

    def scored(data, model=model, **settings):
        overrides = {key.replace("__", "."): value for key, value in settings.items()}
        output, overrides = tmp_path_factory.mktemp("out"), {"report.enabled": False} | overrides
        return pca_tasks.score(data, model=model, output=output, overrides=overrides)

    return scored


def test_episodes_merge_across_files_and_agree_with_the_scores(score, tmp_path):
    run = score(write_parts(BATCH, tmp_path / "parts", 150))
    assert run.manifest["n_parts"] > 4
    episodes = run.episodes
    assert episodes[["start", "end"]].to_numpy().tolist() == [[1001, 1100], [2961, 3000]]
    assert episodes[["n_rows", "n_alarms"]].to_numpy().tolist() == [[100, 97], [40, 40]]
    assert [features[0] for features in episodes["features"]] == ["x3", "x5"]
    assert episodes["peak_spe"][0] == run.scores["spe"][1000:1100].max()
    assert (run.manifest["episodes"], run.drift["n_episodes"]) == (2, 2)
    assert (run.drift["episodes"][1]["start"], run.drift["in_time_order"]) == (2961, None)


def test_consecutive_sets_what_opens_and_what_splits_an_episode(score):
    assert score(BATCH, monitor__consecutive=3).episodes["start"].tolist() == [1001, 1054, 2961]
    assert score(BATCH, monitor__consecutive=41).episodes["start"].tolist() == [1001]
    assert score(HEALTHY).episodes.empty


@pytest.mark.parametrize(
    "times",
    [
        TIMES,
        TIMES.dt.tz_localize("UTC").dt.tz_convert("Europe/Berlin"),
        pd.Series(pd.date_range("2001-01-01", periods=len(BATCH)).date),
        pd.Series(np.arange(len(BATCH)) // 2),
        pd.Series(np.arange(len(BATCH)) / 4),
    ],
    ids=["naive", "zoned", "dates", "counts", "seconds"],
)
def test_episodes_are_dated_as_the_rows_are(score, times):
    run = score(BATCH.assign(at=times), input__time="at")
    assert run.episodes["start"].tolist() == times[FIRSTS].tolist()
    assert run.episodes["end"].tolist() == times[LASTS].tolist()
    assert run.control["time"].tolist() == times[run.control["row"] - 1].tolist()
    named, first = run.drift["episodes"][0]["start"], times[FIRSTS[0]]
    assert named == (first.isoformat() if isinstance(named, str) else first)


@pytest.mark.parametrize("times", [TIMES, pd.Series(np.arange(len(BATCH)) * 5)])
def test_times_in_a_text_table(score, times, tmp_path):
    BATCH.assign(at=times.mask(times.index == 7)).to_csv(tmp_path / "batch.csv", index=False)
    run = score(tmp_path / "batch.csv", input__time="at")
    assert run.episodes["start"].tolist() == times[FIRSTS].tolist()


def test_times_that_cannot_be_read_give_way_to_row_numbers(score):
    run = score(BATCH.assign(at="soon"), input__time="at")
    assert run.episodes["start"].tolist() == [1001, 2961]
    assert any("cannot read 'soon'" in warning for warning in run.manifest["warnings"])


@pytest.mark.parametrize("order", [np.r_[0, 2, 1, 3:3000], np.r_[1500:3000, :1500]])
def test_rows_out_of_time_order_get_no_episodes(score, order, tmp_path):
    parts = write_parts(BATCH.assign(at=TIMES).iloc[order], tmp_path / "parts", 60)
    run = score(parts, input__time="at")
    assert not run.has("episodes.parquet")
    assert (run.drift["in_time_order"], run.drift["n_episodes"]) == (False, None)
    assert any("not in time order" in warning for warning in run.manifest["warnings"])
    assert "time" not in run.control


def test_each_group_has_its_own_episodes_and_time_order(score, tmp_path):
    lines = pd.concat([TRAINING.assign(line=name) for name in "abc"])
    model = fit(lines, tmp_path, 3, input__group_by="line", monitor__alpha=0.001)
    times = TIMES.astype(str)
    batch = pd.concat(
        [
            BATCH.assign(line="a", at=times),
            BATCH.assign(line="b", at=times.to_numpy()[::-1]),
            BATCH.assign(line="c", at=times.mask(times.index == 5, "soon")),
        ]
    )
    run = score(batch.sort_index(kind="stable").reset_index(drop=True), model, input__time="at")
    episodes = run.episodes
    assert episodes["line"].tolist() == ["a", "a", "c", "c"]
    assert episodes["start"].tolist() == [*TIMES[FIRSTS], pd.NaT, pd.NaT]
    assert episodes["first_row"].tolist() == [3001, 8881, 3003, 8883]
    assert episodes["n_rows"].tolist() == [100, 40] * 2


def test_the_control_chart_is_bounded_and_keeps_every_peak(score, tmp_path):
    run = score(write_parts(BATCH, tmp_path / "parts", 40))
    control = run.control
    assert len(control) <= 2000 < control["n_rows"].sum() == len(BATCH)
    stretches = run.scores.groupby(np.repeat(control.index, control["n_rows"]))[["t2", "spe"]]
    assert_allclose(control[["t2", "spe"]], stretches.max())
    assert_allclose(control[["t2_mean", "spe_mean"]], stretches.mean())


def test_a_drifted_feature_is_shown_against_training_in_its_own_units(score):
    batch = HEALTHY.assign(x2=HEALTHY["x2"] + 3 * HEALTHY["x2"].std(), x6=np.nan)
    shown = score(batch).distributions.set_index(["feature", "quantile"])
    assert shown.loc["x6", "batch"].isna().all()
    for name, rows in (("training", TRAINING), ("batch", batch)):
        levels = [0, 0.05, 0.25, 0.5, 0.75, 0.95, 1]
        # A sample of 1,000 puts its 5% quantile within about 0.07 standard deviations.
        expected, error = rows["x2"].quantile(levels), 0.2 * TRAINING["x2"].std()
        assert_allclose(shown.loc["x2", name][levels], expected, rtol=0, atol=error)
    assert not score(HEALTHY).has("distributions.parquet")
