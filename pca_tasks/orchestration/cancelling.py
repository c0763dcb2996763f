"""Asking the server about cancellation, where Prefect's signal does not arrive."""

import os
import signal
import threading
from datetime import UTC, datetime, timedelta
from uuid import UUID

from httpx import HTTPError
from prefect.client.orchestration import get_client
from prefect.exceptions import ObjectNotFound, TerminationSignal
from prefect.runtime import flow_run

_LAUNCHED_RUN = "PREFECT__FLOW_RUN_ID"  # set by a worker or a runner, which will send the signal
_SIGNAL_DELAY = timedelta(seconds=10)


def cancelled_at() -> datetime | None:
    """When the current flow run, or the one that this process was started for, was cancelled."""
    if not (run_id := os.environ.get(_LAUNCHED_RUN) or flow_run.id):
        return None
    try:
        with get_client(sync_client=True) as client:
            state = client.read_flow_run(UUID(run_id)).state
    except HTTPError, ObjectNotFound:  # no answer is no reason to lose the work
        return None
    return state.timestamp if state and (state.is_cancelling() or state.is_cancelled()) else None


def stop_if_cancelled() -> None:
    """Do what the signal would have done.

    Other threads, such as a submitted task's, never hear it. The main thread misses one that
    arrives during a finalizer, but must give it time, or Prefect takes the stop for a crash.
    """
    is_main = threading.current_thread() is threading.main_thread()
    if is_main and _LAUNCHED_RUN not in os.environ:
        return
    if (moment := cancelled_at()) and (not is_main or datetime.now(UTC) > moment + _SIGNAL_DELAY):
        raise TerminationSignal(signal.SIGTERM)
