"""A running `pca-tasks serve`, and questions to its API."""

import os
import re
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
import psutil

from tests.support import low_rank

FINAL = {"COMPLETED", "FAILED", "CRASHED", "CANCELLED"}


def eventually(probe, seconds=120):
    """The first true answer. Prefect records task runs, logs and events in the background."""
    deadline = time.monotonic() + seconds
    while not (answer := probe()):
        assert time.monotonic() < deadline, "Gave up waiting."
        time.sleep(0.2)
    return answer


def write_long_input(folder):
    """Few bytes on disk, but 9,000 million cells to read."""
    folder.mkdir()
    low_rank(100, 30).sample(300_000, replace=True).to_parquet(folder / "0.parquet", index=False)
    for copy in range(1, 1000):
        os.link(folder / "0.parquet", folder / f"{copy}.parquet")


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    return True


def own_environment(home, **settings):
    """That of a user who has no Prefect server configured."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("PREFECT_API_")}
    return inherited | {"PREFECT_HOME": str(home), **settings}


@contextmanager
def serving(folder, *configs, **settings):
    """`pca-tasks serve` with its local server, whose home is in the folder."""
    command = [sys.executable, "-m", "pca_tasks", "serve", "--port", "0", *configs]
    environment, log = own_environment(folder / "home", **settings), folder / "serve.log"
    with log.open("w") as output:
        process = subprocess.Popen(
            command,
            cwd=folder,
            env=environment,
            stdout=output,
            stderr=output,
            start_new_session=True,  # as a terminal's job, whose signals reach its runs too
        )

    def announced():
        assert process.poll() is None, log.read_text()
        return re.search(r"UI is at (http://127\.0\.0\.1:\d+)\.", log.read_text())

    try:
        address = eventually(announced, seconds=300)[1]
        login = settings.get("PREFECT_SERVER_API_AUTH_STRING")
        login = login or (folder / "home" / "pca-tasks-login").read_text().strip()
        options = {"auth": tuple(login.split(":")), "timeout": 60, "trust_env": False}
        with httpx.Client(base_url=f"{address}/api", **options) as client:
            yield Server(address, login, folder, client, process)
    finally:
        process.send_signal(signal.SIGTERM)
        try:
            process.wait(60)
        finally:
            process.kill()


@dataclass(frozen=True)
class Server:
    address: str
    login: str
    folder: Path  # holds the served configs and their output
    client: httpx.Client
    process: subprocess.Popen

    @property
    def console(self):
        return (self.folder / "serve.log").read_text()

    def copy_database(self, home):
        """With no flows in it. Another server then starts seconds sooner than from nothing."""
        home.mkdir()
        with (
            closing(sqlite3.connect(self.folder / "home" / "prefect.db")) as source,
            closing(sqlite3.connect(home / "prefect.db")) as copy,
        ):
            source.backup(copy)
            copy.executescript("PRAGMA foreign_keys = ON; DELETE FROM flow;")

    def children(self):
        return psutil.Process(self.process.pid).children()

    def is_running(self, run_id):
        """Whether the run has a process."""
        for child in self.children():
            with suppress(psutil.Error):
                if child.environ().get("PREFECT__FLOW_RUN_ID") == run_id:
                    return True
        return False

    def log_in(self, page):
        page.route(lambda url: not url.startswith(self.address), lambda route: route.abort())
        page.goto(self.address)
        page.locator("input[type=password]").fill(self.login)
        page.keyboard.press("Enter")
        page.get_by_role("link", name="Deployments").wait_for()

    def get(self, path):
        return self.client.get(path).raise_for_status().json()

    def post(self, path, **body):
        return self.client.post(path, json=body).raise_for_status().json()

    def deployment(self, name):
        (found,) = self.post("/deployments/filter", deployments={"name": {"any_": [name]}})
        return found

    def start(self, deployment, name=None, **parameters):
        path = f"/deployments/{self.deployment(deployment)['id']}/create_flow_run"
        return self.post(path, parameters=parameters, **({"name": name} if name else {}))["id"]

    def state(self, run_id):
        return self.get(f"/flow_runs/{run_id}")["state"]

    def cancel(self, run_id):
        self.post(f"/flow_runs/{run_id}/set_state", state={"type": "CANCELLING"})

    def wait_until_reading(self, run_id):
        eventually(lambda: any(each["type"] == "progress" for each in self.artifacts(run_id)))

    def runs_of(self, deployment):
        wanted = {"name": {"any_": [deployment]}}
        return self.post("/flow_runs/filter", deployments=wanted, sort="EXPECTED_START_TIME_ASC")

    def finished(self, run_id):
        eventually(lambda: self.get(f"/flow_runs/{run_id}")["state_type"] in FINAL)
        return self.get(f"/flow_runs/{run_id}")

    def task_runs(self, run_id):
        wanted = {"id": {"any_": [str(run_id)]}}
        return self.post("/task_runs/filter", flow_runs=wanted, sort="EXPECTED_START_TIME_ASC")

    def finished_tasks(self, run_id, count):
        eventually(lambda: sum(t["state_type"] in FINAL for t in self.task_runs(run_id)) >= count)
        return self.task_runs(run_id)

    def artifacts(self, run_id):
        return self.post("/artifacts/filter", artifacts={"flow_run_id": {"any_": [str(run_id)]}})

    def shown(self, run_id):
        return {each["key"]: each["data"] for each in self.artifacts(run_id)}

    def log(self, run_id, level=0):
        wanted = {"flow_run_id": {"any_": [str(run_id)]}, "level": {"ge_": level}}
        lines = self.post("/logs/filter", logs=wanted)
        return "\n".join(line["message"] for line in lines)

    def events(self, name, resource):
        wanted = {"event": {"name": [name]}, "resource": {"id": [resource]}}
        return self.post("/events/filter", filter=wanted)["events"]
