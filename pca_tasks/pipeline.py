"""The order of the stages."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import cast

from pca_tasks import stages
from pca_tasks.compute.budget import Budget, scoring_budget
from pca_tasks.compute.cluster import is_local
from pca_tasks.config import FitConfig, JobConfig, ScoreConfig, TransformConfig
from pca_tasks.config.jobs import Job
from pca_tasks.errors import ConfigError, DriftError, listing, redact
from pca_tasks.estimators.results import check_results, check_spectrum
from pca_tasks.estimators.solvers import SOLVERS, fit_budget
from pca_tasks.features.missing import POLICIES
from pca_tasks.model import Model
from pca_tasks.sources.dataset import Dataset
from pca_tasks.store.lookup import load_model
from pca_tasks.store.run import Run
from pca_tasks.store.writer import RunWriter, new_run


class Steps:
    """The types of `pca_tasks.stages`, which `pca_tasks.tasks` shares. Either can run a job."""

    ingest = staticmethod(stages.ingest)
    summarize = staticmethod(stages.summarize)
    standardize = staticmethod(stages.standardize)
    covariance = staticmethod(stages.covariance)
    decompose = staticmethod(stages.decompose)
    select = staticmethod(stages.select)
    explain = staticmethod(stages.explain)
    project = staticmethod(stages.project)
    detect_drift = staticmethod(stages.detect_drift)
    report = staticmethod(stages.report)
    publish = staticmethod(stages.publish)


def run_fit(job: Job[FitConfig], steps: ModuleType = stages) -> Run:
    step, config, start = cast(Steps, steps), job.config, time.perf_counter()
    projects = config.project.enabled or config.standardize.write
    with _prepared(_ingest(job, step), config, projects) as dataset, new_run(job) as run:
        run.record_time("ingest", start)
        reference = _reference(config.decompose.align, dataset, run)
        summary, decomposition, model = _fit(dataset, config, reference, step, run)
        step.explain(decomposition, model, run=run)
        if projects:
            step.project(
                dataset,
                model,
                config.project,
                summary=summary,
                standardized=config.standardize.write,
                report=config.report,
                run=run,
            )
        elif config.input.supplementary:
            related = ("supplementary.parquet", "levels.parquet", "eta_squared.parquet")
            run.omit("it comes from the projection, which is off", *related)
        if config.report.enabled:
            step.report(run, summary)
        return step.publish(run)


def _fit(
    dataset: Dataset, config: FitConfig, reference: Model | None, step: Steps, run: RunWriter | None
) -> tuple[stages.Summary, stages.Decomposition, Model]:
    if reference and (mismatch := _other_groups(reference, dataset)):
        raise ConfigError(f"The model to align with {mismatch}. Align with one of its groups.")
    solver, outliers = config.decompose.solver, config.outliers
    summary = step.summarize(dataset, config.missing, solver=solver, outliers=outliers, run=run)
    statistics = step.standardize(summary, config.standardize, run=run)
    covariance = step.covariance(summary, statistics, run=run)
    decomposition = step.decompose(covariance, config.select, reference=reference, run=run)
    if run and isinstance(decomposition, stages.Decomposition):  # groups have their own check
        held = 0 if covariance.analysed is None else 3 * len(dataset.features)
        check_spectrum(dataset, decomposition.spectrum, config.select, held)
    model = step.select(
        decomposition,
        config.select,
        rotate=config.rotate,
        whiten=config.project.whiten,
        project=config.project,
        monitor=config.monitor,
        reference=reference,
        run=run,
    )
    return summary, decomposition, model


def fit_without_saving(job: Job[FitConfig], reference: Model | None) -> Model:
    step = cast(Steps, stages)
    with _prepared(_ingest(job, step), job.config, projects=False) as dataset:
        return _fit(dataset, job.config, reference, step, None)[2]


def run_score(job: Job[ScoreConfig], steps: ModuleType = stages) -> Run:
    step, config, start = cast(Steps, steps), job.config, time.perf_counter()
    model, origin, warnings = load_model(config.model, job.as_of)
    dataset = _ingest(job, step, model)
    scoring_budget(dataset, len(model.members))
    check_results(dataset, model.n_components)
    with new_run(job) as run:
        run.record_time("ingest", start)
        run.record(**dataset.describe(), model=redact(origin), alignment=None)
        run.warn(*warnings)
        run.save_model(model.giving(model.form.changed_by(config.project)))
        projection = step.project(
            dataset, model, config.project, report=config.report, monitor=config.monitor, run=run
        )
        drift = step.detect_drift(projection, run=run)
        if config.report.enabled:
            step.report(run)
        is_gated = drift["drifted"] and config.monitor.on_drift == "fail"
        published = step.publish(run, as_latest=not is_gated)
    if is_gated:
        evidence = f"The evidence is in {published.location}, and latest is unchanged."
        raise DriftError(f"{drift['summary']} {evidence}", published.location)
    return published


def preview(job: Job[JobConfig]) -> tuple[Dataset, Budget]:
    """What a run would read and need."""
    step = cast(Steps, stages)
    if isinstance(job.config, FitConfig):
        dataset = _ingest(job, step)
        return dataset, _fit_budget(dataset, job.config)
    assert isinstance(job.config, ScoreConfig)
    model = load_model(job.config.model, job.as_of).model
    dataset = _ingest(job, step, model)
    return dataset, scoring_budget(dataset, len(model.members))


def _ingest(job: Job[JobConfig], step: Steps, model: Model | None = None) -> Dataset:
    config = job.config
    return step.ingest(
        job.data,
        config.input,
        transform=config.transform if isinstance(config, FitConfig) else TransformConfig(),
        model=model,
        report=config.report,
        compute=config.compute,
        as_of=job.as_of,
    )


def _fit_budget(dataset: Dataset, config: FitConfig) -> Budget:
    budget = fit_budget(dataset, POLICIES[config.missing.method], config.decompose.solver)
    assert budget.solver
    SOLVERS[budget.solver].check(config.select)
    # A k beyond the rank has its own message.
    rank = min(len(dataset.features), dataset.expected_rows or len(dataset.features))
    check_results(dataset, min(config.select.k or 1, rank))
    return budget


@contextmanager
def _prepared(dataset: Dataset, config: FitConfig, projects: bool) -> Iterator[Dataset]:
    """Refuse what cannot work before any row is read, and spill what will be read again."""
    solver = _fit_budget(dataset, config).solver
    is_direct = solver is not None and SOLVERS[solver].forms_matrix
    trims = config.outliers.method == "trim"
    reads_again = projects or trims or not is_direct or POLICIES[config.missing.method].reads_again
    if reads_again and is_local(config.compute):
        with dataset.spilling(every_file=not is_direct) as spilling:
            yield spilling
    else:
        yield dataset


def _reference(align: bool | str, dataset: Dataset, run: RunWriter) -> Model | None:
    """The model whose signs to follow: a pinned one, else the job's own at the run's date."""
    if isinstance(align, str):
        model, origin, warnings = load_model(align, run.job.as_of)
        run.warn(*warnings)
    elif align and (earlier := _earlier(dataset, run)):
        model, origin = earlier
    else:
        run.record(alignment=None)
        return None
    run.record(alignment={"reference": redact(origin)})
    return model


def _earlier(dataset: Dataset, run: RunWriter) -> tuple[Model, str] | None:
    earlier = run.earlier_model()
    if earlier and (mismatch := _other_groups(earlier[0], dataset)):
        run.warn(f"The signs cannot follow the run {earlier[1]}, which {mismatch}.")
        return None
    return earlier


def _other_groups(reference: Model, dataset: Dataset) -> str | None:
    """One model for all rows can guide every group, but a group's only guides its namesake."""
    if (by := reference.spec.group_by) and by != dataset.roles.group_by:
        return f"is grouped by {listing(by)}, unlike this fit"
    return None
