"""Running the runs of some deployments, for as long as their server answers."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple
from uuid import UUID

from prefect.client.orchestration import get_client
from prefect.deployments.runner import RunnerDeployment
from prefect.runner import Runner

from pca_tasks.errors import PcaError, counted
from pca_tasks.orchestration.dead_runs import end_dead_runs, tie_runs_to_this_process
from pca_tasks.orchestration.deployments import keep_added_schedules, predecessor
from pca_tasks.orchestration.server import LocalServer

Say = Callable[[str], None]

_PROBE_SECONDS = 5
_OUTAGE_SECONDS = 60  # enough for a server to restart


class Served(NamedTuple):
    runner: Runner
    deployment_ids: list[UUID]


async def register(
    deployments: Sequence[RunnerDeployment], local: LocalServer | None, say: Say
) -> Served:
    """Put the deployments on the server. If one is refused, none is changed."""
    runner, ids = Runner(), []
    async with get_client() as client:
        stored = [await predecessor(client, each, local is not None) for each in deployments]
        for deployment, old in zip(deployments, stored, strict=True):
            say(f"Serving {deployment.full_name}")
            if old:
                if added := await keep_added_schedules(client, deployment, old):
                    say(f"  It keeps {counted(added, 'schedule')} that its config does not have.")
                for name in await end_dead_runs(client, old.id):
                    say(f"  The run {name!r} did not survive the last stop.")
            ids.append(await runner.aadd_deployment(deployment))
    return Served(runner, ids)


async def serve(served: Served, local: LocalServer | None, say: Say) -> None:
    runner = served.runner
    tie_runs_to_this_process()
    # It prints a traceback when the server goes away, and carries on without it.
    logging.getLogger("prefect.FlowRunCancellingObserver").setLevel(logging.ERROR)
    running = asyncio.create_task(runner.start())
    watching = asyncio.create_task(_watch_process(local) if local else _watch_api(say))
    try:
        await asyncio.wait([running, watching], return_when=asyncio.FIRST_COMPLETED)
        if watching.done():
            runner.pause_on_shutdown = False  # there is no server to tell
            watching.result()
    finally:
        watching.cancel()
        running.cancel()
        with suppress(asyncio.CancelledError):
            await running
        if runner.pause_on_shutdown:
            async with get_client() as client:
                for deployment_id in served.deployment_ids:
                    await end_dead_runs(client, deployment_id)


async def _watch_process(server: LocalServer) -> None:
    while True:
        server.check_alive()
        await asyncio.sleep(0.5)


async def _watch_api(say: Say) -> None:
    lost_at = None
    while True:
        await asyncio.sleep(_PROBE_SECONDS)
        # A new client does not retry a refused connection.
        async with get_client() as client:
            error = await client.api_healthcheck()
        if error is None:
            lost_at = None
        elif lost_at is None:
            lost_at = time.monotonic()
            say(f"The Prefect API does not answer. Waiting {_OUTAGE_SECONDS} seconds for it.")
        elif time.monotonic() - lost_at > _OUTAGE_SECONDS:
            raise PcaError(f"The Prefect API at {client.api_url} has stopped answering: {error}")
