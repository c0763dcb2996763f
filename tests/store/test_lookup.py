"""A run for a date uses nothing from a later date."""

import json
from datetime import datetime

import pytest

from pca_tasks import InputError
from pca_tasks.store.lookup import load_model
from tests.support import fit, low_rank

TABLE = low_rank()


def at(day):
    return datetime.fromisoformat(f"2026-03-{day:02}T00:00Z")


@pytest.fixture
def runs(tmp_path):
    return [fit(TABLE, tmp_path, as_of=at(day)) for day in (20, 10, 10, 30)]


def test_an_output_gives_its_newest_run_at_or_before_the_date(runs, tmp_path):
    for day, expected in {10: 2, 19: 2, 20: 0, 31: 3}.items():
        assert load_model(tmp_path, at(day))[1:] == (runs[expected].location, [])


def test_before_every_run_it_gives_the_latest_and_says_so(runs, tmp_path):
    _, location, (warning,) = load_model(tmp_path, at(1))
    assert location == runs[3].location
    assert (
        f"before 2026-03-01 00:00 UTC, so the model is that of the latest: {runs[3].id}" in warning
    )


def test_latest_and_a_run_are_pinned(runs, tmp_path):
    for path in (tmp_path / "latest", tmp_path / "latest.json", runs[3].path):
        assert load_model(path, at(15))[1:] == (runs[3].location, [])


def test_a_damaged_model_is_not_swapped_for_an_older_one(runs, tmp_path):
    (runs[0].path / "model.json").write_text(json.dumps([]))
    with pytest.raises(InputError, match=r"model\.json is damaged"):
        load_model(tmp_path, at(25))
