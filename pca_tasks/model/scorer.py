"""The one scorer, for the blocks of files, for frames and for single rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pca_tasks.core.alarms import Flags
from pca_tasks.core.arrays import Bools, Cells, Floats, Ints
from pca_tasks.core.buffers import widened
from pca_tasks.core.diagnostics import RowDiagnostics, alarm_contributions, top_contributors
from pca_tasks.core.limits import Limits
from pca_tasks.core.linear import product_and_lengths
from pca_tasks.core.robust import Fence
from pca_tasks.errors import InputError
from pca_tasks.features.spec import Locate, Preparation
from pca_tasks.model.parameters import Parameters

TRIMMED = "trimmed"  # the column that follows the diagnostics, in a fit that trims
# The diagnostics of a row that has none.
DIAGNOSTICS: dict[str, Any] = {
    **dict.fromkeys(("t2", "spe", "cos2"), np.nan),
    **dict.fromkeys(("t2_alarm", "spe_alarm"), False),
    "top_feature": -1,
}


class Scores(NamedTuple):
    """What is given out for some rows."""

    matrix: Floats  # NaN where a row has no such score
    usable: Bools | None  # None if every row is
    diagnostics: dict[str, NDArray[Any]]  # `top_feature` is a place among the block's features


@dataclass(frozen=True, eq=False)
class Scorer:
    model: Parameters
    preparation: Preparation
    diagnoses: bool = False  # whether the diagnostics are given out
    is_training: bool = False  # whether the model was fitted on these rows
    fence: Fence | None = None  # if that fit trimmed them
    ranks: bool = False  # whether `lengths` will be asked for, which are cheap beside the scores

    @property
    def limits(self) -> Limits:
        monitor = self.model.monitor
        return monitor.training_limits if self.is_training else monitor.limits

    def score(self, values: Cells, has_holes: bool, locate: Locate) -> Scored:
        """`values` are finite or NaN, with the markers blanked."""
        model = self.model
        prepared = filled = self.preparation(values, locate)
        usable = None
        if has_holes:
            usable = model.policy.usable(prepared, model.features, locate)
            filled = model.filled(prepared)
        scored = Scored(self, prepared, filled, usable)
        self._refuse_overflow(scored, locate)
        return scored

    def _refuse_overflow(self, scored: Scored, locate: Locate) -> None:
        dtype = self.model.form.dtype
        limit = float(np.finfo(dtype).max)
        scores = scored.scores if scored.usable is None else scored.scores[scored.usable]
        if -limit <= scores.min(initial=0) and scores.max(initial=0) <= limit:
            return
        distance = np.nan_to_num(np.abs(scored.z))
        row, at = np.unravel_index(distance.argmax(), distance.shape)
        raise InputError(
            f"{locate(int(row))}, column {self.model.features[at]!r}: the value is so large that "
            f"its scores overflow {dtype}. Correct the cell, or list a marker under "
            "input.missing_values."
        )


@dataclass(frozen=True, eq=False)
class Scored:
    """Some rows under a model. Each measure is worked out once, if anything asks for it."""

    scorer: Scorer
    prepared: Cells  # the model's features, transformed, with their holes
    values: Cells  # those, filled in; with a NaN in a row that has no scores
    usable: Bools | None  # None if every row is

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    @np.errstate(over="ignore", invalid="ignore")
    def z(self) -> Floats:
        return self.scorer.model.standardized(self.values)

    @cached_property
    @np.errstate(over="ignore", invalid="ignore")
    def rows(self) -> RowDiagnostics:
        return self.scorer.model.diagnose(self.z)

    @cached_property
    @np.errstate(over="ignore", invalid="ignore")
    def scores(self) -> Floats:
        """Rotated and whitened if asked, but not normalized."""
        model = self.scorer.model
        if self.scorer.diagnoses:
            mixed: Floats = (model.mixing.T @ self.rows.scores.T).T
            return mixed
        return self._measured[0] if self.scorer.ranks else model.scores(self.values)

    @property
    def lengths(self) -> Floats:
        """The squared lengths of the rows of `z`."""
        return self._measured[1]

    @cached_property
    @np.errstate(over="ignore", invalid="ignore")
    def _measured(self) -> tuple[Floats, Floats]:
        model = self.scorer.model
        return product_and_lengths(self.values, model.mean, model.scale, model.coefficients)

    @cached_property
    @np.errstate(over="ignore", invalid="ignore")
    def flags(self) -> Flags:
        model, limits, rows = self.scorer.model, self.scorer.limits, self.rows
        alarms = rows.t2 > limits.t2, rows.spe > limits.spe
        shares = alarm_contributions(self.z, rows, model.components, model.eigenvalues, *alarms)
        return Flags(rows.t2, rows.spe, *alarms, shares)

    @property
    def top_feature(self) -> Ints:
        """The place, among the model's features, of the one behind each alarm; else -1."""
        return top_contributors(self.z, self.flags.flagged, self.flags.contributions)

    @cached_property
    def trimmed(self) -> Bools | None:
        """The rows that the fit left out as extreme. None unless it trimmed these rows."""
        fence = self.scorer.fence
        return fence.outside(widened(self.prepared), among=self.usable) if fence else None

    def fitted_weights(self, weights: Floats | None) -> Floats | None:
        """What each row counted for in the fit. None if each counted once."""
        if self.usable is not None:
            weights = np.where(self.usable, 1.0 if weights is None else weights, 0.0)
        if self.trimmed is not None:
            weights = np.where(self.trimmed, 0.0, 1.0 if weights is None else weights)
        return weights

    @property
    def spe_contributions(self) -> Floats:
        """Rows by features; each row sums to its SPE."""
        rows = self.rows
        return np.where(rows.spe[:, None] == 0, 0, rows.residuals**2)

    def given_out(self) -> Scores:
        matrix, diagnostics = self.scores, dict[str, NDArray[Any]]()
        if self.scorer.model.form.normalize:
            length = np.linalg.norm(matrix, axis=1, keepdims=True)
            matrix = matrix / np.where(length == 0, 1, length)
        if self.scorer.diagnoses:
            rows, top, columns = self.rows, self.top_feature, self.scorer.preparation.columns
            top = top if columns is None else np.append(columns, -1)[top]
            measures = {"t2": rows.t2, "spe": rows.spe, "cos2": rows.cos2}
            alarms = {"t2_alarm": self.flags.t2_alarm, "spe_alarm": self.flags.spe_alarm}
            diagnostics = {**measures, **alarms, "top_feature": top}
        if self.trimmed is not None:
            diagnostics[TRIMMED] = self.trimmed
        return Scores(matrix, self.usable, diagnostics)
