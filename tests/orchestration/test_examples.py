"""The flows to copy, the work pool's deployments, and the examples in the docs."""

import json
import re
import runpy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from numpy.testing import assert_allclose
from playwright.sync_api import expect
from prefect.flows import load_flow_from_entrypoint

import pca_tasks
from pca_tasks.orchestration.parameters import job_for
from tests.orchestration.server import eventually
from tests.support import ROOT, exact_pca

pytestmark = pytest.mark.xdist_group("prefect")


def script(name, *arguments):
    line = [sys.executable, f"flows/{name}.py", *arguments]
    done = subprocess.run(line, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_fit():
    assert json.loads(script("fit", "configs/wine.yaml", "--json"))["n_components"] == 3
    assert load_flow_from_entrypoint("flows/fit.py:fit_pca").name == "fit-pca"


def test_etl():
    slopes = [float(line.split()[1]) for line in script("etl").splitlines()]
    days = pd.read_csv("configs/data/airquality.csv").dropna()
    scores = exact_pca(days[["Solar.R", "Wind", "Temp"]])[2][:, :2]
    expected = np.linalg.lstsq(scores, np.log(days["Ozone"]))[0]
    assert_allclose(np.abs(slopes), np.abs(expected), atol=1e-6)  # six decimals are printed
    assert pca_tasks.load_run("pca-output/ozone").has("report.html")


def test_step_by_step(server):
    flows = runpy.run_path("flows/step_by_step.py")
    state = flows["fit"]("configs/data/wine.csv", "steps", k=3, return_state=True)
    run, whole = state.result(), pca_tasks.fit("configs/data/wine.csv", k=3, output="whole")
    pd.testing.assert_frame_equal(run.scores, whole.scores)
    assert set(run.manifest["artifacts"]) == set(whole.manifest["artifacts"])
    assert "178 of 178 used" in server.shown(state.state_details.flow_run_id)["steps-summary"]

    shift_the_ash()
    assert flows["score"]("configs/data/wine.csv", "steps", "shifted").drift["drifted"]
    eventually(lambda: server.events("pca-tasks.drift.detected", "pca-tasks.job.shifted"))


def shift_the_ash():
    wines = pd.read_csv("configs/data/wine.csv")
    wines.assign(ash=wines["ash"] + 2).to_csv("configs/data/wine.csv", index=False)


def test_score_and_refit_waits_for_a_decision(server, page):
    score_and_refit = runpy.run_path("flows/score_and_refit.py")["score_and_refit"]
    first = pca_tasks.fit("configs/wine.yaml")

    def start(pool):
        arguments = (score_and_refit, "configs/score.yaml", "configs/wine.yaml", 0.04)
        return pool.submit(copy_context().run, *arguments)

    def paused():
        wanted = {"state": {"type": {"any_": ["PAUSED"]}}}
        (run,) = eventually(lambda: server.post("/flow_runs/filter", flow_runs=wanted))
        form = run["state"]["state_details"]["run_input_keyset"]["description"]
        eventually(lambda: server.client.get(f"/flow_runs/{run['id']}/input/{form}").is_success, 20)
        assert pca_tasks.load_run("pca-output/wine").path == first.path
        return run["id"]

    with ThreadPoolExecutor(1) as pool:
        assert not start(pool).result()  # no drift, and no question
        shift_the_ash()
        refitted = start(pool)
        server.post(f"/flow_runs/{paused()}/resume", run_input={})
        assert not refitted.result()

        refitted = start(pool)
        server.log_in(page)
        page.goto(f"{server.address}/runs/flow-run/{paused()}")
        page.locator("main [aria-haspopup=menu]").first.click()
        page.get_by_role("menuitem", name="Resume").click()
        dialog = page.get_by_role("dialog", name="Resume Flow Run")
        expect(dialog).to_contain_text("'ash'", timeout=30_000)
        dialog.get_by_text("keep the model").click()
        page.get_by_role("option", name="refit").click()
        page.screenshot(path="decision.png")
        with page.expect_response("**/resume"):
            dialog.get_by_role("button", name="Resume").click()
        page.close()
        assert refitted.result()
    assert pca_tasks.load_run("pca-output/wine").path != first.path


def test_the_work_pool_deployments_name_real_flows_and_configs():
    for deployment in yaml.safe_load((ROOT / "prefect.yaml").read_text())["deployments"]:
        flow = load_flow_from_entrypoint(deployment["entrypoint"])
        job = job_for(flow.name.removesuffix("-pca"), **deployment["parameters"])
        schedule = job.config.schedule
        expected = [schedule.model_dump(exclude={"lag"})] if schedule.cron else []
        assert deployment.get("schedules", []) == expected


@pytest.mark.parametrize("name", ["etl-flows", "prefect-ui", "scheduling"])
def test_docs(name):
    text = (ROOT / "docs" / f"{name}.md").read_text()
    blocks = re.findall(r"(?ms)^```python\n(.*?)^```", text)
    assert blocks
    Path("page.py").write_text("\n".join(blocks))
    runpy.run_path("page.py")
