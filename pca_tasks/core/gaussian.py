"""A multivariate normal that fills holes with conditional means, and its fit by EM."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pca_tasks.core import buffers
from pca_tasks.core.arrays import Floats, Ints
from pca_tasks.core.linear import centred, places_of, solve_each
from pca_tasks.core.moments import Moments
from pca_tasks.core.solvers import correlation_form, eigenpairs

# A zero eigenvalue of the correlation form claims an exact relation. Rows need not obey one that a
# repair made, and enforcing it would magnify their noise, so it gets the variance _SLACK.
_NULL = 1e-10
_SLACK = 1e-2
_BATCH_CELLS = 2**19  # of the precision matrix's rows, gathered for one stack of systems

_TOLERANCE = 1e-4
_MAX_PASSES = 50
_HISTORY = 4  # passes that an extrapolation draws on


class _Systems(NamedTuple):
    """Of n rows that each have h holes.

    With precision K, the z-scores of a row's missing part m follow from its observed part o:
    K[m, m] z[m] = -K[m, o] z[o]. That system is only as large as the number of holes.
    """

    rows: Ints  # (n,)
    columns: Ints  # (h, n)
    pairs: Ints  # (h, h, n): the flat places of K[m, m]
    pulls: Floats  # (h, n): the right-hand sides


@dataclass(frozen=True, eq=False)
class Gaussian:
    """The covariance may be singular, or even indefinite as a pairwise estimate can be."""

    mean: Floats
    covariance: Floats

    def fill(self, values: Floats) -> Floats:
        """Replace each NaN with its expectation given the rest of its row."""
        cells, holes = self._centred(values)
        if not len(holes):
            return values
        scale, precision = self._standard_form
        filled = buffers.empty_like(values)
        filled[...] = values
        for rows, columns, pairs, pulls in self._systems(cells, holes):
            z = solve_each(precision.take(pairs), pulls[:, None])[:, 0]
            filled[rows, columns] = self.mean[columns] + z * scale[columns]
        return filled

    def expect(self, values: Floats, weights: Floats | None = None) -> Moments:
        """The E step: the moments that these rows are expected to have once complete."""
        cells, holes = self._centred(values)
        scale, precision = self._standard_form
        doubt = np.zeros(precision.size)
        for rows, columns, pairs, pulls in self._systems(cells, holes):
            identities = np.broadcast_to(np.eye(len(columns))[..., None], pairs.shape)
            conditional = solve_each(precision.take(pairs), identities)
            cells[rows, columns] = np.einsum("ijn,jn->in", conditional, pulls) * scale[columns]
            if weights is not None:
                conditional *= weights[rows]
            np.add.at(doubt, pairs.ravel(), conditional.ravel())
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

    def _centred(self, values: Floats) -> tuple[Floats, Ints]:
        """Row-major and with zero in the holes, and the flat places of those."""
        cells = centred(values, self.mean, out=buffers.empty(values.shape, "C"))
        holes = places_of(np.isnan(cells))
        cells.ravel()[holes] = 0
        return cells, holes

    def _systems(self, cells: Floats, holes: Ints) -> Iterator[_Systems]:
        width = len(self.mean)
        counts = np.bincount(holes // width)
        starts = np.cumsum(counts) - counts
        for size in (np.flatnonzero(np.bincount(counts)[1:]) + 1).tolist():
            alike, step = np.flatnonzero(counts == size), max(1, _BATCH_CELLS // (size * width))
            for first in range(0, len(alike), step):
                rows = alike[first : first + step]
                columns = holes[starts[rows] + np.arange(size)[:, None]] - rows * width
                # A product with the whole matrix would mostly give values that nothing needs.
                slopes = buffers.empty((size, len(rows), width), "C")
                self._pull.take(columns, axis=0, out=slopes, mode="clip")
                pulls = np.vecdot(slopes, cells.take(rows, axis=0))
                yield _Systems(rows, columns, columns[:, None] * width + columns, pulls)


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
