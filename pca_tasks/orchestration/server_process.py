"""The process that `local_server` starts."""

import asyncio
import gc
import os
import signal
import sys
import threading
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from pca_tasks.orchestration.process import prepare_process
from pca_tasks.orchestration.server import HOST

App = Callable[[Any, Any, Any], Awaitable[None]]  # ASGI

_RETRY_SECONDS = [0.02] * 5 + [0.1] * 5 + [0.5] * 10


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


def retrying_when_busy(app: App) -> App:
    """Repeat a request that got a 503, as Prefect's Python client does and its pages do not.

    SQLite refuses a transaction that reads and then writes, if another has written in between.
    """
    gate = asyncio.Lock()

    async def retrying(scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] != "http":
            return await app(scope, receive, send)
        received: list[Any] = []
        async with gate:
            pass  # new requests wait, or they could keep a repeated one from ever getting through
        if await _attempt(app, scope, _replaying(received, receive), send):
            return None
        async with gate:
            for seconds in _RETRY_SECONDS:
                await asyncio.sleep(seconds)
                if await _attempt(app, scope, _replaying(received, receive), send):
                    return None
        return await app(scope, _replaying(received, receive), send)

    return retrying


async def _attempt(app: App, scope: Any, receive: Any, send: Any) -> bool:
    """Pass on any answer but a 503, and say whether there was one."""
    is_busy = False

    async def send_unless_busy(message: Any) -> None:
        nonlocal is_busy
        is_busy = is_busy or message.get("status") == 503
        if not is_busy:
            await send(message)

    try:
        await app(dict(scope), receive, send_unless_busy)
    except Exception:
        if not is_busy:  # the app raises the error behind a 503 once it has answered
            raise
    return not is_busy


def _replaying(received: list[Any], receive: Any) -> Any:
    """Gives the messages that earlier attempts took, and then records new ones."""
    pending = list(received)

    async def replay() -> Any:
        if pending:
            return pending.pop(0)
        received.append(await receive())
        return received[-1]

    return replay


def _stop_when_input_closes() -> None:
    """The system closes it however the starter ends, so not even kill -9 leaves a server."""
    os.read(sys.stdin.fileno(), 1)
    signal.raise_signal(signal.SIGTERM)


if __name__ == "__main__":
    threading.Thread(target=_stop_when_input_closes, daemon=True).start()
    kind, port, home = sys.argv[1:]
    serve(int(port), Path(home), temporary=kind == "temporary-server")
