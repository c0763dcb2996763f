"""One group's view of a grouped run."""

import posixpath
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pca_tasks.core.groups import Key, spelled
from pca_tasks.errors import InputError, redact
from pca_tasks.model import GroupedModel, Model
from pca_tasks.model.parameters import component_names
from pca_tasks.sources.arrow import from_numpy, taken
from pca_tasks.sources.groups import KnownKeys, find_key, group_rows
from pca_tasks.store.manifest import Manifest
from pca_tasks.store.run import Run

# In the run's manifest, these are about all its groups.
_TOTALS = ("episodes", "alarm_rates", "alignment")


class GroupRun(Run):
    """It reads as a run of that group's rows alone would."""

    def __init__(self, whole: Run, value: Any) -> None:
        if not whole.facts.groups:
            raise InputError(f"The run {whole.location} was made without input.group_by.")
        self._whole, self._by = whole, whole.facts.groups.by
        overview = whole.overview()
        self._known = KnownKeys(overview)
        self.key: Key = find_key(value, list(overview), self._by)
        if reason := overview[self.key]["skipped"]:
            raise InputError(f"The group {spelled(self.key)} was skipped: {reason}")
        own = self._own(whole.document("groups"))
        self._lacks: dict[str, list[str]] = own.pop("lacks")  # columns, by table
        lacking = {"groups.json", "groups.parquet", *own["omitted"]}
        own["artifacts"] = [name for name in whole.facts.artifacts if name not in lacking]
        own["omitted"] = whole.facts.omitted | own["omitted"]
        job = f"{whole.facts.job}, {', '.join(self._by)} {spelled(self.key)}"
        if own.get("alignment"):
            own["alignment"] = (whole.manifest.get("alignment") or {}) | own["alignment"]
        shared = {name: fact for name, fact in whole.manifest.items() if name not in _TOTALS}
        manifest = shared | own | {"job": job, "groups": None}
        super().__init__(whole.location, Manifest.model_validate(manifest), manifest)

    def __repr__(self) -> str:
        return f"<The group {spelled(self.key)} of the run {redact(self.location)}>"

    @cached_property
    def model(self) -> Model:
        models = self._whole.model
        assert isinstance(models, GroupedModel)
        return models.group(self.key)

    def table(self, name: str, columns: list[str] | None = None) -> pa.Table:
        table = super().table(name)
        table = self._rows(table, table.columns[: len(self._by)])
        table = table.select(range(len(self._by), table.num_columns))
        table = table.drop_columns(self._lacks.get(name, []))
        return table.select(columns) if columns else table

    def document(self, name: str) -> dict[str, Any]:
        return self._own(super().document(name))

    def scores_part(self, location: str) -> pa.Table:
        folder = posixpath.basename(posixpath.dirname(location))
        return self.own_rows(folder, super().scores_part(location))

    def own_rows(self, folder: str, table: pa.Table) -> pa.Table:
        """This group's share of some rows of `scores` or `standardized`."""
        kept, k = self.facts.kept, self.facts.n_components
        # By position, since a kept column is renamed if a result has its name.
        table = self._rows(table, [table.column(kept.index(name)) for name in self._by])
        if folder == "standardized":
            others = set(self._whole.facts.features) - set(self.facts.features)
            return table.drop_columns(list(others))
        if vector := self.model.form.vector:
            return table.set_column(len(kept), vector, pc.list_slice(table[vector], 0, k))
        return table.drop_columns(component_names(self._whole.facts.n_components)[k:])

    def _own(self, document: dict[str, Any]) -> dict[str, Any]:
        entry = next(own for own in document["groups"] if tuple(own["key"]) == self.key)
        return {name: value for name, value in entry.items() if name != "key"}

    def _rows(self, table: pa.Table, key_columns: list[pa.ChunkedArray]) -> pa.Table:
        if not len(table):
            return table
        keys, order, ends = group_rows(key_columns, self._by, self._known)
        rows = np.split(order, ends)[keys.index(self.key)] if self.key in keys else order[:0]
        return pa.table(
            [taken(column, from_numpy(rows)) for column in table.columns], schema=table.schema
        )
