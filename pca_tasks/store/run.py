"""Reading a saved run."""

import os
import posixpath
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
lazy import dask.dataframe as dd

from pca_tasks.core.groups import Key
from pca_tasks.errors import InputError, redact
from pca_tasks.model import Model
from pca_tasks.sources.arrow import dask_meta, to_pandas
from pca_tasks.sources.file import File
from pca_tasks.sources.formats.frames import Frame
from pca_tasks.sources.groups import keys_of
from pca_tasks.storage.documents import damaged, read_document
from pca_tasks.storage.locations import OUTPUT_MARKER, AbsentError, absolute, storage_errors
from pca_tasks.storage.stores import store_of
from pca_tasks.store.manifest import Manifest, parse_manifest
lazy from pca_tasks.model.notebook import summary_html
lazy from pca_tasks.store.group_run import GroupRun

MANIFEST = "manifest.json"
LATEST = "latest.json"
LATEST_LINK = "latest"
MODEL = "model.json"


def _frame(name: str, meaning: str, n_labels: int = 1) -> Any:
    def read(run: Run) -> Frame:
        table = run.table(name)
        n_keys = len(run.facts.groups.by) if run.facts.groups else 0
        return table.to_pandas().set_index(table.column_names[: n_keys + n_labels])

    return property(read, doc=meaning)


class Run:
    """One run's artifacts. Tables come as pandas frames, labelled by feature or component."""

    def __init__(self, location: str, facts: Manifest, manifest: dict[str, Any]) -> None:
        self.location = location
        self.facts = facts  # the manifest, typed
        self.manifest = manifest

    def __repr__(self) -> str:
        return f"<Run {redact(self.location)}: {self.facts.n_components:,} components>"

    def _repr_html_(self) -> str:
        return summary_html(self.model, self.manifest, redact(self.location))

    @property
    def id(self) -> str:
        return posixpath.basename(self.location)

    @property
    def path(self) -> Path | str:
        """The run's folder, or its URL."""
        return self.location if store_of(self.location).is_remote else Path(self.location)

    @cached_property
    def model(self) -> Model:
        return Model.load(f"{self.location}/{MODEL}")

    statistics = _frame("statistics", "Each feature's mean, std, min, max and n_missing.")
    covariance = _frame("covariance", "In original units.")
    correlation = _frame("correlation", "Between the features.")
    eigenvalues = _frame("eigenvalues", "With their shares of the variance.")
    eigenvectors = _frame("eigenvectors", "Unit vectors: all that were computed.")
    loadings = _frame("loadings", "Eigenvector x sqrt(eigenvalue), rotated if asked.")
    variable_correlations = _frame("variable_correlations", "Of features with components.")
    contributions = _frame("contributions", "Each feature's percentage of a component.")
    cos2 = _frame("cos2", "The share of a feature's variance on a component.")
    communalities = _frame("communalities", "That share over all kept components, and KMO.")
    supplementary = _frame("supplementary", "Correlations of the supplementary columns.")
    levels = _frame("levels", "Count and centroid of each supplementary level.", n_labels=2)
    eta_squared = _frame("eta_squared", "A component's share that such a column explains.")
    redundant_pairs = _frame("redundant_pairs", "The most correlated features.", n_labels=2)
    reconstruction = _frame("reconstruction", "Error and compression ratio for each k.")

    @property
    def groups(self) -> Frame:
        """A row for each group: its key, rows and components, or why it was skipped."""
        return to_pandas(self.table("groups"))

    @property
    def dominant(self) -> Frame:
        """The rows that make much of a feature's or a component's variance. Often there is none."""
        if self.has("dominant.parquet") or not self.facts.n_parts:
            return self.table("dominant").to_pandas()
        return pa.table(dict.fromkeys(("kind", "name", "share", "row", "feature"), ())).to_pandas()

    def group(self, value: Any) -> Run:
        """One group's view: its model and its tables. Several key columns take a tuple."""
        return GroupRun(self, value)

    @property
    def selection(self) -> dict[str, Any]:
        return self.document("selection")

    @property
    def adequacy(self) -> dict[str, Any]:
        return self.document("adequacy")

    @property
    def drift(self) -> dict[str, Any]:
        return self.document("drift")

    @property
    def episodes(self) -> Frame:
        """Each stretch of alarms: its start, end and peaks, and the features behind it."""
        return self.table("episodes").to_pandas()

    @property
    def control(self) -> Frame:
        """The points of the control charts."""
        return self.table("control").to_pandas()

    @property
    def distributions(self) -> Frame:
        """The drifted features' values, in training and in the batch."""
        return self.table("distributions").to_pandas()

    @property
    def scores(self) -> Frame:
        """All scores in memory. `lazy_scores()` suits those that do not fit."""
        return to_pandas(pa.concat_tables(map(self.scores_part, self.parts("scores"))))

    @property
    def row_contributions(self) -> Frame:
        """Each row's percentage of each component's variance, per unit of its weight."""
        (model, scores), ddof = self._plain_scores(), self._ddof()
        squares = scores[model.component_names] ** 2
        return 100 * squares / model.score_variances / (model.n_samples - ddof)

    @property
    def row_cos2(self) -> Frame:
        """The share of each row's squared length on each unrotated component."""
        model, scores = self._plain_scores()
        if not self.facts.settings["project"]["diagnostics"]:
            raise InputError(f"The run {self.location} was made without project.diagnostics.")
        squares = (scores[model.component_names] @ np.linalg.inv(model.mixing)) ** 2
        squares.columns = model.component_names
        return squares.div(squares.sum(axis=1) + scores["spe"], axis=0)

    def lazy_scores(self) -> Frame:
        """The scores as a Dask frame."""
        parts = self.parts("scores")
        schema = self.scores_part(parts[0]).schema
        # Not `read_parquet`, which finds patterns and partition keys in the run's own path.
        with dask_meta(schema) as meta:
            return dd.from_map(partial(_read_part, self), parts, meta=meta, enforce_metadata=False)

    def scores_part(self, location: str) -> pa.Table:
        return read_table(location)

    def has(self, artifact: str) -> bool:
        """Whether the run holds a file such as `correlation.parquet`, or a folder."""
        return artifact in self.facts.artifacts

    def table(self, name: str, columns: list[str] | None = None) -> pa.Table:
        return read_table(self._artifact(f"{name}.parquet"), columns)

    def overview(self) -> dict[Key, dict[str, Any]]:
        """The rows of `groups.parquet`, by their keys and without them."""
        table, by = self.table("groups"), self.facts.groups.by if self.facts.groups else []
        rows = table.select(range(len(by), table.num_columns)).to_pylist()
        return dict(zip(keys_of(table.columns[: len(by)], by), rows, strict=True))

    def document(self, name: str) -> dict[str, Any]:
        return read_document(self._artifact(f"{name}.json"))

    def parts(self, name: str) -> list[str]:
        folder = self._artifact(name)
        return [f"{folder}/{part_name(index)}" for index in range(self.facts.n_parts)]

    def _plain_scores(self) -> tuple[Model, Frame]:
        """The scores with a column for each component, and the one model that they are of."""
        model = self.model
        if self.facts.groups:
            raise InputError("Each group has its own components. Ask run.group(value) for this.")
        if model.form.normalize:
            raise InputError("project.normalize discards the rows' lengths, which this needs.")
        scores = self.scores
        if vector := model.form.vector:
            absent = np.full(model.n_components, np.nan)
            rows = [absent if row is None else row for row in scores[vector]]
            scores[model.component_names] = np.array(rows, dtype=np.float64)
        return model, scores

    def _ddof(self) -> int:
        facts = self.facts
        if facts.ddof is not None:
            return facts.ddof
        # In format 1, only the fit's own settings say. If the fit is gone, take the default.
        with suppress(AbsentError):
            if facts.model:
                return load_run(facts.model)._ddof()
        return int(facts.settings.get("standardize", {}).get("ddof", 1))

    def _artifact(self, artifact: str) -> str:
        if not self.has(artifact):
            reason = self.facts.omitted.get(artifact, "its settings did not ask for it")
            raise InputError(f"The run {self.location} has no {artifact}: {reason}.")
        return f"{self.location}/{artifact}"


