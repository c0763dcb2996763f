"""A last row that adds up the others, which would dominate a PCA unnoticed."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pca_tasks.core.arrays import Bools, Floats
from pca_tasks.errors import InputError
from pca_tasks.sources.formats.text.decoder import Decoder
from pca_tasks.sources.formats.text.detection.body import MOST_COLUMNS, Body
from pca_tasks.sources.formats.text.detection.excerpt import Excerpt
from pca_tasks.sources.formats.text.detection.words import STATISTIC_LABEL, SUMMARY_LABEL
from pca_tasks.sources.formats.text.source import Chunk

MOST_SUMS = 16  # columns that are added up
_LONGEST_FOOTER = 10
_ROUNDING = 2e-3  # totals are often taken before the cells are rounded


def agree(totals: Floats, sums: Floats) -> Bools:
    with np.errstate(all="ignore"):
        return np.abs(totals - sums) < _ROUNDING * np.abs(totals)


class ColumnSums:
    """The last rows so far, and sums over all rows."""

    def __init__(self, n_columns: int) -> None:
        self.sums = np.zeros(n_columns)
        self.nonzero = np.zeros(n_columns)
        self.recent = np.full((3, n_columns), np.nan)

    def add(self, rows: Floats) -> None:
        with np.errstate(over="ignore", invalid="ignore"):
            self.sums += np.nansum(rows, axis=0)
        self.nonzero += np.count_nonzero(np.abs(rows) > 0, axis=0)
        self.recent = np.vstack([self.recent, rows[-3:]])[-3:]

    def adds_up(self, labelled: bool) -> bool:
        """Whether the last row is the sum of the others.

        With a label such as "Total", one column suffices. Without, it takes at least two, and half.
        """
        # In a sparse column, one value that equals another is no evidence.
        last = self.recent[-1]
        telling = (np.abs(last) > 0) & (self.nonzero > (1 if labelled else 3))
        with np.errstate(all="ignore"):
            equal = agree(last, self.sums - last)
            if not labelled:
                # In a series that doubles, every row is about the sum of those before it.
                equal &= ~(np.abs(self.recent[1:] / self.recent[:-1] - 2) < 0.5).all(axis=0)
        matches = np.count_nonzero(equal & telling)
        return bool(matches >= (1 if labelled else max(2, np.count_nonzero(telling) / 2)))


def find_totals(decoder: Decoder, head: Excerpt, tail: Excerpt) -> int | None:
    """The row of `tail` where the totals begin. Both hold rows of the body only."""
    parser, columns = decoder.parser, decoder.numeric[:MOST_SUMS]
    row, labelled = last_summary(parser.strays.body, tail)
    is_set = decoder.habits.csv.totals_row
    if is_set and (labelled or not parser.subtotals):
        return row
    if not columns or tail.widths[row] != parser.width:
        return None
    if tail is head:
        chunks = iter([head.part(0, row + 1)])
    else:
        last = decoder.estimate(tail.part(row, row + 1), columns)[-1]
        if not labelled and not _stands_out(last, decoder.estimate(head.chunk, columns)):
            return None
        chunks = replace(parser, stop=tail.offset(row + 1)).chunks()
    sums = ColumnSums(len(columns))
    for chunk in chunks:
        sums.add(decoder.estimate(chunk, columns))
    if sums.adds_up(labelled):
        return row
    if labelled:
        raise refusal(parser.source.place(tail.offset(row)))
    return None


def may_be_sum(last_rows: Sequence[Sequence[float]]) -> bool:
    """False if the last row is mostly smaller than the sum of the few above it."""
    columns = list(zip(*last_rows, strict=True))
    return 2 * sum(abs(last) < 0.99 * abs(sum(rest)) for *rest, last in columns) <= len(columns)


def is_sum(decoder: Decoder, chunk: Chunk) -> bool:
    """Whether the last row of a small table adds up the others."""
    columns = decoder.numeric[:MOST_SUMS]
    sums = ColumnSums(len(columns))
    sums.add(decoder.estimate(chunk, columns))
    return sums.adds_up(labelled=False)


def last_summary(body: Body, rows: Excerpt) -> tuple[int, bool]:
    """The row that would hold totals, and whether it says so. Means may follow it."""
    found = len(rows) - 1, False
    for row in reversed(range(max(len(rows) - _LONGEST_FOOTER, 0), len(rows))):
        line = body.line(rows, row)
        if (line.caption and line.numbers) or _is_labelled(rows, row, range(row)[-100:]):
            found = row, True
        elif line.numbers and not STATISTIC_LABEL.match(line.fields[0]):
            break
    return found


def check_first_row(decoder: Decoder, head: Excerpt) -> None:
    if len(head) > 2 and _is_labelled(head, 0, head.spread(100, 1)):
        strays = decoder.parser.strays
        line = strays.source.line_at(head.offset(0))
        remedy = (
            strays.units_advice(1) if strays.has_header else f"set input.csv.skip_rows to {line}"
        )
        raise InputError(
            f"{strays.source}, line {line}: the first row looks like a totals row. To set it "
            f"aside, {remedy}. If it is data, set input.csv.totals_row to false."
        )


def refusal(place: str) -> InputError:
    return InputError(
        f"{place}: this looks like a totals row. Set input.csv.totals_row to true to set it "
        "aside, or to false if it is data."
    )


def _is_labelled(rows: Excerpt, row: int, others: Sequence[int]) -> bool:
    """Whether the row has a word such as "Total" that the others do not."""
    labels = set(filter(SUMMARY_LABEL.match, rows.fields(row, MOST_COLUMNS)))
    return bool(labels) and all(labels.isdisjoint(rows.fields(k, MOST_COLUMNS)) for k in others)


def _stands_out(last: Floats, others: Floats) -> bool:
    """Whether a row is far enough from a sample to be worth adding up the file."""
    far = np.abs(last) / 2 > np.fmax.reduce(np.abs(others), axis=0, initial=0)
    return bool(np.count_nonzero(far) >= max(2, np.count_nonzero(np.abs(last) > 0) / 2))
