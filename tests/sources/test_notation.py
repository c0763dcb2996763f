"""Numbers mean the same in every file of an input, and in a batch as in its fit."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from pca_tasks import fit_model, stages
from pca_tasks.errors import InputError
from tests.sources.reading import read, refusal
from tests.support import fit, low_rank, score

FRAME = pd.DataFrame({"a": [1234, 2871, 3350, 1908, 4410], "b": [5120, 1377, 2046, 9001, 3303]})


def written(path, form, separator="\t"):
    path.parent.mkdir(exist_ok=True)
    FRAME.map(form).to_csv(path, sep=separator, index=False)
    return path


def dotted(value):
    return f"{value:,}".replace(",", ".")


def scored(path, run, **settings):
    return score(path, run, path.parent / "scored", **settings).scores[["PC1"]]


@pytest.mark.parametrize("forms", [("{}%", "{}"), ("{}", "{}%"), ("${}", "{} €"), ("{}%", "${}")])
def test_signs_that_differ_are_refused_between_files_and_in_a_batch(tmp_path, forms):
    first, second = (written(tmp_path / f"in/{at}.tsv", f.format) for at, f in enumerate(forms))
    assert "1.tsv, column 'a': its numbers have" in refusal(tmp_path / "in")
    run = fit(first, tmp_path / "out", 1)
    with pytest.raises(InputError, match="those in the model's input have"):
        scored(second, run)
    assert_allclose(scored(first, run), run.scores)
    assert_allclose(run.model.transform(FRAME.astype(object)), run.scores)


def test_a_bare_amount_goes_with_any_currency(tmp_path):
    written(tmp_path / "a.tsv", str)
    written(tmp_path / "b.tsv", "${}".format)
    assert_allclose(read(tmp_path), np.vstack([FRAME, FRAME]))


def test_a_batch_is_read_with_the_marks_that_the_fit_was_given(tmp_path):
    path = written(tmp_path / "t.tsv", dotted)
    run = fit(path, tmp_path / "out", 1, input__csv__thousands=".")
    assert_allclose(run.model.mean, FRAME.mean())
    assert_allclose(scored(path, run), run.scores)
    told = scored(path, run, input__csv__decimal=".")
    assert_allclose(told, run.model.transform(FRAME / 1000))


def test_a_batch_is_read_with_the_mark_that_the_fit_detected_unless_it_shows_another(tmp_path):
    run = fit(written(tmp_path / "t.tsv", lambda v: f"{dotted(v)},0"), tmp_path / "out", 1)
    assert_allclose(scored(written(tmp_path / "open.tsv", dotted), run), run.scores)
    assert_allclose(scored(written(tmp_path / "plain.tsv", "{}.0".format), run), run.scores)


def test_project_applies_the_models_markers_to_a_dataset_planned_without_it(tmp_path):
    frame = low_rank(30, 3).astype(object)
    frame.loc[3, "x0"], frame.loc[5, "x1"] = -200, "off"
    frame.to_csv(path := tmp_path / "t.csv", index=False)
    model = fit_model(path, 1, missing_values=[-200, "off"])
    scores = stages.project(stages.ingest(path), model).to_dask().compute()
    assert np.flatnonzero(scores.PC1.isna()).tolist() == [3, 5]
