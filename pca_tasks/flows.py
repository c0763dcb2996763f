"""The Prefect flows. Their parameters are the run form of Prefect's UI."""

import os
from functools import partial
from typing import Any

from prefect.context import FlowRunContext
from prefect.runtime import flow_run

from pca_tasks import pipeline, tasks
from pca_tasks.config.jobs import Job
from pca_tasks.errors import PcaError, redact
from pca_tasks.orchestration.form import Text
from pca_tasks.orchestration.outcome import tell, telling_if_stopped
from pca_tasks.orchestration.parameters import job_for
from pca_tasks.orchestration.wrappers import job_flow
from pca_tasks.store.run import Run


def _job(kind: str, **parameters: Any) -> Job[Any]:
    return job_for(kind, scheduled=flow_run.scheduled_start_time, **parameters)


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
    group_by: list[Text] = [],  # noqa: B006
) -> Run:
    """Fit a PCA, and save every stage's result.

    Args:
        config: A YAML config, or a data file, folder, glob or URL.
        input: The data to read. Empty: as in the config.
        output: The output folder or URL. Empty: as in the config.
        k: Keep this many components. Empty: as in the config.
        threshold: Or keep enough to explain this share of the variance, such as 0.95. Empty: as
            in the config.
        as_of: The date or time that the run stands for. Empty: its scheduled time, less
            schedule.lag.
        overrides: Other settings, each as KEY=VALUE, such as standardize.scale=false.
        group_by: Fit one model for each value of these columns. Empty: as in the config.
    """
    fields = {"input": input, "output": output, "k": k, "threshold": threshold}
    job = _job("fit", config=config, as_of=as_of, group_by=group_by, overrides=overrides, **fields)
    with telling_if_stopped(job):
        return tell(pipeline.run_fit(job, steps=tasks))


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
        model: A run, a model.json, or an output folder for its newest run at or before as_of.
            Empty: as in the config.
        as_of: The date or time that the run stands for. Empty: its scheduled time, less
            schedule.lag.
        overrides: Other settings, each as KEY=VALUE, such as monitor.on_drift=fail.
    """
    fields = {"input": input, "output": output, "model": model}
    job = _job("score", config=config, as_of=as_of, overrides=overrides, **fields)
    with telling_if_stopped(job):
        return tell(pipeline.run_score(job, steps=tasks))
