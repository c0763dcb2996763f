"""Columns as times, however they are stored."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pca_tasks.core.arrays import Bools, Ints
from pca_tasks.errors import InputError
from pca_tasks.sources.arrow import from_numpy, from_strings, to_floats, to_integers, to_mask
from pca_tasks.sources.formats.typed import decoded, is_text

_DAY = 86_400_000_000  # microseconds
_TICKS = {"s": 1_000_000, "ms": 1000, "us": 1}
# Stands for the 'infinity' of databases: past the year 9999, yet within Arrow's calendar.
_NEVER = 5_000_000 * _DAY
# Seconds since 1970, for the years 1973 to 2286. Finer units cannot be mistaken for these.
_EPOCH_SECONDS = (1e8, 1e10)
_EXPECTED = "2027-01-31, 2027-01-31T06:00, 20270131, or seconds since 1970"


class NotATime(Exception):
    """Says what was found in place of a time, and what to do."""


def is_dated(arrow_type: pa.DataType) -> bool:
    return bool(pa.types.is_date(arrow_type) or pa.types.is_timestamp(arrow_type))


def to_times(cells: pa.Array | pa.ChunkedArray, where: str) -> pa.Array:
    """Timestamps in microseconds, null where missing or infinite. `where` opens a refusal.

    The cells are timestamps, dates, ISO 8601 text, days such as 20270131, or the time since 1970
    in seconds, milliseconds, microseconds or nanoseconds. A zone is kept; an offset gives UTC.
    """
    chunks = cells.chunks if isinstance(cells, pa.ChunkedArray) else [cells]
    try:
        times = on_timeline(pa.concat_arrays([decoded(chunk) for chunk in chunks]))
    except NotATime as error:
        raise InputError(f"{where}: {error}") from None
    ticks = to_integers(times)
    return from_numpy(ticks, _is_valid(times) & (np.abs(ticks) < _NEVER)).view(times.type)


def on_timeline(cells: pa.Array) -> pa.Array:
    """As `to_times`, but infinity is a time beyond all others, so that it can be compared."""
    if cells.null_count == len(cells):
        return pa.nulls(len(cells), pa.timestamp("us", getattr(cells.type, "tz", None)))
    if is_dated(cells.type):
        return _from_stored(cells)
    if is_text(cells.type):
        return _from_text(cells.cast(pa.string()))
    if pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type):
        return _from_numbers(cells)
    raise NotATime(f"expected dates or times, found {cells.type}.")


def _from_stored(cells: pa.Array) -> pa.Array:
    ticks = to_integers(cells)
    unit = getattr(cells.type, "unit", "ms")
    if unit == "ns":
        is_infinite = (ticks >= 2**63 - 1) | (ticks <= 1 - 2**63)
        ticks = np.where(is_infinite, np.sign(ticks) * _NEVER, ticks // 1000)
    else:
        step = _DAY if cells.type == pa.date32() else _TICKS[unit]
        ticks = ticks.clip(-_NEVER // step, _NEVER // step) * step
    return _timestamps(ticks, _is_valid(cells), getattr(cells.type, "tz", None))


def _from_numbers(cells: pa.Array) -> pa.Array:
    numbers = to_floats(cells)
    is_valid = ~np.isnan(numbers)
    if ((numbers >= 1e7) & (numbers < 1e8) & (np.trunc(numbers) == numbers))[is_valid].all():
        return _from_iso(from_numpy(numbers, is_valid).cast(pa.int64()).cast(pa.string()))
    microseconds, (low, high) = np.full(len(numbers), np.nan), _EPOCH_SECONDS
    for per_second in (1, 1e3, 1e6, 1e9):
        fits = (numbers >= low * per_second) & (numbers < high * per_second)
        microseconds[fits] = numbers[fits] * (1e6 / per_second)
    if (is_wrong := is_valid & np.isnan(microseconds)).any():
        raise _not_a_time(cells[int(is_wrong.argmax())].as_py())
    return _timestamps(np.nan_to_num(microseconds).round().astype(np.int64), is_valid, "UTC")


def _from_text(text: pa.Array) -> pa.Array:
    text = pc.utf8_trim_whitespace(text)
    text = _only(text, ~_matches(text, r"(?i)^(|na|n/a|nan|nat|null|none|\\N)$"))
    if (_matches(text, r"^\d{9,19}(\.\d*)?$") == _is_valid(text)).all():
        return _from_numbers(text.cast(pa.float64()))
    is_infinite = _matches(text, r"(?i)^[-+]?infinity$")
    times = _from_iso(_only(text, ~is_infinite))
    if not is_infinite.any():
        return times
    ticks = np.where(
        is_infinite, np.where(_matches(text, "^-"), -_NEVER, _NEVER), to_integers(times)
    )
    return _timestamps(ticks, _is_valid(text), times.type.tz)


def _from_iso(written: pa.Array) -> pa.Array:
    text = pc.replace_substring_regex(written, r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3")
    # Nanoseconds would not reach 9999-12-31, which tables use for "no end".
    text = pc.replace_substring_regex(text, r"(\.\d{6})\d+", r"\1")
    kind = pa.timestamp("us", "UTC" if _matches(text, r":.*(Z|[+-][\d:]+)$").any() else None)
    try:
        return text.cast(kind)
    except pa.ArrowInvalid:
        wrong = next(at for at in range(len(text)) if not _casts(text[at : at + 1], kind))
    if _casts(text[wrong : wrong + 1], pa.timestamp("us")):
        raise NotATime(
            f"{written[wrong].as_py()!r} has no offset from UTC, and other times have one. "
            "Write them all in one way."
        )
    raise _not_a_time(written[wrong].as_py())


def _not_a_time(cell: object) -> NotATime:
    return NotATime(
        f"cannot read {cell!r:.80} as a date. Write the year first, since the order of day and "
        f"month is not guessed: {_EXPECTED}. Or convert the column to dates, and pass a frame "
        "or a Parquet file."
    )


def _casts(text: pa.Array, kind: pa.DataType) -> bool:
    try:
        text.cast(kind)
    except pa.ArrowInvalid:
        return False
    return True


def _timestamps(microseconds: Ints, is_valid: Bools, zone: str | None) -> pa.Array:
    return from_numpy(microseconds, is_valid).view(pa.timestamp("us", zone))


def _is_valid(cells: pa.Array) -> Bools:
    return to_mask(cells.is_valid())


def _matches(text: pa.Array, pattern: str) -> Bools:
    return to_mask(pc.match_substring_regex(text, pattern))


def _only(text: pa.Array, is_kept: Bools) -> pa.Array:
    return pc.if_else(from_numpy(is_kept), text, from_strings([None])[0])
