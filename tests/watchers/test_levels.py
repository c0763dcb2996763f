import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pca_tasks
from pca_tasks.watchers.levels import MOST_LEVELS
from tests.support import fit, low_rank, reference, write_parts

NAMES = ["PC1", "PC2"]


def table(n_rows=600):
    frame, rng = low_rank(n_rows), np.random.default_rng(1)
    frame["size"] = pd.qcut(frame.x0, 3, ["small", "medium", "large"]).astype(object)
    frame.loc[rng.random(n_rows) < 0.1, "size"] = None
    frame.loc[rng.random(n_rows) < 0.02, "x3"] = np.nan
    return frame.assign(w=rng.integers(0, 4, n_rows), site=rng.choice(["a", "b"], n_rows))


def assert_matches_pandas(run, column, scores, texts):
    both = scores[NAMES].assign(level=texts.to_numpy()).dropna()
    by_level, found = both.groupby("level")[NAMES], run.levels.loc[column]
    assert found.index.tolist() == list(by_level.groups)
    assert_allclose(found[NAMES], by_level.mean(), atol=1e-9)
    assert_allclose(found.weight, by_level.size())
    eta_squared = by_level.transform("mean").var() / both[NAMES].var()
    assert_allclose(run.eta_squared.loc[column], eta_squared, atol=1e-9)


def test_weights_count_as_repeated_rows_and_nulls_are_no_level(tmp_path):
    frame = table()
    settings = {"input__supplementary": ["size", "site", "x5"], "input__weights": "w"}
    run = fit(write_parts(frame, tmp_path / "in", 3), tmp_path / "out", 2, **settings)
    repeated = frame.index.repeat(frame.w)
    for column in ("size", "site"):
        assert_matches_pandas(run, column, run.scores.loc[repeated], frame[column][repeated])
    counted = frame[(frame.w > 0) & frame.x3.notna()]
    assert run.levels.n_rows["size"].to_dict() == counted["size"].value_counts().to_dict()
    assert run.supplementary.index.tolist() == ["x5"]
    assert "size" not in run.scores


def test_each_group_has_its_own_levels(tmp_path):
    frame = table()
    run = fit(frame, tmp_path, 2, input__supplementary=["size"], input__group_by=["site"])
    for site, rows in frame.groupby("site"):
        assert_matches_pandas(run.group(site), "size", run.scores.loc[rows.index], rows["size"])


def test_trimmed_rows_do_not_count(tmp_path):
    frame = table().drop(columns="w")
    frame.loc[7, "x1"] = 12_345.6
    run = fit(frame, tmp_path, 2, input__supplementary=["site", "x5"], outliers__method="trim")
    scores, kept = run.scores.drop(index=7), frame.drop(index=7)
    assert_matches_pandas(run, "site", scores, kept.site)
    assert_allclose(run.supplementary.loc["x5"], scores[NAMES].corrwith(kept.x5))


def test_the_species_of_iris(tmp_path):
    path, _ = reference("iris")
    run = fit(path, tmp_path, 2, input__supplementary=["Species"])
    assert_matches_pandas(run, "Species", run.scores, pd.read_csv(path).Species)


@pytest.mark.parametrize("n_levels", [MOST_LEVELS + 1, 30_000])
def test_a_column_with_too_many_levels_is_left_out(n_levels, tmp_path):
    frame = low_rank(30_000).assign(code=[f"c{at * n_levels // 30_000}" for at in range(30_000)])
    folder = write_parts(frame, tmp_path / "in", 1 if n_levels == 30_000 else 20)
    run = fit(folder, tmp_path / "out", 2, input__supplementary=["code"])
    assert any(f"at most {MOST_LEVELS} levels" in text for text in run.manifest["warnings"])
    with pytest.raises(pca_tasks.InputError, match="from 1 to 100 levels"):
        _ = run.levels
