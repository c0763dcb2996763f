"""Runs that `pca-tasks serve` starts: from the form, on request and on schedule."""

import os
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

import pca_tasks
from pca_tasks.errors import ConfigError
from pca_tasks.orchestration.server import local_server
from pca_tasks.orchestration.serving import deployments_for
from tests.orchestration.server import eventually
from tests.support import low_rank

pytestmark = pytest.mark.xdist_group("prefect")

AWKWARD = ["a|b", "__init__", "<script>x</script>", "[link](a)", "`code`", "*&amp;*"]


def test_each_config_is_a_deployment_with_one_run_at_a_time():
    daily, score = deployments_for(["configs/daily.yaml", "configs/score.yaml"])
    assert (daily.full_name, score.full_name) == ("fit-pca/daily", "score-pca/score")
    assert daily.concurrency_limit == score.concurrency_limit == 1
    schedule = daily.schedules[0].schedule
    assert (schedule.cron, schedule.timezone) == ("30 2 * * *", "Europe/Paris")
    assert not score.schedules


def test_the_problems_of_all_configs_are_listed():
    Path("cron.yaml").write_text("input: {path: a.csv}\nschedule: {cron: nightly}")
    Path("wine.yaml").write_text("input: {path: a.csv}")
    with pytest.raises(ConfigError, match=r"(?s)'nightly'.*not a YAML.*both called 'wine'"):
        deployments_for(["cron.yaml", "a.csv", "wine.yaml", "configs/wine.yaml"])


def test_a_port_in_use_is_refused(server, tmp_path):
    port = int(server.address.rpartition(":")[2])
    with pytest.raises(ConfigError, match="another --port"), local_server(port, tmp_path):
        pass


def test_a_run_from_the_form(server, page, tmp_path):
    low_rank().set_axis(AWKWARD, axis=1).to_csv(server.folder / "form.csv", index=False)
    page.route(lambda url: not url.startswith(server.address), lambda route: route.abort())
    deployment = server.deployment("form")
    page.goto(f"{server.address}/deployments/deployment/{deployment['id']}/run")
    page.get_by_label("as_of").fill("2027-01-31")
    page.get_by_role("button", name="Add item").click()
    page.locator("textarea").last.fill("standardize.ddof=0")
    page.screenshot(path=tmp_path / "form.png", full_page=True)
    with page.expect_response("**/create_flow_run") as created:
        page.get_by_role("button", name="Submit").click()

    flow_run = server.finished(created.value.json()["id"])
    assert flow_run["state_type"] == "COMPLETED", flow_run["state"]["message"]
    manifest = pca_tasks.load_run(server.folder / "pca-output" / "form").manifest
    assert manifest["as_of"] == "2027-01-31T00:00:00+00:00"
    assert manifest["n_components"] == 4
    standardize = manifest["settings"]["standardize"]
    assert (standardize["scale"], standardize["ddof"]) == (False, 0)

    ids = {each["key"]: each["id"] for each in server.artifacts(flow_run["id"])}
    for key in ("form-summary", "form-loadings"):
        page.goto(f"{server.address}/artifacts/artifact/{ids[key]}")
        for name in AWKWARD:
            expect(page.locator("body")).to_contain_text(name, timeout=30_000)
        page.screenshot(path=tmp_path / f"{key}.png")
    page.goto(f"{server.address}/artifacts/artifact/{ids['form-scree']}")
    expect(page.locator("img[src^='data:image/svg']").last).to_have_js_property(
        "naturalWidth", 640, timeout=30_000
    )
    page.screenshot(path=tmp_path / "scree.png")


def test_cancelling_stops_the_reading_and_publishes_nothing(server):
    data = server.folder / "long"
    data.mkdir()
    # Few bytes on disk, but 3,000 million cells to read.
    low_rank(100, 30).sample(100_000, replace=True).to_parquet(data / "0.parquet", index=False)
    for copy in range(1, 1000):
        os.link(data / "0.parquet", data / f"{copy}.parquet")
    run_id = server.post(f"/deployments/{server.deployment('long')['id']}/create_flow_run")["id"]
    eventually(lambda: [each for each in server.artifacts(run_id) if each["type"] == "progress"])
    runs = server.folder / "pca-output" / "long" / "runs"
    assert any(runs.iterdir())

    server.post(f"/flow_runs/{run_id}/set_state", state={"type": "CANCELLING"})
    assert server.finished(run_id)["state_type"] == "CANCELLED"
    # The run removes its own folder once its threads have stopped. A killed one could not.
    eventually(lambda: not any(runs.iterdir()))
    assert not (runs.parent / "latest.json").exists()
    assert all(each["data"] < 100 for each in server.artifacts(run_id))


def test_a_schedule_fires_with_its_time_as_as_of(server):
    first = server.finished(eventually(lambda: server.runs_of("minutely"))[0]["id"])
    assert (first["state_type"], first["auto_scheduled"]) == ("COMPLETED", True)
    due = datetime.fromisoformat(first["expected_start_time"]).astimezone(ZoneInfo("Asia/Kolkata"))
    run = pca_tasks.load_run(server.folder / "minutely" / f"{due:%H%M}")
    assert run.manifest["as_of"] == due.isoformat()
