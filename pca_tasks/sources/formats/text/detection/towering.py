"""A quick look at a batch's numbers for a row that could add up many others.

Every batch of a long file passes through here, so most get no more than their extremes taken.
"""

from typing import NamedTuple

import numpy as np

from pca_tasks.core.arrays import Floats
from pca_tasks.sources.formats.text.detection.totals import MOST_SUMS, agree

_ADDED_COLUMNS = 4
_SAMPLED_ROWS = 256
_LEAST_HEIGHT = 8  # times a column's usual size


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
    is_usual = np.abs(sample) <= np.sort(np.abs(sample), axis=0)[-1 - len(sample) // 32]
    usual = np.abs(sample).mean(axis=0, where=is_usual)
    deepest = -np.fmin.reduce(values) if (sample < 0).any() else 0
    heights = np.fmax(np.fmax.reduce(values), deepest) / usual
    if np.count_nonzero(heights > _LEAST_HEIGHT) < 2:
        return None

    tallest = values[:, np.argmax(np.where(usual > 0, np.nan_to_num(heights), 0))]
    row = int(np.argmax(np.abs(tallest) == np.fmax.reduce(np.abs(tallest))))
    # Years, codes and rates are not added up, so they do not stand out.
    columns = np.flatnonzero(np.abs(values[row]) > _LEAST_HEIGHT * usual)[:_ADDED_COLUMNS]
    if len(columns) < 2:
        return None
    total = values[row, columns]
    # A sum grows with its rows, or with their square root where the signs are mixed.
    n_rows = np.fmin(
        np.abs(total / sample.mean(axis=0, where=is_usual)[columns]), (total / usual[columns]) ** 2
    ).min()
    reach = int(min(4 * n_rows, len(values)))
    for side in (values[:row][::-1], values[row + 1 :]):
        sums = np.nancumsum(side[:reach, columns], axis=0)
        # A total of subtotals finds every row twice: once alone, and once in its subtotal.
        if any(agree(times * total, sums).all(axis=1).any() for times in (1, 2)):
            return Tower(row, columns.tolist(), adds_up=True)
    may_reach_beyond = n_rows > min(row, len(values) - row)
    return Tower(row, columns.tolist(), adds_up=False) if may_reach_beyond else None
