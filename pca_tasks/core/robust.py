"""A fence around the bulk of some rows, placed so that the rows beyond it have no say in it.

It starts from the half of the rows that look most ordinary, and takes in every row near those until
no more are near, as BACON does (Billor, Hadi and Velleman, 2000). The fence stands so far out that
Gaussian rows lose next to no variance, so a fit of the rows inside needs no correction.
"""

from dataclasses import dataclass

import numpy as np

from pca_tasks.core.arrays import Bools, Floats
from pca_tasks.core.solvers import solve_exact, solve_gram
from pca_tasks.core.spectrum import Spectrum

FEWEST_ROWS = 10
_MAD_TO_STD = 1.4826
_REACH = 4.0  # standard deviations of the cube root of a squared distance, which is near Gaussian
_VIEW_REACH = 5.0  # standard deviations
_WILD = 30.0  # typical deviations
_COARSE_REACH = 12.0  # typical deviations
_LEAST_RIDGE = 1e-3  # of a feature's variance; a row may bend an exact relation by about this
_FARTHEST = 1e5  # typical deviations; clipping there keeps squares from swamping the arithmetic
_MOST_VOTES = 20  # no row weighs more than the heaviest but this many
_MOST_VIEWS = 10
_CONCENTRATIONS = 2
_MOST_STEPS = 10
_FILL_STEPS = 25


@dataclass(frozen=True, eq=False)
class Ellipsoid:
    """Mahalanobis distance, with a ridge on the covariance so that it may be singular."""

    mean: Floats
    axes: Floats  # unit rows
    variances: Floats
    ridge: float

    @classmethod
    def of(cls, z: Floats, weights: Floats) -> Ellipsoid:
        mean, spectrum = _spectrum(z, weights)
        variances = spectrum.eigenvalues[: len(spectrum.components)]
        # With few rows for its features, the small variances are chance. Raise them to the noise.
        noise = np.median(variances) * min(z.shape) / max(z.shape) if len(variances) else 0
        return cls(mean, spectrum.components, variances, max(float(noise), _LEAST_RIDGE))

    def distances(self, z: Floats) -> Floats:
        """Squared, of complete rows."""
        centred = z - self.mean
        along = centred @ self.axes.T
        explained = np.einsum("ij,ij,j->i", along, along, self._signal)
        distances: Floats = np.maximum(_dots(centred, centred) - explained, 0) / self.ridge
        return distances

    def filled(self, z: Floats) -> Floats:
        """With its expectation in each hole, which adds nothing to the row's distance."""
        return self.mean + self._filled(z - self.mean) if np.isnan(z).any() else z

    def completed(self, z: Floats, random: np.random.Generator) -> Floats:
        """With a draw in each hole. Expectations would understate the variance."""
        draws = self.mean + random.normal(0, self.ridge**0.5, z.shape)
        draws += random.normal(0, np.sqrt(self.variances), (len(z), len(self.axes))) @ self.axes
        return draws + self._filled(z - draws)

    @property
    def _signal(self) -> Floats:
        return self.variances / (self.variances + self.ridge)

    def _filled(self, centred: Floats) -> Floats:
        """Set the holes to what brings each row nearest, by conjugate gradients.

        That needs no matrix of features by features, so wide tables can have holes too.
        """
        holes = np.isnan(centred)
        rows = np.flatnonzero(holes.any(axis=1))
        centred[holes] = 0

        def pull(cells: Floats) -> Floats:
            pulled: Floats = np.where(
                holes[rows], cells - cells @ self.axes.T * self._signal @ self.axes, 0
            )
            return pulled

        step = slope = -pull(centred[rows])
        for _ in range(_FILL_STEPS):
            size = _dots(slope, slope)
            if not (going := size > (1e-2 * self.ridge) ** 2).any():
                break
            rows, step, slope, size = rows[going], step[going], slope[going], size[going]
            pulled = pull(step)
            length = (size / _dots(step, pulled))[:, None]
            centred[rows] += length * step
            slope = slope - length * pulled
            step = slope + (_dots(slope, slope) / size)[:, None] * step
        return centred


