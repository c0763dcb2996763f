"""Transforms of columns and of rows, each with its inverse and its domain."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from pca_tasks.config.sections import ColumnTransformName, RowTransformName
from pca_tasks.core.arrays import Floats


@dataclass(frozen=True)
class Transforms:
    columns: dict[str, ColumnTransformName] = field(default_factory=dict)  # by feature
    rows: RowTransformName | None = None

    def __bool__(self) -> bool:
        return bool(self.columns or self.rows)

    def only(self, features: Sequence[str]) -> "Transforms":
        kept = {name: self.columns[name] for name in features if name in self.columns}
        return Transforms(kept, self.rows)

    def apply(
        self, values: Floats, features: Sequence[str], locate: Callable[[int], str]
    ) -> Floats:
        """The values as they are analysed. Holes stay holes."""
        return values

    def invert(self, values: Floats, features: Sequence[str]) -> Floats:
        return np.asarray(values)
