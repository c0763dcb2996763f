import json
from pathlib import Path

import pytest

from pca_tasks import load_run
from pca_tasks.cli.text import describe_run
from tests.support import fit, low_rank

STORED = Path(__file__).parent / "format_1"


@pytest.mark.parametrize("name", ["plain", "em", "plain-scores", "em-scores"])
def test_the_typed_facts_hold_all_of_format_1(name):
    run = load_run(STORED / name)
    assert run.facts.to_document() == run.manifest


def test_a_new_run_returns_the_manifest_that_it_stored(tmp_path):
    run = fit(low_rank(), tmp_path)
    assert run.manifest == json.loads((run.path / "manifest.json").read_text())
    assert (run.manifest["format_version"], run.facts.rows.used) == (2, 200)


@pytest.mark.parametrize("fact", ["files", "inputs", "notes", "left_out", "features", "warnings"])
def test_a_manifest_without_a_lesser_fact_can_be_shown(fact, tmp_path):
    run = fit(low_rank(), tmp_path)
    del run.manifest[fact]
    (run.path / "manifest.json").write_text(json.dumps(run.manifest))
    assert "200 of 200 used" in describe_run(load_run(tmp_path))
