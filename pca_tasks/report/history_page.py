"""An output's history as one page of trends."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from typing import Any, NamedTuple

from pca_tasks.report.history import COLUMNS, Column, group_columns, key_text, short_time, table
from pca_tasks.report.page import templates
from pca_tasks.store.history import Row

_MOST_GROUPS = 200


class _Point(NamedTuple):
    x: float  # percentages of the chart, from its top left
    y: float
    label: str
    verdict: str


@dataclass(frozen=True)
class _Chart:
    column: Column
    ticks: list[str]  # at the top and the bottom
    lines: list[list[_Point]]  # broken where a run lacks the figure
    expected: float | None  # the height of the rate that healthy rows give


def _chart(rows: Sequence[Row], key: str) -> _Chart:
    column, times = COLUMNS[key], [datetime.fromisoformat(row["as_of"]) for row in rows]
    expected = rows[-1].get("expected_alarm_rate") if key.endswith("alarm_rate") else None
    is_share = key in ("congruence", "explained_variance")
    top = 1 if is_share else max(2 * (expected or 0), *(row[key] or 0 for row in rows)) or 1

    def point(row: Row, time: datetime) -> _Point | None:
        if row[key] is None:
            return None
        x = (time - times[0]) / (times[-1] - times[0]) if len(rows) > 1 else 0.5
        label = f"{short_time(row['as_of'])}: {column.spell(row[key])}"
        y = 1 - row[key] / top
        return _Point(round(100 * x, 2), round(100 * y, 2), label, row.get("verdict") or "")

    stretches = groupby(map(point, rows, times, strict=True), key=bool)
    lines = [list(filter(None, points)) for is_drawn, points in stretches if is_drawn]
    ticks = [column.spell(top), column.spell(0)]
    return _Chart(column, ticks, lines, 100 * (1 - expected / top) if expected else None)


def _grid(group_rows: Sequence[Row]) -> dict[str, Any]:
    """Each group's row for each date, with those that drifted most often first."""
    groups: dict[tuple[str, ...], dict[str, Row]] = {}
    for row in group_rows:
        name = tuple(key_text(row[key]) for key in group_columns(row))
        groups.setdefault(name, {})[short_time(row["as_of"])] = row
    ranked = sorted(
        groups.items(),
        key=lambda group: -sum(row.get("verdict") == "drifted" for row in group[1].values()),
    )
    dates = list(dict.fromkeys(short_time(row["as_of"]) for row in group_rows))
    return {"dates": dates, "groups": ranked[:_MOST_GROUPS], "n_groups": len(groups)}


def render_history(title: str, rows: Sequence[Row], group_rows: Sequence[Row] = ()) -> bytes:
    """One page, which needs no script, no other file and no network."""
    drawn = [key for key, column in COLUMNS.items() if column.meaning]
    charts = [_chart(rows, key) for key in drawn if any(row.get(key) is not None for row in rows)]
    headers, cells = table(rows)
    page = templates.get_template("history.html").render(
        title=title,
        dates=[short_time(row["as_of"]) for row in rows],
        verdicts=[row.get("verdict") for row in rows],
        charts=charts,
        grid=_grid(group_rows),
        headers=headers,
        cells=cells,
    )
    return page.encode()
