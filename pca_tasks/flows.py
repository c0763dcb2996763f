"""The Prefect flows. Their parameters are the run form of Prefect's UI."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any

from prefect.context import FlowRunContext
from prefect.exceptions import TerminationSignal
from prefect.runtime import flow_run

from pca_tasks import pipeline, tasks
from pca_tasks.config.jobs import Job
from pca_tasks.errors import DriftError, PcaError, redact
from pca_tasks.orchestration.artifacts import show
from pca_tasks.orchestration.cancelling import cancelled_at
from pca_tasks.orchestration.events import announce_drift
from pca_tasks.orchestration.form import Text
from pca_tasks.orchestration.listener import optional
from pca_tasks.orchestration.parameters import job_for
from pca_tasks.orchestration.wrappers import job_flow
from pca_tasks.store.output import Output
from pca_tasks.store.run import Run, load_run

_TOO_LATE = "The run was stopped too late: its results are complete, and have been published."


def _job(kind: str, as_of: Any = "", **parameters: Any) -> Job[Any]:
    return job_for(kind, as_of=as_of or flow_run.scheduled_start_time, **parameters)


def _run_name(kind: str) -> str:
    context = FlowRunContext.get()
    if context and (run := context.flow_run) and run.deployment_id and not run.auto_scheduled:
        return run.name  # whoever asked for the run knows it by this name, and may have typed it
    parameters = flow_run.parameters
    try:
        job = _job(kind, **parameters)
    except PcaError:  # the flow is about to fail with this message
        return os.path.basename(redact(parameters["config"]).rstrip("/")) or kind
    return f"{job.name} as of {job.as_of:%Y-%m-%d %H:%M}"


@job_flow(partial(_run_name, "fit"))
def fit_pca(
    config: Text,
    input: Text = "",
    output: Text = "",
    k: int | None = None,
    threshold: float | None = None,
    as_of: Text = "",
    overrides: list[Text] = [],  # noqa: B006
) -> Run:
    """Fit a PCA, and save every stage's result.

    Args:
        config: A YAML config, or a data file, folder, glob or URL.
        input: The data to read. Empty: as in the config.
        output: The output folder or URL. Empty: as in the config.
        k: Keep this many components. Empty: as in the config.
        threshold: Or keep enough to explain this share of the variance, such as 0.95. Empty: as
            in the config.
        as_of: The date or time that the run stands for. Empty: its scheduled time.
        overrides: Other settings, each as KEY=VALUE, such as standardize.scale=false.
    """
    fields = {"input": input, "output": output, "k": k, "threshold": threshold}
    job = _job("fit", as_of, config=config, overrides=overrides, **fields)
    return _carry_out(pipeline.run_fit, job)


@job_flow(partial(_run_name, "score"))
def score_pca(
    config: Text,
    input: Text = "",
    output: Text = "",
    model: Text = "",
    as_of: Text = "",
    overrides: list[Text] = [],  # noqa: B006
) -> Run:
    """Score new rows with a fitted model, and check them for drift.

    Args:
        config: A YAML config, or a data file, folder, glob or URL.
        input: The data to read. Empty: as in the config.
        output: The output folder or URL. Empty: as in the config.
        model: A run, an output folder (for its latest run) or a model.json. Empty: as in the
            config.
        as_of: The date or time that the run stands for. Empty: its scheduled time.
        overrides: Other settings, each as KEY=VALUE, such as monitor.on_drift=fail.
    """
    fields = {"input": input, "output": output, "model": model}
    job = _job("score", as_of, config=config, overrides=overrides, **fields)
    return _carry_out(pipeline.run_score, job)


def _carry_out(chain: Callable[..., Run], job: Job[Any]) -> Run:
    """Run the chain of tasks, and tell Prefect of what it published, however it ends."""
    try:
        run = chain(job, steps=tasks)
        _tell(run)
    except DriftError as error:
        _tell(load_run(error.path), gated=True)
        raise
    except TerminationSignal:
        with optional("look for published results"):
            if published := Output(job.output).run_started_at(job.started):
                show(published, _TOO_LATE)
        raise
    return run


def _tell(run: Run, gated: bool = False) -> None:
    if run.facts.drift and run.facts.drift.drifted:
        announce_drift(run, gated)
    show(run, *([_TOO_LATE] if cancelled_at() else []))
