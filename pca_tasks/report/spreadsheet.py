"""A run's tables as CSV files for a spreadsheet."""

import codecs
import json
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as csv
import pyarrow.parquet as pq
from pyarrow import types

from pca_tasks.errors import ConfigError, listing
from pca_tasks.sources.arrow import from_numpy, from_strings
from pca_tasks.sources.formats.typed import decoded
from pca_tasks.sources.names import distinct
from pca_tasks.storage.documents import read_document, to_json
from pca_tasks.storage.locations import (
    EXPORT_LEDGER,
    absolute,
    replacing,
    storage_errors,
)
from pca_tasks.storage.stores import store_of
from pca_tasks.store.group_run import GroupRun
from pca_tasks.store.run import Run, open_table

_BATCH_BYTES = 8 << 20
_MOST_BATCH_ROWS = 1 << 14  # in case the first rows are much shorter than the rest
_PROBED_ROWS = 16
_DRIFT_MEASURES = (
    *("severity", "mean_shift", "spread_ratio", "correlation_change"),
    *("missing_share", "wild_share", "alarm_share"),
)

Batches = Iterator[pa.RecordBatch]


def export_csv(run: Run, folder: str) -> list[str]:
    """Write one file for each table, in place of any earlier export, and return their paths."""
    location = absolute(folder)
    if store_of(location).is_remote:
        raise ConfigError(f"Cannot export to {folder}: give a local folder.")
    target, tables = Path(location), _tables(run)
    with storage_errors("write to", location):
        target.mkdir(parents=True, exist_ok=True)
        ledger = str(target / EXPORT_LEDGER)
        recorded = read_document(ledger) if Path(ledger).exists() else {}
        present = {path.name: _stamp(path) for path in target.glob("*.[cC][sS][vV]")}
        ours = {name: stamp for name, stamp in present.items() if recorded.get(name) == stamp}
        # Many file systems ignore case.
        if others := [name for name in present if name not in ours and name.lower() in tables]:
            raise ConfigError(
                f"{location} holds {listing(sorted(others))}, which no export wrote or which "
                "changed since. Move them, or export to another folder."
            )
        for name, batches in tables.items():
            _write(target / name, batches)
            ours[name] = _stamp(target / name)
            store_of(ledger).write(ledger, to_json(ours))
        for name in ours.keys() - tables.keys():
            (target / name).unlink()  # it would pass for a table of this run
    return [str(target / name) for name in tables]


def _stamp(path: Path) -> list[int]:
    status = path.lstat()
    return [status.st_size, status.st_mtime_ns]


def _tables(run: Run) -> dict[str, Batches]:
    """Each file's rows, which are read only as they are written."""
    names = [
        file.removesuffix(".parquet") for file in run.facts.artifacts if file.endswith(".parquet")
    ]
    tables = {name: _table(run, name) for name in names if name != "points"}
    if run.has("selection.json"):
        tables["selection"] = _selection(run)
    if run.has("drift.json"):
        tables["drift"] = _drift(run)
    tables |= {name: _rows(run, name) for name in ("scores", "standardized") if run.has(name)}
    return {f"{name}.csv": batches for name, batches in tables.items()}


def _table(run: Run, name: str) -> Batches:
    if isinstance(run, GroupRun):
        yield from _batches(run.table(name))
    else:
        yield from _read([f"{run.location}/{name}.parquet"])


def _rows(run: Run, folder: str) -> Batches:
    for batch in _read(run.parts(folder)):
        if isinstance(run, GroupRun):
            yield from _batches(run.own_rows(folder, pa.table(batch)))
        else:
            yield batch


def _batches(table: pa.Table) -> list[pa.RecordBatch]:
    return [_header(table.schema), *table.to_batches()]


def _header(schema: pa.Schema) -> pa.RecordBatch:
    """A table with no rows still has one."""
    return pa.RecordBatch.from_arrays([pa.nulls(0, kind) for kind in schema.types], schema.names)