@dataclass(frozen=True, eq=False)
class Bulk:
    """Where the ordinary rows are.

    Among many features, a cluster can bend a component and yet add little to its rows' distances.
    So a row must also be near along the `views`: the leading components of all the rows.
    """

    ellipsoid: Ellipsoid
    limit: float
    views: Floats  # (n_features, n_views)
    middles: Floats
    reaches: Floats

    def outside(self, z: Floats) -> Bools:
        z = self.ellipsoid.filled(z)
        outside: Bools = (self.ellipsoid.distances(z) > self.limit) | self.is_astray(z)
        return outside

    def is_astray(self, z: Floats) -> Bools:
        return _farthest((z @ self.views - self.middles) / self.reaches) > 1


@dataclass(frozen=True, eq=False)
class Fence:
    """A row is outside if it is far from the bulk, or from the medians of the coarse features.

    Coarse features, such as flags, ratings and mostly zero amounts, stay out of the bulk. Half
    of the rows can agree exactly on one, and every other value would then be infinitely far.
    """

    median: Floats
    spread: Floats  # the typical deviation of the values that deviate; infinite if none does
    is_coarse: Bools
    coarse_limit: float
    bulk: Bulk | None  # of the other features, if there are any

    def outside(self, values: Floats, among: Bools | None = None) -> Bools:
        """Rows that are not `among` those to judge are inside."""
        if among is not None:
            outside = among.copy()
            outside[among] = self.outside(values[among])
            return outside
        z = _standardized(values, self.median, self.spread)
        outside = _lengths(z[:, self.is_coarse]) > self.coarse_limit
        if self.bulk:
            outside |= self.bulk.outside(z[:, ~self.is_coarse])
        return outside


def fit_fence(values: Floats, weights: Floats | None = None) -> Fence:
    """From at least `FEWEST_ROWS` rows of positive weight. They may have holes."""
    weights = np.ones(len(values)) if weights is None else weights
    weights = np.minimum(weights, np.sort(weights)[-_MOST_VOTES:][0])
    median = _medians(values, weights)
    with np.errstate(over="ignore"):
        deviations = np.abs(values - median)
    # Values that differ from the median by rounding alone are ties too.
    tied = deviations <= 1e-12 * np.abs(median)
    spread = np.nan_to_num(_medians(np.where(tied, np.nan, deviations), weights), nan=np.inf)
    present = ~np.isnan(values)
    n_present = present.sum(axis=0)
    n_distinct = 1 + (np.diff(np.sort(values, axis=0), axis=0) > 0).sum(axis=0)
    spread[n_present < FEWEST_ROWS] = np.inf
    is_coarse = (weights @ tied > weights @ present / 4) | np.isinf(spread)
    is_coarse |= n_distinct <= np.minimum(n_present / 4, 5)

    z = _standardized(values, median, spread)
    lengths = _lengths(z[:, is_coarse])
    usual = _medians(np.where(lengths > 0, lengths, np.nan), weights)
    judged = present[:, ~is_coarse].any(axis=1)
    bulk = _bulk(z[judged][:, ~is_coarse], weights[judged]) if judged.any() else None
    return Fence(median, spread, is_coarse, float(np.fmax(_COARSE_REACH, 3 * usual)), bulk)


def _bulk(z: Floats, weights: Floats) -> Bulk:
    random, holes = np.random.default_rng(0), np.isnan(z)
    complete = np.where(holes, random.normal(0, _MAD_TO_STD, z.shape), z) if holes.any() else z
    # A few wild cells would otherwise take a view each.
    views, oddness = _survey(np.clip(complete, -_WILD, _WILD), weights)
    inside = oddness <= _medians(oddness, weights)
    twins = np.unique(
        (np.nan_to_num(z) * random.random(z.shape[1])).sum(axis=1), return_inverse=True
    )[1]
    # Few rows say little about their own spread.
    caution = 1 + 12 / min(weights.sum() ** 2 / (weights @ weights), twins.max() + 1)
    for step in range(_MOST_STEPS):
        ellipsoid = Ellipsoid.of(complete[inside], weights[inside])
        # A row draws the ellipsoid toward itself. Judge it as if it and its twins were left out.
        shares = np.bincount(twins, inside * weights)[twins] / weights[inside].sum()
        distances = ellipsoid.distances(complete)
        growth = 1 / np.maximum(1 - shares * (1 + distances), 1e-12)
        distances *= growth
        # The limits suit complete rows. Holes only bring a row nearer.
        middle, reach = _range(np.cbrt(distances), weights, caution * _REACH)
        limit = float(middle + max(reach, middle / 5)) ** 3  # rows on a sphere have no spread
        along = _range(complete @ views, weights, caution * _VIEW_REACH, least=_LEAST_RIDGE**0.5)
        bulk, filled = Bulk(ellipsoid, limit, views, *along), ellipsoid.filled(z)
        if holes.any():
            distances = ellipsoid.distances(filled) * growth
            complete = ellipsoid.completed(z, random)
        if step < _CONCENTRATIONS:
            inside = distances <= _medians(distances, weights)
            continue
        inside, before = (distances <= limit) & ~bulk.is_astray(filled), inside
        # The draws in the holes take steps to settle, even if the rows inside do not change.
        if np.count_nonzero(inside != before) <= len(z) // 1000 and not holes.any():
            break
    return bulk


