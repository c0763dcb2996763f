import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pca_tasks import DriftError, InputError, load_run
from pca_tasks.cli.text import describe_history
from pca_tasks.report.history_page import render_history
from pca_tasks.store.history import history, history_rows
from pca_tasks.store.index import new_run_id
from tests.s3 import requests
from tests.support import command, fit, low_rank, score

STORED = Path(__file__).parent / "format_1"
TABLE = low_rank(1000)
HOSTILE = "<script>x</script>"


def score_gated(rows, model, output, as_of, **settings):
    with suppress(DriftError):
        score(rows, model, output, as_of, monitor__on_drift="fail", **settings)


def test_fits_outlive_pruning_and_a_rerun_replaces_its_day(tmp_path):
    days = [("2026-03-02", 900), ("2026-03-01", 800), ("2026-03-03", 700), ("2026-03-02", 600)]
    runs = [fit(TABLE[:n], tmp_path, 2, as_of=day, output__keep_runs=1) for day, n in days]
    frame = history(tmp_path)
    assert frame.as_of.tolist() == list(pd.date_range("2026-03-01", periods=3, tz="UTC"))
    assert frame.run.tolist() == [runs[at].id for at in (1, 3, 2)]
    assert frame.rows.tolist() == [800, 600, 700]
    assert frame.pruned.tolist() == [True, False, False]
    assert frame.n_components.tolist() == [2, 2, 2]
    shares = np.linalg.eigvalsh(TABLE[:800].corr())[-2:].sum() / 6
    assert frame.explained_variance[0] == pytest.approx(shares)


def test_a_rerun_is_compared_with_the_day_before_and_not_with_itself(tmp_path):
    other = low_rank(1000, seed=5)
    first = fit(TABLE, tmp_path, 2, as_of="2026-03-01")
    for _ in range(2):
        fit(other, tmp_path, 2, as_of="2026-03-02")
    ours, theirs = (np.linalg.eigh(rows.corr())[1][:, -2:] for rows in (TABLE, other))
    before, after = history_rows(tmp_path)
    assert (before["congruence"], after["compared_with"]) == (None, first.id)
    assert after["congruence"] == pytest.approx(np.abs((ours * theirs).sum(axis=0)).min())


def test_gated_runs_count_and_can_be_shown(tmp_path):
    rows, output = TABLE.rename(columns={"x2": HOSTILE}), tmp_path / "out"
    model = fit(rows, tmp_path / "model")
    score_gated(rows.assign(**{HOSTILE: rows[HOSTILE] + 1000}), model, output, "2026-03-01")
    with pytest.raises(InputError, match="has no latest run"):
        load_run(output)
    shown = command("show", output)
    assert (shown.returncode, "does not become the latest" in shown.stdout) == (0, True)

    score_gated(rows, model, output, "2026-03-02")
    listed = command("history", output, "--json", "--html", tmp_path / "page.html")
    gated, stable = json.loads(listed.stdout)
    assert (gated["verdict"], gated["gated"], stable["verdict"]) == ("drifted", True, "stable")
    assert (gated["worst_features"][0], stable["worst_features"]) == (HOSTILE, [])
    assert stable["spe_alarm_rate"] == pytest.approx(load_run(output).scores.spe_alarm.mean())
    assert "drifted (gated)" in describe_history([gated, stable])
    page = (tmp_path / "page.html").read_text()
    assert ("&lt;script&gt;x" in page, "<script" in page) == (True, False)


@pytest.mark.parametrize("store", ["local", "s3"])
def test_overlapping_runs_all_reach_the_history(store, tmp_path, request):
    output = tmp_path if store == "local" else request.getfixturevalue("s3")
    days = [f"2026-03-0{day}" for day in (2, 4, 1, 3)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda day: fit(TABLE, output, as_of=day, output__keep_runs=1), days))
    fit(TABLE, output, as_of="2026-03-05", output__keep_runs=1)
    assert [row["as_of"][:10] for row in history_rows(output)] == [*sorted(days), "2026-03-05"]


