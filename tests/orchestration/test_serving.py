"""Runs that `pca-tasks serve` starts: from the form, on request and on schedule."""

import logging
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

import pca_tasks
from pca_tasks.errors import ConfigError
from pca_tasks.orchestration.deployments import deployments_for
from pca_tasks.orchestration.server import local_server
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
    Path("never.yaml").write_text("input: {path: a.csv}\nschedule: {cron: 0 0 31 2 *}")
    Path("wine.yaml").write_text("input: {path: a.csv}")
    problems = r"(?s)'nightly'.*never comes.*not a YAML.*both called 'wine'"
    with pytest.raises(ConfigError, match=problems):
        deployments_for(["cron.yaml", "never.yaml", "a.csv", "wine.yaml", "configs/wine.yaml"])


def test_a_port_in_use_is_refused(server, tmp_path):
    port = int(server.address.rpartition(":")[2])
    with pytest.raises(ConfigError, match="another --port"), local_server(port, tmp_path):
        pass


def test_a_run_from_the_form(server, page, tmp_path):
    low_rank().set_axis(AWKWARD, axis=1).to_csv(server.folder / "form.csv", index=False)
    server.log_in(page)
    page.goto(f"{server.address}/deployments/deployment/{server.deployment('form')['id']}/run")
    page.locator("input[name=name]").fill("my trial")
    page.get_by_label("output").fill(" trial\n")
    page.get_by_label("threshold").fill("0.999")
    expect(page.get_by_label("k (Optional)")).to_be_empty()
    page.get_by_label("as_of").fill("2021-01-31")
    page.get_by_role("button", name="Add item").first.click()
    page.locator("textarea").last.fill("standardize.ddof=0")
    page.screenshot(path=tmp_path / "form.png", full_page=True)
    with page.expect_response("**/create_flow_run") as created:
        page.get_by_role("button", name="Submit").click()

    flow_run = server.finished(created.value.json()["id"])
    assert flow_run["state_type"] == "COMPLETED", flow_run["state"]["message"]
    assert flow_run["name"] == "my trial"
    run = pca_tasks.load_run(server.folder / "trial")
    manifest = run.manifest
    assert manifest["as_of"] == "2021-01-31T00:00:00+00:00"
    select = manifest["settings"]["select"]
    assert (select["k"], select["threshold"]) == (None, 0.999)
    standardize = manifest["settings"]["standardize"]
    assert (standardize["scale"], standardize["ddof"]) == (False, 0)

    ids = {each["key"]: each["id"] for each in server.artifacts(flow_run["id"])}
    for key in ("form-summary", "form-loadings"):
        page.goto(f"{server.address}/artifacts/artifact/{ids[key]}")
        for name in AWKWARD:
            expect(page.locator("body")).to_contain_text(name, timeout=30_000)
        page.screenshot(path=tmp_path / f"{key}.png")
        if key == "form-summary":
            address = (run.path / "report.html").as_uri()
            expect(page.get_by_text(address, exact=True)).to_be_visible()
    page.goto(f"{server.address}/artifacts/artifact/{ids['form-scree']}")
    expect(page.locator("img[src^='data:image/svg']").last).to_have_js_property(
        "naturalWidth", 640, timeout=30_000
    )
    assert "base64" not in page.locator("body").inner_text()
    assert page.evaluate("document.documentElement.scrollWidth") <= 1280
    page.screenshot(path=tmp_path / "scree.png")


def test_the_api_takes_numbers_or_null_for_k_and_refuses_text(server):
    path = f"/deployments/{server.deployment('form')['id']}/create_flow_run"
    never = {"type": "CANCELLED"}
    for k, status in [(3, 201), (None, 201), ("three", 409)]:
        answer = server.client.post(path, json={"parameters": {"k": k}, "state": never})
        assert answer.status_code == status


def test_a_bad_setting_reads_as_a_failure_and_not_as_a_crash(server):
    run_id = server.start("form", overrides=["select.kk=2"])
    assert server.finished(run_id)["state_type"] == "FAILED"
    eventually(lambda: "Finished in state" in server.log(run_id))
    eventually(lambda: not server.is_running(run_id))
    assert "select.kk" in server.log(run_id, logging.ERROR)
    for alarming in ("unexpected", "Traceback", "\\n"):
        assert alarming not in server.log(run_id)
    assert "Traceback" not in server.console


def test_cancelling_stops_the_reading_and_publishes_nothing(server):
    run_id = server.start("long")
    server.wait_until_reading(run_id)
    runs = server.folder / "pca-output" / "long" / "runs"
    assert any(runs.iterdir())

    server.cancel(run_id)
    assert server.finished(run_id)["state_type"] == "CANCELLED"
    # The run removes its own folder once its threads have stopped. A killed one could not.
    eventually(lambda: not any(runs.iterdir()))
    assert not (runs.parent / "latest.json").exists()
    assert all(each["data"] < 100 for each in server.artifacts(run_id))
    assert [t["state_type"] for t in server.finished_tasks(run_id, 2)] == ["COMPLETED", "CANCELLED"]
    eventually(lambda: "Flow run was cancelled" in server.log(run_id))
    assert "Crash" not in server.log(run_id)


def test_a_schedule_fires_with_its_time_less_the_lag_as_as_of(server):
    first = server.finished(eventually(lambda: server.runs_of("minutely"))[0]["id"])
    assert (first["state_type"], first["auto_scheduled"]) == ("COMPLETED", True)
    due = datetime.fromisoformat(first["expected_start_time"]).astimezone(ZoneInfo("Asia/Kolkata"))
    as_of = due - timedelta(days=1, minutes=5)
    run = pca_tasks.load_run(server.folder / "minutely" / f"{as_of:%H%M}")
    assert run.manifest["as_of"] == as_of.isoformat()
    assert first["name"] == f"minutely as of {as_of:%Y-%m-%d %H:%M}"


def test_submissions_at_once_all_succeed(server):
    path = f"/deployments/{server.deployment('form')['id']}/create_flow_run"

    def submit(_):
        return server.client.post(path, json={"state": {"type": "CANCELLED"}}).status_code

    before = len(server.runs_of("form"))
    with ThreadPoolExecutor(3) as pool:
        assert set(pool.map(submit, range(30))) == {201}
    assert len(server.runs_of("form")) == before + 30
