"""Stopping `pca-tasks serve`, serving again, and serving twice."""

import asyncio
import os
import signal
from pathlib import Path

import pytest
import yaml

from pca_tasks.errors import ConfigError, PcaError
from pca_tasks.orchestration import serving as serving_module
from pca_tasks.orchestration.deployments import deployments_for
from pca_tasks.orchestration.serving import register
from tests.orchestration.server import eventually, has_ended, serving
from tests.support import ROOT, command

pytestmark = pytest.mark.xdist_group("prefect")

WINE = str(ROOT / "configs" / "data" / "wine.csv")
QUICK = {"input": WINE, "overrides": ["report.enabled=false"]}


def write_config(path, data=WINE, **schedule):
    path = Path(path)
    path.parent.mkdir(exist_ok=True)
    path.write_text(yaml.safe_dump({"input": {"path": str(data)}, "schedule": schedule}))
    return str(path)


def registered(*configs, local=None):
    said = []
    asyncio.run(register(deployments_for(configs), local, said.append))
    return "\n".join(said)


def crons(server, name):
    schedules = server.deployment(name)["schedules"]
    return {each["schedule"]["cron"]: each["active"] for each in schedules}


def test_runs_outlive_no_stop_and_block_nothing_afterwards(server, tmp_path):
    server.copy_database(tmp_path / "home")
    configs = [write_config(f"{name}.yaml", server.folder / "long") for name in "ab"]
    runs = tmp_path / "pca-output" / "a" / "runs"

    # Killed while one run reads and another waits for it.
    with serving(tmp_path, *configs) as first:
        reading = first.start("a")
        first.wait_until_reading(reading)
        waiting = first.start("a", **QUICK)
        eventually(lambda: first.state(waiting)["name"] == "AwaitingConcurrencySlot")
        assert any(runs.iterdir())
        children = first.children()
        first.process.kill()
        eventually(lambda: not any(runs.iterdir()))  # the run has stopped, and cleaned up

    # Ctrl-C while a run starts.
    with serving(tmp_path, *configs) as second:
        assert second.login == first.login
        assert second.state(reading)["type"] == "CRASHED"
        assert second.finished(waiting)["state_type"] == "COMPLETED"
        eventually(lambda: all(map(has_ended, children)), seconds=20)
        starting = second.start("b")
        eventually(lambda: second.is_running(starting))
        os.killpg(second.process.pid, signal.SIGINT)
        assert second.process.wait(60) == 0

    # Its server dies.
    with serving(tmp_path, *configs, PREFECT_SERVER_API_AUTH_STRING="me:mine") as third:
        assert third.state(starting)["type"] == "CRASHED"
        assert "did not survive" not in third.console  # an orderly stop ends its runs itself
        assert third.finished(third.start("b", **QUICK))["state_type"] == "COMPLETED"
        eventually(lambda: len(third.children()) == 1)
        third.children()[0].kill()
        assert third.process.wait(30) == 1
        assert "The Prefect server has stopped. Its log is" in third.console
        assert "Traceback" not in third.console


@pytest.mark.parametrize(
    ("states", "ending"),
    [
        ([("PENDING", "Pending")], "CRASHED"),
        ([("PENDING", "Pending"), ("PENDING", "Submitting")], "CRASHED"),
        ([("PENDING", "Pending"), ("RUNNING", "Running")], "CRASHED"),
        ([("PENDING", "Pending"), ("RUNNING", "Running"), ("PAUSED", "Paused")], "CRASHED"),
        ([("PENDING", "Pending"), ("RUNNING", "Running"), ("CANCELLING", None)], "CANCELLED"),
    ],
    ids=["pending", "submitting", "running", "paused", "cancelling"],
)
def test_a_run_left_in_any_state_ends_and_frees_its_slot(server, tmp_path, states, ending):
    name = tmp_path.name + states[-1][0]
    config = write_config(f"{name}.yaml")
    registered(config)
    dead, queued = server.start(name, name="left"), server.start(name)
    for kind, label in states:
        server.post(f"/flow_runs/{dead}/set_state", state={"type": kind, "name": label})
    assert server.state(dead)["type"] == states[-1][0]

    assert "'left' did not survive" in registered(config)
    assert server.state(dead)["type"] == ending
    server.post(f"/flow_runs/{queued}/set_state", state={"type": "PENDING"})
    assert server.state(queued)["type"] == "PENDING"


