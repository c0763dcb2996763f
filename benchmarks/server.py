"""A private Prefect server on the loopback address."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

from pca_tasks.orchestration.login import CLIENT_LOGIN, stored_login
from pca_tasks.orchestration.server import local_server


@contextmanager
def prefect_server() -> Iterator[dict[str, str]]:
    """Yield the environment that points a command at the server."""
    with tempfile.TemporaryDirectory() as home:
        private = {k: v for k, v in os.environ.items() if not k.startswith("PREFECT_")} | {
            "PREFECT_HOME": home,
            "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
            "DO_NOT_TRACK": "1",
        }
        with patch.dict(os.environ, private, clear=True), local_server(0, Path(home)) as server:
            server.wait_until_ready()
            login = stored_login(Path(home))
            yield private | {"PREFECT_API_URL": server.api_url, CLIENT_LOGIN: login}