def _survey(z: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The views, and each row's worst rank under three measures: a cluster can hide from one."""
    mean, spectrum = _spectrum(z, weights)
    scores = (z - mean) @ spectrum.components.T
    variances = spectrum.eigenvalues[: scores.shape[1]]
    white = scores / np.sqrt(variances)
    # A cluster that no leading component shows still makes its direction the most skewed.
    skewed = white @ ((weights * _dots(white, white)) @ white)
    for _ in range(10):
        skewed = white @ ((weights * (skewed / (np.abs(skewed).max() or 1)) ** 2) @ white)
    seen = np.column_stack([scores[:, : min(_MOST_VIEWS, len(z) // 5)], skewed])
    seen = np.abs(seen - _medians(seen, weights))
    seen /= np.maximum(_medians(seen, weights), 1e-100)
    measures = np.array([_dots(z, z), _farthest(seen[:, :-1]), seen[:, -1]])
    ranks = measures.argsort(axis=1).argsort(axis=1).max(axis=0)
    # In a wide table, a component of noise points at whichever row is a little noisier.
    is_clear = variances[:_MOST_VIEWS] > 3 * np.median(variances)
    return spectrum.components[:_MOST_VIEWS][is_clear].T, ranks.astype(np.float64)


def _range(
    values: Floats, weights: Floats, n_std: float, least: float = 0
) -> tuple[Floats, Floats]:
    """Each column's middle, and how far `n_std` robust standard deviations reach from it."""
    for _ in range(2):  # the second time, without the values that the first found
        middle = _medians(values, weights)
        deviations = np.abs(values - middle)
        reach = n_std * np.maximum(_MAD_TO_STD * _medians(deviations, weights), least)
        values = np.where(deviations <= reach, values, np.nan)
    return middle, reach


def _spectrum(z: Floats, weights: Floats) -> tuple[Floats, Spectrum]:
    shares = weights / weights.sum()
    mean = shares @ z
    root = (z - mean) * np.sqrt(shares)[:, None]
    is_wide, rank = len(z) < z.shape[1], len(z) - 1
    return mean, solve_gram(root, rank) if is_wide else solve_exact(root.T @ root, rank)


def _medians(values: Floats, weights: Floats) -> Floats:
    """Down the columns, ignoring NaN. Each is one of the values, or NaN if there is none."""
    order = np.argsort(values, axis=0)
    ordered = np.take_along_axis(values, order, axis=0)
    reached = np.cumsum(weights[order] * ~np.isnan(ordered), axis=0)
    middle = np.argmax(reached >= reached[-1] / 2, axis=0, keepdims=True)
    medians: Floats = np.take_along_axis(ordered, middle, axis=0)[0]
    return medians


@np.errstate(over="ignore", invalid="ignore")
def _standardized(values: Floats, median: Floats, spread: Floats) -> Floats:
    z = values - median
    z /= spread
    return np.clip(z, -_FARTHEST, _FARTHEST, out=z)


def _lengths(z: Floats) -> Floats:
    lengths: Floats = np.sqrt(np.nansum(z * z, axis=1))
    return lengths


def _farthest(z: Floats) -> Floats:
    farthest: Floats = np.fmax.reduce(np.abs(z), axis=1, initial=0)
    return farthest


def _dots(first: Floats, second: Floats) -> Floats:
    dots: Floats = np.einsum("ij,ij->i", first, second)
    return dots
