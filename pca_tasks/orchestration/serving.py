"""Deployments for config files."""

from collections.abc import Sequence
from typing import cast

from prefect.client.schemas.schedules import CronSchedule
from prefect.deployments.runner import RunnerDeployment
from prefect.types.entrypoint import EntrypointType

from pca_tasks.config.jobs import is_config_file, kind_of, load_job
from pca_tasks.errors import ConfigError, InputError
from pca_tasks.flows import fit_pca, score_pca
from pca_tasks.storage.locations import absolute

_BANNED_IN_NAMES = "%&<>"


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
    try:
        schedules = [] if cron is None else [CronSchedule(cron=cron, timezone=zone)]
    except ValueError:
        raise ConfigError(
            f"{path} has a problem:\n  schedule.cron: expected minute, hour, day, month and "
            f"weekday, such as '0 6 * * *', found {cron!r}."
        ) from None
    deployment = (score_pca if job.kind == "score" else fit_pca).to_deployment(
        job.name,
        schedules=schedules,
        concurrency_limit=1,
        parameters={"config": path},
        entrypoint_type=EntrypointType.MODULE_PATH,
    )
    return cast(RunnerDeployment, deployment)
