"""A Prefect server with its UI on the loopback address, which lives as long as its starter."""

import os
import runpy
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path

from pca_tasks.errors import ConfigError, PcaError

_HOST = "127.0.0.1"
_START_SECONDS = 300
_STOP_SECONDS = 15


@contextmanager
def local_server(port: int, home: Path) -> Iterator[str]:
    """Start the server, and yield its address. Its database, pages and log are under `home`."""
    try:
        with socket.create_server((_HOST, port)) as probe:
            port = probe.getsockname()[1]
    except (OSError, OverflowError) as error:
        raise ConfigError(
            f"Cannot listen on {_HOST}:{port}: {getattr(error, 'strerror', None) or error}. Choose "
            "another --port, or set PREFECT_API_URL to use a server that is running."
        ) from None
    address, log = f"http://{_HOST}:{port}", home / "pca-tasks-server.log"
    home.mkdir(parents=True, exist_ok=True)
    environment = {
        # By default the server copies its pages into site-packages, which may be read-only.
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(home / "ui"),
        # The pages then find the API through a tunnel too, and under the name localhost.
        "PREFECT_SERVER_UI_API_URL": "/api",
        **os.environ,
    }
    command = [sys.executable, "-m", __name__, "--host", _HOST, "--port", str(port)]
    with log.open("w") as output:
        # In its own session it misses Ctrl-C, and is still there when the schedules are paused.
        server = subprocess.Popen(
            command,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        deadline = time.monotonic() + _START_SECONDS
        while not _is_healthy(port):
            if server.poll() is not None or time.monotonic() > deadline:
                raise PcaError(f"The Prefect server did not start. Its log is {log}.")
            time.sleep(0.1)
        yield address
    finally:
        try:
            server.communicate(timeout=_STOP_SECONDS)  # which closes its input
        except subprocess.TimeoutExpired:
            server.kill()
            server.wait()


def _is_healthy(port: int) -> bool:
    with suppress(OSError, HTTPException), closing(HTTPConnection(_HOST, port, timeout=5)) as link:
        link.request("GET", "/api/health")
        return link.getresponse().status == 200
    return False


def _stop_when_input_closes() -> None:
    """The system closes it however the starter ends, so not even kill -9 leaves a server."""
    os.read(sys.stdin.fileno(), 1)
    signal.raise_signal(signal.SIGTERM)


if __name__ == "__main__":
    threading.Thread(target=_stop_when_input_closes, daemon=True).start()
    sys.argv[1:1] = ["server", "start"]
    runpy.run_module("prefect", run_name="__main__")
