"""Runs end with the `serve` that started them, and do not hold their deployment afterwards."""

import os
import signal
import threading
import time
from contextlib import suppress
from functools import cache
from uuid import UUID

import psutil
from prefect.client.orchestration import PrefectClient
from prefect.client.schemas.actions import GlobalConcurrencyLimitUpdate
from prefect.client.schemas.filters import DeploymentFilter, FlowRunFilter, TaskRunFilter
from prefect.states import Cancelled, Crashed

_SERVE_PID = "PCA_TASKS_SERVE_PID"
_UNDER_WAY = {"state": {"type": {"any_": ["PENDING", "RUNNING", "PAUSED", "CANCELLING"]}}}
_CLEANING_SECONDS = 10
_MESSAGE = "pca-tasks serve was stopped before this run ended."


def tie_runs_to_this_process() -> None:
    os.environ[_SERVE_PID] = str(os.getpid())


@cache
def stop_with_serve() -> None:
    """In a run's process: stop and clean up if `serve` is killed, as the next one will assume."""
    if pid := os.environ.get(_SERVE_PID):
        threading.Thread(target=_stop_after, args=[int(pid)], daemon=True).start()


def _stop_after(pid: int) -> None:
    with suppress(psutil.NoSuchProcess):
        serve = psutil.Process(pid)
        while serve.is_running() and serve.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(_CLEANING_SECONDS)
    os._exit(1)  # Prefect would go on calling a server that is gone


async def end_dead_runs(client: PrefectClient, deployment_id: UUID) -> list[str]:
    """End the runs under way of a deployment that nothing is serving, and name them."""
    runs = await client.read_flow_runs(
        deployment_filter=DeploymentFilter.model_validate({"id": {"any_": [deployment_id]}}),
        flow_run_filter=FlowRunFilter.model_validate(_UNDER_WAY),
    )
    for run in runs:
        ended = Cancelled if run.state and run.state.is_cancelling() else Crashed
        await client.set_flow_run_state(run.id, ended(message=_MESSAGE), force=True)
        of_run = TaskRunFilter.model_validate({"flow_run_id": {"any_": [run.id]}, **_UNDER_WAY})
        for task in await client.read_task_runs(task_run_filter=of_run):
            await client.set_task_run_state(task.id, ended(message=_MESSAGE), force=True)
    # The database counts the slots in use, but the leases that would free them die with the server.
    limit = (await client.read_deployment(deployment_id)).global_concurrency_limit
    if limit and limit.active_slots:
        await client.update_global_concurrency_limit(
            limit.name, GlobalConcurrencyLimitUpdate(active_slots=0)
        )
    return [run.name for run in runs]
