"""The two wrappers of stages: one saves a result, and one repeats a stage for each group."""

import inspect
import time
from collections.abc import Callable
from functools import wraps
from typing import Any, cast

from pca_tasks.core.groups import EVERYONE, Key, spelled
from pca_tasks.errors import ConfigError, InputError
from pca_tasks.progress import Silence, listener, listening
from pca_tasks.sources.groups import Grouped
from pca_tasks.store.artifacts import Artifacts
from pca_tasks.store.writer import RunWriter

# Takes the run, the stage's result, and the stage's first argument.
Saver = Callable[[RunWriter, Any, Any], None]


def save_result(run: RunWriter, result: Any, _: object = None) -> None:
    """For a result that knows its own `artifacts`."""
    run.save(per_group(_artifacts)(result))


def _artifacts(result: Any) -> Artifacts:
    warnings = Artifacts(warnings=list(getattr(result, "warnings", ())))
    return Artifacts.together([result.artifacts(), warnings])


def stage[**P, R](saver: Saver = save_result) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Announce a result's warnings. Given a `run`, also save the result there, with its time."""

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        first = next(iter(inspect.signature(function).parameters))

        @wraps(function)
        def saving(*args: P.args, **kwargs: P.kwargs) -> R:
            start, run = time.perf_counter(), cast(RunWriter | None, kwargs.get("run"))
            result = function(*args, **kwargs)
            for text in getattr(result, "warnings", ()):
                (run or listener()).warn(text)
            if run:
                saver(run, result, args[0] if args else kwargs[first])
                run.record_time(function.__name__, start)
            return result

        return saving

    return decorate


def per_group[**P, R](
    function: Callable[P, R], kind: type[Grouped[Any]] = Grouped
) -> Callable[P, R]:
    """Given `Grouped` arguments, call the function with each group's own, and return a `Grouped`.

    A group that it refuses is skipped, with the reason. A `reference` need not have every group.
    """

    @wraps(function)
    def each(*args: Any, **kwargs: Any) -> Any:
        needed = [*args, *(value for name, value in kwargs.items() if name != "reference")]
        # Each stage has the groups of the one before it, or fewer.
        grouped = [value for value in needed if isinstance(value, Grouped)]
        groups = min(grouped, key=lambda value: len(value.members), default=None)

        def call(key: Key) -> R:
            own = {name: _of_group(value, key) for name, value in kwargs.items()}
            return function(*(_of_group(value, key) for value in args), **own)

        return call(EVERYONE) if groups is None else for_each_group(groups, call, kind)

    return each


def for_each_group[R](
    groups: Grouped[Any], call: Callable[[Key], R], kind: type[Grouped[Any]] = Grouped
) -> Grouped[R]:
    results, errors = {}, {}
    with listening(Silence()):
        for key in groups.members:
            try:
                results[key] = call(key)
            except (ConfigError, InputError) as error:
                errors[key] = error
    if errors and not results:
        key, first = next(iter(errors.items()))
        raise type(first)(f"No group can be fitted. The group {spelled(key)}: {first}")
    reasons = {key: str(error) for key, error in errors.items()}
    return kind(groups.keys, results, {**groups.skipped, **reasons}, groups.sizes, tuple(reasons))


def _of_group(value: Any, key: Key) -> Any:
    return value.members.get(key) if isinstance(value, Grouped) else value
