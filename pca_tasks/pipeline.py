"""The order of the stages. `steps` is the plain stages, or the Prefect tasks of the same names."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pca_tasks import stages
from pca_tasks.compute.budget import Budget, fit_budget, scoring_budget
from pca_tasks.compute.cluster import is_local
from pca_tasks.config import FitConfig, JobConfig, ScoreConfig
from pca_tasks.config.jobs import Job
from pca_tasks.errors import DriftError, InputError, redact
from pca_tasks.model import Model
from pca_tasks.sources.dataset import Dataset
from pca_tasks.stages.decomposition import check_solver_suits_rule
from pca_tasks.stages.stage import warn
from pca_tasks.storage.locations import storage_errors
from pca_tasks.store.run import Run, load_model
from pca_tasks.store.writer import RunWriter, new_run


def run_fit(job: Job[FitConfig], steps: Any = stages) -> Run:
    config, start = job.config, time.perf_counter()
    projects = config.project.enabled or config.standardize.write
    with _prepared(_ingest(job, steps), config, projects) as dataset, new_run(job) as run:
        _record_input(run, dataset, start)
        reference = _reference(config.decompose.align, run)
        summary, decomposition, model = _fit(dataset, config, reference, run, steps)
        steps.explain(decomposition, model, run=run)
        if projects:
            options = {"standardized": config.standardize.write, "report": config.report}
            steps.project(dataset, model, config.project, summary=summary, run=run, **options)
        elif dataset.roles.supplementary:
            run.omit("it comes from the projection, which is off", "supplementary.parquet")
        if config.report.enabled:
            steps.report(run, summary)
        published: Run = steps.publish(run)
    return published


def fit_without_saving(job: Job[FitConfig], reference: Model | None) -> Model:
    with _prepared(_ingest(job), job.config, projects=False) as dataset:
        return _fit(dataset, job.config, reference, None, stages)[2]


def run_score(job: Job[ScoreConfig], steps: Any = stages) -> Run:
    config, start = job.config, time.perf_counter()
    model, origin = load_model(config.model)
    dataset = _ingest(job, steps, model)
    scoring_budget(dataset)
    with new_run(job) as run:
        _record_input(run, dataset, start)
        run.record(model=redact(origin))
        run.save_model(model)
        projection = steps.project(dataset, model, config.project, report=config.report, run=run)
        drift = steps.detect_drift(projection, run=run)
        if config.report.enabled:
            steps.report(run)
        is_gated = drift["drifted"] and config.monitor.on_drift == "fail"
        published: Run = steps.publish(run, as_latest=not is_gated)
    if is_gated:
        evidence = f"The evidence is in {published.location}, and latest is unchanged."
        raise DriftError(f"{drift['summary']} {evidence}", published.location)
    return published


def preview(job: Job[JobConfig]) -> tuple[Dataset, Budget]:
    """What a run would read and need."""
    if isinstance(job.config, FitConfig):
        dataset = _ingest(job)
        return dataset, _fit_budget(dataset, job.config)
    assert isinstance(job.config, ScoreConfig)
    dataset = _ingest(job, model=load_model(job.config.model)[0])
    return dataset, scoring_budget(dataset)


def _ingest(job: Job[JobConfig], steps: Any = stages, model: Model | None = None) -> Dataset:
    config = job.config
    carry = [name for name in (config.report.label, config.report.color) if name]
    dataset: Dataset = steps.ingest(
        job.data,
        config.input,
        model=model,
        carry=carry if config.report.enabled else [],
        compute=config.compute,
        as_of=job.as_of,
    )
    return dataset


def _fit(
    dataset: Dataset, config: FitConfig, reference: Model | None, run: RunWriter | None, steps: Any
) -> tuple[stages.Summary, stages.Decomposition, Model]:
    summary = steps.summarize(dataset, config.missing, solver=config.decompose.solver, run=run)
    statistics = steps.standardize(summary, config.standardize, run=run)
    covariance = steps.covariance(summary, statistics, run=run)
    decomposition = steps.decompose(covariance, config.select, reference=reference, run=run)
    model = steps.select(
        decomposition,
        config.select,
        rotate=config.rotate,
        whiten=config.project.whiten,
        monitor=config.monitor,
        reference=reference,
        run=run,
    )
    return summary, decomposition, model


def _fit_budget(dataset: Dataset, config: FitConfig) -> Budget:
    budget = fit_budget(dataset, config.missing.method, config.decompose.solver)
    check_solver_suits_rule(budget.solver, config.select)
    return budget


@contextmanager
def _prepared(dataset: Dataset, config: FitConfig, projects: bool) -> Iterator[Dataset]:
    """Refuse what cannot work before any row is read, and spill what will be read again."""
    solver = _fit_budget(dataset, config).solver
    iterates = solver != "exact" or config.missing.method == "em"
    if (iterates or projects) and is_local(config.compute):
        with dataset.spilling(every_file=solver != "exact") as spilling:
            yield spilling
    else:
        yield dataset


def _record_input(run: RunWriter, dataset: Dataset, start: float) -> None:
    run.record(**dataset.describe(), alignment=None)
    run.record_time("ingest", start)


def _reference(align: bool | str, run: RunWriter) -> Model | None:
    """The model whose signs to follow: a pinned one, else the job's latest that can be read."""
    if isinstance(align, str):
        model, origin = load_model(align)
        run.record(alignment={"reference": redact(origin)})
        return model
    latest = run.output.latest_id() if align else None
    with storage_errors("read", run.output.location):
        earlier = [other for other in reversed(run.output.run_ids()) if other != latest]
    for run_id in ([latest] if latest else []) + (earlier if align else []):
        try:
            model = run.output.run(run_id).model
        except InputError as error:
            if run_id == latest:
                warn(run, f"The signs cannot follow the latest run. {error}")
        else:
            run.record(alignment={"reference": run_id})
            return model
    return None