def part_name(index: int) -> str:
    return f"part-{index:08d}.parquet"


def read_table(location: str, columns: list[str] | None = None) -> pa.Table:
    content = store_of(location).read(location)
    try:
        return pq.ParquetFile(pa.BufferReader(content)).read(columns, use_threads=False)
    except (pa.ArrowException, OSError) as error:
        raise damaged(location, str(error).rstrip(".\n")) from None


def _read_part(run: Run, location: str) -> Frame:
    return to_pandas(run.scores_part(location), is_part=True)


@contextmanager
def open_table(location: str) -> Iterator[pq.ParquetFile]:
    """A saved table, for reading only some of it at a time."""
    with storage_errors("read", location), File.at(location).open() as file:
        try:
            yield pq.ParquetFile(file, pre_buffer=False, buffer_size=1 << 20)
        except pa.ArrowException as error:
            raise damaged(location, str(error).rstrip(".\n")) from None


def open_run(location: str) -> Run:
    document = read_document(f"{location}/{MANIFEST}", versioned=True)
    return Run(location, parse_manifest(document, f"{location}/{MANIFEST}"), document)


def latest_id(output: str) -> str:
    pointer = f"{output}/{LATEST}"
    run = read_document(pointer).get("run")
    if not isinstance(run, str) or "/" in run:
        raise damaged(pointer, "it names no run")
    return run


def load_run(path: str | os.PathLike[str]) -> Run:
    """A run, from its folder or from an output folder, which stands for its latest run."""
    location = absolute(os.fspath(path)).rstrip("/")
    store, (folder, name) = store_of(location), os.path.split(location)
    is_output = store.exists(f"{location}/{LATEST}")
    if name in (MANIFEST, MODEL, LATEST, LATEST_LINK) and not is_output:
        # Resolved now, so that a later run cannot change this one halfway.
        return load_run(folder)
    if store.exists(f"{location}/{MANIFEST}"):
        return open_run(location)
    if is_output:
        return open_run(f"{location}/runs/{latest_id(location)}")
    if store.exists(f"{location}/{OUTPUT_MARKER}"):
        raise AbsentError(
            f"{location} has no latest run: none has finished, or the drift gate stopped them "
            "all. `pca-tasks history` lists its runs."
        )
    raise AbsentError(f"{location} is neither a run nor an output folder with a finished run.")
