"""The control charts, episodes and box plots of a scored batch."""

import numpy as np
import pandas as pd
import pytest

import pca_tasks
from tests.report.pages import layout_faults, plotted, texts, words
from tests.support import ROOT, fit, low_rank

ROWS = low_rank(31_000, 8)
TIMES = pd.date_range("2025-03-01", periods=30_000, freq="min", tz="Europe/Riga")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return fit(ROWS[:1000], tmp_path_factory.mktemp("fit"), k=3)


def faulty(n_rows):
    """Rows 301 to 500 are off in x3."""
    batch = ROWS[1000:][:n_rows].reset_index(drop=True)
    batch.loc[300:499, "x3"] += 6 * batch.x3.std()
    return batch


def score(batch, model, output):
    time = {"input.time": "when"} if "when" in batch else {}
    return pca_tasks.score(batch, model=model, output=output, overrides=time)


def test_the_charts_lead_and_shade_the_episode_where_it_was(model, page, visit, tmp_path):
    batch = faulty(800).assign(when=TIMES[:800])
    run = score(batch, model, tmp_path)
    assert visit(run, width=390) >= {"control", "distribution-1", "scores", "distances"}
    assert layout_faults(page) == []
    assert page.inner_text("h1") == "The batch has drifted"
    assert page.locator(".plot").first.get_attribute("id") == "control"
    assert page.text_content("#control .xtitle") == "when (Europe/Riga)"
    assert texts(page, "#episodes time") == ["2025-03-01 05:00:00", "2025-03-01 08:19:00"]
    assert texts(page, "#episodes .chip bdi")[0] == "x3"
    assert texts(page, "#control .annotation-text") == ["1"]

    layout = page.eval_on_selector("#control", "plot => plot.layout")
    band, *lines = layout["shapes"]
    assert [band["x0"], band["x1"]] == texts(page, "#episodes time")
    assert layout["annotations"][0]["x"] == "2025-03-01T06:39:30.000"
    limits = run.model.monitor.limits
    assert [(line["yref"], line["y0"]) for line in lines] == [("y", limits.t2), ("y2", limits.spe)]
    for name, axis in (("t2", layout["yaxis"]), ("spe", layout["yaxis2"])):
        low, high = 10.0 ** np.array(axis["range"]) if axis["type"] == "log" else axis["range"]
        assert low < run.scores[name].min() < run.scores[name].max() < high

    medians = page.eval_on_selector("#distribution-1", "plot => plot.data.map(t => t.median[0])")
    expected = [ROWS.x3[:1000].median(), batch.x3.median()]
    np.testing.assert_allclose(medians, expected, rtol=0, atol=0.05 * ROWS.x3.std())


def test_a_long_episode_keeps_its_number_beside_a_brief_one(model, page, visit, tmp_path):
    batch = faulty(3000)
    batch.loc[285:292, "x1"] += 6 * batch.x1.std()
    visit(score(batch, model, tmp_path), width=390)
    assert texts(page, "#episodes tr th .fired") == ["1.", "2."]
    numbers = page.eval_on_selector("#control", "plot => plot.layout.annotations")
    assert [each["text"] for each in numbers if 301 <= each["x"] <= 500] == ["2"]


def test_a_long_batch_keeps_its_peaks_even_where_times_are_missing(model, tmp_path):
    batch = faulty(30_000).assign(when=TIMES)
    batch.loc[20_000, "x5"] += 100 * batch.x5.std()
    batch.loc[[300, *range(19_900, 20_100)], "when"] = pd.NaT
    run = score(batch, model, tmp_path)
    timeline = plotted(run)["timeline"]
    assert len(timeline["spe"]) <= 2000
    assert max(timeline["spe"]) == run.scores["spe"].max()
    assert None not in timeline["places"]
    assert "the grey line is their peak" in words(run)
    assert "1. Rows 301 to 500 x3" in words(run)


def test_a_brief_but_high_episode_is_listed_among_many_longer_ones(model, tmp_path):
    batch = faulty(3000)
    batch.loc[(batch.index > 500) & (batch.index % 100 < 20), "x1"] += 6 * batch.x1.std()
    batch.loc[50:57, "x7"] = -9999
    text = words(score(batch, model, tmp_path))
    assert "These are the 20 longest or highest" in text
    assert "1. Rows 51 to 58 x7" in text
    assert "2. Rows 301 to" in text


@pytest.mark.parametrize(
    ("when", "told"),
    [
        (None, "1. Rows 301 to 500 x3"),
        (1_700_000_000 + np.arange(600), "1. 1,700,000,300 to 1,700,000,499 x3"),
        (pd.date_range("2020-01-01", periods=600).date, "1. 2020-10-27 to 2021-05-14 x3"),
        (TIMES[:600][::-1], "not in time order, so no episodes were sought"),
    ],
    ids=["rows", "numbers", "dates", "out of order"],
)
def test_an_episode_is_placed_as_well_as_the_batch_allows(when, told, model, tmp_path):
    batch = faulty(600) if when is None else faulty(600).assign(when=when)
    assert told in words(score(batch, model, tmp_path))


def test_a_model_of_format_1_shows_its_mean_in_place_of_a_box(page, visit, tmp_path):
    stored = ROOT / "tests" / "store" / "format_1"
    model = pca_tasks.load_run(stored / "plain")
    name, batch = model.model.features[0], pd.read_parquet(stored / "air.parquet")
    visit(score(pd.concat([batch.assign(**{name: batch[name] + 1000})] * 3), model, tmp_path))
    training = page.eval_on_selector("#distribution-1", "plot => plot.data[0]")
    assert training["x"] == [model.model.mean[0]]
    assert "no training quantiles" in page.inner_text("#what")
