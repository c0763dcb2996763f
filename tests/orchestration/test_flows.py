"""The two flows, and what the server learns about their runs."""

import errno
import json
import logging
import re
import signal
from base64 import b64decode
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd
import pytest
from numpy.testing import assert_allclose
from prefect.exceptions import TerminationSignal
from prefect.runtime import flow_run

import pca_tasks
from pca_tasks import tasks
from pca_tasks.compute.rows import Rows
from pca_tasks.errors import ConfigError, DriftError, InputError
from pca_tasks.flows import fit_pca, score_pca
from pca_tasks.orchestration.parameters import job_for
from pca_tasks.storage.locations import storage_errors
from tests.orchestration.server import eventually
from tests.support import command, low_rank, write_parts

pytestmark = pytest.mark.xdist_group("prefect")

NO_REPORT = ["report.enabled=false"]
STAGES = "ingest summarize standardize covariance decompose select explain project report publish"


def run_id(state):
    return state.state_details.flow_run_id


def test_a_fit_has_a_task_per_stage_and_artifacts_and_equals_the_direct_run(server):
    state = fit_pca("configs/wine.yaml", as_of="2021-01-31", return_state=True)
    run, direct = state.result(), pca_tasks.fit("configs/wine.yaml", output="direct")
    pd.testing.assert_frame_equal(run.scores, direct.scores)
    assert server.finished(run_id(state))["name"] == "wine as of 2021-01-31 00:00"
    task_runs = server.finished_tasks(run_id(state), 10)
    assert [task["name"].rpartition("-")[0] for task in task_runs] == STAGES.split()
    assert {task["state_type"] for task in task_runs} == {"COMPLETED"}

    artifacts = server.artifacts(run_id(state))
    assert [each["data"] for each in artifacts if each["type"] == "progress"] == [100, 100]
    shown = {each["key"]: each["data"] for each in artifacts}
    assert "178 of 178 used" in shown["wine-summary"]
    assert run.location in shown["wine-results"]
    variance = pd.DataFrame(json.loads(shown["wine-variance"]))
    # Five significant digits are shown.
    assert_allclose(variance["eigenvalue"], run.eigenvalues["eigenvalue"], rtol=1e-4)
    assert list(variance["kept"]) == ["yes"] * 3 + ["no"] * 10
    assert json.loads(shown["wine-loadings"])[0]["feature"] == "flavanoids"
    scree = ElementTree.fromstring(b64decode(shown["wine-scree"].partition(",")[2].rstrip(")")))
    assert len(scree.findall("{*}circle")) == 13
    eventually(lambda: f"The results are in {run.location}" in server.log(run_id(state)))
    assert f"\n{(run.path / 'report.html').as_uri()}\n" in server.log(run_id(state)) + "\n"
    assert "Using 178 of 178 rows" in server.log(run_id(state))


def test_empty_fields_leave_the_config_alone_and_filled_ones_win():
    Path("job.yaml").write_text("input: {path: a.csv}\nselect: {k: 4}\noutput: {path: here}")
    empty = {"input": "", "output": "", "k": None, "threshold": None, "overrides": []}
    assert job_for("fit", "job.yaml", **empty).config == job_for("fit", "job.yaml").config
    assert job_for("fit", "job.yaml", **empty).config.select.k == 4
    assert job_for("fit", "job.yaml", k=2, overrides=["select.k=3"]).config.select.k == 2
    select = job_for("fit", "job.yaml", threshold=0.5).config.select
    assert (select.k, select.rule, select.threshold) == (None, "variance", 0.5)


@pytest.mark.parametrize(
    ("parameters", "error", "message"),
    [
        ({"config": " "}, ConfigError, "config is empty"),
        ({"k": 2, "threshold": 0.5}, ConfigError, "Give one"),
        ({"overrides": ["select.kk=2"]}, ConfigError, "select.kk"),
        ({"as_of": "soon"}, ConfigError, "found 'soon'"),
        ({"input": "absent.csv"}, InputError, "absent.csv"),
    ],
)
def test_bad_input_fails_with_its_own_message(server, parameters, error, message):
    state = fit_pca(**{"config": "configs/wine.yaml"} | parameters, return_state=True)
    with pytest.raises(error, match=message) as raised:
        state.result()
    stored = server.finished(run_id(state))["state"]
    assert (stored["type"], stored["message"]) == ("FAILED", " ".join(str(raised.value).split()))
    assert not Path("pca-output").exists()


