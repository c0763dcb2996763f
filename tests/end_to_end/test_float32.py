"""Float32 cells stay narrow on their way to the arithmetic, which must still be in float64."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import pca_tasks
from tests.support import low_rank


@pytest.mark.parametrize(
    ("n_rows", "settings"),
    [
        (9000, {}),
        (9000, {"missing.method": "pairwise", "input.weights": "x0"}),
        (900, {"missing.method": "mean", "project.diagnostics": True, "report.enabled": False}),
        (900, {"missing.method": "em", "input.supplementary": ["x1"]}),
        (900, {"transform.columns": {"x2": "log"}, "input.filters": [["x3", ">", 1000.1]]}),
        (900, {"outliers.method": "trim", "standardize.write": True}),
        (900, {"decompose.solver": "krylov"}),
        (900, {"input.group_by": ["id"]}),
    ],
)
def test_float32_gives_what_the_same_numbers_give_as_float64(tmp_path, n_rows, settings):
    cells = low_rank(n_rows, 6).to_numpy()
    cells = (cells - cells.mean(axis=0)) / cells.std(axis=0) + 1000
    cells[::50, 4] = np.nan
    frame = pd.DataFrame(cells.astype("float32")).add_prefix("x")
    scores = []
    for dtype in ("float32", "float64"):
        path = tmp_path / f"{dtype}.parquet"
        frame.astype(dtype).assign(id=np.arange(n_rows) % 2).to_parquet(path)
        overrides = {"input.keep": ["id"], **settings}
        run = pca_tasks.fit(path, k=3, output=tmp_path / dtype, overrides=overrides)
        scores.append(pd.read_parquet(f"{run.location}/scores"))
    # One step in float32 would leave 1e-4 at this offset.
    assert_frame_equal(*scores, rtol=0, atol=1e-9)
