"""The feature spec: all that turns a table's columns into the rows that are analysed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np

from pca_tasks.core.arrays import Cells, Floats, Ints
from pca_tasks.core.buffers import widened
from pca_tasks.features.markers import Markers
from pca_tasks.features.transforms import Transforms

Locate = Callable[[int], str]  # names a row for a message, such as "a.csv, line 12"


@dataclass(frozen=True)
class FeatureSpec:
    """A fit derives it from its input and saves it in the model. Scoring, the exports and the
    keys of saved summaries all derive from it."""

    features: tuple[str, ...]
    widths: dict[str, int] = field(default_factory=dict)  # of the list columns that hold features
    markers: Markers = field(default_factory=Markers)
    transforms: Transforms = field(default_factory=Transforms)
    weights: str | None = None
    group_by: tuple[str, ...] = ()
    csv: dict[str, Any] = field(default_factory=dict)  # the settings that the user wrote
    transpose: bool = False
    # The currency or percent sign of each feature that has one. Format 1 did not store them.
    units: dict[str, str] | None = None
    decimal: str = ""  # the decimal mark that the text files showed, if they agreed on one
    # These shape no result. A batch that has them carries them as the fit did.
    keep: tuple[str, ...] = ()
    time: str | None = None
    label: str | None = None
    color: str | None = None

    @staticmethod
    def union(specs: Sequence[FeatureSpec]) -> FeatureSpec:
        """Of specs that `only` made from one. The widest decides the order."""
        specs = sorted(specs, key=lambda spec: -len(spec.features))
        columns = {name: how for spec in specs for name, how in spec.transforms.columns.items()}
        units = {name: unit for spec in specs for name, unit in (spec.units or {}).items()}
        return replace(
            specs[0],
            units=None if specs[0].units is None else units,
            features=tuple(dict.fromkeys(name for spec in specs for name in spec.features)),
            widths={name: width for spec in specs for name, width in spec.widths.items()},
            transforms=replace(specs[0].transforms, columns=columns),
        )

    def only(self, features: Sequence[str]) -> FeatureSpec:
        """As if the table had no other features."""
        stems = {name.rpartition("[")[0] for name in features} if self.widths else set()
        widths = {name: width for name, width in self.widths.items() if name in stems}
        return replace(
            self,
            features=tuple(features),
            widths=widths,
            transforms=self.transforms.only(features),
            units=self.units
            and {name: self.units[name] for name in features if name in self.units},
        )

    def shaping(self) -> FeatureSpec:
        """Just what can change a summary of the rows."""
        return replace(self, units=None, decimal="", keep=(), time=None, label=None, color=None)


@dataclass(frozen=True, eq=False)
class Preparation:
    """A spec, bound to the places of its features in the matrices that a dataset gives."""

    spec: FeatureSpec
    columns: Ints | None = None  # None where those hold just its features, in order

    @classmethod
    def among(cls, features: Sequence[str], spec: FeatureSpec) -> Preparation:
        if spec.features == tuple(features):
            return cls(spec)
        places = {name: at for at, name in enumerate(features)}
        return cls(spec, np.array([places[name] for name in spec.features]))

    def raw[Matrix: Cells](self, values: Matrix) -> Matrix:
        return values if self.columns is None else cast(Matrix, values.T[self.columns].T)

    def transformed[Matrix: Cells](self, raw: Matrix, locate: Locate) -> Matrix | Floats:
        transforms = self.spec.transforms
        return transforms.apply(widened(raw), self.spec.features, locate) if transforms else raw

    def __call__[Matrix: Cells](self, values: Matrix, locate: Locate) -> Matrix | Floats:
        """The spec's features, transformed, with NaN where missing. Not to be modified."""
        return self.transformed(self.raw(values), locate)
