"""Telling a few rows that make much of a variance from the ordinary largest ones."""

from typing import NamedTuple

import numpy as np

from pca_tasks.core.arrays import Floats, Ints
from pca_tasks.core.tally import Extremes

ROW_SHARE = 0.01  # of a component's variance; a row with less is never among the few
_CELL_SHARE = 0.5  # of a feature's
_FEW = 10
_FEW_SHARE = 0.3
# In a small table, some row always has a large share. So it must also be this many standard
# deviations of the other rows away.
_CELL_DISTANCE = 10
_ROW_DISTANCE = 7
_FEWEST_ROWS = 10  # for each one that stands out


class Cell(NamedTuple):
    feature: int
    share: float  # of that feature's variance
    is_highest: bool  # else it is the lowest


def dominant_cells(
    mean: Floats,
    extremes: Extremes,
    squares: Floats,
    n_samples: float,
    sample: Floats,
    weights: Floats | None,
) -> list[Cell]:
    """Those that hold most of their feature's variance, worst first. `weights` are the sample's."""
    if n_samples < _FEWEST_ROWS or not len(sample):
        return []
    # Which row holds the extreme is unknown, and a heavy row stands for many.
    weight = 1 if weights is None else min(weights.min(), 1)
    is_highest = extremes.highest - mean > mean - extremes.lowest
    far = np.where(is_highest, extremes.highest, extremes.lowest)
    shares = weight * ((far - mean) / np.sqrt(squares)) ** 2
    rest = 1 - shares * n_samples / (n_samples - weight)
    is_far = (shares > _CELL_SHARE) & (shares * n_samples > _CELL_DISTANCE**2 * rest)
    suspects = np.flatnonzero(is_far)
    # Where all the other cells are equal, the feature is a flag that happens to be set once.
    cells = sample[:, suspects]
    others = Extremes.of(np.where(cells == far[suspects], np.nan, cells))
    suspects = suspects[others.lowest < others.highest]
    return [
        Cell(at, min(float(shares[at]), 1), bool(is_highest[at]))
        for at in suspects[np.argsort(-shares[suspects], kind="stable")].tolist()
    ]


def dominant_rows(shares: Floats, n_samples: float) -> Ints:
    """From the largest of the rows' shares of a component, those that dominate, largest first."""
    largest = np.argsort(-shares, kind="stable")[: int(min(_FEW, n_samples / _FEWEST_ROWS))]
    usual = (1 - shares[largest].sum()) / (n_samples - len(largest))
    distance = _ROW_DISTANCE * (1 + _FEWEST_ROWS / n_samples)  # few rows leave `usual` in doubt
    far: Ints = largest[shares[largest] > distance**2 * usual]
    return far if shares[far].sum() >= _FEW_SHARE else far[:0]
