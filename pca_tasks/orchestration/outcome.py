"""Telling Prefect of a published run."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any

from prefect.exceptions import TerminationSignal

from pca_tasks.config.jobs import Job
from pca_tasks.errors import DriftError
from pca_tasks.orchestration.artifacts import show
from pca_tasks.orchestration.cancelling import cancelled_at
from pca_tasks.orchestration.events import announce_drift
from pca_tasks.orchestration.listener import optional
from pca_tasks.store.output import Output
from pca_tasks.store.run import Run, load_run

_TOO_LATE = "The run was stopped too late: its results are complete, and have been published."


def tell(run: Run, gated: bool = False) -> Run:
    """Create the run's artifacts, and its event if it drifted."""
    if run.facts.drift and run.facts.drift.drifted:
        announce_drift(run, gated)
    show(run, *([_TOO_LATE] if cancelled_at() else []))
    return run


def telling[**P](save: Callable[P, Run]) -> Callable[P, Run]:
    @wraps(save)
    def told(*args: P.args, **kwargs: P.kwargs) -> Run:
        return tell(save(*args, **kwargs))

    return told


@contextmanager
def telling_if_stopped(job: Job[Any]) -> Iterator[None]:
    """A job that the drift gate fails, or that is cancelled late, has published all the same."""
    try:
        yield
    except DriftError as error:
        tell(load_run(error.path), gated=True)
        raise
    except TerminationSignal:
        with optional("look for published results"):
            if published := Output(job.output).run_started_at(job.started):
                show(published, _TOO_LATE)
        raise
