"""How a stage becomes a task, and a job a flow."""

import logging
import signal
from collections.abc import Callable
from dataclasses import is_dataclass
from functools import wraps
from inspect import Signature, signature
from typing import Any

from prefect import Flow, State, Task
from prefect.cache_policies import NO_CACHE
from prefect.exceptions import TerminationSignal
from prefect.logging import get_run_logger
from prefect.states import Cancelled, Failed
from prefect.utilities.annotations import opaque

from pca_tasks.errors import PcaError, TransientError, redact_within
from pca_tasks.orchestration.dead_runs import stop_with_serve
from pca_tasks.orchestration.form import for_the_form
from pca_tasks.orchestration.listener import reporting_to_prefect

_RETRY_SECONDS = [1.0, 5.0, 20.0]


class _KeepsClass:
    def with_options(self, **options: Any) -> Any:
        changed = object.__new__(type(self))  # Prefect always builds its own class
        vars(changed).update(vars(super().with_options(**options)))  # type: ignore[misc]
        return changed


class _StageTask[**P, R](_KeepsClass, Task[P, R]):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        hidden = {name: _unsearched(value) for name, value in kwargs.items()}
        result = super().__call__(*map(_unsearched, args), **hidden)
        if isinstance(result, State) and result.is_cancelled():
            raise TerminationSignal(signal.SIGTERM)  # the rest of the flow must stop too
        return result


class _JobFlow[**P, R](_KeepsClass, Flow[P, R]):
    @property
    def __signature__(self) -> Signature:
        """What Prefect builds a deployment's form from."""
        return for_the_form(signature(self.fn))

    def serialize_parameters(self, parameters: dict[str, Any]) -> dict[str, Any]:
        """What the server stores and shows. The flow itself still gets the credentials."""
        shown = super().serialize_parameters(parameters)
        return {name: redact_within(value) for name, value in shown.items()}


def stage_task[**P, R](stage: Callable[P, R]) -> Task[P, R]:
    @wraps(stage)
    def reporting(*args: P.args, **kwargs: P.kwargs) -> Any:
        try:
            with reporting_to_prefect():
                return stage(*args, **kwargs)
        except PcaError as error:
            raise _bare(error) from None
        except TerminationSignal:
            # Prefect would call the task crashed, even when a person cancelled the flow.
            return Cancelled(message="Stopped with its flow run.")

    # A cache key would hold paths and not their contents, and a stored result would be a pickle.
    return _StageTask(
        reporting,
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=len(_RETRY_SECONDS),
        retry_delay_seconds=_RETRY_SECONDS,
        retry_condition_fn=_is_transient,
    )


def job_flow[**P, R](run_name: Callable[[], str]) -> Callable[[Callable[P, R]], Flow[P, R]]:
    def decorate(job: Callable[P, R]) -> Flow[P, R]:
        @wraps(job)
        def reporting(*args: P.args, **kwargs: P.kwargs) -> Any:
            stop_with_serve()
            try:
                with reporting_to_prefect():
                    return job(*args, **kwargs)
            except PcaError as error:
                get_run_logger().error(str(error))
                # Raising would log a traceback. Prefect still raises this error for the caller.
                # It prints a state's message in quotes, where a line break would show as \n.
                return Failed(message=" ".join(str(error).split()), data=_bare(error))

        summary = (job.__doc__ or "").partition("\n")[0]
        return _JobFlow(
            reporting, description=summary, flow_run_name=run_name, persist_result=False
        )

    return decorate


def _is_unexpected(record: logging.LogRecord) -> bool:
    """A worker logs any failure as an "unexpected exception". Ours have been logged already."""
    error = record.exc_info[1] if record.exc_info else None
    return not (isinstance(error, PcaError) and "unexpected exception" in str(record.msg))


for _name in ("prefect.engine", "prefect.flow_runs"):
    logging.getLogger(_name).addFilter(_is_unexpected)


def _is_transient(task: object, task_run: object, state: State[Any]) -> bool:
    return isinstance(state.data, TransientError)


def _unsearched(value: Any) -> Any:
    """Prefect looks for futures in every field of a dataclass, down to each feature's name."""
    return opaque(value) if is_dataclass(value) else value


def _bare(error: PcaError) -> PcaError:
    """The message says it all, and a storage client's error behind it may quote credentials."""
    error.__cause__ = error.__context__ = None
    return error.with_traceback(None)
