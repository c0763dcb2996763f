"""What all stages have in common."""

import time
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

from pca_tasks.progress import listener
from pca_tasks.store.writer import RunWriter

P = ParamSpec("P")
R = TypeVar("R")


def stage(function: Callable[P, R]) -> Callable[P, R]:
    """Record the function's time in the run that it is given."""

    @wraps(function)
    def timed(*args: P.args, **kwargs: P.kwargs) -> R:
        start = time.perf_counter()
        result = function(*args, **kwargs)
        for run in (*args, *kwargs.values()):
            if isinstance(run, RunWriter):
                run.record_time(function.__name__, start)
        return result

    return timed


def warn(run: RunWriter | None, *texts: str) -> None:
    for text in texts:
        listener().warn(text)
        if run:
            run.manifest["warnings"].append(text)
