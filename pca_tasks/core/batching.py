"""Grouping small things into runs of a useful size."""

from collections.abc import Callable, Iterable


def pack[T](items: Iterable[T], size: Callable[[T], float], target: float) -> list[list[T]]:
    """Consecutive runs of about `target` in size. An item at least that large stands alone."""
    runs: list[list[T]] = []
    filled = target
    for item in items:
        amount = size(item)
        if filled >= target or amount >= target:
            runs.append([])
            filled = 0
        runs[-1].append(item)
        filled += amount
    return runs
