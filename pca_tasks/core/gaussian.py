"""A multivariate normal that fills holes with conditional means, and its fit by EM."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pca_tasks.core.arrays import Bools, Floats, Ints
from pca_tasks.core.moments import Moments
from pca_tasks.core.solvers import correlation_form, eigenpairs

# A zero eigenvalue of the correlation form claims an exact relation. Rows need not obey one that a
# repair made, and enforcing it would magnify their noise, so it gets the variance _SLACK.
_NULL = 1e-10
_SLACK = 1e-2
_BATCH_CELLS = 2**19  # in one stack of per-row systems
_SLAB_ROWS = 512  # in one product, so that its result stays in cache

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
        missing = np.isnan(values)
        if not missing.any():
            return values
        scale, precision = self._standard_form
        work = values - self.mean
        holes = self._holes(work, missing)
        z = np.empty(len(holes.rows))
        for batch in holes.batches():
            blocks = precision.take(self._pairs(holes.columns[batch]))
            z[batch] = np.linalg.solve(blocks, holes.pulls[batch, None])[..., 0]
        work[...] = values  # a fresh block would cost more in page faults than this copy
        work[holes.rows, holes.columns] = self.mean[holes.columns] + z * scale[holes.columns]
        return work

    def expect(self, values: Floats, weights: Floats | None = None) -> Moments:
        """The E step: the moments that these rows are expected to have once complete."""
        missing = np.isnan(values)
        if not missing.any():
            return Moments.of(values, weights)
        scale, precision = self._standard_form
        centred = values - self.mean
        holes = self._holes(centred, missing)
        z = np.empty(len(holes.rows))
        doubt = np.zeros(precision.size)
        for batch in holes.batches():
            pairs = self._pairs(holes.columns[batch])
            conditional = np.linalg.inv(precision.take(pairs))
            z[batch] = np.einsum("nij,nj->ni", conditional, holes.pulls[batch])
            if weights is not None:
                conditional *= weights[holes.rows[batch], None]
            doubt += np.bincount(pairs.ravel(), conditional.ravel(), doubt.size)
        centred[holes.rows, holes.columns] = z * scale[holes.columns]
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
        values = np.maximum(np.where(abs(values) <= _NULL, _SLACK, values), -values[-1])
        root = vectors / np.sqrt(values)[:, None]
        return scale, root.T @ root

    @cached_property
    def _pull(self) -> Floats:
        scale, precision = self._standard_form
        return -precision / scale[:, None]

    def _holes(self, centred: Floats, missing: Bools) -> "_Holes":
        """Locate the holes, and set them to zero in `centred`."""
        rows, columns = np.divmod(np.flatnonzero(missing), len(self.mean))
        centred[rows, columns] = 0
        pulls = np.empty(len(rows))
        for first in range(0, len(centred), _SLAB_ROWS):
            own = slice(*np.searchsorted(rows, [first, first + _SLAB_ROWS]))
            product = centred[first : first + _SLAB_ROWS] @ self._pull
            pulls[own] = product[rows[own] - first, columns[own]]
        return _Holes(rows, columns, pulls)

    def _pairs(self, columns: Ints) -> Ints:
        """Flat indices of each row's (h, h) block in a feature-by-feature matrix."""
        return columns[:, :, None] * len(self.mean) + columns[:, None, :]


@dataclass(frozen=True, eq=False)
class _Holes:
    """A block's missing cells, in row order.

    With precision K, the z-scores of a row's missing part m follow from its observed part o:
    K[m, m] z[m] = -K[m, o] z[o]. That system is only as large as the number of holes.
    """

    rows: Ints
    columns: Ints
    pulls: Floats  # the right-hand side

    def batches(self) -> Iterator[Ints]:
        """Indices (n, h) of the holes of n rows that each have h, so that their systems stack."""
        counts = np.bincount(self.rows)
        starts = np.cumsum(counts) - counts
        for size in (np.flatnonzero(np.bincount(counts)[1:]) + 1).tolist():
            alike = starts[counts == size]
            step = max(1, _BATCH_CELLS // size**2)
            for first in range(0, len(alike), step):
                yield alike[first : first + step, None] + np.arange(size)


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
