"""Numbers that name columns, as years and wavelengths do."""

import re
from collections.abc import Sequence
from itertools import pairwise

YEAR = re.compile(r"(?:1[5-9]|2[01])[0-9]{2}")

Rows = Sequence[Sequence[str]]


def are_years(numbers: Sequence[str], below: Rows) -> bool:
    """Whether these look like years, above columns that mostly hold something else."""
    if not numbers or not all(map(YEAR.fullmatch, numbers)):
        return False
    alike = sum(bool(YEAR.fullmatch(cell)) for cells in below for cell in cells)
    return 2 * alike < len(below) * len(numbers)


def are_codes(numbers: Sequence[str], below: Rows) -> bool:
    """Whether these are distinct whole numbers, above columns that hold none."""
    is_distinct = len(set(filter(str.isdigit, numbers))) == len(numbers) > 2
    cells = [cell for row in below for cell in row if cell]
    return is_distinct and len(below) > 2 and 20 * sum(map(str.isdigit, cells)) < len(cells)


def is_series(numbers: Sequence[str]) -> bool:
    return (len(numbers) > 2 and is_even(numbers)) or (len(numbers) > 5 and is_ordered(numbers))


def is_axis(numbers: Sequence[str], below: Rows) -> bool:
    """Whether the numbers run in an order that no row of measurements would have."""
    if not is_series(numbers) or len(below) < 2:
        return False
    if _is_far(numbers, below):
        return True
    steps = list(map(abs, _steps(numbers)))
    is_steady = len(numbers) > 7 and max(steps) < 2 * min(steps)
    return is_steady and not any(map(is_ordered, below))


def may_be_axis(numbers: Sequence[str], below: Rows) -> bool:
    if len(numbers) <= 2 or not is_ordered(numbers):
        return False
    return (
        (is_even(numbers) and not any(map(is_even, below)))
        or (len(numbers) > 5 and not any(map(is_ordered, below)))
        or _is_far(numbers, below)
        or are_years(numbers, below)
    )


def is_ordered(cells: Sequence[str]) -> bool:
    steps = _steps(cells)
    return all(step > 0 for step in steps) or all(step < 0 for step in steps)


def is_even(cells: Sequence[str]) -> bool:
    return is_ordered(cells) and len({f"{step:.6g}" for step in _steps(cells)}) == 1


def _is_far(numbers: Sequence[str], below: Rows) -> bool:
    sizes = [abs(value) for cells in below for cell in cells for value in _values([cell])]
    return min(map(abs, _values(numbers))) > 10 * max(sizes, default=0)


def _values(cells: Sequence[str]) -> list[float]:
    """The cells as numbers, or none at all if one of them is not plain."""
    try:
        return [float(cell.replace(",", ".")) for cell in cells]
    except ValueError:
        return []


def _steps(cells: Sequence[str]) -> list[float]:
    return [b - a for a, b in pairwise(_values(cells))] or [0.0]
