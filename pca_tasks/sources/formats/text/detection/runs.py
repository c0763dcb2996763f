"""Totals that no label gives away, as in a pivot table. Only the arithmetic shows them."""

import numpy as np

from pca_tasks.core.arrays import Floats
from pca_tasks.sources.formats.text.detection.totals import agree

_FEWEST_ROWS = 3  # in a run that counts as evidence
_SMALL_COUNT = 50  # whole numbers below it add up by chance
_DISTINCT_SHARES = 0.02
_SEARCHED_COLUMNS = 4
_EXACT = 1e-12
_MOST_CHANCE = 1e-6  # that some row of a table equals a run of others to the last digit


def summing_rows(values: Floats) -> list[int]:
    """The rows that each add up a run of rows next to them, unless that could be chance."""
    values = np.nan_to_num(values, posinf=0, neginf=0)
    rows, found = np.arange(len(values)), list[int]()
    # Each round takes one level of totals away, which uncovers the next.
    while len(rows) > _FEWEST_ROWS:
        with np.errstate(all="ignore"):
            level = _totals_below(values[rows]) or [
                len(rows) - 1 - row for row in _totals_below(values[rows[::-1]])
            ]
        # A last row alone is left to the rules for totals.
        if level in ([], [len(rows) - 1]):
            break
        found += rows[level].tolist()
        rows = np.delete(rows, level)
    return sorted(found)


def _totals_below(values: Floats) -> list[int]:
    runs = _runs_above(values)
    # A total inside a run would count twice, so one of the two matches is chance. It is the outer
    # one if the inner runs fill much of it, as in a series that doubles.
    lengths = np.zeros(len(values), int)
    lengths[list(runs)] = [row - start for row, start in runs.items()]
    filled = np.cumsum(lengths) - lengths
    runs = {row: at for row, at in runs.items() if 4 * (filled[row] - filled[at]) < row - at}
    in_run = np.zeros(len(values), bool)
    for row, start in runs.items():
        in_run[start:row] = True
    runs = {row: start for row, start in runs.items() if not in_run[row]}
    proven = {row: at for row, at in runs.items() if _is_evidence(values[at:row], values[row])}
    if 2 * sum(row - at + 1 for row, at in proven.items()) > len(values):
        return list(runs)
    # Runs that are only part of the table must follow one another, or else add up exactly.
    after_totals = {row + 1 for row in proven}
    links = {at - 1 for at in proven.values() if at in after_totals}
    steps = _steps(values) if proven else np.empty(0)
    return [
        row
        for row, at in proven.items()
        if links & {row, at - 1}
        or len(values) * _chance(values[at:row], values[row], steps) < _MOST_CHANCE
    ]


def _runs_above(values: Floats) -> dict[int, int]:
    """For each row that adds up two or more rows just above it, the first of those."""
    sizes = np.abs(values[:, :_SEARCHED_COLUMNS])
    before = np.cumsum(sizes, axis=0) - sizes
    signed = np.cumsum(values, axis=0) - values
    needed = np.maximum(np.count_nonzero(values, axis=1) / 2, 2)
    runs: dict[int, int] = {}
    # Any column that keeps its sign shows where the run would start. The others check it.
    for size, reached in zip(sizes.T, before.T, strict=True):
        starts = np.searchsorted((reached[1:] + reached[:-1]) / 2, reached - size)
        rows = np.flatnonzero(starts < np.arange(len(values)) - 1)
        rows = rows[agree(size[rows], reached[rows] - reached[starts[rows]])]
        n_agreeing = agree(values[rows], signed[rows] - signed[starts[rows]]).sum(axis=1)
        rows = rows[n_agreeing >= needed[rows]]
        runs.update(zip(rows.tolist(), starts[rows].tolist(), strict=True))
    return runs


def _is_evidence(run: Floats, total: Floats) -> bool:
    """Whether two columns agree that have too many possible values to do so by chance."""
    for_chance = np.array([len(np.unique(cells[cells != 0])) < _FEWEST_ROWS for cells in run.T])
    for_chance |= (np.abs(total) < _SMALL_COUNT) & (run == run.round()).all(axis=0)
    telling = agree(total, run.sum(axis=0)) & ~for_chance
    # Columns that are multiples of each other agree together, so they count as one.
    shares = run[:, telling] / total[telling]
    return bool(telling.any() and np.ptp(shares, axis=1).sum() > _DISTINCT_SHARES)


def _steps(values: Floats) -> Floats:
    """The least gap between each column's values, which bounds its precision."""
    ordered = np.sort(values, axis=0)
    gaps = np.diff(ordered, axis=0)
    # 0.3 and 0.30000000000000004 are one value.
    steps: Floats = gaps.min(axis=0, initial=np.inf, where=gaps > _EXACT * np.abs(ordered[1:]))
    return steps


def _chance(run: Floats, total: Floats, steps: Floats) -> float:
    """Roughly how likely a row is to equal a run's sum in as many digits as this one does."""
    exact = np.abs(total - run.sum(axis=0)) < _EXACT * np.abs(total)
    odds = np.sort(np.fmin(steps[exact] / np.abs(total[exact]), 1))
    # A column that is worked out from others agrees whenever they do, so the finest ones go.
    n_free = np.linalg.matrix_rank(run[:, exact] / total[exact], 1e-3) if exact.any() else 0
    return len(run) * float(odds[::-1][:n_free].prod()) if n_free > 1 else 1.0
