"""A private Prefect server on the loopback address."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path

_HOST = "127.0.0.1"
_PATIENCE = 120  # seconds


@contextmanager
def prefect_server() -> Iterator[dict[str, str]]:
    """Yield the environment that points a command at the server."""
    with socket.create_server((_HOST, 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory() as home, Path(home, "server.log").open("w") as log:
        environment = {k: v for k, v in os.environ.items() if not k.startswith("PREFECT_")} | {
            "PREFECT_HOME": home,
            "PREFECT_API_URL": f"http://{_HOST}:{port}/api",
            "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
            "DO_NOT_TRACK": "1",
        }
        options = ["--host", _HOST, "--port", str(port), "--no-ui"]
        command = [sys.executable, "-m", "prefect", "server", "start", *options]
        with subprocess.Popen(command, env=environment, stdout=log, stderr=log) as server:
            try:
                deadline = time.monotonic() + _PATIENCE
                while not _healthy(port):
                    if server.poll() is not None or time.monotonic() > deadline:
                        raise RuntimeError(f"Prefect did not start:\n{Path(log.name).read_text()}")
                    time.sleep(0.2)
                yield environment
            finally:
                server.terminate()


def _healthy(port: int) -> bool:
    with suppress(OSError), closing(HTTPConnection(_HOST, port, timeout=5)) as connection:
        connection.request("GET", "/api/health")
        return connection.getresponse().status == 200
    return False
