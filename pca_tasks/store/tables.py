"""Writing Parquet."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from pca_tasks.core.arrays import Floats
from pca_tasks.sources.arrow import from_numpy, from_strings
from pca_tasks.sources.names import distinct
from pca_tasks.storage.locations import filesystem, is_url, storage_errors

Columns = Mapping[str, NDArray[Any] | Sequence[str | None]]
_ROW_GROUP_BYTES = 16 << 20


def write_table(location: str, columns: Columns) -> None:
    """Numbers, with NaN written as null, and text."""
    table = pa.Table.from_arrays(list(map(_array, columns.values())), list(columns))
    with _parquet_writer(location, table.schema) as writer:
        writer.write_table(table)


def _array(values: NDArray[Any] | Sequence[str | None]) -> pa.Array:
    if not isinstance(values, np.ndarray):
        return from_strings(values)
    holes = np.isnan(values)
    return from_numpy(values, ~holes if holes.any() else None)


@contextmanager
def _parquet_writer(location: str, schema: pa.Schema) -> Iterator[pq.ParquetWriter]:
    # Floats neither repeat nor compress, and trying costs more than writing them.
    plain = [field.name for field in schema if not pa.types.is_floating(field.type)]
    numbers = {field.name for field in schema if pa.types.is_integer(field.type)}
    with storage_errors("write", location), ExitStack() as stack:
        if is_url(location):
            fs, path = filesystem(location)
            sink = stack.enter_context(fs.open(path, "wb"))
        else:
            sink = stack.enter_context(pa.OSFile(location, "wb"))
        yield stack.enter_context(
            pq.ParquetWriter(
                sink,
                schema,
                use_dictionary=[name for name in plain if name not in numbers],
                write_statistics=plain,
                compression=dict.fromkeys(plain, "snappy") or "none",
            )
        )


@contextmanager
def table_writer(location: str, schema: pa.Schema) -> Iterator[Callable[[pa.Table], None]]:
    """Gather small tables into row groups. Writing a file again replaces it whole."""
    pending: list[pa.Table] = []
    size = 0

    def flush() -> None:
        nonlocal size
        if pending:
            writer.write_table(pa.concat_tables(pending))
        pending.clear()
        size = 0

    def write(table: pa.Table) -> None:
        nonlocal size
        pending.append(table)
        if (size := size + 8 * table.num_rows * table.num_columns) >= _ROW_GROUP_BYTES:
            flush()

    with _parquet_writer(location, schema) as writer:
        yield write
        flush()


def labelled(features: Sequence[str], names: Sequence[str], matrix: Floats) -> Columns:
    """A matrix with one row per feature. The labels give way if a column is called `feature`."""
    (label,) = distinct(["feature"], taken=names)
    return {label: features, **dict(zip(names, matrix.T, strict=True))}
