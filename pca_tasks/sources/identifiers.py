"""Columns that name, number or date the rows, and measure nothing."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa

from pca_tasks.core.arrays import Floats
from pca_tasks.core.buffers import widened
from pca_tasks.errors import InputError
from pca_tasks.sources.formats.typed import decoded, to_numbers
from pca_tasks.sources.table import Column, Kind

IDENTIFIER = "an identifier"
CODE = "a zero-padded code"
COUNTER = "counts the rows"
TIMESTAMP = "a time stored as a number"

Head = Callable[[int], pa.Array]  # as `Table.head`

_NO_NAME = re.compile(r"(Unnamed: \d+)?")  # as pandas reads an empty name
_CERTAIN = re.compile(r"id|.*_id|unnamed: 0(\.\d+)?|__index_level_\d+__", re.IGNORECASE)
_WORD = re.compile(r"[A-Z]+(?![^\W\dA-Z_])|[A-Z]?[^\W\dA-Z_]+|\d+")
_THINGS = (
    "(?:row|record|obs|case|sample|subject|patient|person|user|customer|cust|client|member|student"
    "|employee|emp|account|order|product|item|store|site|station|device|session|run|batch|lot"
    "|object|obj|gene|player|team|movie|respondent|participant|transaction|invoice|serial|zip"
    "|postal|phone|flight|trip|ticket)"
)
# Matched against a name's words. With no mark before `id`, only the things above can be told from
# `acid`, `humid` and `lipid`. ID1 is a gene.
_LIKELY = re.compile(
    f"(?:.* )?(?:id|identifier|uuid|guid|{_THINGS}id)(?: (?:no|nr|num|number|code))?|id [^\\d].*"
    f"|(?:.* )?{_THINGS} ?(?:no|nr|number|code|code number|key)"
    "|zip|postcode|flight num|(?:.* )?(?:sku|fips)(?: code)?"
)
# It spares most names the one above.
_QUICK_TEST = re.compile("id|no|nr|num|code|key|zip|sku|fips")
# As pandas and SQL call the rows' numbers, which a filter leaves gaps in and a sort shuffles.
_ROW_NUMBERS = re.compile(r"index|idx|level 0|row(?: ?(?:num|index|idx))?|seqn")
_COUNTING = re.compile(
    r"(?:.* )?(?:rows?|rownum|rownames?|index|idx|no|nr|num|number|seq|sequence|serial|counter"
    r"|obs|observation|record|case|sample|subject|line|step|frame)|n|i|#"
)
_TIME_UNIT = "(?: (?:in )?(?:s|ms|us|ns|secs?|seconds|min|minutes|h|hours|d|days|utc))?"
_ALWAYS_TIME = re.compile(f"(?:unix )?(?:date|date ?time|time ?stamp|unix ?time){_TIME_UNIT}")
_TIME_AXIS = re.compile(f"(?:(?:elapsed )?time|epoch|day|week|month|hour|period){_TIME_UNIT}")
_MOMENTS = frozenset(
    {"time", "timestamp", "date", "datetime", "epoch", "unix", "ts", "dt", "utc"}
    | {"created", "updated", "modified", "seen", "login", "departure", "arrival"}
)
_CALENDAR = frozenset(("day", "month", "period", "yearmonth", "ym", "yyyymm", "yyyymmdd"))
_DURATIONS = frozenset(
    ("elapsed", "duration", "cpu", "wall", "response", "total", "to", "since", "per")
)
# Experiments step through these one unit at a time.
_QUANTITIES = frozenset(
    ("age", "dose", "depth", "distance", "height", "length", "size", "speed", "temp", "temperature")
)
_HINTS = re.compile(
    "|".join(pattern.pattern for pattern in (_ROW_NUMBERS, _COUNTING, _TIME_AXIS, _ALWAYS_TIME))
    + f"|t|year|(?:.* )?(?:{'|'.join(sorted(_MOMENTS | _CALENDAR))})(?: .*)?"
)

_FEWEST_ROWS = 10  # that show a pattern, where the name gives no hint
_FEWEST_FROM_ANYWHERE = 100  # for a count that does not start at 0 or 1
_MOST_PEEKS = 12
WIDEST_PEEK = 1000  # columns. Beyond these, a guess is cheaper from the sample of the read.
_EPOCH = (6e8, 2.6e9)  # in seconds, from 1989 to 2052
_LONGEST_STEP = 7 * 86_400  # in seconds. A country's population rises in longer ones.
_SPREADSHEET_DAYS = (25_000, 60_000)  # since 1900, from 1968 to 2064
_LONGEST_LABEL = 64


def named_identifiers(columns: Sequence[Column], head: Head | None) -> list[int]:
    """The positions of those that their name, or the lack of one, gives away."""
    n_unnamed = next((at for at, c in enumerate(columns) if not _NO_NAME.fullmatch(c.name)), 1)
    found, peeks = [], iter(range(_MOST_PEEKS))
    for at, column in enumerate(columns):
        if column.is_index or at < n_unnamed:
            found.append(at)
        elif column.kind is Kind.KEY or column.width:
            continue
        elif _CERTAIN.fullmatch(column.name):
            found.append(at)
        elif _is_likely(column):
            # A `Pipe ID` of 2.067 is an inner diameter.
            peeks_left = column.kind is Kind.NUMBER and next(peeks, None) is not None
            if not (peeks_left and (first_numbers(column, at, head) % 1 > 0).any()):
                found.append(at)
    return found


def labels_rows(columns: Sequence[Column], head: Head | None) -> bool:
    """Whether the first column holds dates, or short and distinct text."""
    if columns[0].kind is not Kind.TEXT or (cells := first_cells(0, head)) is None:
        return columns[0].kind is Kind.DATE
    if not pa.types.is_string(cells.type) and not pa.types.is_large_string(cells.type):
        return False
    labels = cells.drop_null().to_pylist()
    return (
        len(set(labels)) >= max(0.9 * len(cells), 1)
        and max(map(len, labels)) <= _LONGEST_LABEL
        and sum(len(label.split()) for label in labels) <= 4 * len(labels)  # no sentences
    )


def numbering_columns(
    columns: Sequence[Column], candidates: Sequence[int], head: Head | None
) -> dict[int, str]:
    """Codes, and the counters and times that the first rows show. Few columns are looked at."""
    found = {at: CODE for at in candidates if columns[at].is_code}
    scalars = [at for at in candidates[:WIDEST_PEEK] if not columns[at].width and at not in found]
    chosen = [at for at in scalars if hints_at_numbering(columns[at].name)][:_MOST_PEEKS]
    is_cheap = len(columns) <= WIDEST_PEEK and not pa.types.is_floating(columns[0].type)
    for at in dict.fromkeys([0, *chosen] if is_cheap and scalars[:1] == [0] else chosen):
        values = first_numbers(columns[at], at, head)
        if reason := numbering(columns[at].name, values, np.diff(values), is_first=at == 0):
            found[at] = reason
    return found


def hints_at_numbering(name: str) -> bool:
    return bool(_HINTS.fullmatch(" ".join(_words(name)) or name))


def epoch_unit(low: float, high: float) -> float | None:
    """The ticks in a second, if the numbers between these could be Unix times."""
    units = (1, 1e3, 1e6, 1e9)
    return next((u for u in units if _EPOCH[0] * u < low and high < _EPOCH[1] * u), None)


def could_be_keys(values: Floats) -> bool:
    """Whether they are whole, distinct, and too many for that to be chance."""
    is_enough = len(values) >= 2 * _FEWEST_ROWS
    return is_enough and not (values % 1).any() and len(np.unique(values)) == len(values)


@np.errstate(invalid="ignore", over="ignore")
def numbering(name: str, values: Floats, steps: Floats, is_first: bool) -> str | None:
    """Why a column is no measurement, if it is none.

    `values` are some of its own, in input order, and `steps` is their change from row to row.
    """
    words, present = _words(name), values[np.isfinite(values)]
    text = " ".join(words) or name
    if _ALWAYS_TIME.fullmatch(text):
        return TIMESTAMP
    if len(present) < 3 or present.min() == present.max():
        return None
    rises = len(steps) > 1 and bool((np.diff(values) > 0).all())
    is_even = rises and float(np.mean(np.abs(steps / np.median(steps) - 1) < 0.05)) >= 0.75
    # Years are measurements as often as not. Only in the first column are they the rows' key.
    is_axis = _TIME_AXIS.fullmatch(text) or name == "t" or (text == "year" and is_first)
    if _are_stamps(words, present, steps) or (is_axis and is_even and len(values) >= _FEWEST_ROWS):
        return TIMESTAMP
    if _ROW_NUMBERS.fullmatch(text) and could_be_keys(present):
        return COUNTER
    if not rises or (steps != 1).any() or values[0] % 1 or not _QUANTITIES.isdisjoint(words):
        return None
    are_years = values[0] >= 1500 and values[-1] <= 2200
    if _COUNTING.fullmatch(text) and not are_years:
        return COUNTER
    fewest = _FEWEST_ROWS if values[0] in (0, 1) else _FEWEST_FROM_ANYWHERE
    return COUNTER if values[-1] - values[0] + 1 >= fewest and not are_years else None


def _are_stamps(words: Sequence[str], values: Floats, steps: Floats) -> bool:
    """Whether they are dates such as 20270131, a spreadsheet's days, or Unix times."""
    low, high = values.min(), values.max()
    is_moment = not _MOMENTS.isdisjoint(words) and _DURATIONS.isdisjoint(words)
    if unit := epoch_unit(low, high):
        is_log = len(steps) >= 2 * _FEWEST_ROWS and (steps >= 0).all() and not (values % 1).any()
        return is_moment or bool(is_log and 0 < steps.mean() <= _LONGEST_STEP * unit)
    if _SPREADSHEET_DAYS[0] < low and high < _SPREADSHEET_DAYS[1]:
        return is_moment and "date" in words
    if (values % 1).any() or (digits := len(f"{high:.0f}")) not in (6, 8, 10, 12, 14):
        return False
    months = values // 10 ** (digits - 6)
    days = values // 10 ** (digits - 8) % 100 if digits > 6 else np.ones(1)
    are_dates = (
        months.min() > 180000
        and months.max() < 220000
        and ((months % 100 >= 1) & (months % 100 <= 12)).all()
        and ((days >= 1) & (days <= 31)).all()
    )
    # Other numbers could not skip from one month or year to the next and never fall between.
    skips = len(np.unique(months if digits > 6 else months // 100)) > 1
    is_proven = skips and len(np.unique(values)) >= _FEWEST_ROWS
    return bool(are_dates and (is_moment or is_proven or not _CALENDAR.isdisjoint(words)))


def _words(name: str) -> list[str]:
    """Of `CustomerID`, `customer_id` and `Customer Id` alike."""
    return [word.lower() for word in _WORD.findall(name)]


def _is_likely(column: Column) -> bool:
    if not _QUICK_TEST.search(column.name.lower()):
        return False
    text = " ".join(_words(column.name))
    if text.startswith("id fan"):  # a boiler's induced-draught fan
        return False
    # Text is copied unasked only if it is called an id, and not for being a code of some kind.
    return bool(_LIKELY.fullmatch(text)) and (column.kind is Kind.NUMBER or "id" in text)


def first_cells(at: int, head: Head | None) -> pa.Array | None:
    # The read will report a bad row, if the job gets that far.
    with suppress(InputError):
        return decoded(head(at)) if head else None
    return None


def first_numbers(column: Column, at: int, head: Head | None) -> Floats:
    """The first values, or none if they are not plain numbers."""
    if (cells := first_cells(at, head)) is not None:
        with suppress(InputError):
            batch = pa.RecordBatch.from_arrays([cells], [""])
            return widened(to_numbers(batch, [column], str, ())[:, 0])
    return np.empty(0)
