"""`fit_model` and `Model.transform` against scikit-learn, on pandas frames in memory."""

import time
import timeit
from collections.abc import Callable
from statistics import median

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

import pca_tasks
from benchmarks import results
from benchmarks.generate import numbers
from benchmarks.workloads import Table, column_names

_K = 10
_SHAPES = ((100_000, 20), (100_000, 100), (100_000, 500), (1_000_000, 20), (1_000_000, 100))
_CALLS = 200  # per timing of one row
_PAUSE_SECONDS = 0.2  # BLAS threads spin for a while after a call, and would slow the next
_COLUMNS = {
    "name": ("Call", ""),
    "ours_ms": ("pca-tasks, ms", ",.3f"),
    "sklearn_ms": ("scikit-learn, ms", ",.3f"),
    "ratio": ("Time / ours", ".2f"),
}


def main() -> None:
    options = results.parser(__doc__).parse_args()
    tables = [Table("frame", *shape).scaled(options.scale) for shape in _SHAPES]
    fits, transforms = zip(*(_compare(table, options.repeats) for table in tables), strict=True)
    rows = [*fits, *{row["name"]: row for row in transforms}.values()]
    results.print_table(f"In memory, k = {_K}", rows, _COLUMNS)
    results.finish(rows, results.save(rows, "memory", options))


def _compare(table: Table, repeats: int) -> tuple[results.Row, results.Row]:
    frame = pd.DataFrame(numbers(table, 0, table.rows).T, columns=column_names(table.columns))

    def peer() -> Pipeline:
        return make_pipeline(StandardScaler(), PCA(_K)).fit(frame)

    # These first calls also pay for the imports.
    model, pipeline, row = pca_tasks.fit_model(frame, k=_K), peer(), frame.head(1)
    fit = _race(lambda: pca_tasks.fit_model(frame, k=_K), peer, repeats, 1, _PAUSE_SECONDS)
    first = model.transform(frame)["PC1"].var(ddof=1)
    expected = pipeline[-1].explained_variance_[0] * (table.rows - 1) / table.rows
    if not np.isclose(first, expected, rtol=1e-6, atol=0):
        fit["problem"] = f"The first eigenvalue is {first:.10g}, not {expected:.10g}."
    transform = _race(
        lambda: model.transform(row), lambda: pipeline.transform(row), repeats, _CALLS, 0
    )
    return (
        {"name": f"Fit {table.rows:,} x {table.columns}"} | fit,
        {"name": f"Transform 1 x {table.columns}"} | transform,
    )


def _race(
    ours: Callable[[], object], theirs: Callable[[], object], repeats: int, calls: int, pause: float
) -> results.Row:
    turns = [[_seconds(call, calls, pause) for call in (ours, theirs)] for _ in range(repeats)]
    ours_ms, sklearn_ms = (1000 * median(times) / calls for times in zip(*turns, strict=True))
    return {"ours_ms": ours_ms, "sklearn_ms": sklearn_ms, "ratio": sklearn_ms / ours_ms}


def _seconds(call: Callable[[], object], calls: int, pause: float) -> float:
    time.sleep(pause)
    return timeit.timeit(call, number=calls)


if __name__ == "__main__":
    main()
