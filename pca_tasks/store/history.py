"""An output's runs over time."""

import os
from typing import Any

lazy import pandas as pd

from pca_tasks.errors import InputError
from pca_tasks.sources.formats.frames import Frame
from pca_tasks.sources.names import distinct
from pca_tasks.storage.locations import OUTPUT_MARKER, AbsentError, absolute
from pca_tasks.store.index import Record
from pca_tasks.store.output import Output
from pca_tasks.store.run import read_table

Row = dict[str, Any]


def history(output: str | os.PathLike[str], *, groups: bool = False) -> Frame:
    """A pandas frame with a row for each `as_of`, oldest first, pruned and gated runs included.

    With `groups`, each `as_of` has a row for each group.
    """
    rows = history_rows(output, groups=groups)
    frame = pd.DataFrame(rows, columns=None if rows else ["as_of", "run"])
    return frame.assign(as_of=pd.to_datetime(frame["as_of"], utc=True, format="ISO8601"))


def history_rows(
    output: str | os.PathLike[str], *, groups: bool = False, last: int | None = None
) -> list[Row]:
    """The same as plain values, with `as_of` in ISO form. `last` keeps only so many dates."""
    folder = Output(absolute(os.fspath(output)))
    run_ids = folder.index.run_ids()
    if not run_ids and not folder.store.exists(f"{folder.location}/{OUTPUT_MARKER}"):
        raise InputError(f"{folder.location} is not an output folder.")
    in_order = sorted(folder.index.records(run_ids), key=lambda run: (run.as_of, run.started))
    records = list({record.as_of: record for record in in_order}.values())[-last if last else 0 :]
    if groups:
        if records and not any(record.has_groups for record in records):
            raise InputError(f"No run of {folder.location} has groups: see input.group_by.")
        tables = folder.store.each(lambda record: _group_rows(folder, record), records)
        return [row for table in tables for row in table]
    kept = set(run_ids)
    rows = [
        _label(record) | record.trends | {"gated": record.gated, "pruned": record.run not in kept}
        for record in records
    ]
    # A job's settings may change over time, and each row should still have every key.
    blank = dict.fromkeys(key for row in reversed(rows) for key in row)
    return [blank | row for row in rows]


def _label(record: Record) -> Row:
    return {"as_of": record.as_of.isoformat(), "run": record.run}


def _group_rows(output: Output, record: Record) -> list[Row]:
    if not record.has_groups:
        return []
    copy, own = output.index.groups_of(record)
    try:
        table = read_table(copy)
    except AbsentError:
        table = read_table(own)
    label = _label(record)
    table = table.rename_columns(distinct(table.column_names, taken=list(label)))
    return [label | row for row in table.to_pylist()]
