"""An output's history for people to read: as a table of text, and as one page of trends."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby, takewhile
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from pca_tasks.errors import listing, quote
from pca_tasks.report.wording import fixed, number, percent
from pca_tasks.store.history import Row

_MOST_GROUPS = 200


class _Column(NamedTuple):
    title: str
    spell: Callable[[Any], str]
    meaning: str = ""  # of its chart, if it has one


def _as_of(text: str) -> str:
    """Leaves out what adds nothing: midnight, no seconds, and UTC."""
    day, time, zone = text[:10], text[11:19].removesuffix(":00"), text[-6:]
    parts = (day, time if time != "00:00" else "", zone if zone != "+00:00" else "")
    return " ".join(filter(None, parts))


_COLUMNS = {
    "verdict": _Column("Verdict", str),
    "groups_drifted": _Column("Groups drifted", number, "Groups whose verdict was drifted."),
    "t2_alarm_rate": _Column("T2 alarms", percent, "Rows that lie far out along the components."),
    "spe_alarm_rate": _Column("SPE alarms", percent, "Rows that the components do not describe."),
    "episodes": _Column("Episodes", number, "Stretches of alarms in a row."),
    "congruence": _Column(
        "Congruence", fixed, "Of the component that changed most since the run before. 1 is none."
    ),
    "explained_variance": _Column("Variance", percent, "The share that the components explain."),
    "n_components": _Column("Components", number, "The number kept."),
    "groups": _Column("Groups", number, "The number of groups."),
    "rows": _Column("Rows", number, "The number used."),
    "worst_features": _Column("Worst features", lambda names: listing(names, 3)),
    "run": _Column("Run", str),
}
# The table of groups has its own names for some.
_COLUMNS |= {
    "explained_variance_ratio": _COLUMNS["explained_variance"],
    "n_episodes": _COLUMNS["episodes"],
    "features": _COLUMNS["worst_features"],
    "skipped": _Column("Skipped", str),
}


def table(rows: Sequence[Row]) -> tuple[list[str], list[list[str]]]:
    """The headers and cells of `history_rows`, without the columns that are empty throughout."""
    naming = list(dict.fromkeys(key for row in rows for key in _group_keys(row)))
    filled = {key for row in rows for key in row if row[key] not in (None, [])}
    rest = [key for key in _COLUMNS if key in filled and key not in ("run", *naming)] + ["run"]
    cells = [
        [
            _as_of(row["as_of"]),
            *(_plain(row.get(key)) for key in naming),
            *(_cell(row, key) for key in rest),
        ]
        for row in rows
    ]
    return ["As of", *map(_plain, naming), *(_COLUMNS[key].title for key in rest)], cells


def _group_keys(row: Row) -> list[str]:
    """The columns that name a group stand between its run and its number of rows."""
    return list(takewhile("rows".__ne__, row))[2:]


def _cell(row: Row, key: str) -> str:
    if (value := row.get(key)) is None:
        return ""
    text = _COLUMNS[key].spell(value)
    mark = {"verdict": "gated", "run": "pruned"}.get(key)
    return f"{text} ({mark})" if mark and row.get(mark) is True else text


def _plain(value: object) -> str:
    if value is None:
        return "(null)"
    return quote(str(value))[1:-1]


class _Point(NamedTuple):
    x: float  # percentages of the chart, from its top left
    y: float
    label: str
    verdict: str


@dataclass(frozen=True)
class _Chart:
    column: _Column
    ticks: list[str]  # at the top and the bottom
    lines: list[list[_Point]]  # broken where a run lacks the figure
    expected: float | None  # the height of the rate that healthy rows give


def _chart(rows: Sequence[Row], key: str) -> _Chart:
    column, times = _COLUMNS[key], [datetime.fromisoformat(row["as_of"]) for row in rows]
    expected = rows[-1].get("expected_alarm_rate") if key.endswith("alarm_rate") else None
    is_share = key in ("congruence", "explained_variance")
    top = 1 if is_share else max(2 * (expected or 0), *(row[key] or 0 for row in rows)) or 1

    def point(row: Row, time: datetime) -> _Point | None:
        if row[key] is None:
            return None
        x = (time - times[0]) / (times[-1] - times[0]) if len(rows) > 1 else 0.5
        label = f"{_as_of(row['as_of'])}: {column.spell(row[key])}"
        y = 1 - row[key] / top
        return _Point(round(100 * x, 2), round(100 * y, 2), label, row.get("verdict") or "")

    stretches = groupby(map(point, rows, times), key=bool)
    lines = [list(filter(None, points)) for is_drawn, points in stretches if is_drawn]
    ticks = [column.spell(top), column.spell(0)]
    return _Chart(column, ticks, lines, 100 * (1 - expected / top) if expected else None)


def _grid(group_rows: Sequence[Row]) -> dict[str, Any]:
    """Each group's row for each date, with those that drifted most often first."""
    groups: dict[tuple[str, ...], dict[str, Row]] = {}
    for row in group_rows:
        name = tuple(_plain(row[key]) for key in _group_keys(row))
        groups.setdefault(name, {})[_as_of(row["as_of"])] = row
    ranked = sorted(
        groups.items(),
        key=lambda group: -sum(row.get("verdict") == "drifted" for row in group[1].values()),
    )
    dates = list(dict.fromkeys(_as_of(row["as_of"]) for row in group_rows))
    return {"dates": dates, "groups": ranked[:_MOST_GROUPS], "n_groups": len(groups)}


def render_history(title: str, rows: Sequence[Row], group_rows: Sequence[Row] = ()) -> bytes:
    """One page, which needs no script, no other file and no network."""
    drawn = [key for key, column in _COLUMNS.items() if column.meaning]
    charts = [_chart(rows, key) for key in drawn if any(row.get(key) is not None for row in rows)]
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    headers, cells = table(rows)
    page = templates.get_template("history.html").render(
        title=title,
        dates=[_as_of(row["as_of"]) for row in rows],
        verdicts=[row.get("verdict") for row in rows],
        charts=charts,
        grid=_grid(group_rows),
        headers=headers,
        cells=cells,
    )
    return page.encode()
