"""Deployments for config files, and how they meet those that a server already has."""

import asyncio
import os
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import cast

from prefect.client.orchestration import PrefectClient
from prefect.client.schemas.actions import DeploymentScheduleCreate
from prefect.client.schemas.responses import DeploymentResponse
from prefect.client.schemas.schedules import CronSchedule
from prefect.deployments.runner import RunnerDeployment
from prefect.exceptions import ObjectNotFound
from prefect.server.schemas import schedules as scheduler
from prefect.settings import get_current_settings
from prefect.types.entrypoint import EntrypointType

from pca_tasks.config.jobs import is_config_file, kind_of, load_job
from pca_tasks.errors import ConfigError, InputError
from pca_tasks.flows import fit_pca, score_pca
from pca_tasks.storage.locations import absolute

_BANNED_IN_NAMES = "%&<>"
_OUR_SCHEDULE = "config"  # its slug, which tells it from those added in Prefect


def deployments_for(configs: Sequence[str]) -> list[RunnerDeployment]:
    """One deployment per config. The error lists the problems of all of them."""
    if not configs:
        raise ConfigError("Name at least one YAML config, as in: pca-tasks serve configs/*.yaml")
    deployments, problems = [], []
    paths: dict[str, str] = {}
    for path in dict.fromkeys(map(absolute, configs)):
        try:
            deployment = _deployment(path)
        except (ConfigError, InputError) as error:
            problems.append(str(error))
            continue
        deployments.append(deployment)
        if (first := paths.setdefault(deployment.name, path)) != path:
            problems.append(f"{first} and {path} are both called {deployment.name!r}. Rename one.")
    if problems:
        raise ConfigError("\n".join(problems))
    return deployments


def _deployment(path: str) -> RunnerDeployment:
    if not is_config_file(path):
        raise ConfigError(f"{path} is not a YAML config, and only those can be served.")
    job = load_job(kind_of(path), path)
    if set(job.name) & set(_BANNED_IN_NAMES):
        raise ConfigError(
            f"{path}: Prefect allows none of {_BANNED_IN_NAMES} in a name. Rename it."
        )
    cron, zone = job.config.schedule.cron, job.config.schedule.timezone
    deployment = (score_pca if job.kind == "score" else fit_pca).to_deployment(
        job.name,
        schedules=[] if cron is None else [_schedule(path, cron, zone)],
        concurrency_limit=1,
        parameters={"config": path},
        entrypoint_type=EntrypointType.MODULE_PATH,
    )
    return cast(RunnerDeployment, deployment)


def _schedule(path: str, cron: str, zone: str) -> DeploymentScheduleCreate:
    problem = f"{path} has a problem:\n  schedule.cron:"
    try:
        schedule = CronSchedule(cron=cron, timezone=zone)
    except ValueError:
        raise ConfigError(
            f"{problem} expected minute, hour, day, month and weekday, such as '0 6 * * *', "
            f"found {cron!r}."
        ) from None
    try:
        asyncio.run(scheduler.CronSchedule(cron=cron, timezone=zone).get_dates(1))
    except ValueError:
        raise ConfigError(f"{problem} {cron!r} names a day that never comes.") from None
    return DeploymentScheduleCreate(schedule=schedule, slug=_OUR_SCHEDULE)


async def predecessor(
    client: PrefectClient, deployment: RunnerDeployment, is_server_ours: bool
) -> DeploymentResponse | None:
    """The server's deployment of this name. One that is another's, or in use, is refused."""
    try:
        stored = await client.read_deployment_by_name(deployment.full_name)
    except ObjectNotFound:
        return None
    path, other = deployment.parameters["config"], str(stored.parameters.get("config"))
    # On a shared server, a file that is not here may be on another machine.
    has_moved = is_server_ours and not os.path.exists(other)
    is_same = os.path.realpath(other) == os.path.realpath(path)
    if stored.work_pool_name or not (is_same or has_moved):
        pool = f" in the work pool {stored.work_pool_name!r}" if stored.work_pool_name else ""
        raise ConfigError(
            f"Cannot serve {path}: the deployment {deployment.full_name} belongs to {other}{pool}. "
            f"Rename one of the files, or run: prefect deployment delete '{deployment.full_name}'"
        )
    if await _is_polled(client, stored):
        raise ConfigError(
            f"Another process is already serving {other} as {deployment.full_name}. Stop it first."
        )
    return stored


async def _is_polled(client: PrefectClient, stored: DeploymentResponse) -> bool:
    """Whether a runner, on any machine, still asks for the deployment's runs."""
    if stored.last_polled is None:
        return False
    patience = timedelta(seconds=5 + 2 * get_current_settings().runner.poll_frequency)
    deadline = min(stored.last_polled, datetime.now(UTC)) + patience
    while (await client.read_deployment(stored.id)).last_polled == stored.last_polled:
        if datetime.now(UTC) > deadline:
            return False
        await asyncio.sleep(0.5)
    return True


async def keep_added_schedules(
    client: PrefectClient, deployment: RunnerDeployment, stored: DeploymentResponse
) -> int:
    """Carry over the schedules that were added in Prefect, and count them."""
    ours = cast(list[DeploymentScheduleCreate], deployment.schedules)
    added = []
    for old in stored.schedules:
        # The first release gave the config's schedule no slug.
        is_twin = bool(ours) and old.schedule == ours[0].schedule and not old.parameters
        if old.slug != _OUR_SCHEDULE and (old.slug or not is_twin):
            fields = old.model_dump(include={"schedule", "active", "parameters", "slug"})
            added.append(DeploymentScheduleCreate(**fields))
        elif ours:
            ours[0].active = old.active
        else:
            await client.delete_deployment_schedule(stored.id, old.id)
    deployment.schedules = [*ours, *added]
    return len(added)
