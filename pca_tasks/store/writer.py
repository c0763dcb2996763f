"""A run in progress, which stages save their artifacts into."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

from pca_tasks.config import JobConfig
from pca_tasks.config.jobs import Job
from pca_tasks.errors import redact
from pca_tasks.model import Model
from pca_tasks.progress import listener
from pca_tasks.storage.documents import FORMAT_VERSION, to_json
from pca_tasks.storage.locations import storage_errors, write_bytes
from pca_tasks.store import latest
from pca_tasks.store.manifest import Manifest
from pca_tasks.store.output import Output, new_run_id
from pca_tasks.store.run import MANIFEST, MODEL, Run
from pca_tasks.store.tables import Columns, write_table


class RunWriter:
    """Writes straight into the run's own new folder. The run counts once it has a manifest."""

    def __init__(self, job: Job[JobConfig], output: Output) -> None:
        self.job = job
        self.output = output
        self.id = new_run_id(job.started)
        self.location = f"{output.location}/runs/{self.id}"
        self.facts = Manifest(
            format_version=FORMAT_VERSION,
            kind=job.kind,
            job=job.name,
            run=self.id,
            as_of=job.as_of,
            started=job.started,
            settings=_redacted(job.config.model_dump(mode="json")),
            warnings=[],
            artifacts=[],
            omitted={},
            stage_seconds={},
        )
        self._model: Model | None = None

    @property
    def manifest(self) -> dict[str, Any]:
        return self.facts.to_document() | {"warnings": self.facts.warnings}

    def record(self, **facts: Any) -> None:
        """Set fields of the manifest. A mapping may stand for a group of facts."""
        for name, value in facts.items():
            setattr(self.facts, name, value)

    def warn(self, text: str) -> None:
        """Tell whoever is listening, and keep the warning in the manifest."""
        listener().warn(text)
        self.facts.warnings.append(text)

    def record_time(self, stage: str, start: float) -> None:
        self.facts.stage_seconds[stage] = round(time.perf_counter() - start, 3)

    def omit(self, reason: str, *artifacts: str) -> None:
        self.facts.omitted.update(dict.fromkeys(artifacts, reason))

    def save_table(self, name: str, columns: Columns) -> None:
        write_table(self._artifact(f"{name}.parquet"), columns)

    def save_document(self, name: str, document: Any) -> None:
        self.save_file(f"{name}.json", to_json(document))

    def save_file(self, name: str, content: bytes) -> None:
        with storage_errors("write", f"{self.location}/{name}"):
            write_bytes(self._artifact(name), content)

    def save_model(self, model: Model) -> None:
        model.save(self._artifact(MODEL))
        self._model = model
        self.record(
            features=list(model.features),
            n_components=model.n_components,
            explained_variance_ratio=model.explained_variance_ratio.tolist(),
        )

    def folder(self, name: str) -> str:
        """Make a folder that workers write parts into."""
        with storage_errors("write to", self.location):
            self.output.make_folder(f"runs/{self.id}/{name}")
        return self._artifact(name)

    def view(self) -> Run:
        """What has been saved so far."""
        run = Run(self.location, self.facts, self.facts.to_document())
        if self._model:
            run.model = self._model
        return run

    def publish(self, as_latest: bool) -> bool:
        """Finish the run, and say whether it is now the latest."""
        self.record(finished=datetime.now(UTC))
        with storage_errors("write to", self.output.location):
            write_bytes(f"{self.location}/{MANIFEST}", to_json(self.facts.to_document()))
            return as_latest and latest.advance(self.output.location, self.view())

    def _artifact(self, name: str) -> str:
        if name not in self.facts.artifacts:
            self.facts.artifacts.append(name)
        return f"{self.location}/{name}"


@contextmanager
def new_run(job: Job[JobConfig]) -> Iterator[RunWriter]:
    """Start a run in the job's output folder. It is removed again unless it gets published."""
    output = Output(job.output)
    output.reserve(job.kind)
    run = RunWriter(job, output)
    with output.claim(run.id):
        yield run


def _redacted(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _redacted(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [_redacted(inner) for inner in value]
    return redact(value) if isinstance(value, str) else value
