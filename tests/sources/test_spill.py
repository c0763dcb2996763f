import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pca_tasks.compute.rows import Rows
from tests.sources.reading import plan, write

LENGTHS = [5, 1, 9, 3, 7, 2]
TASKS = st.lists(st.sets(st.integers(0, len(LENGTHS) - 1), min_size=1).map(sorted), max_size=5)


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    folder = tmp_path_factory.mktemp("small")
    for at, n_rows in enumerate(LENGTHS):
        columns = {"id": [f"{at}-{row}" for row in range(n_rows)], "x": np.arange(n_rows) + at / 8}
        write(folder / f"{at}.parquet", columns)
    return plan(folder, filters=[("x", ">=", 1)])  # which leaves one file with no rows


def seen(dataset, task):
    rows = Rows([dataset.parts[at] for at in task])
    found = [
        (block.ids[row], block.chance[row], block.values[row, 0], name, block.locate(row))
        for block in rows.blocks(carry=True)
        for row, name in enumerate(block.carried[0].to_pylist())
    ]
    return found, rows.lengths


@given(tasks=TASKS)
def test_spilled_rows_are_the_same_however_tasks_share_the_files(dataset, tasks):
    with dataset.spilling() as spilling:
        for task in tasks:
            assert seen(spilling, task) == seen(dataset, task)
            assert all(at in spilling.parts[at].spill for at in task)
