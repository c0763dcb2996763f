"""Seeded tables, written once and a row group at a time."""

import gzip
import hashlib
import shutil
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import scipy.fft
from numpy.typing import NDArray

from benchmarks.workloads import Table, column_names

_RANK = 12
_NOTES = ("fine", "late, but complete", 'marked "urgent", twice', "see 3, 4 and 5")


def make(table: Table, data: Path) -> list[Path]:
    """The table's files, which are written unless an earlier call finished them."""
    digest = hashlib.sha256(repr(table).encode()).hexdigest()[:8]
    folder = data / f"{table.name}-{table.rows}-{digest}"
    if not folder.exists():
        print(f"Writing {folder}", file=sys.stderr)
        partial = folder.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(lambda number: _write(table, number, partial), range(table.files)))
        partial.rename(folder)
    return sorted(folder.iterdir())


def numbers(table: Table, start: int, stop: int) -> NDArray[np.float64]:
    """These rows of the table, transposed so that each column is contiguous."""
    p, n = table.columns, stop - start
    shared, rng = np.random.default_rng(0), np.random.default_rng([1, start])
    values: NDArray[np.float64] = rng.standard_normal((p, n))
    if table.harmonic:
        # The cosine transform is an orthogonal rotation that needs no p x p matrix.
        values *= np.sqrt(p / shared.permutation(np.arange(1, p + 1)))[:, None]
        values = scipy.fft.dct(values, axis=0, norm="ortho", overwrite_x=True)
    else:
        mixing = shared.standard_normal((p, _RANK)) * np.geomspace(1, 0.3, _RANK)
        values += mixing @ rng.standard_normal((_RANK, n))
    values *= 10 ** shared.uniform(-1, 2, (p, 1))
    values += shared.uniform(-200, 200, (p, 1))
    return values


def _write(table: Table, number: int, folder: Path) -> None:
    path = folder / f"part-{number:05}.{table.suffix}"
    groups = _row_groups(table, number)
    first = next(groups)
    if table.suffix == "parquet":
        with pq.ParquetWriter(path, first.schema, compression=table.compression) as writer:
            for group in chain([first], groups):
                writer.write_table(group, table.row_group)
        return
    with gzip.open(path, "wb", 1) if table.suffix == "csv.gz" else path.open("wb") as file:
        # Arrow would quote the names, and a file without quotes is the plain case.
        file.write(",".join(first.column_names).encode() + b"\n")
        for group in chain([first], groups):
            pyarrow.csv.write_csv(group, file, pyarrow.csv.WriteOptions(include_header=False))


def _row_groups(table: Table, number: int) -> Iterator[pa.Table]:
    first, end = (table.rows * i // table.files for i in (number, number + 1))
    for start in range(first, end, table.row_group):
        yield _rows(table, start, min(start + table.row_group, end))


def _rows(table: Table, start: int, stop: int) -> pa.Table:
    values, ids = numbers(table, start, stop).astype(table.dtype), np.arange(start, stop)
    if table.suffix != "parquet":
        values = values.round(4)
    columns = {"id": [f"user-{i:010}" for i in ids.tolist()] if table.string_ids else ids}
    rng = np.random.default_rng([2, start])
    if table.quoted_text:
        columns["note"] = pa.array(_NOTES).take(rng.integers(len(_NOTES), size=len(ids)))
    if table.groups:
        columns["unit"] = rng.integers(table.groups, size=len(ids))
    if table.embedding:
        offsets = np.arange(len(ids) + 1, dtype=np.int32) * table.columns
        columns["embedding"] = pa.ListArray.from_arrays(offsets, values.T.ravel())
        return pa.table(columns)
    for name, column in zip(column_names(table.columns), values, strict=True):
        holes = rng.random(len(ids)) < table.missing if table.missing else None
        columns[name] = pa.array(column, mask=holes)
    return pa.table(columns)
