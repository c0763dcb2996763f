import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pca_tasks.store.tables import table_writer


@pytest.mark.parametrize("n_tables", [1, 100])
def test_row_groups_are_sized_by_their_bytes(tmp_path, n_tables):
    table = pa.table({"text": ["x" * 5000] * (14_000 // n_tables)})
    with table_writer(str(tmp_path / "t.parquet"), table.schema) as write:
        for _ in range(n_tables):
            write(table)
    metadata = pq.read_metadata(tmp_path / "t.parquet")
    heights = [metadata.row_group(at).num_rows for at in range(metadata.num_row_groups)]
    assert sum(heights) == 14_000
    assert 8 << 20 < 5000 * max(heights) < 32 << 20