def test_a_slot_that_no_run_holds_is_freed(server):
    registered(write_config("stuck.yaml"))
    limit = server.deployment("stuck")["global_concurrency_limit"]["id"]
    server.client.patch(f"/v2/concurrency_limits/{limit}", json={"active_slots": 1})
    assert server.deployment("stuck")["global_concurrency_limit"]["active_slots"] == 1
    registered("stuck.yaml")
    assert server.deployment("stuck")["global_concurrency_limit"]["active_slots"] == 0


def test_another_projects_config_of_the_same_name_is_refused(server):
    ours = write_config("ours/shared.yaml", cron="0 1 1 1 *")
    registered(ours)
    theirs, other = write_config("theirs/shared.yaml"), write_config("theirs/other.yaml")
    refusal = r"fit-pca/shared belongs to .*ours/shared\.yaml"
    with pytest.raises(ConfigError, match=refusal):
        registered(other, theirs, local=server)
    assert crons(server, "shared") == {"0 1 1 1 *": True}
    assert not server.post("/deployments/filter", deployments={"name": {"any_": ["other"]}})

    os.rename("ours", "moved")
    with pytest.raises(ConfigError, match=refusal):  # a shared server may have other machines
        registered("moved/shared.yaml")
    registered("moved/shared.yaml", local=server)
    assert server.deployment("shared")["parameters"]["config"].endswith("moved/shared.yaml")


def test_a_config_that_is_being_served_is_refused(server):
    eventually(lambda: server.deployment("long")["last_polled"])
    done = command("serve", server.folder / "long.yaml")
    assert done.returncode == 2
    assert "already serving" in done.stderr
    assert not server.deployment("long")["paused"]


@pytest.mark.parametrize("slug", [None, "extra"])
def test_schedules_added_in_prefect_are_kept(server, slug):
    name = f"added-{slug}"
    registered(write_config(f"{name}.yaml", cron="0 1 1 1 *"))
    deployment = server.deployment(name)
    path = f"/deployments/{deployment['id']}/schedules"
    server.client.post(path, json=[{"schedule": {"cron": "0 2 2 2 *"}, "slug": slug}])
    server.client.patch(f"{path}/{deployment['schedules'][0]['id']}", json={"active": False})

    assert "keeps 1 schedule" in registered(write_config(f"{name}.yaml", cron="0 3 3 3 *"))
    assert crons(server, name) == {"0 3 3 3 *": False, "0 2 2 2 *": True}
    registered(write_config(f"{name}.yaml"))
    assert crons(server, name) == {"0 2 2 2 *": True}


def test_the_schedule_that_the_first_release_made_is_not_doubled(server):
    (old,) = deployments_for([write_config("old.yaml", cron="0 1 1 1 *")])
    old.schedules[0].slug = None
    old.apply()
    registered("old.yaml")
    assert [each["slug"] for each in server.deployment("old")["schedules"]] == ["config"]


def test_serving_ends_clearly_when_a_configured_server_stays_away(server, monkeypatch):
    from prefect.client.orchestration import PrefectClient

    answers = iter([None, OSError("restarting"), None])

    async def health(_):
        return next(answers, OSError("gone"))

    served = asyncio.run(register(deployments_for([write_config("away.yaml")]), None, print))
    monkeypatch.setattr(PrefectClient, "api_healthcheck", health)
    monkeypatch.setattr(serving_module, "_PROBE_SECONDS", 0.1)
    monkeypatch.setattr(serving_module, "_OUTAGE_SECONDS", 0)
    monkeypatch.setattr(serving_module, "tie_runs_to_this_process", lambda: None)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    with pytest.raises(PcaError, match="stopped answering: gone"):
        asyncio.run(serving_module.serve(served, None, print))
