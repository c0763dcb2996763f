"""Telling a table that is merely sorted from a time series, though both resemble their neighbours.

Sorted rows are independent once the sort key is allowed for. The key is a feature that never turns
back; a class, which shows as abrupt steps between levels that do not recur; or a column that is no
feature, such as a target, which shows as one trend that the features share.
"""

import math
from itertools import pairwise

import numpy as np

from pca_tasks.core.arrays import Floats

_MOST_CLASSES = 100
_ROWS_PER_CLASS = 12  # on average, at least
_SHORTEST_CLASS = 3
_ROWS_PER_SLICE = 20
_FEWEST_SLICES = 20  # a shorter wander too often looks like a trend
_SLIGHT = 0.1  # a correlation between neighbours


def is_sorted(x: Floats) -> bool:
    """`x` holds columns of mean 0 and variance 1, in input order."""
    steps = np.diff(x, axis=0)
    return _by_feature(x, steps) or _by_class(x, steps) or _by_unseen_key(x)


def _by_feature(x: Floats, steps: Floats) -> bool:
    is_key = ((steps.min(axis=0) >= 0) | (steps.max(axis=0) <= 0)) & steps.any(axis=0)
    if not is_key.any():
        return False
    if is_key.all():
        return True
    # A feature can depend on the key in any way, so each slice of rows gets its own level too.
    edges = np.linspace(0, len(x), min(len(x) // 40 + 2, 50)).astype(int).tolist()
    rest = x - np.repeat(_levels(x, edges), np.diff(edges), axis=0)
    keys, others = rest[:, is_key], rest[:, ~is_key]
    # A time series may hold a counter, or a setting that was changed once.
    return _are_independent(others - keys @ np.linalg.lstsq(keys, others)[0])


def _by_unseen_key(x: Floats) -> bool:
    """Whether all that is slow is one trend that never turns back, as a wander would."""
    n_slices = min(len(x) // _ROWS_PER_SLICE, 50)
    if n_slices < _FEWEST_SLICES:
        return False
    edges = np.linspace(0, len(x), n_slices + 1).astype(int).tolist()
    levels, size = _levels(x, edges), len(x) / n_slices
    rest = x - np.repeat(levels, np.diff(edges), axis=0)
    if not _are_independent(rest):
        return False
    # In standard errors, so that chance leaves each level a variance of 1.
    noise = np.maximum(rest.std(axis=0), 1e-9)
    levels *= math.sqrt(size) / noise
    path = np.linalg.eigh(levels @ levels.T)[1][:, -1]
    path *= np.sign(path @ np.arange(n_slices))
    direction = path @ levels
    trend = _never_falling(path)
    misfit = levels - np.outer(trend, direction)
    chance = np.var(rest @ (direction / noise))  # along the trend
    return bool(
        np.var(trend) * (direction @ direction) ** 2 > chance
        and np.mean((misfit @ direction) ** 2) < 1.3 * chance
        and np.mean(misfit**2) < 1 + 2 * math.sqrt(2 / n_slices)
    )


def _never_falling(values: Floats) -> Floats:
    """The nearest such series, by the min-max formula of isotonic regression."""
    sums, n = np.append(0, np.cumsum(values)), len(values)
    first, last = np.ogrid[:n, :n]
    means = (sums[last + 1] - sums[first]) / np.maximum(last + 1 - first, 1)
    return np.array([means[: at + 1, at:].min(axis=1).max() for at in range(n)])


def _by_class(x: Floats, steps: Floats) -> bool:
    noise = np.sqrt(np.einsum("ij,ij->j", steps, steps) / (2 * len(steps)))
    x = x / np.maximum(noise, 1e-9)
    edges = _class_edges(x)
    if len(edges) < 3:
        return False
    levels, sizes = _levels(x, edges), np.diff(edges)
    return (
        _are_independent(x - np.repeat(levels, sizes, axis=0))
        and (_are_level(x, edges, levels) or _are_cliffs(x, edges, levels))
        and _are_abrupt(x, edges, levels)
        and not _recur(levels, sizes.astype(float))
    )


def _class_edges(x: Floats) -> list[int]:
    """Where the level changes, by binary segmentation. Empty if that happens too often."""
    n, p = x.shape
    sums = np.vstack([np.zeros(p), np.cumsum(x, axis=0)])
    bar = 2 * math.log(p) + 20  # a squared gap, in standard errors, that chance hardly reaches
    edges, waiting = [0, n], [(0, n)]
    while waiting:
        start, stop = waiting.pop()
        size = stop - start
        if size < 2 * _SHORTEST_CLASS:
            continue
        left = np.arange(_SHORTEST_CLASS, size - _SHORTEST_CLASS + 1)[:, None]
        gaps = sums[start + left[:, 0]] - sums[start] - left / size * (sums[stop] - sums[start])
        gains = gaps**2 * (size / (left * (size - left)))
        if gains.max() > bar:
            cut = start + int(left[gains.sum(axis=1).argmax(), 0])
            edges.append(cut)
            waiting += [(start, cut), (cut, stop)]
        if len(edges) - 1 > min(_MOST_CLASSES, n / _ROWS_PER_CLASS):
            return []
    return sorted(edges)


def _levels(x: Floats, edges: list[int]) -> Floats:
    return np.array([x[start:stop].mean(axis=0) for start, stop in pairwise(edges)])


def _are_independent(rest: Floats) -> bool:
    squares = np.einsum("ij,ij->j", rest, rest)
    correlations = np.einsum("ij,ij->j", rest[1:], rest[:-1]) / np.maximum(squares, 1e-9)
    error = 1 / math.sqrt(len(rest))
    return bool(
        correlations.mean() < _SLIGHT + error and correlations.max() < 2 * _SLIGHT + 4 * error
    )


def _are_level(x: Floats, edges: list[int], levels: Floats) -> bool:
    """Whether the columns that step stay put between steps, as a noisy wander would not."""
    moves = np.zeros(x.shape[1])
    for (start, stop), level in zip(pairwise(edges), levels, strict=True):
        thirds = np.linspace(start, stop, 4).astype(int).tolist()
        moves += np.diff(thirds) @ (_levels(x, thirds) - level) ** 2
    freedom, weights = 2 * len(levels), np.diff(edges) @ levels**2
    return bool(weights @ moves / weights.sum() / freedom < 1.2 + 2 * math.sqrt(2 / freedom))


def _are_cliffs(x: Floats, edges: list[int], levels: Floats) -> bool:
    """Whether most of the change comes in steps that dwarf all others between as few rows."""
    steps, width = np.diff(levels, axis=0), 5
    sums = np.cumsum(np.vstack([np.zeros(len(steps)), x @ steps.T]), axis=0)
    gaps = sums[2 * width :] - 2 * sums[width:-width] + sums[: -2 * width]
    at_edges = gaps[np.clip(np.array(edges[1:-1]) - width, 0, len(gaps) - 1), range(len(steps))]
    is_cliff = at_edges > 7 * np.median(np.abs(gaps), axis=0)  # 4.7 standard deviations
    sizes = np.einsum("ij,ij->i", steps, steps)
    return bool(sizes @ is_cliff > sizes.sum() / 2)


def _are_abrupt(x: Floats, edges: list[int], levels: Floats) -> bool:
    """Whether the rows next to each edge show the whole step, as those of a slope would not."""
    near = whole = 0.0
    for at, step in enumerate(np.diff(levels, axis=0), 1):
        before, edge, after = edges[at - 1 : at + 2]
        left, right = (edge - before) // 4 + 1, (after - edge) // 4 + 1
        weight = min(left, right)
        gap = x[edge : edge + right].mean(axis=0) - x[edge - left : edge].mean(axis=0)
        near += weight * float(gap @ step)
        whole += weight * float(step @ step)
    return near > 0.85 * whole


def _recur(levels: Floats, sizes: Floats) -> bool:
    """Whether most levels are met again after a different one, as with shifts by day and night."""
    p = levels.shape[1]
    lengths = np.einsum("ij,ij->i", levels, levels)
    distances = lengths[:, None] + lengths - 2 * levels @ levels.T
    alike = distances / (1 / sizes[:, None] + 1 / sizes) < p + 4 * math.sqrt(2 * p)
    again = np.triu(alike, 2)
    return bool(sizes @ (again | again.T).any(axis=1) > 0.45 * sizes.sum())
