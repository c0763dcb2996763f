"""One value for each group of rows. Ungrouped rows are a single group, with an empty key."""

import json
from collections.abc import Sequence

Key = tuple[str | None, ...]  # the values of the key columns, as text
EVERYONE: Key = ()
_MOST_NAMED = 5


def in_order(key: Key) -> list[tuple[int, float, str]]:
    """Sorts whole numbers by value, then text, then null."""
    return [
        (2, 0, "") if v is None else (0, float(v), v) if v.isdecimal() else (1, 0, v) for v in key
    ]


def spelled(key: Key) -> str:
    """For a message."""
    return ", ".join(json.dumps(value, ensure_ascii=False) for value in key)


def typed(key: Key) -> str:
    """As one types it after `--group`."""
    return ",".join("null" if value is None else value for value in key)


def named(keys: Sequence[Key]) -> str:
    """The first few, for a message."""
    rest = f" and {len(keys) - _MOST_NAMED:,} more" if len(keys) > _MOST_NAMED else ""
    return "; ".join(map(spelled, keys[:_MOST_NAMED])) + rest
