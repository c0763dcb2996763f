"""Stopping a failed pass on a cluster. Dask cancels only the tasks that have not begun."""

import threading
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any
lazy import asyncio

_WAIT_SECONDS = 60

# These live on each worker, by the name of the pass.
_lock = threading.Lock()
_running: Counter[str] = Counter()
_stopped: deque[str] = deque(maxlen=1000)


@dataclass(frozen=True)
class WorkerStop:
    """The signal to stop, in a form that travels with a pass's tasks."""

    name: str

    def is_set(self) -> bool:
        return self.name in _stopped

    @contextmanager
    def running(self) -> Iterator[None]:
        with _lock:
            _running[self.name] += 1
        try:
            yield
        finally:
            with _lock:
                _running[self.name] -= 1
                if not _running[self.name]:
                    del _running[self.name]

    def set_and_wait(self, client: Any) -> None:
        """Return once no task of the pass can write any more."""
        with suppress(OSError):  # the first error matters more than a cluster that is gone
            client.run(_stop, self.name, on_error="ignore")


async def _stop(name: str) -> None:
    _stopped.append(name)
    for _ in range(_WAIT_SECONDS * 20):
        if not _running[name]:
            return
        await asyncio.sleep(0.05)
