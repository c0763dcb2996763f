"""The project stage: one more read, which writes the scores."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from pca_tasks.compute.budget import scoring_budget
from pca_tasks.compute.passes import Pass
from pca_tasks.compute.rows import Rows
from pca_tasks.config import ProjectionConfig, ReportConfig
from pca_tasks.errors import InputError, listing
from pca_tasks.model import Model
from pca_tasks.sources.dataset import Dataset
from pca_tasks.sources.formats.frames import Frame
from pca_tasks.sources.names import Header
from pca_tasks.stages.findings import Finder, Findings, points_table
from pca_tasks.stages.scorer import Scorer
from pca_tasks.stages.stage import stage
from pca_tasks.stages.summary import Summary
from pca_tasks.stages.usage import Usage
from pca_tasks.store.run import part_name
from pca_tasks.store.tables import labelled, table_writer
from pca_tasks.store.writer import RunWriter


@dataclass(frozen=True, eq=False)
class Projection:
    dataset: Dataset
    scorer: Scorer
    findings: Findings | None  # None until the rows have been read

    def to_dask(self) -> Frame:
        """A lazy Dask frame of the kept columns and the scores, in input order."""
        from pca_tasks.stages.lazy import lazy_scores

        return lazy_scores(self.dataset, self.scorer)


@stage
def project(
    dataset: Dataset,
    model: Model,
    settings: ProjectionConfig = ProjectionConfig(diagnostics=False),
    *,
    summary: Summary | None = None,
    standardized: bool = False,
    report: ReportConfig = ReportConfig(),
    run: RunWriter | None = None,
) -> Projection:
    """Write the scores into a run. With no run, nothing is read until `to_dask()` is computed.

    For the rows that the model was fitted on, pass their `summary`. Other rows are a new batch,
    and are watched for drift.
    """
    if settings.diagnostics or run:
        model = replace(model, monitoring=model.monitor)  # fitted once, and small to send
    kept = pa.schema(list(dataset.schema)[: len(dataset.roles.keep)])
    scorer = Scorer(model, _usage(dataset, model, summary), settings, kept)
    if run is None:
        return Projection(dataset, scorer, None)
    folders = {"scores": run.folder("scores")} if getattr(settings, "enabled", True) else {}
    if standardized:
        folders["standardized"] = run.folder("standardized")
    n_fitted = summary.profile.rows_read - summary.profile.rows_dropped if summary else None
    finder = Finder.for_report(scorer, n_fitted, _tags(dataset, report))
    findings, n_parts = project_rows(dataset, finder, folders)
    if summary and findings.n_rows != summary.profile.rows_read:
        raise InputError(f"{dataset.name} gave different rows when it was read again.")
    _save(findings, dataset, model, run)
    run.record(n_parts=n_parts)
    return Projection(dataset, scorer, findings)


def project_rows(dataset: Dataset, finder: Finder, folders: dict[str, str]) -> tuple[Findings, int]:
    """Read and score every row. Also returns the number of parts written to each folder."""
    graph = Pass(dataset, "project", scoring_budget(dataset).threads)
    tasks = graph.split(dataset.parts)
    nodes = [
        graph.read(partial(_write, finder, folders, at), parts) for at, parts in enumerate(tasks)
    ]
    findings = graph.compute(graph.fold(finder.merge, nodes))
    if not findings.n_rows:
        raise InputError(f"No rows of {dataset.name} pass input.filters and input.window.")
    return findings, len(tasks)


def _usage(dataset: Dataset, model: Model, summary: Summary | None) -> Usage:
    if summary and summary.profile.source:
        return summary.profile.source.usage
    header = Header.of_names(dataset.features)
    found = {name: header.find(name) for name in model.features}
    if absent := [name for name, at in found.items() if at is None]:
        raise InputError(f"{dataset.name} lacks {listing(absent)}, which the model needs.")
    columns = np.array(list(found.values()))
    required = np.isin(np.arange(len(dataset.features)), columns)
    return Usage(columns, required if model.missing == "drop" else None, has_holes=True)


def _tags(dataset: Dataset, report: ReportConfig) -> dict[str, int] | None:
    if not report.enabled:
        return None
    header = Header.of_names(dataset.roles.carried)
    names = {"label": report.label or next(iter(dataset.roles.keep), None), "color": report.color}
    return {
        tag: at for tag, name in names.items() if name and (at := header.find(name)) is not None
    }


def _write(finder: Finder, folders: dict[str, str], index: int, rows: Rows) -> Findings:
    scorer, findings = finder.scorer, Findings()
    with ExitStack() as stack:
        outputs = []
        for name, folder in folders.items():
            schema, table_of = scorer.layout(name)
            writer = table_writer(f"{folder}/{part_name(index)}", schema)
            outputs.append((stack.enter_context(writer), table_of))
        for block, draws in rows.blocks(carry=True):
            scored = scorer.score(block)
            for write, table_of in outputs:
                write(table_of(scored))
            findings = finder.merge(findings, finder.examine(scored, draws.chance))
    return findings


def _save(findings: Findings, dataset: Dataset, model: Model, run: RunWriter) -> None:
    if any(map(len, findings.points.values())):
        run.save_table("points", points_table(model, findings.points))
    if findings.supplementary:
        names = dataset.roles.supplementary
        correlations = findings.supplementary.pairwise()[2][: len(names), len(names) :]
        run.save_table("supplementary", labelled(names, model.component_names, correlations))
    run.record(alarm_rates=findings.alarm_rates(model))
