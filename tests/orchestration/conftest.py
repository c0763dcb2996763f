"""One `pca-tasks serve`, started from nothing, is the Prefect server of all these tests."""

import os
import re
import shutil
import signal
import subprocess
import sys

import httpx
import pytest
import yaml

from tests.orchestration.server import Server, eventually
from tests.support import ROOT

SERVED = {
    "form": {"input": {"path": "form.csv"}, "select": {"k": 4}, "standardize": {"scale": False}},
    "long": {"input": {"path": "long"}},
    "minutely": {
        "input": {"path": str(ROOT / "configs" / "data" / "wine.csv")},
        "output": {"path": "minutely/{as_of:%H%M}"},
        "report": {"enabled": False},
        "schedule": {"cron": "* * * * *", "timezone": "Asia/Kolkata"},
    },
}


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    for name, settings in SERVED.items():
        (folder / f"{name}.yaml").write_text(yaml.safe_dump(settings))
    command = [sys.executable, "-m", "pca_tasks", "serve", "--port", "0"]
    command += [f"{name}.yaml" for name in SERVED]
    environment, log = os.environ | {"PREFECT_HOME": str(folder / "home")}, folder / "serve.log"
    with log.open("w") as output:
        serving = subprocess.Popen(
            command, cwd=folder, env=environment, stdout=output, stderr=output
        )

    def announced():
        assert serving.poll() is None, log.read_text()
        return re.search(r"UI is at (http://127\.0\.0\.1:\d+)\.", log.read_text())

    try:
        address = eventually(announced, seconds=300)[1]
        with httpx.Client(base_url=f"{address}/api", timeout=60, trust_env=False) as client:
            yield Server(address, folder, client)
            _send_what_is_queued()
    finally:
        serving.send_signal(signal.SIGTERM)
        try:
            serving.wait(60)
        finally:
            serving.kill()
    with pytest.raises(httpx.ConnectError):  # the server ends with the command
        httpx.get(f"{address}/api/health", trust_env=False)


@pytest.fixture(autouse=True)
def _connected(server, monkeypatch, tmp_path):
    """For one test, point this process and its children at the server, in a scratch folder."""
    from prefect.settings import PREFECT_API_URL, temporary_settings

    monkeypatch.setenv("PREFECT_API_URL", f"{server.address}/api")
    monkeypatch.chdir(tmp_path)
    for name in ("configs", "flows"):
        shutil.copytree(ROOT / name, name)
    with temporary_settings({PREFECT_API_URL: f"{server.address}/api"}):
        yield


def _send_what_is_queued():
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    EventsWorker.drain_all()
    APILogWorker.drain_all()
