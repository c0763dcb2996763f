"""Scoring one block: its output columns, and what the rest of the run learns from it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from pca_tasks.config import ProjectionConfig
from pca_tasks.core.arrays import Bools, Floats
from pca_tasks.core.diagnostics import top_contributors
from pca_tasks.errors import InputError
from pca_tasks.model import Model
from pca_tasks.sources.arrow import from_numpy, from_strings
from pca_tasks.sources.blocks import Block, refuse_holes
from pca_tasks.sources.names import distinct
from pca_tasks.stages.usage import Usage

_MEASURES = ("t2", "spe", "cos2")
_ALARMS = ("t2_alarm", "spe_alarm")


@dataclass(frozen=True, eq=False)
class Scored:
    block: Block
    values: Floats  # the model's features, filled in; NaN in a row that has no scores
    usable: Bools | None  # None if every row is
    scores: Floats
    measures: dict[str, Floats]  # with diagnostics
    alarms: dict[str, Bools]
    top_feature: pa.Array | None


@dataclass(frozen=True, eq=False)
class Scorer:
    model: Model
    usage: Usage
    settings: ProjectionConfig
    kept: pa.Schema

    def schema(self, names: list[str], diagnostics: bool = False) -> pa.Schema:
        """Kept columns, then floats with these names. A kept column gives way if names collide."""
        number = pa.from_numpy_dtype(np.dtype(self.settings.dtype))
        ours = dict.fromkeys(names, number)
        if diagnostics:
            ours |= dict.fromkeys(_MEASURES, number) | dict.fromkeys(_ALARMS, pa.bool_())
            ours["top_feature"] = pa.string()
        types = map(_widened, self.kept.types)
        kept = zip(distinct(self.kept.names, taken=ours), types, strict=True)
        return pa.schema([*kept, *ours.items()])

    @cached_property
    def scores_schema(self) -> pa.Schema:
        return self.schema(self.model.component_names, self.settings.diagnostics)

    @cached_property
    def standardized_schema(self) -> pa.Schema:
        return self.schema(list(self.model.features))

    def layout(self, artifact: str) -> tuple[pa.Schema, Callable[[Scored], pa.Table]]:
        """The schema of `scores` or `standardized`, and what makes a block's rows of it."""
        if artifact == "scores":
            return self.scores_schema, self.scores_table
        return self.standardized_schema, self.standardized_table

    def score(self, block: Block) -> Scored:
        model, values, usable = self.model, self.usage.features(block.values), None
        if block.has_holes:
            if model.missing == "error":
                refuse_holes(block.values, block.roles.features, block.locate)
            values, usable = model.filled(values), self.usage.complete(block.values)
            if values.shape != block.values.shape:  # the hole may be in a column that is left out
                values = np.where(usable[:, None], values, np.nan)
        with np.errstate(over="ignore", invalid="ignore"):
            scored = self._scored(block, values, usable)
        self._refuse_overflow(scored)
        return scored

    def scores_table(self, scored: Scored) -> pa.Table:
        arrays = self._floats(scored, [*scored.scores.T, *scored.measures.values()])
        if scored.top_feature is not None:
            arrays += [from_numpy(flags, scored.usable) for flags in scored.alarms.values()]
            arrays.append(scored.top_feature)
        return pa.Table.from_arrays(arrays, schema=self.scores_schema)

    def standardized_table(self, scored: Scored) -> pa.Table:
        arrays = self._floats(scored, list(self.model.standardized(scored.values).T))
        return pa.Table.from_arrays(arrays, schema=self.standardized_schema)

    def _floats(self, scored: Scored, columns: list[Floats]) -> list[pa.Array]:
        with np.errstate(over="ignore"):
            typed = [column.astype(self.settings.dtype, copy=False) for column in columns]
        kept = scored.block.carried[: len(self.kept)]
        return [*kept, *(from_numpy(column, scored.usable) for column in typed)]

    def _scored(self, block: Block, values: Floats, usable: Bools | None) -> Scored:
        model = self.model
        if not self.settings.diagnostics:
            return Scored(block, values, usable, model.scores(values), {}, {}, None)
        z, limits = model.standardized(values), model.monitor.limits
        rows = model.diagnose(z)
        alarms = rows.t2 > limits.t2, rows.spe > limits.spe
        top = top_contributors(z, rows, model.components, model.eigenvalues, *alarms)
        return Scored(
            block,
            values,
            usable,
            (model.mixing.T @ rows.scores.T).T,
            dict(zip(_MEASURES, (rows.t2, rows.spe, rows.cos2), strict=True)),
            dict(zip(_ALARMS, alarms, strict=True)),
            self._feature_names.take(from_numpy(top, top >= 0)),
        )

    @cached_property
    def _feature_names(self) -> pa.Array:
        return from_strings(self.model.features)

    def _refuse_overflow(self, scored: Scored) -> None:
        limit = float(np.finfo(self.settings.dtype).max)
        scores = scored.scores if scored.usable is None else scored.scores[scored.usable]
        if -limit <= scores.min(initial=0) and scores.max(initial=0) <= limit:
            return
        with np.errstate(over="ignore"):
            distance = np.nan_to_num(np.abs(self.model.standardized(scored.values)))
        row, at = np.unravel_index(distance.argmax(), distance.shape)
        raise InputError(
            f"{scored.block.locate(int(row))}, column {self.model.features[at]!r}: the value is so "
            f"large that its scores overflow {self.settings.dtype}. Correct the cell, or list a "
            "marker under input.missing_values."
        )


def _widened(kind: pa.DataType) -> pa.DataType:
    """Files have their own categories, and together may have more than a small index can count."""
    if pa.types.is_dictionary(kind) and kind.index_type.bit_width < 32:
        return pa.dictionary(pa.int32(), kind.value_type, kind.ordered)
    return kind
