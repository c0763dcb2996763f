"""An output's history as a table of text."""

from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import Any, NamedTuple

from pca_tasks.errors import listing, quote
from pca_tasks.report.wording import fixed, number, percent
from pca_tasks.store.history import Row


class Column(NamedTuple):
    title: str
    spell: Callable[[Any], str]
    meaning: str = ""  # of its chart, if it has one


def short_time(text: str) -> str:
    """Leaves out what adds nothing: midnight, no seconds, and UTC."""
    day, time, zone = text[:10], text[11:19].removesuffix(":00"), text[-6:]
    parts = (day, time if time != "00:00" else "", zone if zone != "+00:00" else "")
    return " ".join(filter(None, parts))


COLUMNS = {
    "verdict": Column("Verdict", str),
    "groups_drifted": Column("Groups drifted", number, "Groups whose verdict was drifted."),
    "t2_alarm_rate": Column("T2 alarms", percent, "Rows that lie far out along the components."),
    "spe_alarm_rate": Column("SPE alarms", percent, "Rows that the components do not describe."),
    "episodes": Column("Episodes", number, "Stretches of alarms in a row."),
    "congruence": Column(
        "Congruence", fixed, "Of the component that changed most since the run before. 1 is none."
    ),
    "explained_variance": Column("Variance", percent, "The share that the components explain."),
    "n_components": Column("Components", number, "The number kept."),
    "groups": Column("Groups", number, "The number of groups."),
    "rows": Column("Rows", number, "The number used."),
    "worst_features": Column("Worst features", lambda names: listing(names, 3)),
    "run": Column("Run", str),
}
# The table of groups has its own names for some.
COLUMNS |= {
    "explained_variance_ratio": COLUMNS["explained_variance"],
    "n_episodes": COLUMNS["episodes"],
    "features": COLUMNS["worst_features"],
    "skipped": Column("Skipped", str),
}


def table(rows: Sequence[Row]) -> tuple[list[str], list[list[str]]]:
    """The headers and cells of `history_rows`, without the columns that are empty throughout."""
    naming = list(dict.fromkeys(key for row in rows for key in group_columns(row)))
    filled = {key for row in rows for key in row if row[key] not in (None, [])}
    rest = [key for key in COLUMNS if key in filled and key not in ("run", *naming)] + ["run"]
    cells = [
        [
            short_time(row["as_of"]),
            *(key_text(row.get(key)) for key in naming),
            *(_cell(row, key) for key in rest),
        ]
        for row in rows
    ]
    return ["As of", *map(key_text, naming), *(COLUMNS[key].title for key in rest)], cells


def group_columns(row: Row) -> list[str]:
    """The columns that name a group stand between its run and its number of rows."""
    return list(takewhile("rows".__ne__, row))[2:]


def _cell(row: Row, key: str) -> str:
    if (value := row.get(key)) is None:
        return ""
    text = COLUMNS[key].spell(value)
    mark = {"verdict": "gated", "run": "pruned"}.get(key)
    return f"{text} ({mark})" if mark and row.get(mark) is True else text


def key_text(value: object) -> str:
    if value is None:
        return "(null)"
    return quote(str(value))[1:-1]
