"""Whole jobs stay within the memory that `check` expects of them."""

import re
import subprocess
import sys

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from pca_tasks.errors import ConfigError
from tests.support import fit

# The kernel's other figure, ru_maxrss, starts from the parent's peak.
JOB = """
import contextlib, sys
from pca_tasks.cli import main

for command in (["check"], ["fit", "--no-prefect"]):
    with contextlib.suppress(SystemExit):
        main([*command, *sys.argv[1:]])
print(open("/proc/self/status").read())
"""


def noise(n_rows, n_columns, dtype="f8", holes=0):
    rng = np.random.default_rng(0)
    values = rng.standard_normal((n_columns, n_rows), dtype) + rng.standard_normal(n_rows, dtype)
    values[rng.integers(n_columns, size=holes), rng.integers(n_rows, size=holes)] = np.nan
    return {f"x{at}": column for at, column in enumerate(values)}


def texts(n_rows, length):
    return pc.utf8_lpad(pa.array(np.arange(n_rows)).cast(pa.string()), length, "x")


def amounts(n_rows, n_columns):
    columns = noise(n_rows, n_columns).items()
    return {name: [f"{1e4 * x:,.2f}" for x in values.tolist()] for name, values in columns}


def lists(n_rows, width):
    values = noise(n_rows * width, 1, "f4")["x0"]
    return {"e": pa.FixedSizeListArray.from_arrays(values, width)}


def mixed(n_rows, n_columns, n_groups):
    return noise(n_rows, n_columns) | {"unit": np.arange(n_rows) % n_groups}


SHAPES = {
    "float32": (lambda: noise(120_000, 200, "f4"), {}),
    # Either row group takes more than the limit leaves.
    "tight": (lambda: noise(240_000, 300, "f4"), {"compute.memory": "400MiB"}),
    "embeddings": (lambda: lists(40_000, 384), {}),
    "long text": (lambda: noise(50_000, 5) | {"id": texts(50_000, 5000)}, {}),
    "categories": (lambda: noise(800_000, 3) | {"id": texts(800_000, 20).dictionary_encode()}, {}),
    # Plain text parses so quickly that two threads' peaks may or may not meet.
    "csv": (lambda: noise(250_000, 12), {"compute.threads": 1}),
    "csv of amounts": (lambda: amounts(150_000, 12), {}),
    "pairwise": (lambda: noise(10_000, 600, holes=50_000), {"missing.method": "pairwise"}),
    "groups": (lambda: mixed(600_000, 20, 300), {"input.group_by": "unit"}),
    "gram": (lambda: noise(200, 8000), {}),
}


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the peak from /proc")
@pytest.mark.parametrize("shape", SHAPES)
def test_the_peak_is_within_the_estimate(tmp_path, shape):
    make, settings = SHAPES[shape]
    table = pa.table(make())
    if shape.startswith("csv"):
        pyarrow.csv.write_csv(table, path := tmp_path / "t.csv")
    else:
        pq.write_table(table, path := tmp_path / "t.parquet", row_group_size=len(table) // 2)
    settings = {"select.k": 3, "compute.threads": 2, "output.path": tmp_path / "out"} | settings
    options = [word for key, value in settings.items() for word in ("--set", f"{key}={value}")]
    done = subprocess.run(
        [sys.executable, "-c", JOB, path, *options], capture_output=True, text=True, timeout=120
    )
    assert (tmp_path / "out" / "latest.json").exists(), done.stderr
    expected = int(re.search(r"about ([\d,]+) MiB", done.stdout)[1].replace(",", ""))
    peak = int(re.search(r"VmHWM:\s*(\d+) kB", done.stdout)[1]) // 1024
    assert expected / 2 < peak <= expected


def test_a_dask_frame_is_refused_once_its_rows_are_counted(tmp_path):
    frame = dd.from_pandas(pd.DataFrame(noise(6000, 5)), npartitions=2)
    with pytest.raises(ConfigError, match=r"needs about 1,\d+ MiB"):
        fit(frame, tmp_path, 2, decompose__solver="gram", compute__memory="600MB")


def test_a_very_wide_text_table_is_refused_before_it_is_read(tmp_path, reads):
    names, cells = (",".join(f"{prefix}{at}" for at in range(60_000)) for prefix in ("x", "0."))
    (tmp_path / "t.csv").write_text("\n".join([names, cells, cells, cells]))
    with pytest.raises(ConfigError, match="60,000 features"):
        fit(tmp_path / "t.csv", tmp_path / "out", 2, compute__memory="300MB")
    assert not reads
