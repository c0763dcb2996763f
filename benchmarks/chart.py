"""Time and memory on the three named workloads, as an SVG."""

from collections.abc import Sequence
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from benchmarks.contenders import LABELS
from benchmarks.results import Row
from benchmarks.workloads import NAMED

_MEASURES = {"seconds": ("Seconds", "{:.1f}"), "peak_mib": ("Peak memory, MiB", "{:,.0f}")}


def draw(results: Sequence[Row], path: Path) -> None:
    rows = [row for row in results if row["workload"] in NAMED and "problem" not in row]
    workloads = list(dict.fromkeys(row["workload"] for row in rows))
    contenders = list(dict.fromkeys(row["contender"] for row in rows))
    if not rows:
        return
    figure = Figure((2 + 2.8 * len(workloads), 1.8 + 0.5 * len(contenders)), layout="constrained")
    grid = figure.subplots(2, len(workloads), sharey=True, squeeze=False)
    for column, workload in zip(grid.T, workloads, strict=True):
        own = [row for row in rows if row["workload"] == workload]
        column[0].set_title(f"{workload}: {own[0]['rows']:,} x {own[0]['columns']:,}")
        positions = [contenders.index(row["contender"]) for row in own]
        colors = ["#0969da" if row["contender"] in ("ours", "flow") else "#afb8c1" for row in own]
        for axes, (key, (label, style)) in zip(column, _MEASURES.items(), strict=True):
            bars = axes.barh(positions, [row[key] for row in own], color=colors)
            axes.bar_label(bars, fmt=style, padding=3)
            axes.set(xlabel=label, xticks=[], xmargin=0.25)
            axes.spines[["top", "right", "bottom"]].set_visible(False)
    grid[0, 0].set_yticks(range(len(contenders)), [LABELS[name] for name in contenders])
    grid[0, 0].invert_yaxis()
    # Text stays text, and equal results give equal files.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "benchmarks"}):
        figure.savefig(path, metadata={"Date": None})
