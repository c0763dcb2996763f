"""A running `pca-tasks serve`, and questions to its API."""

import time
from dataclasses import dataclass
from pathlib import Path

import httpx

FINAL = {"COMPLETED", "FAILED", "CRASHED", "CANCELLED"}


def eventually(probe, seconds=120):
    """The first true answer. Prefect records task runs, logs and events in the background."""
    deadline = time.monotonic() + seconds
    while not (answer := probe()):
        assert time.monotonic() < deadline, "Gave up waiting."
        time.sleep(0.2)
    return answer


@dataclass(frozen=True)
class Server:
    address: str
    folder: Path  # holds the served configs and their output
    client: httpx.Client

    def get(self, path):
        return self.client.get(path).raise_for_status().json()

    def post(self, path, **body):
        return self.client.post(path, json=body).raise_for_status().json()

    def deployment(self, name):
        (found,) = self.post("/deployments/filter", deployments={"name": {"any_": [name]}})
        return found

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

    def log(self, run_id):
        lines = self.post("/logs/filter", logs={"flow_run_id": {"any_": [str(run_id)]}})
        return "\n".join(line["message"] for line in lines)

    def events(self, name, resource):
        wanted = {"event": {"name": [name]}, "resource": {"id": [resource]}}
        return self.post("/events/filter", filter=wanted)["events"]
