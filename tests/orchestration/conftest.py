"""One `pca-tasks serve`, started from nothing, is the Prefect server of all these tests."""

import shutil

import httpx
import pytest
import yaml

from tests.orchestration.server import serving, write_long_input
from tests.s3 import _start_server
from tests.support import ROOT

SERVED = {
    "form": {"input": {"path": "form.csv"}, "select": {"k": 4}, "standardize": {"scale": False}},
    "long": {"input": {"path": "long"}},
    "minutely": {
        "input": {"path": str(ROOT / "configs" / "data" / "wine.csv")},
        "output": {"path": "minutely/{as_of:%H%M}"},
        "report": {"enabled": False},
        "schedule": {"cron": "* * * * *", "timezone": "Asia/Kolkata", "lag": "1d5m"},
    },
}


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    for name, settings in SERVED.items():
        (folder / f"{name}.yaml").write_text(yaml.safe_dump(settings))
    _start_server()  # of S3, whose address the served runs must inherit
    write_long_input(folder / "long")
    with serving(folder, *(f"{name}.yaml" for name in SERVED)) as served:
        yield served
        _send_what_is_queued()
    with pytest.raises(httpx.ConnectError):  # the server ends with the command
        httpx.get(f"{served.address}/api/health", trust_env=False)


@pytest.fixture(autouse=True)
def _connected(server, monkeypatch, tmp_path):
    """For one test, point this process and its children at the server, in a scratch folder."""
    from prefect.settings import PREFECT_API_AUTH_STRING, PREFECT_API_URL, temporary_settings

    settings = {PREFECT_API_URL: f"{server.address}/api", PREFECT_API_AUTH_STRING: server.login}
    for setting, value in settings.items():
        monkeypatch.setenv(setting.name, value)
    monkeypatch.chdir(tmp_path)
    for name in ("configs", "flows"):
        shutil.copytree(ROOT / name, name)
    with temporary_settings(settings):
        yield


def _send_what_is_queued():
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    EventsWorker.drain_all()
    APILogWorker.drain_all()
