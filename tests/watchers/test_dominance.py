import logging

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pca_tasks
from tests.support import CASES, exact_pca, fit, low_rank, reference, write_parts


def with_dead_cell():
    frame = low_rank(500)
    frame["x2"] += 2700
    frame.loc[320, "x2"] = 0.125
    return frame


def test_a_cell_that_holds_most_of_a_variance_is_named_and_still_fitted(tmp_path):
    frame = with_dead_cell()
    run = fit(write_parts(frame, tmp_path / "in", 2), tmp_path / "out", 2)
    squares = (frame.x2 - frame.x2.mean()) ** 2
    share, said = squares[320] / squares.sum(), " ".join(run.manifest["warnings"])

    assert f"One cell holds {share:.0%} of the variance of 'x2'" in said
    assert "row 71 of '0001.parquet'" in said
    assert "outliers.method to trim" in said
    assert "0.125" not in said
    (cell,) = run.dominant.query("kind == 'feature'").itertuples()
    assert (cell.name, cell.row, cell.file, cell.file_row) == ("x2", 321, "0001.parquet", 71)
    assert_allclose(cell.share, share)
    assert_allclose(run.model.eigenvalues, exact_pca(frame)[0][:2])


def test_a_fit_in_memory_warns_too(caplog):
    with caplog.at_level(logging.WARNING):
        pca_tasks.fit_model(with_dead_cell())
    assert "of the variance of 'x2'" in caplog.text


def test_the_remedy_silences_it(tmp_path):
    run = fit(with_dead_cell(), tmp_path, 2, outliers__method="trim")
    assert not run.manifest["warnings"]
    assert run.dominant.empty


@pytest.mark.parametrize("settings", [{}, {"project__whiten": True, "rotate__method": "varimax"}])
def test_a_few_rows_that_make_a_component_are_named(settings, tmp_path):
    frame, rows = low_rank(2000, rank=1), [5, 50, 500, 1500, 1999]
    frame[["a", "b"]] = np.random.default_rng(1).normal(size=(2000, 2))
    frame.loc[rows, ["a", "b"]] += [30, 20]
    run = fit(frame, tmp_path, 2, **settings)
    squares, found = run.scores.PC2**2, run.dominant.sort_values("row")

    assert found.row.tolist() == [row + 1 for row in rows]
    assert set(zip(found.name, found.feature, strict=True)) == {("PC2", "a")}
    assert_allclose(found.share, squares[rows] / squares.sum())
    (warning,) = run.manifest["warnings"]
    assert f"{found.share.sum():.0%} of PC2 comes from 5 rows, far out in 'a'" in warning


@pytest.mark.parametrize("case", CASES)
def test_the_reference_tables_are_quiet(case, tmp_path):
    path, expected = reference(case)
    run = fit(path, tmp_path, input__features=expected["features"], select__threshold=0.999)
    assert run.dominant.empty
    assert not [text for text in run.manifest["warnings"] if "outliers.method" in text]


def test_a_heavy_row_and_a_flag_set_once_are_quiet(tmp_path):
    frame = low_rank(500).assign(w=1.0, flag=0.0)
    frame.loc[frame.x0.idxmax(), "w"] = 100
    frame.loc[3, "flag"] = 1
    run = fit(frame, tmp_path, 2, input__weights="w")
    assert not run.manifest["warnings"]