def test_runs_of_format_1_are_in_the_history_before_and_after_they_are_pruned(tmp_path):
    assert history(STORED / "em-scores").verdict.tolist() == ["stable"]
    output = shutil.copytree(STORED / "plain", tmp_path / "plain")
    (old,) = history_rows(output)
    assert (old["rows"], old["n_components"]) == (111, 3)
    fit(TABLE, output, as_of="2027-01-02", output__keep_runs=1)
    assert history_rows(output)[0] == old | {"pruned": True}


def test_a_damaged_history_is_rebuilt_from_the_runs(tmp_path):
    first = fit(TABLE, tmp_path)
    (tmp_path / "_history/runs.json").write_text("{")
    assert [row["run"] for row in history_rows(tmp_path)] == [first.id]
    second = fit(TABLE, tmp_path, output__keep_runs=1)
    assert [row["run"] for row in history_rows(tmp_path)] == [first.id, second.id]


def test_requests_do_not_grow_with_the_runs(s3):
    import fsspec

    def requests_of_a_run():
        requests.clear()
        fit(TABLE, s3, output__keep_runs=100)
        history_rows(s3)
        return len(requests)

    manifest = fit(TABLE, s3).manifest
    few = requests_of_a_run()
    starts = [datetime(2026, 1, 1, tzinfo=UTC) + timedelta(days=day) for day in range(30)]
    for start in starts:
        old = manifest | dict.fromkeys(["as_of", "started", "finished"], start.isoformat())
        path = f"{s3}/runs/{new_run_id(start)}/manifest.json"
        fsspec.filesystem("s3").pipe_file(path, json.dumps(old).encode())
    assert requests_of_a_run() <= few + 2 * len(starts)  # a HEAD and a GET index each
    assert requests_of_a_run() == few
    assert len(history_rows(s3)) == len(starts) + 4


def test_groups_outlive_their_runs(tmp_path):
    rows = pd.concat([TABLE.assign(run="007"), TABLE.assign(run=HOSTILE)], ignore_index=True)
    model = fit(rows, tmp_path / "model", 2, as_of="2026-02-01", input__group_by=["run"])
    fitted = history(tmp_path / "model", groups=True)
    assert fitted[["run_2", "n_components"]].values.tolist() == [["007", 2], [HOSTILE, 2]]

    shifted = rows.assign(x1=rows.x1 + 1000 * (rows.run == HOSTILE))
    for day, batch in {"2026-03-01": rows, "2026-03-02": shifted, "2026-03-03": rows}.items():
        score_gated(batch, model, tmp_path / "out", day, output__keep_runs=1)
    days, groups = (history_rows(tmp_path / "out", groups=each) for each in (False, True))
    assert [day["groups_drifted"] for day in days] == [0, 1, 0]
    assert (days[1]["pruned"], days[1]["worst_features"][0]) == (True, "x1")
    assert [row["verdict"] for row in groups] == ["stable"] * 3 + ["drifted"] + ["stable"] * 2
    assert describe_history(groups).splitlines()[4].split()[:3] == [
        "2026-03-02",
        HOSTILE,
        "drifted",
    ]
    odd = {"as_of": days[0]["as_of"], "run": "r", "episodes": "a", "site": None, "rows": 1}
    assert describe_history([odd]).splitlines()[1].split()[1:3] == ["a", "(null)"]
    page = render_history("job", days, groups).decode()
    assert page.index("&lt;script&gt;") < page.index(">007<")


def test_only_an_output_has_a_history(tmp_path):
    with pytest.raises(InputError, match="is not an output folder"):
        history(tmp_path)


def test_the_page_draws_every_run_and_fits_a_phone(page):
    rows = [
        {
            "as_of": (datetime(2026, 1, 1, tzinfo=UTC) + timedelta(days=day)).isoformat(),
            "run": f"run {day}",
            "verdict": "drifted" if day == 10 else "stable",
            "spe_alarm_rate": 0.5 if day == 10 else 0.01,
            "expected_alarm_rate": 0.01,
        }
        for day in range(41)
    ]
    page.set_viewport_size({"width": 390, "height": 800})
    page.set_content(render_history("x" * 80, rows).decode())
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert page.locator("circle").count() == 41
    axis = page.locator("line").first.bounding_box()
    peak = page.locator("circle.drifted").bounding_box()
    assert peak["x"] + 4 == pytest.approx(axis["x"] + axis["width"] / 4, abs=1)
    assert peak["y"] + 4 == pytest.approx(axis["y"], abs=1)
