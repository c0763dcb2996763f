"""Long texts and nested cells in the CSV export."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pca_tasks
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


def test_every_table_of_a_grouped_run_starts_with_its_keys(tmp_path):
    frame = low_rank(900).assign(rule=[-1, 2, 3] * 300)
    fitted = fit(frame, tmp_path / "fit", input__group_by=["rule"], project__vector="v")
    frame.loc[frame.rule == -1, "x2"] += 500
    scored = pca_tasks.score(frame, model=fitted, output=tmp_path / "scored")
    tables = {}
    for run in (scored, fitted):
        tables |= {Path(path).stem: pd.read_csv(path) for path in export_csv(run, str(tmp_path))}
    assert all(set(table.iloc[:, 0]) <= {-1, 2, 3} for table in tables.values())
    assert tables["drift"].iloc[0, :2].tolist() == [-1, "x2"]
    answers = tables["selection"].query("rule == 'variance'")
    assert answers["n_components"].tolist() == tables["groups"]["n_components"].tolist()
    assert json.loads(tables["scores"]["v"][0]) == fitted.scores["v"][0].tolist()