def _read(locations: list[str]) -> Batches:
    for location in locations:
        with open_table(location) as parquet:
            yield _header(parquet.schema_arrow)
            for group in range(parquet.num_row_groups):
                n_rows = min(_BATCH_BYTES // _row_bytes(parquet, group) + 1, _MOST_BATCH_ROWS)
                yield from parquet.iter_batches(n_rows, [group], use_threads=False)


def _row_bytes(parquet: pq.ParquetFile, group: int) -> int:
    """The size of a decoded row. Parquet counts a repeated text once, so some rows are measured."""
    stored, schema = parquet.metadata.row_group(group), parquet.schema_arrow
    sizes = [8 * len(schema), stored.total_byte_size // max(stored.num_rows, 1)]
    if unsized := [field.name for field in schema if not types.is_primitive(field.type)]:
        for first in islice(parquet.iter_batches(_PROBED_ROWS, [group], unsized, False), 1):
            sizes.append(sum(decoded(column).nbytes for column in first.columns) // len(first))
    return int(max(sizes))


def _selection(run: Run) -> Batches:
    selections = run.selection["groups"] if run.facts.groups else [run.selection]
    rows = [(own, rule) for own in selections for rule in (*own["rules"], *own["skipped"])]
    columns = {
        "rule": from_strings([rule for _, rule in rows]),
        "n_components": _numbers([own["rules"].get(rule) for own, rule in rows]),
        "skipped": from_strings([own["skipped"].get(rule) for own, rule in rows]),
    }
    yield _keyed(run, [own.get("key") for own, _ in rows], columns)


def _drift(run: Run) -> Batches:
    entries = run.drift["features"]
    columns = {
        "feature": from_strings([entry["feature"] for entry in entries]),
        "signals": from_strings([", ".join(entry["signals"]) for entry in entries]),
        **{name: _numbers([entry.get(name) for entry in entries]) for name in _DRIFT_MEASURES},
    }
    yield _keyed(run, [entry.get("group") for entry in entries], columns)


def _keyed(run: Run, keys: list[Any], columns: dict[str, pa.Array]) -> pa.RecordBatch:
    """With each row's group in front, typed as in the run's other tables so that they join."""
    by = run.facts.groups.by if run.facts.groups else []
    front = []
    if by:
        overview = run.table("groups").columns[: len(by)]
        places = {key: at for at, key in enumerate(run.overview())}
        rows = from_numpy(np.array([places[tuple(key)] for key in keys], np.int64))
        front = [column.take(rows).combine_chunks() for column in overview]
    return pa.record_batch([*front, *columns.values()], [*distinct(by, columns), *columns])


def _numbers(values: list[float | None]) -> pa.Array:
    return _spelled(values).cast(pa.float64())


def _spelled(values: list[Any], spell: Callable[[Any], str] = str) -> pa.Array:
    return from_strings([None if value is None else spell(value) for value in values])


def _write(path: Path, batches: Batches) -> None:
    with replacing(path) as file:
        file.write(codecs.BOM_UTF8)  # or Excel guesses another encoding
        for at, batch in enumerate(batches):
            names = _inert(from_strings(batch.schema.names)).to_pylist()
            cells = pa.RecordBatch.from_arrays(list(map(_cells, batch.columns)), names)
            csv.write_csv(cells, file, csv.WriteOptions(include_header=at == 0))


def _cells(column: pa.Array) -> pa.Array:
    column = decoded(column)
    if types.is_nested(column.type):
        as_json = partial(json.dumps, ensure_ascii=False, default=str)
        return _spelled(column.to_pylist(), as_json)
    if types.is_primitive(column.type) or types.is_decimal(column.type):
        return column
    try:
        return _inert(column.cast(pa.string()))
    except pa.ArrowInvalid, pa.ArrowNotImplementedError:  # raw bytes
        return _inert(_spelled(column.to_pylist()))


def _inert(texts: pa.Array) -> pa.Array:
    """An apostrophe before whatever a spreadsheet would take for a formula."""
    return pc.replace_substring_regex(texts, r"^(\s*[=+\-@]|[\t\r])", r"'\1")
