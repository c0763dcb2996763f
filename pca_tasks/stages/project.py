"""The project stage: one more read, which writes the scores."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import attrgetter

import pyarrow as pa
lazy import dask.dataframe as dd
lazy from dask.delayed import delayed

from pca_tasks.compute.passes import Pass, pending, read
from pca_tasks.compute.rows import Rows
from pca_tasks.config import GateConfig, ProjectionConfig, ReportConfig
from pca_tasks.core.groups import EVERYONE, in_order
from pca_tasks.errors import InputError
from pca_tasks.estimators.summary import Summary
from pca_tasks.model import Model
from pca_tasks.model.routing import Router
from pca_tasks.model.scores_table import ScoresTable
from pca_tasks.sources.arrow import dask_meta, to_pandas
from pca_tasks.sources.dataset import Dataset
from pca_tasks.sources.formats.frames import Frame
from pca_tasks.sources.groups import ABSENT, UNKNOWN, Grouped, members_of
from pca_tasks.stages.stage import stage
from pca_tasks.store.artifacts import Artifacts
from pca_tasks.store.writer import RunWriter
from pca_tasks.watchers.scoring_pass import Destination, Findings, Outcome, score_rows
from pca_tasks.watchers.watcher import Scene


@dataclass(frozen=True, eq=False)
class Projection:
    """Rows and the model to score them with. A run holds their scores; `to_dask` computes them."""

    dataset: Dataset
    model: Model
    summary: Summary | None  # if the model was fitted on these rows
    settings: ProjectionConfig
    report: ReportConfig
    monitor: GateConfig
    outcome: Outcome | None = None  # None until the rows have been read

    @cached_property
    def router(self) -> Router:
        features = self.dataset.features if self.summary else self.model.features
        summaries = members_of(self.summary) if self.summary else {}
        fences = {key: fence for key, own in summaries.items() if (fence := own.profile.fence)}
        diagnoses, ranks = self.settings.diagnostics, self.report.enabled
        return Router(features, self.model.members, diagnoses, bool(self.summary), fences, ranks)

    @property
    def table(self) -> ScoresTable:
        features = self.router.features if self.settings.diagnostics else None
        model, trims = self.model, bool(self.router.fences)
        return ScoresTable(model.component_names, model.form, features, self.dataset.kept, trims)

    def to_dask(self) -> Frame:
        """A lazy Dask frame of the kept columns and the scores, in input order."""
        # Any spill is gone by the time that the frame is computed.
        parts = [replace(part, spill=None) for part in self.dataset.parts]
        work = partial(_partition, self.router, self.table)
        partitions = [
            delayed(read(work, task), pure=False)(*pending(task))
            for task in Pass(self.dataset, "scores", 1).split(parts)
        ]
        with dask_meta(self.table.schema) as meta:
            return dd.from_delayed(partitions, meta, verify_meta=False)

    def read(self, destinations: Sequence[Destination] = ()) -> Projection:
        """Score every row."""
        summaries, models = members_of(self.summary) if self.summary else {}, self.model.members
        scenes = {
            key: Scene(
                self.dataset,
                model,
                summaries[key].profile if summaries else None,
                self.report,
                self.settings.diagnostics,
                self.monitor.consecutive or model.monitor.consecutive,
                len(models),
            )
            for key, model in models.items()
        }
        outcome = score_rows(self.dataset, self.router, scenes, destinations)
        if any(outcome.sizes.get(key) != own.profile.rows.read for key, own in summaries.items()):
            raise InputError(f"{self.dataset.name} gave different rows when it was read again.")
        return replace(self, outcome=outcome)

    @property
    def findings(self) -> Findings | Grouped[Findings]:
        """What the watchers found, once the rows have been read."""
        assert self.outcome
        findings, sizes, model = self.outcome.findings, self.outcome.sizes, self.model
        if not isinstance(model, Grouped):
            return findings[EVERYONE]
        if self.summary:
            return Grouped(model.keys, findings, model.skipped, model.sizes)
        keys = sorted({*sizes, *model.members}, key=in_order)
        skipped = {key: UNKNOWN if key in sizes else ABSENT for key in keys if key not in findings}
        counts = {key: sizes.get(key, 0) for key in keys}
        return Grouped(self.dataset.key_columns, findings, skipped, counts)


def _partition(router: Router, table: ScoresTable, rows: Rows) -> Frame:
    pools = rows.pools(True, router.known, router.scores.n_numbers)
    sheets = (router.sheet(pool, router.scores) for pool in pools)
    tables = [table.of(*page) for sheet in sheets for page in sheet.pages()]
    return to_pandas(pa.concat_tables(tables or [table.schema.empty_table()]), is_part=True)


def _save(run: RunWriter, projection: Projection, _: Dataset) -> None:
    assert projection.outcome
    # Not `per_group`: a group that has its model is past being skipped.
    findings = projection.findings
    own = {key: found.artifacts() for key, found in members_of(findings).items()}
    run.save(replace(findings, members=own) if isinstance(findings, Grouped) else own[EVERYONE])  # type: ignore[arg-type]
    run.save(Artifacts(facts={"n_parts": projection.outcome.n_parts}))


@stage(_save)
def project(
    dataset: Dataset,
    model: Model,
    settings: ProjectionConfig = ProjectionConfig(diagnostics=False),
    *,
    summary: Summary | None = None,
    standardized: bool = False,
    report: ReportConfig = ReportConfig(),
    monitor: GateConfig = GateConfig(),
    run: RunWriter | None = None,
) -> Projection:
    """Write the scores into a run. With no run, nothing is read until `to_dask()` is computed.

    For the rows that the model was fitted on, pass their `summary`. Other rows are a new batch,
    which is read as the fit's input was, and watched for drift.
    """
    dataset = dataset if summary else dataset.for_model(model.spec)
    model = model.giving(model.form.changed_by(settings))
    projection = Projection(dataset, model, summary, settings, report, monitor)
    if run is None:
        return projection
    router, destinations = projection.router, []
    if getattr(settings, "enabled", True):
        destinations.append(Destination(run.folder("scores"), projection.table, router.scores))
    if standardized:
        form = replace(model.form, vector=None)
        table = ScoresTable(router.used_features, form, kept=dataset.kept)
        measure = router.by_feature(attrgetter("z"))
        destinations.append(Destination(run.folder("standardized"), table, measure))
    return projection.read(destinations)
