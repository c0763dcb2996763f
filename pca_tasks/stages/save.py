"""Turning the results of single stages into a published run."""

import os
from dataclasses import replace
from typing import Any

import numpy as np

from pca_tasks.config import FitConfig, ReportConfig, ScoreConfig
from pca_tasks.config.jobs import Moment, load_job
from pca_tasks.errors import ConfigError
from pca_tasks.model import Model
from pca_tasks.sources.groups import members_of
from pca_tasks.stages.decompose import Decomposition
from pca_tasks.stages.detect_drift import detect_drift
from pca_tasks.stages.explain import explain
from pca_tasks.stages.project import Projection, project
from pca_tasks.stages.publish import publish
from pca_tasks.stages.report import report as write_report
from pca_tasks.stages.select import save_selection
from pca_tasks.stages.stage import per_group, save_result
from pca_tasks.store.run import Run
from pca_tasks.store.writer import RunWriter, new_run

_USAGE = (
    "To save a fit, pass its decomposition and the model that select made of it, and that "
    "model's projection for the scores. To save a scored batch, pass its projection alone."
)


def save(
    output: str | os.PathLike[str],
    decomposition: Decomposition | None = None,
    model: Model | None = None,
    projection: Projection | None = None,
    *,
    name: str | None = None,
    as_of: Moment = None,
    report: ReportConfig = ReportConfig(),
    keep_runs: int | None = None,
) -> Run:
    """Publish a run, with every stage's artifacts and the report.

    A decomposition and its model make a fit, and the `projection` of the same rows adds their
    scores. The projection of a new batch, alone, makes a scoring run with its drift verdict.
    """
    if not (
        isinstance(projection, Projection | None) and _is_whole(decomposition, model, projection)
    ):
        raise ConfigError(_USAGE)
    settings: dict[str, Any] = {
        "report": report,
        "output": {"path": output, "keep_runs": keep_runs},
    }
    reading = projection.dataset.settings.model_dump(exclude_defaults=True) if projection else {}
    settings["input"] = reading | {"path": projection.dataset.name if projection else "data"}
    if decomposition and model:
        model = model.giving(projection.model.form) if projection else model
        settings["input"]["group_by"] = model.spec.group_by
        settings |= _fit_settings(decomposition, model, projection)
        job: Any = load_job(FitConfig, settings, as_of=as_of)
    else:
        assert projection
        scores = projection.settings.model_dump(include={"diagnostics"})
        settings |= {"model": "model", "project": scores | vars(projection.model.form)}
        job = load_job(ScoreConfig, settings, as_of=as_of)
    # What was passed has no path of its own.
    given = {"input": job.config.input.model_copy(update={"path": (settings["input"]["path"],)})}
    config = job.config.model_copy(update=given | ({} if model else {"model": ""}))
    job = replace(job, config=config, name=name or os.path.basename(job.output.rstrip("/")))

    with new_run(job) as run:
        if decomposition and model:
            _save_fit(run, decomposition, model)
        elif projection:
            run.record(**projection.dataset.describe(), model="the model that was passed")
            run.save_model(projection.model)
        if projection:
            scored = project(
                projection.dataset,
                projection.model,
                projection.settings,
                summary=projection.summary,
                report=report,
                monitor=projection.monitor,
                run=run,
            )
            if not model:
                detect_drift(scored, run=run)
        if report.enabled:
            write_report(run, _profile(decomposition) if decomposition else None)
        return publish(run)


def _is_whole(decomposition: Any, model: Any, projection: Projection | None) -> bool:
    if decomposition is None and model is None:
        return projection is not None and projection.summary is None
    if projection and not (projection.summary and _score_alike(projection.model, model)):
        return False
    origins = members_of(decomposition)
    return all(_is_made_of(own, origins.get(key)) for key, own in members_of(model).items())


def _is_made_of(model: object, decomposition: object) -> bool:
    return (
        isinstance(model, Model)
        and isinstance(decomposition, Decomposition)
        and model.choice is not None
        and np.array_equal(model.mean, decomposition.statistics.profile.mean)
        and np.array_equal(
            model.eigenvalues, decomposition.spectrum.eigenvalues[: model.n_components]
        )
    )


def _score_alike(model: Model, other: object) -> bool:
    ours, others = model.members, members_of(other)
    return ours.keys() == others.keys() and all(
        isinstance(own, Model) and np.array_equal(own.coefficients, ours[key].coefficients)
        for key, own in others.items()
    )


def _fit_settings(
    decomposition: Decomposition, model: Model, projection: Projection | None
) -> dict[str, Any]:
    key, first = next(iter(model.members.items()))
    statistics, transforms = members_of(decomposition)[key].statistics, model.spec.transforms
    assert first.choice
    diagnostics = bool(projection and projection.settings.diagnostics)
    scores = {"enabled": bool(projection), "whiten": first.whiten, "diagnostics": diagnostics}
    return {
        "transform": vars(transforms),
        "missing": {"method": first.missing},
        "outliers": {"method": "trim" if statistics.profile.fence else "keep"},
        "standardize": statistics.settings,
        "select": first.choice.settings,
        "rotate": {"method": None if first.rotation is None else "varimax"},
        "project": scores | vars(model.form),
        "monitor": {"alpha": first.monitor.limits.alpha, "consecutive": first.monitor.consecutive},
    }


def _save_fit(run: RunWriter, decomposition: Decomposition, model: Model) -> None:
    save_result(run, _profile(decomposition))
    save_result(run, per_group(lambda own: own.statistics)(decomposition))
    save_result(run, per_group(lambda own: own.covariance)(decomposition))
    save_result(run, decomposition)
    save_selection(run, model, decomposition)
    explain(decomposition, model, run=run)


@per_group
def _profile(decomposition: Decomposition) -> Any:
    return decomposition.statistics.profile
