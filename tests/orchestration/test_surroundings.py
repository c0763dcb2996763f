"""Deployed runs with S3 output, on a Dask cluster and from a work pool."""

import asyncio
import shutil
import subprocess
import sys

import pandas as pd
import pytest
from distributed import LocalCluster
from numpy.testing import assert_allclose
from prefect.workers.process import ProcessWorker

import pca_tasks
from pca_tasks.errors import ConfigError
from pca_tasks.orchestration.deployments import deployments_for
from pca_tasks.orchestration.serving import register
from tests.support import ROOT, exact_pca, low_rank, write_parts

pytestmark = pytest.mark.xdist_group("prefect")


def prefect(*arguments):
    line = [sys.executable, "-m", "prefect", "--no-prompt", *arguments]
    done = subprocess.run(line, capture_output=True, text=True, timeout=180)
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_served_run_reads_on_a_cluster_and_publishes_to_s3(server, s3, tmp_path):
    frame = low_rank(2000)
    data = write_parts(frame, tmp_path / "data", 4)
    options = {"n_workers": 1, "processes": False, "protocol": "tcp", "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", **options) as cluster:
        overrides = [f"compute.scheduler={cluster.scheduler_address}"]
        run_id = server.start("long", input=str(data), output=f"{s3}/out", overrides=overrides)
        flow_run = server.finished(run_id)
        assert flow_run["state_type"] == "COMPLETED", flow_run["state"]["message"]
        (worker,) = cluster.workers.values()
        assert worker.state.executed_count > 0
    run = pca_tasks.load_run(f"{s3}/out")
    assert_allclose(run.eigenvalues["eigenvalue"], exact_pca(frame)[0], rtol=1e-9)
    assert len(run.scores) == len(frame)
    assert f"<p>{run.path}/report.html</p>" in server.shown(run_id)["long-summary"]


def test_a_worker_runs_the_deployments_of_prefect_yaml(server, tmp_path):
    shutil.copy(ROOT / "prefect.yaml", tmp_path)
    # `prefect work-pool create` would ask the internet which kinds of worker there are.
    template = ProcessWorker.get_default_base_job_template()
    server.post("/work_pools/", name="pca", type="process", base_job_template=template)
    prefect("deploy", "--name", "wine")
    assert "anyOf" not in server.deployment("wine")["parameter_openapi_schema"]["properties"]["k"]
    run_id = server.start("wine", k=2)
    prefect("worker", "start", "--pool", "pca", "--run-once")
    assert server.finished(run_id)["state_type"] == "COMPLETED"
    eigenvalues = pca_tasks.load_run("pca-output/wine").model.eigenvalues
    wines = pd.read_csv("configs/data/wine.csv").drop(columns="cultivar")
    assert_allclose(eigenvalues, exact_pca(wines)[0][:2], rtol=1e-9)
    with pytest.raises(ConfigError, match="work pool 'pca'"):
        asyncio.run(register(deployments_for(["configs/wine.yaml"]), server, print))
