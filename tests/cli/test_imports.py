"""Imports are most of a small job's time."""

import subprocess
import sys

import numpy as np

from tests.sources.reading import write

SCRIPT = """
import sys
from pca_tasks.cli import main
main(sys.argv[1:])
print("Loaded:", *sys.modules)
"""
UNNEEDED = {"dask", "fsspec", "pandas", "prefect", "scipy", "pca_tasks.sources.formats.text.parser"}


def test_a_small_parquet_fit_loads_only_what_it_needs(tmp_path):
    columns = dict(zip("abc", np.random.default_rng(0).normal(size=(3, 200)), strict=True))
    path = write(tmp_path / "t.parquet", columns)
    command = [sys.executable, "-c", SCRIPT, "fit", path, "--no-prefect", "-o", tmp_path / "out"]
    loaded = set(subprocess.check_output(command, text=True).partition("Loaded:")[2].split())
    assert "pyarrow" in loaded
    assert not loaded & UNNEEDED
