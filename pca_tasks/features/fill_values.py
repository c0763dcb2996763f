"""Telling a fill value, such as -9999, from a measurement.

It takes both signs: the value is one that people write for "no data", and it stands apart from the
rest of its column. The more easily a measurement could have that value, the further apart it must
stand.
"""

from collections.abc import Callable, Iterator, Sequence
from enum import IntEnum

import numpy as np
import pyarrow as pa

from pca_tasks.core.arrays import Floats
from pca_tasks.core.tally import Extremes
from pca_tasks.errors import InputError, listing, quote
from pca_tasks.features.markers import Markers, stored_forms


class Look(IntEnum):
    """How much a value looks like a fill value."""

    NONE = 0
    FAINT = 1  # such as 9, -1 and -200, which count only if they repeat
    PLAUSIBLE = 2  # such as 99 and 999.9, which are also ages, percentages and prices
    STRONG = 3  # such as -999 and 32767


_HUGE = 1e20
# The first digits of powers of ten, of netCDF's and Surfer's fills, and of the largest floats.
_HUGE_DIGITS = ("1.00", "9.90", "9.96", "9.97", "9.99", "1.70", "3.40", "1.80")
_REPEATS = 3
_GLANCE = 500  # rows
_FEWEST_OTHERS = 8  # rows, to judge a value that is not a strong sign by
_MOST_CODES = 4  # that may stand apart together, as 97, 98 and 99 do in a survey


def _looks() -> dict[float, Look]:
    looks = {-digit * 10.0**power: Look.FAINT for digit in (1, 2, 5) for power in range(2, 6)}
    looks |= {-(10.0**power): Look.PLAUSIBLE for power in range(6, 20)}
    looks[-1.0] = Look.FAINT
    for whole in range(1, 19):
        for decimals in range(7 if whole < 7 else 1):
            nines = float(f"{'9' * whole}.{'9' * decimals}")
            is_short = whole == 1 and decimals < 2
            looks[-nines] = Look.FAINT if is_short else Look.STRONG
            looks[nines] = (
                Look.FAINT if whole == 1 else Look.PLAUSIBLE if whole < 4 else Look.STRONG
            )
    for digits in (int(digit * count) for digit in "78" for count in range(3, 7)):
        looks |= {-digits: Look.STRONG, digits: Look.FAINT}
    limits = [sign * (2**bits - less) for bits in (15, 31, 63) for sign, less in ((1, 1), (-1, 0))]
    others = (-32767, 65535, -(2**31) + 1, 2**32 - 1, 2**64 - 1)
    of_trades = (-9998, -9997, -999.25, -9.99e8)  # the last two, in well logs and in GrADS
    # An instrument's integers are often scaled to tenths or hundredths, the fill with them.
    packed = (-9999, -32768, -32767, 32767, 65535)
    scaled = [form for n in packed for form in (n / 10, n * 0.1, n / 100, n * 0.01)]
    looks |= dict.fromkeys(map(float, (*limits, *others, *of_trades, *scaled)), Look.STRONG)
    # In float32, many nines round to a power of ten, which is a likely measurement.
    return {
        form: look
        for value, look in looks.items()
        for form in stored_forms([value], pa.float64())
        if form == value or form % 1
    }


_LOOKS = _looks()


def fill_values(
    names: Sequence[str],
    markers: Markers,
    extremes: Extremes,
    sampled: Callable[[int], Floats],
    least: Look = Look.FAINT,
) -> Iterator[tuple[str, float]]:
    """The columns that have a fill value at one of their extremes, with that value."""
    ends = (extremes.lowest, extremes.highest)
    for end, opposite in (ends, ends[::-1]):
        for at, value in enumerate(end.tolist()):
            if (look := look_of(value)) < least or value == opposite[at]:
                continue
            name = names[at]
            # Whoever listed a column's own markers has seen its 99, and has no other way to say so.
            is_vouched = markers.singles_out(name) and (look < Look.STRONG or 0 < value < 1e6)
            if is_vouched or markers.says_none(name):
                continue
            if is_fill(value, float(opposite[at]), sampled(at), end):
                yield name, value


def fill_refusal(where: str, fills: Sequence[tuple[str, float]]) -> InputError:
    (name, value), *others = fills
    # All of the column's own: once it has markers, it is no longer asked about some values.
    markers = ", ".join(spelled(value) for other, value in fills if other == name)
    column = quote(name)
    also = ""
    if others:
        values = ", ".join(list(dict.fromkeys(spelled(value) for _, value in others))[:4])
        also = f" So does {values} in {listing(dict(others))}."
    return InputError(
        f"{where}, column {column}: {spelled(value)} stands apart from the other values, and looks "
        f"like a fill value for missing data.{also} If it is one, set input.missing_values to "
        f"[{markers}], or to {{{column}: [{markers}]}} for this column alone. If it is a "
        f"measurement, set input.missing_values to {{{column}: []}}."
    )


def look_of(value: float) -> Look:
    return Look.STRONG if abs(value) >= _HUGE else _LOOKS.get(value, Look.NONE)