def test_a_bad_cell_is_not_retried(server, reads):
    frame = low_rank()
    frame.loc[7, "x2"] = float("inf")
    frame.to_parquet("bad.parquet")
    state = fit_pca("bad.parquet", return_state=True)
    assert "'x2'" in state.message
    attempts = [(t["state_type"], t["run_count"]) for t in server.finished_tasks(run_id(state), 2)]
    assert attempts == [("COMPLETED", 1), ("FAILED", 1)]
    assert reads == ["bad.parquet"]


def test_timeouts_late_in_both_reads_are_retried_without_duplicates(server, monkeypatch, tmp_path):
    data = write_parts(low_rank(4000).rename_axis("id").reset_index(), tmp_path / "data", 40)
    expected = pca_tasks.fit(data, output="direct").scores
    blocks, timed_out = Rows.blocks, set()

    def timing_out_once(self, carry=False):
        yield from blocks(self, carry)
        is_late = any(part.reader.label.endswith("0035.parquet") for part in self.parts)
        if is_late and carry not in timed_out:
            timed_out.add(carry)  # only the projection carries columns
            with storage_errors("read", "0035.parquet"):
                raise TimeoutError(errno.ETIMEDOUT, "Connection timed out")

    monkeypatch.setattr(Rows, "blocks", timing_out_once)
    state = fit_pca(data, overrides=NO_REPORT, return_state=True)
    pd.testing.assert_frame_equal(state.result().scores, expected)
    assert state.result().manifest["rows"]["read"] == 4000
    task_runs = server.finished_tasks(run_id(state), 9)
    retried = [task["name"].rpartition("-")[0] for task in task_runs if task["run_count"] > 1]
    assert retried == ["summarize", "project"]


def test_a_failed_artifact_does_not_cost_the_results(monkeypatch):
    monkeypatch.setattr("pca_tasks.orchestration.artifacts.scree_url", lambda *_: 1 / 0)
    assert fit_pca("configs/daily.yaml").path == pca_tasks.load_run("pca-output/daily").path


def test_a_backfill_names_the_latest_run_and_shows_the_history(server):
    newest = fit_pca("configs/daily.yaml", as_of="2021-01-03", overrides=NO_REPORT)
    state = fit_pca("configs/daily.yaml", as_of="2021-01-01", k=2, return_state=True)
    shown = server.shown(run_id(state))
    assert newest.manifest["run"] in shown["daily-summary"].replace("\\", "")
    history = [list(row.values()) for row in json.loads(shown["daily-history"])]
    assert [row[0][:10] for row in history] == ["2021-01-03", "2021-01-01"]


def test_grouped_runs_show_their_groups(server):
    frame = low_rank(3000).assign(site=["a|b", "007", "c"] * 1000)
    frame.loc[0, "site"] = "tiny"
    frame.to_parquet("sites.parquet")
    state = fit_pca("sites.parquet", k=2, group_by=["site "], return_state=True)
    shown = server.shown(run_id(state))
    assert r"3 fitted\, 1 skipped" in shown["sites-summary"]
    groups = json.loads(shown["sites-groups"])
    assert groups[0]["site"] == "tiny"
    assert {g["site"]: g["n_components"] for g in groups[1:]} == {"a|b": "2", "007": "2", "c": "2"}
    assert "sites-history" in shown

    frame.loc[frame["site"] == "c", "x4"] += 5 * frame["x4"].std()
    frame.to_parquet("fleet.parquet")
    state = score_pca("fleet.parquet", model="pca-output/sites", return_state=True)
    shown = server.shown(run_id(state))
    worst = json.loads(shown["fleet-groups"])[0]
    assert (worst["site"], worst["verdict"]) == ("c", "drifted")
    assert json.loads(shown["fleet-drift"])[0]["group"] == "c"
    (event,) = eventually(lambda: server.events("pca-tasks.drift.detected", "pca-tasks.job.fleet"))
    assert event["payload"]["groups"] == [["c"]]
    assert event["payload"]["episodes"][0]["group"] == ["c"]
    assert 'Episode:** group "c", rows' in shown["fleet-summary"].replace("\\", "")


def test_jobs_with_names_in_other_scripts_have_their_own_artifacts(server):
    keys = []
    for name in ("温度", "圧力"):
        low_rank().to_csv(f"{name}.csv", index=False)
        state = fit_pca(f"{name}.csv", overrides=NO_REPORT, return_state=True)
        keys.append(set(server.shown(run_id(state))) - {None})
    assert keys[0]
    assert not keys[0] & keys[1]


