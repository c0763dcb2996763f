"""A multivariate normal that fills holes with conditional means, and its fit by EM."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pca_tasks.core.arrays import Cells, Floats
from pca_tasks.core.buffers import widened
from pca_tasks.core.holes import HolePlaces
from pca_tasks.core.linear import centred, row_major
from pca_tasks.core.moments import Moments
from pca_tasks.core.solvers import correlation_form, eigenpairs

# A zero eigenvalue of the correlation form claims an exact relation. Rows need not obey one that a
# repair made, and enforcing it would magnify their noise, so it gets the variance _SLACK.
_NULL = 1e-10
_SLACK = 1e-2

_TOLERANCE = 1e-4
_MAX_PASSES = 50
_HISTORY = 4  # passes that an extrapolation draws on


@dataclass(frozen=True, eq=False)
class Gaussian:
    """The covariance may be singular, or even indefinite as a pairwise estimate can be.

    With precision K, the z-scores of a row's missing part m follow from its observed part o:
    K[m, m] z[m] = -K[m, o] z[o]. That system is only as large as the number of holes.
    """

    mean: Floats
    covariance: Floats

    def fill(self, values: Cells) -> Floats:
        """Replace each NaN with its expectation given the rest of its row."""
        filled, holes = self._with_means(values)
        if not len(holes):
            return widened(values)
        scale, precision = self._standard_form
        z = holes.solve(precision, holes.products(centred(filled, self.mean), self._pull))
        filled.ravel()[holes.flat] += z * scale[holes.columns]
        return filled

    def expect(self, values: Floats, weights: Floats | None = None) -> Moments:
        """The E step: the moments that these rows are expected to have once complete."""
        cells, holes = self._with_means(values)
        scale, precision = self._standard_form
        pulls = holes.products(centred(cells, self.mean, out=cells), self._pull)
        z, doubt = np.empty(len(holes)), np.zeros(precision.size)
        for stack, pairs in holes.stacks(len(precision)):
            conditional = np.linalg.inv(precision.take(pairs))
            z[stack] = np.einsum("nij,nj->ni", conditional, pulls[stack])
            if weights is not None:
                conditional *= weights[holes.rows[stack], None]
            doubt += np.bincount(pairs.ravel(), conditional.ravel(), doubt.size)
        cells.ravel()[holes.flat] = z * scale[holes.columns]
        added = doubt.reshape(precision.shape) * np.outer(scale, scale)
        moments = Moments.of(cells, weights)
        scatter = moments.scatter + (added + added.T) / 2
        return Moments(moments.weight, self.mean, moments.mean, scatter)

    @cached_property
    def _standard_form(self) -> tuple[Floats, Floats]:
        """The standard deviations, and the inverse of the correlation matrix."""
        correlation, scale = correlation_form(self.covariance)
        values, vectors = eigenpairs(correlation)
        # A negative eigenvalue shows how far off the small ones may be.
        values = np.maximum(np.where(abs(values) <= _NULL, _SLACK, values), -values[-1])
        root = vectors / np.sqrt(values)[:, None]
        return scale, root.T @ root

    @cached_property
    def _pull(self) -> Floats:
        scale, precision = self._standard_form
        return -precision / scale

    def _with_means(self, values: Cells) -> tuple[Floats, HolePlaces]:
        """A row-major copy that has the means in its holes."""
        filled = row_major(values)
        holes = HolePlaces.of(np.isnan(filled))
        filled.ravel()[holes.flat] = self.mean[holes.columns]
        return filled, holes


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
