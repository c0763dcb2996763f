"""Scores as Arrow tables: the kept columns, the scores, and any diagnostics."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa

from pca_tasks.core.arrays import Bools, Floats
from pca_tasks.errors import ConfigError
from pca_tasks.model.parameters import ScoresForm
from pca_tasks.model.scorer import DIAGNOSTICS, TRIMMED, Scores
from pca_tasks.sources.arrow import from_numpy, from_strings
from pca_tasks.sources.names import distinct


@dataclass(frozen=True, eq=False)
class ScoresTable:
    names: Sequence[str]  # of the matrix's columns
    form: ScoresForm
    features: Sequence[str] | None = None  # that `top_feature` names, if there are diagnostics
    kept: pa.Schema = field(default_factory=lambda: pa.schema([]))
    trims: bool = False

    @cached_property
    def schema(self) -> pa.Schema:
        """A kept column gives way if names collide."""
        number, vector = pa.from_numpy_dtype(np.dtype(self.form.dtype)), self.form.vector
        ours = dict.fromkeys(self.names, number)
        ours = {vector: pa.list_(number, len(self.names))} if vector else ours
        diagnostics = {} if self.features is None else DIAGNOSTICS
        diagnostics = diagnostics | ({TRIMMED: False} if self.trims else {})
        if vector in diagnostics:
            raise ConfigError(f"project.vector: {vector!r} is a diagnostic. Use another name.")
        types = {float: number, bool: pa.bool_(), int: pa.string()}
        ours |= {name: types[type(absent)] for name, absent in diagnostics.items()}
        kept = zip(distinct(self.kept.names, ours), map(_widened, self.kept.types), strict=True)
        return pa.schema([*kept, *ours.items()])

    def of(self, scores: Scores, carried: Sequence[pa.Array] = ()) -> pa.Table:
        arrays, usable = list(carried[: len(self.kept)]), scores.usable
        if self.form.vector:
            arrays.append(self._vectors(scores.matrix, usable))
        else:
            arrays += [self._floats(column) for column in scores.matrix.T]
        for name, values in scores.diagnostics.items():
            if name == "top_feature":
                arrays.append(self._feature_names.take(from_numpy(values, values >= 0)))
            else:
                is_flag = values.dtype == bool
                arrays.append(from_numpy(values if is_flag else self._typed(values), usable))
        return pa.Table.from_arrays(arrays, schema=self.schema)

    def _vectors(self, matrix: Floats, usable: Bools | None) -> pa.Array:
        mask = None if usable is None else from_numpy(~usable)
        cells = self._floats(matrix.ravel(order="C"))
        return pa.FixedSizeListArray.from_arrays(cells, matrix.shape[1], mask=mask)

    def _floats(self, values: Floats) -> pa.Array:
        holes = np.isnan(values)
        return from_numpy(self._typed(values), ~holes if holes.any() else None)

    @np.errstate(over="ignore")
    def _typed(self, values: Floats) -> Floats:
        return values.astype(self.form.dtype, copy=False)

    @cached_property
    def _feature_names(self) -> pa.Array:
        return from_strings(self.features or ())


def _widened(kind: pa.DataType) -> pa.DataType:
    """Files have their own categories, and together may have more than a small index can count."""
    if pa.types.is_dictionary(kind) and kind.index_type.bit_width < 32:
        return pa.dictionary(pa.int32(), kind.value_type, kind.ordered)
    return kind
