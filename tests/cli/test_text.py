"""What the console says of a run."""

import pandas as pd
import pytest

import pca_tasks
from pca_tasks.cli.text import describe_run
from tests.support import fit, low_rank

ROWS = low_rank(600).assign(
    when=pd.date_range("2026-03-01", periods=600, freq="min"), unit=["a", "b"] * 300
)
FAULTY = ROWS.assign(x1=ROWS["x1"] + 50 * ROWS["x1"].std() * ROWS.index.isin(range(100, 120)))


def described(batch, folder, **options):
    model, quiet = fit(ROWS, folder / "fit", 2, **options), {"report.enabled": False}
    return describe_run(pca_tasks.score(batch, model=model, output=folder / "out", overrides=quiet))


@pytest.mark.parametrize(
    ("options", "line"),
    [
        ({}, "Rows 101 to 120, 20 rows: 'x1'"),
        ({"input__time": "when"}, "2026-03-01T01:40:00 to 2026-03-01T01:59:00, 20 rows: 'x1'"),
        ({"input__group_by": "unit"}, "\"b\": Rows 102 to 120, 10 rows: 'x1'"),
    ],
)
def test_episodes_are_listed(options, line, tmp_path):
    assert line in described(FAULTY, tmp_path, **options)


def test_an_episode_may_start_at_an_undated_row(tmp_path):
    batch = FAULTY.assign(when=FAULTY["when"].mask(FAULTY.index == 100))
    assert "an undated row to 2026-03-01T01:59:00" in described(batch, tmp_path, input__time="when")


def test_times_that_are_numbers_are_no_row_numbers(tmp_path):
    model = fit(ROWS.assign(when=ROWS.index * 10), tmp_path / "fit", 2, input__time="when")
    run = pca_tasks.score(FAULTY.assign(when=ROWS.index * 10), model=model, output=tmp_path / "out")
    assert "  1000 to 1190, 20 rows" in describe_run(run)


def test_a_healthy_batch_has_no_episodes(tmp_path):
    assert "Episodes    None" in described(ROWS, tmp_path)


@pytest.mark.parametrize("group_by", [[], ["unit"]])
def test_trimmed_rows_are_counted(group_by, tmp_path):
    run = fit(FAULTY, tmp_path, 2, outliers__method="trim", input__group_by=group_by)
    n_trimmed = run.scores["trimmed"].sum()
    assert n_trimmed >= 20
    assert f"{600 - n_trimmed} of 600 used, {n_trimmed} trimmed" in describe_run(run)
