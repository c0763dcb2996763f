"""Recognising a row that adds up the others, which would dominate a PCA unnoticed."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pca_tasks.core.arrays import Floats
from pca_tasks.errors import InputError
from pca_tasks.sources.formats.text.decoder import Decoder
from pca_tasks.sources.formats.text.detection.profile import is_number
from pca_tasks.sources.formats.text.detection.sample import Excerpt
from pca_tasks.sources.formats.text.notation import TOTAL_LABEL

MOST_SUMS = 16  # columns that are added up
_LONGEST_FOOTER = 10
_ROUNDING = 2e-3  # totals are often taken before the cells are rounded


class ColumnSums:
    """The last rows so far, and sums over all rows."""

    def __init__(self, n_columns: int) -> None:
        self.sums = np.zeros(n_columns)
        self.nonzero = np.zeros(n_columns)
        self.recent = np.full((3, n_columns), np.nan)

    def add(self, rows: Floats) -> None:
        if len(rows):
            with np.errstate(over="ignore", invalid="ignore"):
                self.sums += np.nansum(rows, axis=0)
            self.nonzero += np.count_nonzero(np.abs(rows) > 0, axis=0)
            self.recent = np.vstack([self.recent, rows[-3:]])[-3:]

    def adds_up(self, labelled: bool) -> bool:
        """Whether the last row is the sum of the others in two, and half, of the columns."""
        # In a sparse column, one value that equals another is no evidence.
        last = self.recent[-1]
        telling = (np.abs(last) > 0) & (self.nonzero > (1 if labelled else 3))
        with np.errstate(all="ignore"):
            equal = np.abs(2 * last - self.sums) < _ROUNDING * np.abs(last)
            if not labelled:
                # In a series that doubles, every row is about the sum of those before it.
                equal &= ~(np.abs(self.recent[1:] / self.recent[:-1] - 2) < 0.5).all(axis=0)
        matches = np.count_nonzero(equal & telling)
        return bool(matches >= (1 if labelled else max(2, np.count_nonzero(telling) / 2)))


def find_totals(decoder: Decoder, head: Excerpt, first: int, tail: Excerpt) -> int | None:
    """The row of `tail` where the totals begin. The data begins at row `first` of `head`."""
    parser, columns = decoder.parser, decoder.numeric[:MOST_SUMS]
    row, labelled = last_summary(tail, first if tail is head else 0)
    if decoder.csv.totals_row:
        return row
    if not columns or tail.widths[row] != parser.width:
        return None
    if tail is head:
        chunks = iter([head.part(first, row + 1)])
    else:
        last = decoder.estimate(tail.part(row, row + 1), columns)[-1]
        usual = decoder.estimate(head.part(first, len(head)), columns)
        if not labelled and not _stands_out(last, usual):
            return None
        chunks = replace(parser, stop=tail.offset(row + 1)).chunks()
    tally = ColumnSums(len(columns))
    for chunk in chunks:
        tally.add(decoder.estimate(chunk, columns))
    if tally.adds_up(labelled):
        return row
    if labelled:
        raise refusal(parser.source.place(tail.offset(row)))
    return None


def may_have(rows: Excerpt, values: Floats) -> bool:
    """Whether a whole table, with these numbers, gives any sign of a first or last totals row."""
    if last_summary(rows) != (len(rows) - 1, False) or any(map(TOTAL_LABEL.match, rows.fields(0))):
        return True
    tally = ColumnSums(min(values.shape[1], MOST_SUMS))
    tally.add(values[:, :MOST_SUMS])
    return tally.adds_up(labelled=False)


def last_summary(rows: Excerpt, first: int = 0) -> tuple[int, bool]:
    """The row that would hold totals, and whether it says so. Means or notes may follow it."""
    found = len(rows) - 1, False
    floor = max(first, len(rows) - _LONGEST_FOOTER)
    for row in reversed(range(floor, len(rows))):
        if _is_labelled(rows, row, range(first, row)[-100:]):
            found = row, True
        elif any(is_number(rows.fields(row))):
            break
    return found


def check_first_row(decoder: Decoder, head: Excerpt, first: int) -> None:
    if len(head) > first + 2 and _is_labelled(head, first, head.spread(100, first + 1)):
        raise InputError(
            f"{decoder.parser.source.place(head.offset(first))}: the first row looks like a totals "
            "row. Remove it, or set input.csv.totals_row to false if it is data."
        )


def refusal(place: str) -> InputError:
    return InputError(
        f"{place}: this looks like a totals row. Set input.csv.totals_row to true to set it "
        "aside, or to false if it is data."
    )


def _is_labelled(rows: Excerpt, row: int, others: Sequence[int]) -> bool:
    """Whether the row has a word such as "Total" that the others do not."""
    labels = set(filter(TOTAL_LABEL.match, rows.fields(row)))
    return bool(labels) and all(labels.isdisjoint(rows.fields(other)) for other in others)


def _stands_out(last: Floats, others: Floats) -> bool:
    """Whether a row is far enough from a sample to be worth adding up the file."""
    far = np.abs(last) / 2 > np.fmax.reduce(np.abs(others), axis=0, initial=0)
    return bool(np.count_nonzero(far) >= max(2, np.count_nonzero(np.abs(last) > 0) / 2))
