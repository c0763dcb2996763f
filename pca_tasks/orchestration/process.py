"""Prefect's settings for a process that is ours: a command, or a script under `flows/`."""

import os
from collections.abc import Mapping

from pca_tasks.orchestration.login import CLIENT_LOGIN, SERVER_LOGIN, stored_login

_ANALYTICS = "PREFECT_SERVER_ANALYTICS_ENABLED"
_DEFAULTS = {
    _ANALYTICS: "false",
    # Prefect's own default lets any page in the user's browser call the API.
    "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": "",
    "PREFECT_SERVER_EPHEMERAL_ENABLED": "true",
    # Creating the database on a busy machine can take longer than Prefect's 20 seconds.
    "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "180",
}
# The temporary server prints tracebacks of no consequence as it stops.
_QUIET_SERVER = {"PREFECT_SERVER_LOGGING_LEVEL": "CRITICAL"}


def prepare_process(defaults: Mapping[str, str] = _QUIET_SERVER, silent: bool = False) -> None:
    """Turn telemetry off, and put a login on any server that the process starts.

    The user's own settings win. Call this before Prefect is imported. It changes the environment,
    so it belongs in a `__main__` block and never in a library. `silent` keeps Prefect's log off
    the console. The server still gets it.
    """
    is_undecided = "DO_NOT_TRACK" not in os.environ
    os.environ.setdefault("DO_NOT_TRACK", "1")
    from prefect.context import refresh_global_settings_context
    from prefect.settings import get_current_settings

    # Only Prefect knows every place where a user can choose: profiles, .env, prefect.toml.
    settings = get_current_settings()
    chosen = settings.to_environment_variables(exclude_unset=True)
    if is_undecided and _ANALYTICS in chosen and settings.server.analytics_enabled:
        del os.environ["DO_NOT_TRACK"]
    os.environ.update({k: v for k, v in {**_DEFAULTS, **defaults}.items() if k not in chosen})
    if not settings.api.url:  # a server that is someone else's never hears our login
        login = chosen.get(SERVER_LOGIN) or chosen.get(CLIENT_LOGIN) or stored_login(settings.home)
        os.environ.update({SERVER_LOGIN: login, CLIENT_LOGIN: login})
    if silent and "PREFECT_LOGGING_LEVEL" not in chosen:
        os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    refresh_global_settings_context()
