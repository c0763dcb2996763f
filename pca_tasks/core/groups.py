"""One value for each group of rows. Ungrouped rows are a single group, with an empty key."""

import json

Key = tuple[str | None, ...]  # the values of the key columns, as text
EVERYONE: Key = ()


def in_order(key: Key) -> list[tuple[int, float, str]]:
    """Sorts whole numbers by value, then text, then null."""
    return [
        (2, 0, "") if v is None else (0, float(v), v) if v.isdecimal() else (1, 0, v) for v in key
    ]


def spelled(key: Key) -> str:
    """For a message."""
    return ", ".join(json.dumps(value, ensure_ascii=False) for value in key)