@pytest.mark.parametrize("is_signalled", [True, False])
def test_a_run_that_is_cancelled_once_published_says_so(server, monkeypatch, is_signalled):
    publish, ids = tasks.publish, []

    def cancelled_at_once(*args, **kwargs):
        run = publish(*args, **kwargs)
        ids.append(flow_run.id)
        server.cancel(flow_run.id)
        if is_signalled:
            raise TerminationSignal(signal.SIGTERM)
        return run

    monkeypatch.setattr(tasks, "publish", cancelled_at_once)
    # In the main thread, Prefect would pass the signal on to this process.
    with ThreadPoolExecutor(1) as pool:
        pool.submit(copy_context().run, fit_pca, "configs/daily.yaml").exception()
    assert pca_tasks.load_run("pca-output/daily").model.n_components == 3
    assert "have been published" in server.shown(ids[0])["daily-summary"]
    eventually(lambda: "have been published" in server.log(ids[0], logging.WARNING))


def test_credentials_stay_out_of_the_stored_parameters():
    given = {"config": "s3://me:secret@bucket/a.csv", "overrides": ["model=s3://me:secret@b/m"]}
    for flow in (fit_pca, score_pca.with_options(name="mine")):
        shown = flow.serialize_parameters(given)
        assert shown == {"config": "s3://bucket/a.csv", "overrides": ["model=s3://b/m"]}


@pytest.mark.parametrize("on_drift", ["warn", "fail"])
def test_drift_emits_one_event(server, on_drift):
    frame, batch = low_rank(2000), f"{on_drift}.parquet"
    model = pca_tasks.fit(frame[:1000], k=3, output="model").path
    settings = {"model": model, "overrides": [*NO_REPORT, f"monitor.on_drift={on_drift}"]}
    frame[1000:].to_parquet(batch)
    stable = score_pca(batch, **settings)
    frame[1000:].assign(x4=lambda rows: rows["x4"] + 3 * rows["x4"].std()).to_parquet(batch)
    state = score_pca(batch, **settings, return_state=True)

    resource = f"pca-tasks.job.{on_drift}"
    (event,) = eventually(lambda: server.events("pca-tasks.drift.detected", resource))
    assert event["payload"]["features"][0] == "x4"
    assert event["payload"]["gated"] == (on_drift == "fail")
    assert pca_tasks.load_run(event["payload"]["path"]).drift["drifted"]
    shown = server.shown(run_id(state))
    assert json.loads(shown[f"{on_drift}-drift"])[0]["feature"] == "x4"
    if on_drift == "fail":
        with pytest.raises(DriftError, match="x4"):
            state.result()
        assert pca_tasks.load_run("pca-output/fail-scores").path == stable.path


def test_the_summary_and_the_event_name_the_episodes(server):
    pca_tasks.fit("configs/plant.yaml")
    state = score_pca("configs/plant-watch.yaml", return_state=True)
    resource = "pca-tasks.job.plant-watch"
    (event,) = eventually(lambda: server.events("pca-tasks.drift.detected", resource))
    saved = pca_tasks.load_run(event["payload"]["path"]).episodes
    assert [each["n_rows"] for each in event["payload"]["episodes"]] == list(saved["n_rows"])
    summary = server.shown(run_id(state))["plant-watch-summary"].replace("\\", "")
    start = event["payload"]["episodes"][0]["start"]
    rates = pca_tasks.load_run(event["payload"]["path"]).drift["alarm_rates"]
    assert f"Alarms:** T2 {rates['t2']:.1%}, SPE {rates['spe']:.1%}" in summary
    assert re.search(f"Episode:.* {start} to .*led by '{saved['features'][0][0]}'", summary)


def test_a_configured_server_makes_the_command_a_flow(server):
    done = command("fit", "configs/daily.yaml", "-k", "2", "--as-of", "2020-02-02", "--json")
    assert json.loads(done.stdout)["n_components"] == 2
    wanted = {"name": {"any_": ["daily as of 2020-02-02 00:00"]}}
    (found,) = server.post("/flow_runs/filter", flow_runs=wanted)
    assert {t["state_type"] for t in server.finished_tasks(found["id"], 9)} == {"COMPLETED"}
