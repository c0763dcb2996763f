"""A quick look at a batch's numbers for a row that could add up many others.

Every batch of a long file passes through here, so most get no more than their extremes taken.
"""

from operator import attrgetter
from typing import NamedTuple

import numpy as np

from pca_tasks.core.arrays import Floats, Ints
from pca_tasks.sources.formats.text.detection.totals import MOST_SUMS, agree

_ADDED_COLUMNS = 4
_SAMPLED_ROWS = 256
_HEIGHT = 8  # times a column's usual size, or times its usual spread above that size
_LEAST_HEIGHT = 2.25  # times its usual size, since a subtotal adds up three rows or more
_PEAK = 0.75  # of a tower's height, since a short file's mean includes its peaks


class Tower(NamedTuple):
    row: int
    columns: list[int]  # some of those in which it stands out
    adds_up: bool  # the rows next to it do; otherwise its run may lie beyond the batch


@np.errstate(all="ignore")
def find_tower(numbers: Floats) -> Tower | None:
    """The row that is far larger than the others, unless it cannot be their sum."""
    values = numbers[:, :MOST_SUMS]
    if not values.size:
        return None
    sample = np.nan_to_num(values[:: len(values) // _SAMPLED_ROWS + 1], posinf=0, neginf=0)
    sizes = np.abs(sample)
    is_usual = sizes <= np.sort(sizes, axis=0)[-1 - len(sample) // 32]
    usual = sizes.mean(axis=0, where=is_usual)
    centre = sample.mean(axis=0, where=is_usual)
    bar = _bar(usual, np.abs(sample - centre).mean(axis=0, where=is_usual))
    deepest = -np.fmin.reduce(values) if (sample < 0).any() else 0
    stands_out = np.fmax(np.fmax.reduce(values), deepest) > bar
    if np.count_nonzero(stands_out) < 2:
        return None

    judged = stands_out & (usual > 0)
    heights = np.fmax(np.abs(values[:, judged]) / usual[judged], 1)
    # Among skewed rows, a sum may be the tallest in one column, or only over all of them.
    overall = np.fmax(heights * (usual / bar)[judged], 1).prod(axis=1)
    rows = dict.fromkeys(int(of.argmax()) for of in (heights.max(axis=1, initial=1), overall))
    towers = filter(None, (_tower_at(values, row, centre, usual, bar) for row in rows))
    return max(towers, key=attrgetter("adds_up"), default=None)


def _tower_at(values: Floats, row: int, centre: Floats, usual: Floats, bar: Floats) -> Tower | None:
    # Years, codes and rates are not added up, so they do not stand out.
    columns = np.flatnonzero(np.abs(values[row]) > bar)[:_ADDED_COLUMNS]
    if len(columns) < 2:
        return None
    total = values[row, columns]
    # A sum grows with its rows, or with their square root where the signs are mixed.
    n_rows = np.fmin(np.abs(total / centre[columns]), (total / usual[columns]) ** 2).min()
    reach = int(min(4 * n_rows, len(values)))
    for side in (values[:row][::-1], values[row + 1 :]):
        sums = np.nancumsum(side[:reach, columns], axis=0)
        # A total of subtotals finds every row twice: once alone, and once in its subtotal.
        if any(agree(times * total, sums).all(axis=1).any() for times in (1, 2)):
            return Tower(row, columns.tolist(), adds_up=True)
    may_reach_beyond = n_rows > min(row, len(values) - row)
    return Tower(row, columns.tolist(), adds_up=False) if may_reach_beyond else None


@np.errstate(all="ignore")
def peaked(numbers: Floats, firsts: Ints, counts: Ints) -> list[int]:
    """Which of many short files, read together, may each have a tower of their own."""

    def means(values: Floats) -> Floats:
        return np.add.reduceat(values, firsts, axis=1) / counts

    cells = np.where(np.isnan(numbers.T), 0, numbers.T)
    sizes, gaps = np.abs(cells), np.abs(cells - np.repeat(means(cells), counts, axis=1))
    bar = _PEAK * _bar(means(sizes), means(gaps))
    is_peaked = np.maximum.reduceat(sizes, firsts, axis=1) > bar
    return np.flatnonzero(is_peaked.sum(axis=0) >= 2).tolist()


def _bar(usual: Floats, spread: Floats) -> Floats:
    """The size above which a value stands out."""
    return np.clip(usual + _HEIGHT * spread, _LEAST_HEIGHT * usual, _HEIGHT * usual)
