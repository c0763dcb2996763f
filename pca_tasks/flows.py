"""The Prefect flows. Their parameters are the run form of Prefect's UI."""

import os
from datetime import date
from functools import partial
from typing import Annotated, Any

from prefect.runtime import flow_run
from pydantic import BeforeValidator

from pca_tasks import pipeline, tasks
from pca_tasks.config.jobs import Job
from pca_tasks.errors import DriftError, PcaError, redact
from pca_tasks.orchestration.artifacts import show_fit, show_scoring
from pca_tasks.orchestration.events import announce_drift
from pca_tasks.orchestration.parameters import job_for
from pca_tasks.orchestration.wrappers import job_flow
from pca_tasks.store.run import Run, load_run


def _as_text(value: Any) -> Any:
    return "" if value is None else str(value) if isinstance(value, os.PathLike | date) else value


# A plain text box in the form, where an optional type would hide behind a tab.
Text = Annotated[str, BeforeValidator(_as_text)]


def _job(kind: str, as_of: Any = "", **parameters: Any) -> Job[Any]:
    return job_for(kind, as_of=as_of or flow_run.scheduled_start_time, **parameters)


def _run_name(kind: str) -> str:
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
    overrides: list[str] = [],  # noqa: B006
) -> Run:
    """Fit a PCA, and save every stage's result.

    Args:
        config: A YAML config, or a data file, folder, glob or URL.
        input: The data to read. Empty: as in the config.
        output: The output folder or URL. Empty: as in the config.
        k: Keep this many components. None: as in the config.
        threshold: Or keep enough to explain this share of the variance, such as 0.95. None: as in
            the config.
        as_of: The date or time that the run stands for. Empty: its scheduled time.
        overrides: Other settings, each as KEY=VALUE, such as standardize.scale=false.
    """
    fields = {"input": input, "output": output, "k": k, "threshold": threshold}
    job = _job("fit", as_of, config=config, overrides=overrides, **fields)
    run = pipeline.run_fit(job, steps=tasks)
    show_fit(run)
    return run


@job_flow(partial(_run_name, "score"))
def score_pca(
    config: Text,
    input: Text = "",
    output: Text = "",
    model: Text = "",
    as_of: Text = "",
    overrides: list[str] = [],  # noqa: B006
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
    try:
        run = pipeline.run_score(job, steps=tasks)
    except DriftError as error:
        _tell(load_run(error.path), gated=True)
        raise
    _tell(run, gated=False)
    return run


def _tell(run: Run, gated: bool) -> None:
    drift = run.drift
    if drift["drifted"]:
        announce_drift(run, drift, gated)
    show_scoring(run, drift)
