"""A multivariate normal that fills holes with conditional means, and its fit by EM."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pca_tasks.core.arrays import Floats, Ints
from pca_tasks.core.moments import Moments
from pca_tasks.core.solvers import correlation_form, eigenpairs

# An eigenvalue of the correlation form below _NULL claims an exact relation. Rows need not obey one
# that a repair made, and enforcing it would magnify their noise, so it gets the variance _SLACK.
_NULL = 1e-10
_SLACK = 1e-3
_BATCH_CELLS = 2**19  # in one stack of per-row systems

_TOLERANCE = 1e-4
_MAX_PASSES = 50
_HISTORY = 4  # passes that an extrapolation draws on


@dataclass(frozen=True, eq=False)
class Gaussian:
    """The covariance may be singular, or even indefinite as a pairwise estimate can be."""

    mean: Floats
    covariance: Floats

    def fill(self, values: Floats) -> Floats:
        """Replace each NaN with its expectation given the rest of its row."""
        if not np.isnan(values).any():
            return values
        scale, precision = self._standard_form
        filled = np.array(values, order="C")
        for rows, columns, pull in self._batches(filled - self.mean):
            z = np.linalg.solve(precision.take(self._pairs(columns)), pull)[..., 0]
            filled[rows, columns] = self.mean[columns] + z * scale[columns]
        return filled

    def expect(self, values: Floats, weights: Floats | None = None) -> Moments:
        """The E step: the moments that these rows are expected to have once complete."""
        if not np.isnan(values).any():
            return Moments.of(values, weights)
        scale, precision = self._standard_form
        centred = np.subtract(values, self.mean, order="C")
        doubt = np.zeros(precision.size)
        for rows, columns, pull in self._batches(centred):
            pairs = self._pairs(columns)
            conditional = np.linalg.inv(precision.take(pairs))
            centred[rows, columns] = (conditional @ pull)[..., 0] * scale[columns]
            if weights is not None:
                conditional *= weights[rows, None]
            doubt += np.bincount(pairs.ravel(), conditional.ravel(), doubt.size)
        added = doubt.reshape(precision.shape) * np.outer(scale, scale)
        moments = Moments.of(centred, weights)
        scatter = moments.scatter + (added + added.T) / 2
        return Moments(moments.weight, self.mean, moments.mean, scatter)

    @cached_property
    def _standard_form(self) -> tuple[Floats, Floats]:
        """The standard deviations, and the inverse of the correlation matrix."""
        correlation, scale = correlation_form(self.covariance)
        values, vectors = eigenpairs(correlation)
        # A negative eigenvalue shows how far off the small ones may be.
        values = np.maximum(np.where(values < _NULL, _SLACK, values), -values[-1])
        root = vectors / np.sqrt(values)[:, None]
        return scale, root.T @ root

    def _batches(self, centred: Floats) -> Iterator[tuple[Ints, Ints, Floats]]:
        """Zero the holes of row-major `centred`, and group its rows by their number of holes.

        With precision K, a row's missing z-scores m solve K[m, m] z = -K[m, o] z[o]. Yields the
        rows (n, 1), their missing columns (n, h) and those right-hand sides (n, h, 1).
        """
        holes = np.flatnonzero(np.isnan(centred))
        centred.ravel()[holes] = 0
        hole_rows, hole_columns = np.divmod(holes, len(self.mean))
        pulls = (centred @ self._pull).take(holes)
        n_holes = np.bincount(hole_rows)
        first_hole = np.cumsum(n_holes) - n_holes
        for size in np.flatnonzero(np.bincount(n_holes)[1:]) + 1:
            alike = np.flatnonzero(n_holes == size)
            step = max(1, _BATCH_CELLS // size**2)
            for start in range(0, len(alike), step):
                rows = alike[start : start + step, None]
                own = first_hole[rows] + np.arange(size)
                yield rows, hole_columns[own], pulls[own, None]

    @cached_property
    def _pull(self) -> Floats:
        scale, precision = self._standard_form
        return -precision / scale[:, None]

    def _pairs(self, columns: Ints) -> Ints:
        """Flat indices of each row's (h, h) block in a feature-by-feature matrix."""
        return columns[:, :, None] * len(self.mean) + columns[:, None, :]


@dataclass(frozen=True, eq=False)
class EmResult:
    moments: Moments  # of the last pass; scatter / weight is the maximum-likelihood covariance
    passes: int
    converged: bool
    change: float  # the last pass's largest move of a mean or covariance, in standard units


def run_em(start: Gaussian, expect: Callable[[Gaussian], Moments]) -> EmResult:
    """Iterate to the maximum-likelihood fit. Each call of `expect` is one pass over the data."""
    correlation, scale = correlation_form(start.covariance)
    units = np.outer(scale, scale)
    # An estimate is the mean's move from the start, stacked on the covariance, in standard units.
    estimate = np.vstack([np.zeros(len(scale)), correlation])
    updates: list[Floats] = []
    moves: list[Floats] = []
    passes = 0
    while True:
        moments = expect(Gaussian(start.mean + estimate[0] * scale, estimate[1:] * units))
        passes += 1
        shift = (moments.origin - start.mean) + moments.offset
        update = np.vstack([shift / scale, moments.scatter / moments.weight / units])
        move = update - estimate
        change = float(np.abs(move).max())
        if change <= _TOLERANCE or passes == _MAX_PASSES:
            return EmResult(moments, passes, change <= _TOLERANCE, change)
        updates, moves = [*updates, update][-_HISTORY:], [*moves, move][-_HISTORY:]
        estimate = _extrapolate(updates, moves)


def _extrapolate(updates: list[Floats], moves: list[Floats]) -> Floats:
    """Anderson acceleration: the blend of recent updates whose moves most nearly cancel."""
    gram = np.array([[np.vdot(a, b) for a in moves] for b in moves])
    blend = np.linalg.solve(gram + 1e-10 * np.diag(np.diag(gram)), np.ones(len(moves)))
    latest = updates[-1]
    leap = sum(share * (u - latest) for share, u in zip(blend / blend.sum(), updates, strict=True))
    for reach in (1, 0.5, 0.25):
        estimate: Floats = latest + reach * leap
        # EM crawls near a singular matrix, so no direction may lose over half its variance.
        margin = estimate[1:] - latest[1:] / 2
        if np.linalg.eigvalsh(margin)[0] > -_NULL:
            return estimate
    return latest
