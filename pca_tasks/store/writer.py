"""A run in progress, which stages save their artifacts into."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

from pca_tasks.config import JobConfig
from pca_tasks.config.jobs import Job
from pca_tasks.errors import redact_within
from pca_tasks.model import Model
from pca_tasks.progress import listener
from pca_tasks.sources.groups import Grouped
from pca_tasks.storage.documents import FORMAT_VERSION, to_json
from pca_tasks.storage.locations import AbsentError
from pca_tasks.store.artifacts import Artifacts
from pca_tasks.store.groups import GroupLedger
from pca_tasks.store.index import new_run_id
from pca_tasks.store.lookup import dated, from_the_future, runs_as_of
from pca_tasks.store.manifest import Manifest
from pca_tasks.store.output import Output
from pca_tasks.store.run import MANIFEST, MODEL, Run
from pca_tasks.store.tables import write_table
from pca_tasks.store.trends import trends_of


class RunWriter:
    """Writes straight into the run's own new folder. The run counts once it has a manifest."""

    def __init__(self, job: Job[JobConfig], output: Output) -> None:
        self.job = job
        self.output = output
        self.id = new_run_id(job.started)
        self.location = output.folder(self.id)
        self.facts = Manifest(
            format_version=FORMAT_VERSION,
            kind=job.kind,
            job=job.name,
            run=self.id,
            as_of=job.as_of,
            started=job.started,
            settings=redact_within(job.config.model_dump(mode="json")),
            warnings=[],
            artifacts=[],
            omitted={},
            stage_seconds={},
        )
        self._ledger = GroupLedger()
        self._model: Model | None = None
        self._sync: Callable[[], None] = lambda: None
        self._saver = ThreadPoolExecutor(1)
        self._saves: list[Future[None]] = []

    @contextmanager
    def open(self) -> Iterator[RunWriter]:
        syncing = self.output.store.syncing(self.location)
        with self.output.claim(self.id), syncing as self._sync, self._saver:
            yield self

    def record(self, **facts: Any) -> None:
        """Set fields of the manifest. A mapping may stand for a group of facts."""
        for name, value in facts.items():
            setattr(self.facts, name, value)

    def warn(self, *texts: str) -> None:
        """Tell whoever is listening, and keep the warnings in the manifest."""
        for text in texts:
            if text not in self.facts.warnings:  # a stage may be tried again
                listener().warn(text)
                self.facts.warnings.append(text)

    def earlier_model(self) -> tuple[Model, str] | None:
        """The model that this fit's signs follow, and its run: the newest at or before `as_of`."""
        latest, as_of = None, self.facts.as_of
        try:
            latest = self.output.run(run_id) if (run_id := self.output.latest_id()) else None
        except AbsentError as error:
            self.warn(f"The signs cannot follow the latest run. {error}")
        for run in runs_as_of(self.output, latest, as_of):
            try:
                model = run.model
            except AbsentError as error:
                self.warn(f"The signs cannot follow the run {run.id}. {error}")
            else:
                self.warn(*from_the_future(run, as_of, "the signs follow"))
                return model, run.id
        return None

    def record_time(self, stage: str, start: float) -> None:
        self.facts.stage_seconds[stage] = round(time.perf_counter() - start, 3)

    def omit(self, reason: str, *artifacts: str) -> None:
        self.facts.omitted.update(dict.fromkeys(artifacts, reason))

    def save(self, artifacts: Artifacts | Grouped[Artifacts]) -> None:
        self.warn(*artifacts.warnings)
        if isinstance(artifacts, Grouped):
            artifacts = self._ledger.add(artifacts)
        for name, columns in artifacts.tables.items():
            write_table(self._artifact(f"{name}.parquet"), columns)
        for name, document in artifacts.documents.items():
            self.save_file(f"{name}.json", to_json(document))
        facts = dict(artifacts.facts)
        if "alignment" in facts and self.facts.alignment:
            facts["alignment"] = {"reference": self.facts.alignment.reference} | facts["alignment"]
        self.record(**facts)
        self.facts.omitted.update(artifacts.omitted)

    def save_file(self, name: str, content: bytes) -> None:
        self.output.store.write(self._artifact(name), content)

    def save_model(self, model: Model) -> None:
        model.save(self._artifact(MODEL))
        self._model = model
        facts = {key: _model_facts(own) for key, own in model.members.items()}
        if isinstance(model, Grouped):
            self.save(Grouped(model.keys, facts, model.skipped, model.sizes))
            self.record(features=list(model.features), n_components=model.n_components)
        else:
            self.save(*facts.values())

    def save_cache(self, save: Callable[[], None]) -> None:
        """Save what only later runs will read, while this one goes on."""
        self._saves.append(self._saver.submit(save))

    def folder(self, name: str) -> str:
        """Make a folder that workers write parts into."""
        self.output.store.make_folder(f"{self.location}/{name}")
        return self._artifact(name)

    def view(self) -> Run:
        """What has been saved so far."""
        run = Run(self.location, self.facts, self.facts.to_document())
        if self._model:
            run.model = self._model
        return run

    def publish(self, as_latest: bool) -> bool:
        """Finish the run, and say whether it is now the latest."""
        while self._saves:  # a second try at publishing can do without a cache
            self._saves.pop().result()
        # In this order, whatever a power cut leaves of a step, the steps before it are whole.
        self._sync()
        self.record(finished=datetime.now(UTC))
        self._write_manifest()
        run, output = self.view(), self.output
        output.index.add(run, gated=not as_latest, trends=trends_of(run, self._run_before()))
        latest = output.advance(run) if as_latest else output.latest()
        if latest and latest.id == self.id:
            return True
        reason = "since another stands for a later time" if as_latest else "as it was gated"
        holder = f"The latest is {dated(latest)}." if latest else "There is no latest run yet."
        self.warn(f"This run does not become the latest, {reason}. {holder}")
        self._write_manifest()
        return False

    def _write_manifest(self) -> None:
        content = to_json(self.facts.to_document())
        self.output.store.write(f"{self.location}/{MANIFEST}", content, durable=True)

    def _run_before(self) -> Run | None:
        if self.facts.kind != "fit":
            return None
        as_of = self.facts.as_of
        return next(self.output.newest(lambda run: run.as_of < as_of and not run.gated), None)

    def _artifact(self, name: str) -> str:
        if name not in self.facts.artifacts:
            self.facts.artifacts.append(name)
        return f"{self.location}/{name}"


@contextmanager
def new_run(job: Job[JobConfig]) -> Iterator[RunWriter]:
    """Start a run in the job's output folder. It is removed again unless it gets published."""
    output = Output(job.output)
    output.reserve(job.kind)
    with RunWriter(job, output).open() as run:
        yield run


def _model_facts(model: Model) -> Artifacts:
    facts = {
        "features": list(model.features),
        "n_components": model.n_components,
        "explained_variance_ratio": model.explained_variance_ratio.tolist(),
    }
    return Artifacts(facts=facts | ({} if model.ddof is None else {"ddof": model.ddof}))