def spelled(value: float) -> str:
    """As one would write it under `input.missing_values`."""
    if value.is_integer() and abs(value) < 2**53:
        return f"{value:.0f}"
    with np.errstate(over="ignore"):
        narrow = np.float32(value)
    return str(narrow) if float(narrow) == value else repr(value)


@np.errstate(over="ignore", invalid="ignore")
def is_fill(value: float, opposite: float, sample: Floats, extremes: Floats) -> bool:
    """Judge one extreme of a column, given the `opposite` one and a `sample` of its rows.

    `extremes` has the same extreme of every column of the table.
    """
    # Mirrored if need be, so that the value is the highest.
    side = 1 if value > opposite else -1
    look, top = look_of(value), side * value
    # The first rows are enough to clear most columns.
    if top <= 0 or (look < Look.STRONG and _has_neighbours(value, sample[:_GLANCE])):
        return False
    values = side * sample
    others = np.append(values[values < top], side * opposite)
    repeats = int(np.count_nonzero(values == top)) >= _REPEATS
    if look < Look.STRONG and (len(others) <= _FEWEST_OTHERS or _has_neighbours(value, others)):
        return False
    if look is Look.FAINT and not repeats:
        return False
    if _is_chance(value, extremes, repeats) or _is_price(value, others):
        return False
    levels, edge = np.unique(others), top
    for _ in range(_MOST_CODES):
        if _stands_apart(value, edge, levels, repeats):
            return True
        is_code = look_of(side * levels[-1]) > Look.FAINT or (top >= 99 and top - levels[-1] <= 3)
        if len(levels) < 2 or not is_code or levels[-1] <= 0:
            break
        levels, edge = levels[:-1], levels[-1]
    return False


def _has_neighbours(value: float, others: Floats) -> bool:
    # Just below 99 there may be further codes, such as 97 and 98.
    low, high = (0.6 * value, value) if value < 10 else (0.9 * value, value - 3)
    return value > 0 and bool(((others > low) & (others < high)).any())


def _is_price(value: float, others: Floats) -> bool:
    """Among 4.99, 19.99 and 249, 999 is one more price."""
    if not 0 < value < 100 * others.max():
        return False
    cents = np.round(np.unique(others[others > 0]) * 100)
    are_prices = np.isin(cents % 100, (95, 99)) | (cents % 1000 == 900)
    return bool(np.count_nonzero(are_prices) >= max(0.5 * len(cents), 2))


def _is_chance(value: float, extremes: Floats, repeats: bool) -> bool:
    """Among thousands of columns of counts, some end at 99 as others end at 98 or 100."""
    if not value.is_integer() or abs(value) >= _HUGE:
        return False
    # It takes a crowd of near neighbours to explain a value that repeats.
    low, high, least = (0.85, 1.15, 5) if repeats else (0.5, 2, 0.05)
    ratios, n_same = extremes / value, np.count_nonzero(extremes == value)
    n_near = np.count_nonzero((ratios > low) & (ratios < high) & (extremes % 1 == 0)) - n_same
    expected = n_near / ((high - low) * abs(value))
    return bool(expected > least and n_same < 4 + 4 * expected)


def _stands_apart(value: float, edge: float, levels: Floats, repeats: bool) -> bool:
    """Whether `edge` lies well above the distinct other values, mirrored as in `is_fill`."""
    look, nearest = look_of(value), levels[-1]
    if abs(value) >= _HUGE:
        # Masses and luminosities are this large too, and span many orders of magnitude.
        is_known = f"{abs(value):.2e}".startswith(_HUGE_DIGITS)
        return bool(edge > abs(nearest) * (1e3 if is_known else 1e12))
    is_negative_alone = value < 0 and nearest <= 0
    if look is Look.STRONG and is_negative_alone:
        return True
    if len(levels) < (1 if look is Look.STRONG else 2):
        return False
    low, middle, high, tail = np.quantile(levels, [0.25, 0.5, 0.75, 0.9])
    gap, reach = edge - nearest, nearest - middle
    # A long tail leaves wide gaps, and a sample sees only its start.
    length = reach / (tail - middle) if reach else 1
    is_far = edge - middle > reach * (3 if look is Look.STRONG else max(length, 6))
    if look is Look.FAINT:
        if value == -1:
            # Temperatures and differences reach -1 too, by the same steps as any other value.
            is_apart = gap > 3 * min(np.median(np.diff(levels[-_FEWEST_OTHERS:])), 1)
            return bool(len(levels) > _FEWEST_OTHERS and is_negative_alone and is_apart)
        # A 9 beside the answers of a scale, such as 1 to 5.
        if abs(value) == 9 and len(levels) <= _FEWEST_OTHERS:
            return bool(gap >= max(np.ptp(levels), 4) and (np.diff(levels) == 1).all())
        return bool(len(levels) > _FEWEST_OTHERS and (is_far or is_negative_alone))
    step = np.diff(levels).max(initial=0) if len(levels) <= _FEWEST_OTHERS else 0
    return bool((is_far and gap > 3 * step) or (repeats and gap > max(high - low, 3 * step)))
