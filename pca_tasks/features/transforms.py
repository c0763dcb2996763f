"""Transforms of columns and of rows, each with its inverse, its SQL and its domain."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pca_tasks.config.sections import ColumnTransformName, RowTransformName
from pca_tasks.core.arrays import Bools, Floats
from pca_tasks.errors import InputError, quote

_ROUNDING = 8 * np.finfo(np.float64).eps


class SteadyColumnError(InputError):
    """A value outside the domain, in a column that may yet prove to be constant or a counter."""


class ColumnTransform(NamedTuple):
    forward: np.ufunc  # NaN or infinite outside the domain
    inverse: np.ufunc
    sql: str  # of {x}, and NULL outside the domain
    edge: float  # of the domain, below which there is no result
    domain: str
    alternative: str = "asinh"  # for a column that goes beyond the domain


class RowTransform(NamedTuple):
    """Divides a row by the root of its sum of squares. Only the values that it has take part."""

    # First subtract the row's mean, and divide the sum by one less than its number of values.
    centres: bool
    needs: str  # of a row


COLUMN_TRANSFORMS: dict[ColumnTransformName, ColumnTransform] = {
    "log": ColumnTransform(
        np.log, np.exp, "CASE WHEN {x} > 0 THEN LN({x}) END", 0, "values above 0", "log1p or asinh"
    ),
    "log1p": ColumnTransform(
        np.log1p,
        np.expm1,
        # Adding 1 would round a small value's digits away.
        "CASE WHEN ABS({x}) < 1e-5 THEN {x} * (1 - {x} * (5e-1 - {x} / 3)) "
        "WHEN {x} > -1 THEN LN(1 + {x}) END",
        -1,
        "values above -1",
    ),
    "sqrt": ColumnTransform(
        np.sqrt, np.square, "CASE WHEN {x} >= 0 THEN SQRT({x}) END", 0, "values of 0 or more"
    ),
    "asinh": ColumnTransform(np.arcsinh, np.sinh, "ASINH({x})", -np.inf, "any value"),
}
ROW_TRANSFORMS: dict[RowTransformName, RowTransform] = {
    "snv": RowTransform(True, "values that differ"),
    "l2": RowTransform(False, "a value other than 0"),
}


@dataclass(frozen=True)
class Transforms:
    columns: dict[str, ColumnTransformName] = field(default_factory=dict)  # by feature
    rows: RowTransformName | None = None

    def __bool__(self) -> bool:
        return bool(self.columns or self.rows)

    def only(self, features: Sequence[str]) -> Transforms:
        kept = {name: self.columns[name] for name in features if name in self.columns}
        return Transforms(kept, self.rows)

    def of(self, feature: str) -> ColumnTransform | None:
        return COLUMN_TRANSFORMS[self.columns[feature]] if feature in self.columns else None

    def apply(
        self, values: Floats, features: Sequence[str], locate: Callable[[int], str]
    ) -> Floats:
        """The values as they are analysed. Holes stay holes."""
        if self.columns:
            raw, values = values, self._by_column(values, features, lambda own: own.forward)
            if not (is_finite := np.isfinite(values)).all():
                self._refuse_outside(~is_finite & ~np.isnan(raw), raw, features, locate)
        return _by_row(values, self.rows, locate) if self.rows else values

    def invert(self, values: Floats, features: Sequence[str]) -> Floats:
        """Undo the transforms of columns. What a row transform took from a row is not known."""
        if not self.columns:
            return values
        return self._by_column(values, features, lambda own: own.inverse)

    @np.errstate(all="ignore")
    def _by_column(
        self, values: Floats, features: Sequence[str], way: Callable[[ColumnTransform], np.ufunc]
    ) -> Floats:
        places = defaultdict(list)
        for at, name in enumerate(features):
            if own := self.of(name):
                places[way(own)].append(at)
        result = np.array(values, order="F")
        for function, columns in places.items():
            if len(columns) == len(features):
                function(result, out=result)
            else:
                result.T[columns] = function(result.T[columns])
        return result

    def _refuse_outside(
        self, outside: Bools, raw: Floats, features: Sequence[str], locate: Callable[[int], str]
    ) -> None:
        if outside.any():
            row, at = np.argwhere(outside)[0].tolist()
            name = self.columns[features[at]]
            own = COLUMN_TRANSFORMS[name]
            falls = (np.diff(raw[:, at]) < 0).any()
            raise (InputError if falls else SteadyColumnError)(
                f"{locate(row)}, column {quote(features[at])}: {name} needs {own.domain}, "
                f"found {raw[row, at]:g}. Correct the cell, list the value under "
                f"input.missing_values, or fit with {own.alternative} under transform.columns."
            )


@np.errstate(all="ignore")
def _by_row(values: Floats, name: RowTransformName, locate: Callable[[int], str]) -> Floats:
    transform, holes = ROW_TRANSFORMS[name], np.isnan(values)
    n_holes = np.count_nonzero(holes, axis=1) if holes.any() else np.zeros(len(values), int)
    counts, result = values.shape[1] - n_holes, np.where(holes, 0.0, values)
    centre = np.zeros(len(values))
    if transform.centres:
        centre = result.sum(axis=1) / counts
        np.subtract(result, centre[:, None], out=result, where=~holes)
    squares = np.einsum("ij,ij->i", result, result)
    size = np.sqrt(squares / (counts - 1) if transform.centres else squares)
    is_defined = (size > _ROUNDING * np.abs(centre)) & (size < np.inf)
    # What is left of an incomplete row may well be too little. All of it is then missing.
    for row in np.flatnonzero(~is_defined & (n_holes == 0))[:1]:
        need = "smaller values" if np.isinf(size[row]) else transform.needs
        raise InputError(
            f"{locate(int(row))}: {name} under transform.rows needs {need} in each row. Correct "
            "the row, or remove such rows with input.filters."
        )
    result /= np.where(is_defined, size, np.nan)[:, None]
    if n_holes.any():
        result[holes] = np.nan
    return result
