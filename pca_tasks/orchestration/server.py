"""Starting a Prefect server on the loopback address, which lives as long as its starter."""

import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException
from pathlib import Path

from pca_tasks.errors import ConfigError, PcaError

HOST = "127.0.0.1"
_START_SECONDS = 300
_STOP_SECONDS = 15


@dataclass(frozen=True)
class LocalServer:
    port: int
    log: Path
    process: subprocess.Popen[bytes]

    @property
    def address(self) -> str:
        return f"http://{HOST}:{self.port}"

    @property
    def api_url(self) -> str:
        return f"{self.address}/api"

    def check_alive(self) -> None:
        if self.process.poll() is not None:
            raise PcaError(f"The Prefect server has stopped. Its log is {self.log}.")

    def wait_until_ready(self) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while not self._is_healthy():
            self.check_alive()
            if time.monotonic() > deadline:
                raise PcaError(f"The Prefect server did not start. Its log is {self.log}.")
            time.sleep(0.05)

    def _is_healthy(self) -> bool:
        link = HTTPConnection(HOST, self.port, timeout=5)
        with suppress(OSError, HTTPException), closing(link):
            link.request("GET", "/api/health")
            return link.getresponse().status == 200
        return False


@contextmanager
def local_server(port: int, home: Path, temporary: bool = False) -> Iterator[LocalServer]:
    """Start the server, and do not wait for it. A temporary one has no UI and no scheduler."""
    try:
        with socket.create_server((HOST, port)) as probe:
            port = probe.getsockname()[1]
    except (OSError, OverflowError) as error:
        raise ConfigError(
            f"Cannot listen on {HOST}:{port}: {getattr(error, 'strerror', None) or error}. Choose "
            "another --port, or set PREFECT_API_URL to use a server that is running."
        ) from None
    kind = "temporary-server" if temporary else "server"
    log = home / f"pca-tasks-{kind}.log"
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    command = [sys.executable, "-m", f"{__package__}.server_process", kind, str(port), str(home)]
    with log.open("w") as output:
        # In its own session it misses Ctrl-C, and is still there when the schedules are paused.
        process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=output, stderr=output, start_new_session=True
        )
    try:
        yield LocalServer(port, log, process)
    finally:
        try:
            process.communicate(timeout=_STOP_SECONDS)  # which closes its input
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
