"""Long texts and nested cells in the CSV export."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from pca_tasks.report.spreadsheet import export_csv
from tests.support import fit, low_rank

_EXPORT = """
import sys, pyarrow, pca_tasks
from pca_tasks.report.spreadsheet import export_csv
export_csv(pca_tasks.load_run(sys.argv[1]), sys.argv[2])
print(pyarrow.default_memory_pool().max_memory())
"""


@pytest.mark.parametrize("kind", ["distinct", "repeated", "category"])
def test_long_texts_are_exported_a_few_at_a_time(kind, tmp_path):
    n_rows, rng = 10_000, np.random.default_rng(0)
    texts = [rng.bytes(5000).hex() for _ in range(n_rows if kind == "distinct" else 4)]
    notes = pd.Series(texts * (n_rows // len(texts)), dtype=kind if kind == "category" else None)
    fit(low_rank(n_rows).assign(note=notes), tmp_path / "out", k=2, input__keep=["note"])
    peak = subprocess.check_output([sys.executable, "-c", _EXPORT, tmp_path / "out", tmp_path])
    assert pd.read_csv(tmp_path / "scores.csv")["note"].tolist() == notes.tolist()
    assert int(peak) < n_rows * len(texts[0])


def test_a_list_is_one_cell_of_json(tmp_path):
    tags = [["a, b", "می\u200cشود"], [], None, ["=1"]]
    run = fit(low_rank(4).assign(tags=tags), tmp_path / "out", k=2, input__keep=["tags"])
    export_csv(run, str(tmp_path))
    cells = pd.read_csv(tmp_path / "scores.csv")["tags"].fillna("null")
    assert list(map(json.loads, cells)) == tags
    assert tags[0][1] in cells[0]
