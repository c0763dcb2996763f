"""A scored batch over time: its control charts and episodes."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pca_tasks.store.run import Run

_MOST_SHADED = 200  # episodes
_MOST_LISTED = 20


def timeline(run: Run) -> dict[str, Any] | None:
    if not run.has("control.parquet") or not len(control := run.table("control")):
        return None
    is_timed = "time" in control.column_names and control["time"].null_count < len(control)
    # A stretch with no time is drawn at its neighbour's, so that its peak is not lost.
    place = pc.fill_null_backward(pc.fill_null_forward(control["time" if is_timed else "row"]))
    return {
        "title": run.drift["time"] if is_timed else None,
        "isDated": pa.types.is_temporal(place.type),
        "zone": getattr(place.type, "tz", None),
        "places": _places(place),
        **control.select(["row", "n_rows", "t2", "spe", "t2_mean", "spe_mean"]).to_pydict(),
        "episodes": _episodes(run.table("episodes")) if run.has("episodes.parquet") else [],
    }


def _episodes(table: pa.Table) -> list[dict[str, Any]]:
    """The longest and the highest, in order, each with its number among all."""
    sizes = np.array([table[name].to_pylist() for name in ("n_rows", "peak_t2", "peak_spe")], float)
    turns = np.argsort(-sizes, kind="stable")[:, :_MOST_SHADED].ravel(order="F")
    worst = list(dict.fromkeys(turns.tolist()))[:_MOST_SHADED]
    episodes = []
    for at in sorted(worst):
        row = table.slice(at, 1)
        ends = {end: _places(row[end])[0] for end in ("start", "end")}
        rest = row.drop_columns(list(ends)).to_pylist()[0]
        episodes.append({"number": at + 1, "listed": at in worst[:_MOST_LISTED], **ends, **rest})
    return episodes


def _places(column: pa.ChunkedArray) -> list[Any]:
    """Numbers as they are, and times as text that both people and Plotly read."""
    if pa.types.is_timestamp(column.type):  # Plotly has no zones, and Python no nanoseconds
        column = pc.local_timestamp(column).cast(pa.timestamp("us"), safe=False)
    cells: list[Any] = column.to_pylist()
    return [cell and str(cell) for cell in cells] if pa.types.is_temporal(column.type) else cells
