"""What a running job has to say, and who hears it."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_log = logging.getLogger("pca_tasks")


class Listener:
    """Hears a job in the thread that runs it. This default one writes to the `pca_tasks` logger."""

    def note(self, text: str) -> None:
        _log.info(text)

    def warn(self, text: str) -> None:
        _log.warning(text)

    def advance(self, label: str, share: float) -> None:
        """A pass over the rows has started (0), moved on, or ended (1)."""


class Silence(Listener):
    def note(self, text: str) -> None:
        pass

    def warn(self, text: str) -> None:
        pass


_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


def listener() -> Listener:
    return _listener.get() or Listener()


@contextmanager
def listening(to: Listener) -> Iterator[None]:
    token = _listener.set(to)
    try:
        yield
    finally:
        _listener.reset(token)
