"""The commands that need Prefect. It is imported late, once its settings are in place."""

import asyncio
import os
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from pca_tasks.errors import ConfigError, PcaError, redact
from pca_tasks.orchestration.login import CLIENT_LOGIN, SERVER_LOGIN, login_file
from pca_tasks.orchestration.parameters import job_for
from pca_tasks.orchestration.process import prepare_process
from pca_tasks.orchestration.server import LocalServer, local_server
from pca_tasks.progress import listener
lazy from pca_tasks.store.run import Run  # NumPy and Arrow can load while the server starts

# A run that is started from the form would otherwise wait up to ten seconds to be noticed.
_SERVING = {"PREFECT_RUNNER_POLL_FREQUENCY": "2"}


def run_flow(kind: str, source: str, given: Mapping[str, Any], assignments: list[str]) -> Run:
    """Run `fit_pca` or `score_pca`, on the configured server or else on a temporary one."""
    parameters = {name: value for name, value in given.items() if value is not None}
    job_for(kind, source, overrides=assignments, **parameters)  # a bad config needs no server
    prepare_process(silent=True)
    from prefect.settings import get_current_settings

    settings = get_current_settings()
    if not settings.api.url:
        if not settings.server.ephemeral.enabled:
            raise ConfigError("Set PREFECT_API_URL, since Prefect's temporary server is disabled.")
        listener().note("Starting Prefect's temporary server. --no-prefect needs none.")
    advice = "Start that server, or run without one by giving --no-prefect."
    with _server(0, advice, temporary=True) as local:
        # These take seconds, which the server spends on its own imports.
        from prefect.events.worker import EventsWorker
        from prefect.logging.handlers import APILogWorker

        from pca_tasks import flows

        if local:
            local.wait_until_ready()
        try:
            run: Run = getattr(flows, f"{kind}_pca")(source, overrides=assignments, **parameters)
        finally:
            EventsWorker.drain_all()
            APILogWorker.drain_all()
    return run


def serve_configs(configs: Sequence[str], port: int) -> None:
    """Serve a deployment per config until interrupted, with a local server if none is set."""
    prepare_process(_SERVING)
    from prefect.settings import get_current_settings

    from pca_tasks.orchestration.deployments import deployments_for
    from pca_tasks.orchestration.serving import register, serve

    deployments, settings = deployments_for(configs), get_current_settings()
    advice = "Start that server, or unset PREFECT_API_URL to get a local one."
    with _server(port, advice) as local, suppress(KeyboardInterrupt):
        if local:
            _say("Starting a local Prefect server.")
            local.wait_until_ready()
        served = asyncio.run(register(deployments, local, _say))
        if local:
            _say(_how_to_log_in(local, settings.home))
        address = local.address if local else redact(str(settings.ui_url))
        _say(f"The Prefect UI is at {address}. Ctrl-C stops serving.")
        asyncio.run(serve(served, local, _say))


@contextmanager
def _server(port: int, advice: str, temporary: bool = False) -> Iterator[LocalServer | None]:
    """Check the configured server, or else start a local one and point Prefect at it."""
    from prefect.settings import PREFECT_API_URL, get_current_settings, temporary_settings

    settings = get_current_settings()
    if settings.api.url:
        _check_api(advice, settings.home)
        yield None
        return
    with (
        local_server(port, settings.home, temporary) as local,
        temporary_settings({PREFECT_API_URL: local.api_url}),
    ):
        yield local


def _check_api(advice: str, home: Path) -> None:
    from httpx import HTTPError, HTTPStatusError
    from prefect.client.orchestration import get_client

    with get_client(sync_client=True) as client:
        try:
            client.api_version()  # the health check needs no login
        except HTTPError as error:
            if isinstance(error, HTTPStatusError) and error.response.status_code == 401:
                raise ConfigError(
                    f"The Prefect API at {client.api_url} refused the login. Set {CLIENT_LOGIN}. "
                    f"For the server of `pca-tasks serve`, it is the line in {login_file(home)}."
                ) from None
            raise PcaError(
                f"Cannot reach the Prefect API at {client.api_url}: {error}. {advice}"
            ) from None


def _how_to_log_in(local: LocalServer, home: Path) -> str:
    """Never the login itself, since consoles end up in logs."""
    file = login_file(home)
    if file.exists() and file.read_text().strip() == os.environ[SERVER_LOGIN]:
        where, login = f"the line in {file}", f'"$(cat {shlex.quote(str(file))})"'
    else:
        where, login = "the auth string in your Prefect settings", "USER:PASSWORD"
    return (
        f"Log in with {where}\nTo point `prefect` and `pca-tasks` at this server:\n"
        f"  export PREFECT_API_URL={local.api_url} {CLIENT_LOGIN}={login}"
    )


def _say(text: str) -> None:
    print(text, flush=True)
