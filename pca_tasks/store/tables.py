"""Writing Parquet."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from pca_tasks.core.arrays import Floats
from pca_tasks.sources.arrow import bytes_of, from_numpy, from_strings
from pca_tasks.sources.names import distinct
from pca_tasks.storage.locations import storage_errors
from pca_tasks.storage.stores import store_of

type Values = NDArray[Any] | Sequence[str | None] | pa.Array | pa.ChunkedArray
Columns = Mapping[str, Values]
_ROW_GROUP_BYTES = 16 << 20


def write_table(location: str, columns: Columns) -> None:
    """Numbers, with NaN written as null, text, and Arrow arrays as they are."""
    table = pa.Table.from_arrays(list(map(to_array, columns.values())), list(columns))
    with _parquet_writer(location, table.schema) as writer:
        writer.write_table(table)


def to_array(values: Values) -> pa.Array | pa.ChunkedArray:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if not isinstance(values, np.ndarray):
        return from_strings(values)
    holes = np.isnan(values)
    return from_numpy(values, ~holes if holes.any() else None)


@contextmanager
def _parquet_writer(location: str, schema: pa.Schema) -> Iterator[pq.ParquetWriter]:
    # Floats neither repeat nor compress, and trying costs more than writing them.
    plain = [field.name for field in schema if not pa.types.is_floating(field.type)]
    numbers = {field.name for field in schema if pa.types.is_integer(field.type)}
    with (
        storage_errors("write", location),
        store_of(location).create(location) as sink,
        pq.ParquetWriter(
            sink,
            schema,
            use_dictionary=[name for name in plain if name not in numbers],
            write_statistics=plain,
            compression=dict.fromkeys(plain, "snappy") or "none",
        ) as writer,
    ):
        yield writer


@contextmanager
def table_writer(location: str, schema: pa.Schema) -> Iterator[Callable[[pa.Table], None]]:
    """Gather small tables into row groups. Writing a file again replaces it whole."""
    pending: list[pa.Table] = []
    size = 0

    def flush() -> None:
        nonlocal size
        if pending:
            table = pa.concat_tables(pending)
            # One table of long texts may be worth many row groups.
            n_groups = max(size // _ROW_GROUP_BYTES, 1)
            writer.write_table(table, row_group_size=max(-(-table.num_rows // n_groups), 1))
        pending.clear()
        size = 0

    def write(table: pa.Table) -> None:
        nonlocal size
        pending.append(table)
        if (size := size + sum(map(bytes_of, table.columns))) >= _ROW_GROUP_BYTES:
            flush()

    with _parquet_writer(location, schema) as writer:
        yield write
        flush()


def labelled(features: Sequence[str], names: Sequence[str], matrix: Floats) -> Columns:
    """A matrix with one row per feature. The labels give way if a column is called `feature`."""
    (label,) = distinct(["feature"], taken=names)
    return {label: features, **dict(zip(names, matrix.T, strict=True))}
