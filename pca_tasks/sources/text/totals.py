"""Recognising a last row that adds up the others, which would dominate a PCA unnoticed."""

import re
from collections.abc import Iterable

import numpy as np

from pca_tasks.core.arrays import Floats
from pca_tasks.errors import InputError

TOTAL_LABEL = re.compile(
    r"(?:(?:grand |overall )?totals?|sum|summe|gesamt|totale|totaal|mean|average)\W*$",
    re.IGNORECASE,
)
_ROUNDING = 2e-3  # totals are often taken before the cells are rounded


class Tally:
    """The last row so far, and sums over all rows."""

    def __init__(self, n_columns: int) -> None:
        self.sums = np.zeros(n_columns)
        self.nonzero = np.zeros(n_columns)
        self.last = np.full(n_columns, np.nan)

    def add(self, rows: Floats) -> None:
        if len(rows):
            with np.errstate(over="ignore", invalid="ignore"):
                self.sums += np.nansum(rows, axis=0)
            self.nonzero += np.count_nonzero(np.abs(rows) > 0, axis=0)
            self.last = rows[-1].copy()

    def adds_up(self, labelled: bool) -> bool:
        """Whether the last row is the sum of the others in two, and half, of the columns."""
        # In a sparse column, one value that equals another is no evidence.
        telling = (np.abs(self.last) > 0) & (self.nonzero > (1 if labelled else 3))
        with np.errstate(over="ignore", invalid="ignore"):
            equal = np.abs(2 * self.last - self.sums) < _ROUNDING * np.abs(self.last)
        matches = np.count_nonzero(equal & telling)
        return bool(matches >= (1 if labelled else max(2, np.count_nonzero(telling) / 2)))


def is_labelled(last: Iterable[str], others: Iterable[list[str]]) -> bool:
    """Whether the last row has a word such as "Total" that the other rows do not."""
    labels = {cell for cell in last if TOTAL_LABEL.match(cell)}
    return bool(labels) and all(labels.isdisjoint(row) for row in others)


def stands_out(last: Floats, others: Floats) -> bool:
    """Whether a row is far enough from a sample to be worth adding up the file."""
    far = np.abs(last) / 2 > np.fmax.reduce(np.abs(others), axis=0, initial=0)
    return bool(np.count_nonzero(far) >= max(2, np.count_nonzero(np.abs(last) > 0) / 2))


def refusal(place: str) -> InputError:
    return InputError(
        f"{place}: the last row looks like a totals row. Set input.csv.totals_row to true to set "
        "it aside, or to false if it is data."
    )
