"""A stage's notes, warnings and progress, as Prefect's log and a progress artifact."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast
from uuid import UUID

from prefect.artifacts import create_progress_artifact, update_progress_artifact
from prefect.context import FlowRunContext, TaskRunContext
from prefect.logging import get_run_logger

from pca_tasks.errors import redact
from pca_tasks.orchestration.cancelling import stop_if_cancelled
from pca_tasks.progress import Listener, Silence, listener, listening

_UPDATE_SECONDS = 2


class _RunListener(Listener):
    def __init__(self, outer: Listener) -> None:
        if isinstance(outer, _RunListener):
            outer = outer._outer
        # The default listener logs too, and Prefect's console would show each warning twice.
        self._outer: Listener = Silence() if type(outer) is Listener else outer
        self._log = get_run_logger()
        self._artifact: UUID | None = None
        self._unsent: tuple[str, float] | None = None
        self._sent_at = -float("inf")

    def note(self, text: str) -> None:
        self._log.info(redact(text))
        self._outer.note(text)

    def warn(self, text: str) -> None:
        self._log.warning(redact(text))
        self._outer.warn(text)

    def advance(self, label: str, share: float) -> None:
        self._outer.advance(label, share)
        self._unsent = label, share
        if time.monotonic() - self._sent_at > _UPDATE_SECONDS:
            stop_if_cancelled()
            self.send_progress()

    def send_progress(self) -> None:
        if self._unsent is None:
            return
        (label, share), self._unsent = self._unsent, None
        percent, description = round(100 * share, 1), f"Reading the rows: {label}"
        with optional("show progress"):
            if self._artifact:
                update_progress_artifact(self._artifact, percent, description)
            else:
                self._artifact = cast(UUID, create_progress_artifact(percent, None, description))
        self._sent_at = time.monotonic()


@contextmanager
def reporting_to_prefect() -> Iterator[None]:
    """Report to the current task or flow run, if there is one, as well as to whoever listens."""
    if not (TaskRunContext.get() or FlowRunContext.get()):
        yield
        return
    hearer = _RunListener(listener())
    with listening(hearer):
        yield
    hearer.send_progress()


@contextmanager
def optional(action: str) -> Iterator[None]:
    """For what only decorates a run, whose failure must not cost the results."""
    try:
        yield
    except Exception as error:
        get_run_logger().warning(redact(f"Could not {action}: {error!r}"))
