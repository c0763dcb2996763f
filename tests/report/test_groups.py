"""The page of a grouped run."""

import shlex

import numpy as np
import pandas as pd
import pytest

import pca_tasks
from pca_tasks.report import render
from tests.report.pages import layout_faults, texts, words
from tests.support import fit, low_rank

ODD = "<b>lathe</b> in the far hall of the northern works"
MACHINES = [*(f"m{number}" for number in range(1, 12)), ODD]


def machines(n_rows=2400):
    return low_rank(n_rows).assign(machine=MACHINES * (n_rows // len(MACHINES)))


def by_machine(frame, output, **settings):
    return fit(frame, output, report__enabled=True, input__group_by=["machine"], **settings)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    frame = machines()
    frame.loc[frame.machine == "m3", "x1"] += 5 * frame.x1.std()
    frame.loc[frame.machine == "m7", "x2"] = frame.x2.mean() + 6 * (frame.x2 - frame.x2.mean())
    frame.loc[frame.machine == ODD, "x4"] = 2 * frame.x4.mean() - frame.x4
    frame = pd.concat([frame, frame[:1].assign(machine="new")], ignore_index=True)
    return frame, by_machine(frame, tmp_path_factory.mktemp("fleet"))


def test_the_groups_that_differ_are_named_with_what_differs(run):
    frame, run = run
    text = words(run).partition("Every group")[0]
    assert text.count("the mean of") == text.count("the standard deviation of") == 1
    means = frame[frame.machine != "new"].groupby("machine").x1.mean()
    own, typical = map(float, text.partition("m3 the mean of x1 ")[2].split()[:2])
    np.testing.assert_allclose([own, typical], [means["m3"], means.median()], rtol=1e-3)
    assert "m7 the standard deviation of x2" in text
    assert "x4" in text.partition(f"{ODD} the correlation of")[2][:12]
    assert text.count("the correlation of") == 1


def test_groups_that_differ_only_by_chance_do_not_stand_out(tmp_path):
    assert "None stands out." in words(by_machine(machines(360), tmp_path))


def test_the_page_is_small_and_leads_to_each_group(run):
    _, run = run
    assert len(render(run)) < 50_000
    command = shlex.split(words(run).partition("put its name in")[2].partition("Find")[0])
    assert command[:2] == ["pca-tasks", "show"]
    group = pca_tasks.load_run(command[2]).group(command[3].removeprefix("--group="))
    assert "Fitted on 200 rows" in words(group)
    assert "12 models of 6 features, by machine" in run._repr_html_()
    assert "<b>lathe" not in run._repr_html_()


def test_the_table_sorts_and_fits_a_phone(run, page, visit):
    _, run = run
    visit(run, width=390)
    assert layout_faults(page) == []

    def names():
        return texts(page, "#groups tr:has(td):visible th > bdi")

    page.click("#groups button:has-text('machine')")
    assert names() == [ODD, *MACHINES[:-1], "new"]
    shares = run.table("groups").to_pandas().set_index("machine")["explained_variance_ratio"]
    for ascending in (True, False):
        page.click("#groups button:has-text('Variance')")
        assert names() == shares.sort_values(ascending=ascending).index.tolist()
    page.fill("#find", "M1")
    assert sorted(names()) == ["m1", "m10", "m11"]


def test_a_scored_fleet_lists_the_urgent_groups_first(tmp_path):
    frame = machines()
    model = by_machine(frame, tmp_path / "fit", k=3)
    frame.loc[frame.machine == "m9", "x3"] += 4 * frame.x3.std()
    batch = frame.replace({"machine": {"m2": "spare"}})
    scored = pca_tasks.score(batch, model=model, output=tmp_path / "scored")
    text = words(scored)
    assert "The batch has drifted" in text
    table = text.partition("Episodes")[2]
    assert table.startswith(" m9 drifted x3")
    assert table.index("spare unknown 200") < table.index("m2 absent") < table.index("m1 stable")
    assert "The batch has drifted" in words(scored.group("m9"))
    assert "The batch is stable" in words(scored.group("m1"))


def test_a_group_with_no_scores_or_no_times_has_a_page(tmp_path):
    frame = machines().assign(when=pd.date_range("2025-01-01", periods=2400, freq="h"))
    model = by_machine(frame, tmp_path / "fit", k=3, input__time="when")
    frame.loc[frame.machine == "m1", "x0"] = np.nan
    frame.loc[frame.machine == "m2", "when"] = pd.NaT
    frame.loc[frame.machine == "m2", "x3"] += 10 * frame.x3.std()
    scored = pca_tasks.score(frame, model=model, output=tmp_path / "scored")
    assert "no row has scores" in words(scored.group("m1"))
    assert "1. Rows 2 to 2,390 x3" in words(scored.group("m2"))


def test_a_group_that_was_skipped_late_is_listed_and_not_compared(tmp_path):
    frame = machines(360)
    frame.loc[:1, "machine"], frame.loc[:1, "x1"] = "pair", [1e4, 2e4]
    text = words(by_machine(frame, tmp_path, k=3))
    assert "None stands out." in text
    assert "Skipped: 1 other group." in text
