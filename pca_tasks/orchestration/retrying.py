"""A wrapper for the server's app, which keeps a busy database from failing the UI's requests."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

App = Callable[[Any, Any, Any], Awaitable[None]]  # ASGI

_RETRY_SECONDS = [0.02] * 5 + [0.1] * 5 + [0.5] * 10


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
