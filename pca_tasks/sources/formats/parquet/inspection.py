"""Inspecting a Parquet file: its columns, and its row groups as pieces."""

import json
import re
import uuid
from collections.abc import Sequence
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pca_tasks.core.batching import pack
from pca_tasks.sources.arrow import from_numpy
from pca_tasks.sources.file import File
from pca_tasks.sources.formats.parquet.footer import ParquetFile, chunk_size, footer_of, unreadable
from pca_tasks.sources.formats.parquet.layout import ColumnLayout, first_leaves
from pca_tasks.sources.formats.parquet.row_groups import PIECE_BYTES, SHORT_ROWS, RowGroups
from pca_tasks.sources.formats.parquet.short_files import ShortFileJoin, is_short
from pca_tasks.sources.formats.stored_index import pandas_index, range_index
from pca_tasks.sources.formats.typed import PEEK_ROWS, describe, has_elements
from pca_tasks.sources.table import Column, Kind, Request, Table
from pca_tasks.sources.times import is_dated
from pca_tasks.storage.locations import storage_errors

_SUFFIX = re.compile(r"\.(parquet|parq|pq|pqt)(\.(gz|gzip|snappy|zst|zstd|lz4|br|brotli))?$")
_UNITS = {"milliseconds": "ms", "microseconds": "us", "nanoseconds": "ns"}


def is_parquet(file: File, named: bool = False) -> bool:
    """Judge by the suffix, or by the content if there is none or the user `named` the file."""
    name = file.name.lower()
    if _SUFFIX.search(name):
        return True
    # Hive and Athena write files with no suffix.
    if "." in name and not named:
        return False
    with file.open() as stream:
        return bool(stream.read(4) == b"PAR1")


class _Index(NamedTuple):
    """The names of the index that pandas stored."""

    columns: set[str]
    range: str | None


class ParquetInspector:
    """Inspects files, describing each distinct schema only once."""

    def __init__(self) -> None:
        self._reading = uuid.uuid4().int
        self._last: tuple[pa.Schema, _Index, ColumnLayout] | None = None
        self._layouts: dict[object, ColumnLayout] = {}

    def __call__(self, file: File) -> Table:
        source = ParquetFile(file, self._reading)
        with source.reader() as reader:
            footer, schema = reader.metadata, reader.schema_arrow
            stored = pandas_index(footer.metadata)
            index = range_index(stored, schema, footer.num_rows)
            names = _Index({n for n in stored if isinstance(n, str)}, index[0] if index else None)
            layout = self._layout(reader, schema, names)
        unbounded = () if source.is_tiny else layout.unbounded
        chunks = {at: chunk_size(footer, layout.leaves([at])) for at in unbounded}
        counts = [footer.row_group(group).num_rows for group in range(footer.num_row_groups)]
        if sum(counts) != footer.num_rows or min(counts, default=0) < 0:
            raise unreadable(file, "its footer contradicts itself")
        starts = list(accumulate(counts, initial=0))
        text = (chunk.per_row for at, chunk in chunks.items() if not layout.columns[at].width)
        row_bytes = layout.row_bytes + sum(text)
        filled = [group for group, count in enumerate(counts) if count]
        values, pieces = index[1] if index else range(starts[-1]), []
        for run in pack(filled, lambda group: counts[group] * row_bytes, PIECE_BYTES):
            start, rows = starts[run[0]], values[starts[run[0]] : starts[run[-1] + 1]]
            pieces.append(
                RowGroups(source, layout, run, start, rows, len(rows) * row_bytes, chunks)
            )
        joins = source.is_tiny and len(pieces) == 1 and is_short(layout, starts[-1])
        return Table(
            layout.columns,
            tuple(pieces),
            starts[-1],
            "Parquet",
            slow=file.is_remote or max(counts, default=0) < SHORT_ROWS,
            decoder_memory=0 if source.is_tiny else partial(_memory, pieces),
            bounds=partial(_bounds, source, layout),
            head=pieces[0].head if pieces else None,
            join=ShortFileJoin(layout) if joins else None,
            is_counted=True,
        )

    def _layout(self, reader: pq.ParquetReader, schema: pa.Schema, index: _Index) -> ColumnLayout:
        last = self._last
        if last and schema.equals(last[0]) and index == last[1]:
            return last[2]
        types, peeked = schema.types, []
        first_leaf = first_leaves(types)

        def peek(at: int) -> pa.Array:
            peeked.append(at)
            groups, leaves = range(reader.num_row_groups), range(*first_leaf[at : at + 2])
            for batch in reader.iter_batches(PEEK_ROWS, groups, leaves, False):
                if has_elements(batch.column(0)):
                    return batch.column(0)
            return pa.nulls(0, types[at])

        columns = tuple(
            describe(name, types[at], partial(peek, at), name in index.columns)
            for at, name in enumerate(schema.names)
        )
        if index.range is not None:
            columns += (Column(index.range.strip(), Kind.NUMBER, pa.int64(), is_index=True),)
        # One object for equal layouts, whichever thread saw them first.
        layout = self._layouts.setdefault((columns, first_leaf), ColumnLayout(columns, first_leaf))
        self._last = None if peeked else (schema, index, layout)
        return layout


def _memory(pieces: Sequence[RowGroups], request: Request) -> int:
    return max((piece.memory(request) for piece in pieces), default=0)


def _bounds(source: ParquetFile, layout: ColumnLayout, at: int) -> pa.Array | None:
    arrow_type = layout.columns[at].type
    # The statistics of floats ignore NaN, and those of text may be cut short.
    if not is_dated(arrow_type):
        return None
    with storage_errors("read", str(source.file)):
        footer = footer_of(source)
    groups = map(footer.row_group, range(footer.num_row_groups))
    known = [group.column(layout.first_leaf[at]).statistics for group in groups if group.num_rows]
    if not all(s is not None and s.has_min_max and s.null_count == 0 for s in known):
        return None
    # Python's dates end at 9999, so these stay in the counts that the file stores.
    ends = np.array([min(s.min_raw for s in known), max(s.max_raw for s in known)])
    if not pa.types.is_timestamp(arrow_type):
        return from_numpy(ends.astype(np.int32)).view(pa.date32())
    unit = json.loads(known[0].logical_type.to_json()).get("timeUnit")
    return from_numpy(ends).view(pa.timestamp(_UNITS[unit], arrow_type.tz)) if unit else None
