"""A run for a date uses nothing from a later date."""

import json
from datetime import datetime

import numpy as np
import pytest

import pca_tasks
from pca_tasks import InputError, load_run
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


def test_scoring_an_old_date_uses_that_days_model(runs, tmp_path):
    def score(day):
        options = {"output": tmp_path / "scores", "overrides": {"report.enabled": False}}
        return pca_tasks.score(TABLE, model=tmp_path, as_of=at(day), **options).facts

    assert runs[3].id in score(1).warnings[0]
    assert score(15).model == runs[2].location


def test_running_an_old_date_again_keeps_its_signs(tmp_path):
    def turned(degrees):
        rng, angle = np.random.default_rng(0), np.radians(degrees)
        along = np.outer(rng.normal(size=200), [np.cos(angle), np.sin(angle)])
        return TABLE[["x0", "x1"]] * 0 + along + 0.01 * rng.normal(size=(200, 2))

    # Each day follows the one before, until the component points against the first day's.
    first, *_, last = (
        fit(turned(50 * day), tmp_path, 1, as_of=at(day + 1), standardize__scale=False)
        for day in range(4)
    )
    assert first.model.components[0] @ last.model.components[0] < 0
    again = fit(turned(0), tmp_path, 1, as_of=at(1), standardize__scale=False)
    assert again.facts.alignment.reference == first.id
    assert again.model.components[0] @ first.model.components[0] == pytest.approx(1)


@pytest.mark.parametrize("stores_ddof", [True, False], ids=["format 2", "format 1"])
def test_row_contributions_of_a_scoring_run_follow_the_fits_ddof(tmp_path, stores_ddof):
    model = fit(TABLE[:10], tmp_path / "model", 2, standardize__ddof=0)
    options = {"output": tmp_path / "out", "overrides": {"report.enabled": False}}
    run = pca_tasks.score(TABLE[:10], model=model, **options)
    if not stores_ddof:
        del run.manifest["ddof"]
        (run.path / "manifest.json").write_text(json.dumps(run.manifest))
    assert load_run(run.path).row_contributions.sum().tolist() == pytest.approx([100, 100])
