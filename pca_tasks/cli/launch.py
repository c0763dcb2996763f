"""The commands that need Prefect. It is imported late, once its settings are in place."""

import asyncio
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import Any

from pca_tasks.errors import ConfigError, PcaError, redact
from pca_tasks.orchestration.parameters import job_for
from pca_tasks.orchestration.process import prepare_process
from pca_tasks.orchestration.server import local_server
from pca_tasks.progress import listener
from pca_tasks.store.run import Run

# A run that is started from the form would otherwise wait up to ten seconds to be noticed.
_SERVING = {"PREFECT_RUNNER_POLL_FREQUENCY": "2"}


def run_flow(kind: str, source: str, given: Mapping[str, Any], assignments: list[str]) -> Run:
    """Run `fit_pca` or `score_pca`, on the configured server or else on a temporary one."""
    parameters = {name: value for name, value in given.items() if value is not None}
    job_for(kind, source, overrides=assignments, **parameters)  # a bad config needs no server
    prepare_process(silent=True)
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker
    from prefect.settings import get_current_settings

    from pca_tasks import flows

    settings = get_current_settings()
    if settings.api.url:
        _check_api("Start that server, or run without one by giving --no-prefect.")
    elif settings.server.ephemeral.enabled:
        listener().note("Starting Prefect's temporary server. --no-prefect needs none.")
    else:
        raise ConfigError("Set PREFECT_API_URL, since Prefect's temporary server is disabled.")
    try:
        run: Run = getattr(flows, f"{kind}_pca")(source, overrides=assignments, **parameters)
    finally:
        # At exit the temporary server would stop before these have sent what they hold.
        EventsWorker.drain_all()
        APILogWorker.drain_all()
    return run


def serve_configs(configs: Sequence[str], port: int) -> None:
    """Serve a deployment per config until interrupted, with a local server if none is set."""
    prepare_process(_SERVING)
    from prefect.runner import Runner
    from prefect.settings import PREFECT_API_URL, get_current_settings, temporary_settings

    from pca_tasks.orchestration.serving import deployments_for

    deployments, settings = deployments_for(configs), get_current_settings()
    with ExitStack() as stack:
        if settings.api.url:
            _check_api("Start that server, or unset PREFECT_API_URL to get a local one.")
            address = settings.ui_url
        else:
            print("Starting a local Prefect server.", file=sys.stderr, flush=True)
            address = stack.enter_context(local_server(port, settings.home))
            stack.enter_context(temporary_settings({PREFECT_API_URL: f"{address}/api"}))
        runner = Runner()
        for deployment in deployments:
            runner.add_deployment(deployment)
            print(f"Serving {deployment.full_name}")
        print(f"The Prefect UI is at {redact(str(address))}. Ctrl-C stops serving.", flush=True)
        with suppress(KeyboardInterrupt):
            asyncio.run(runner.start())


def _check_api(advice: str) -> None:
    from prefect.client.orchestration import get_client

    with get_client(sync_client=True) as client:
        if error := client.api_healthcheck():
            raise PcaError(f"Cannot reach the Prefect API at {client.api_url}: {error}. {advice}")
