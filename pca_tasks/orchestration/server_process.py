"""The process that `local_server` starts."""

import gc
import os
import signal
import sys
import threading
from pathlib import Path

from pca_tasks.orchestration.process import prepare_process
from pca_tasks.orchestration.retrying import retrying_when_busy
from pca_tasks.orchestration.server import HOST


def serve(port: int, home: Path, temporary: bool) -> None:
    gc.disable()  # starting makes many objects and next to no garbage
    prepare_process(
        {
            # By default the server copies its pages into site-packages, which may be read-only.
            "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(home / "ui"),
            # The pages then find the API through a tunnel too, and under the name localhost.
            "PREFECT_SERVER_UI_API_URL": "/api",
            # A run that waits for the one before it would look again only every 30 seconds.
            "PREFECT_SERVER_DEPLOYMENTS_CONCURRENCY_SLOT_WAIT_SECONDS": "5",
            # Only the UI lists the kinds of block.
            "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": str(not temporary),
        }
    )
    import uvicorn
    from prefect.server.api.server import create_app
    from prefect.settings import get_current_settings

    settings = get_current_settings().server
    app = retrying_when_busy(create_app(ephemeral=temporary))
    gc.freeze()
    gc.enable()
    uvicorn.run(
        app,
        host=HOST,
        port=port,
        lifespan="on",
        log_level=settings.logging_level.lower(),
        timeout_keep_alive=settings.api.keepalive_timeout,
    )


def _stop_when_input_closes() -> None:
    """The system closes it however the starter ends, so not even kill -9 leaves a server."""
    os.read(sys.stdin.fileno(), 1)
    signal.raise_signal(signal.SIGTERM)


if __name__ == "__main__":
    threading.Thread(target=_stop_when_input_closes, daemon=True).start()
    kind, port, home = sys.argv[1:]
    serve(int(port), Path(home), temporary=kind == "temporary-server")
