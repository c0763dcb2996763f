"""The flows to copy, the work pool's deployments, and the examples in the docs."""

import json
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from numpy.testing import assert_allclose
from prefect.flows import load_flow_from_entrypoint

import pca_tasks
from pca_tasks.orchestration.parameters import job_for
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


def test_per_group():
    fit_per_group = runpy.run_path("flows/per_group.py")["fit_per_group"]
    fit_per_group("configs/wine.yaml", "cultivar", ["class_0", "class_2"], "groups")
    wines = pd.read_csv("configs/data/wine.csv").set_index("cultivar")
    for group in ("class_0", "class_2"):
        eigenvalues = pca_tasks.load_run(f"groups/cultivar={group}").eigenvalues["eigenvalue"]
        assert_allclose(eigenvalues, exact_pca(wines.loc[group])[0], rtol=1e-9)


def test_score_and_refit():
    score_and_refit = runpy.run_path("flows/score_and_refit.py")["score_and_refit"]
    first = pca_tasks.fit("configs/wine.yaml")
    assert not score_and_refit("configs/score.yaml", "configs/wine.yaml")
    assert pca_tasks.load_run("pca-output/wine").path == first.path
    wines = pd.read_csv("configs/data/wine.csv")
    wines.assign(ash=wines["ash"] + 2).to_csv("configs/data/wine.csv", index=False)
    assert score_and_refit("configs/score.yaml", "configs/wine.yaml")
    assert pca_tasks.load_run("pca-output/wine").path != first.path


def test_the_work_pool_deployments_name_real_flows_and_configs():
    for deployment in yaml.safe_load((ROOT / "prefect.yaml").read_text())["deployments"]:
        flow = load_flow_from_entrypoint(deployment["entrypoint"])
        job = job_for(flow.name.removesuffix("-pca"), **deployment["parameters"])
        schedule = job.config.schedule
        expected = [schedule.model_dump()] if schedule.cron else []
        assert deployment.get("schedules", []) == expected


@pytest.mark.parametrize("name", ["etl-flows", "prefect-ui", "scheduling"])
def test_docs(name):
    text = (ROOT / "docs" / f"{name}.md").read_text()
    blocks = re.findall(r"(?ms)^```python\n(.*?)^```", text)
    assert blocks
    Path("page.py").write_text("\n".join(blocks))
    runpy.run_path("page.py")
