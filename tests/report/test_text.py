"""What the page says, read without a browser."""

import subprocess
import sys

import numpy as np
import pytest

import pca_tasks
from pca_tasks.report.wording import fixed, kmo_grade, number, percent, signed
from tests.report.pages import plotted, words
from tests.support import fit, low_rank, reference, write_parts


def test_the_answer_comes_first(tmp_path):
    answer = words(fit(reference("iris")[0], tmp_path)).partition("How many components")[0]
    assert "2 components explain 95.8% of the variance in 4 features" in answer
    assert "PC1 73.0% Petal.Length +0.99 Petal.Width +0.96 Sepal.Length +0.89" in answer
    assert "Left out: 'Species' (text)." in answer


def test_many_rows_are_sampled_and_the_extreme_one_is_shown(tmp_path):
    frame = low_rank(20_000)
    frame.loc[12_345] *= 30
    run = fit(frame, tmp_path, k=3, report__enabled=True, project__diagnostics=True)
    assert "seeded random sample of 2,000 of the 20,000 rows, plus" in words(run)
    points = plotted(run)["points"]
    assert 12_346 in points["row"]
    assert len(points["row"]) <= 2100
    expected = run.scores["PC2"].to_numpy()[np.array(points["row"]) - 1]
    np.testing.assert_allclose(points["PC2"], expected, rtol=0, atol=1e-11)


@pytest.mark.parametrize(
    "settings",
    [{}, {"rotate__method": "varimax", "project__whiten": True}, {"standardize__scale": False}],
)
def test_the_rows_farthest_by_either_distance_are_plotted(settings, tmp_path):
    frame = low_rank(10_000, 40, rank=5)
    frame.loc[7776, "x17"] += 12 * frame.x17.std()
    run = fit(frame, tmp_path, k=5, report__enabled=True, **settings)
    z = ((frame - frame.mean()) / (frame.std() if run.model.scaled else 1)).to_numpy()
    left, singular, right = np.linalg.svd(z, full_matrices=False)
    t2 = (left[:, :5] ** 2).sum(axis=1)
    spe = ((z - left[:, :5] * singular[:5] @ right[:5]) ** 2).sum(axis=1)
    farthest = {*np.argsort(-t2)[:50] + 1, *np.argsort(-spe)[:50] + 1}
    assert farthest <= set(plotted(run)["points"]["row"])
    assert "Row Top feature T² SPE row 7,777 x17" in words(run)


def test_a_row_is_named_by_its_file_and_its_place_before_the_filters(tmp_path):
    frame = low_rank(600, 8).assign(shift=["day", "night"] * 300)
    frame.loc[408, "x2"] += 10 * frame.x2.std()
    frame.to_csv(tmp_path / "all.csv", index=False)
    settings = {"k": 3, "report__enabled": True, "input__filters": [["shift", "==", "day"]]}
    assert "SPE row 409 x2" in words(fit(tmp_path / "all.csv", tmp_path / "one", **settings))
    parts = write_parts(frame, tmp_path / "parts", 3)
    assert "SPE 0002.parquet, row 9 x2" in words(fit(parts, tmp_path / "many", **settings))


@pytest.mark.parametrize(
    ("method", "told"),
    [
        ("drop", "Their rows were dropped."),
        ("mean", "Each was filled with its feature's mean."),
        ("pairwise", "both features. The matrix needed no repair. An incomplete row"),
        ("em", "Gaussian EM converged in"),
    ],
)
def test_it_shows_what_was_missing_where(method, told, tmp_path):
    frame = low_rank(noise=1)
    frame.loc[:2, "x1"] = frame.loc[10:15, "x4"] = np.nan
    text = words(fit(frame, tmp_path, missing__method=method))
    assert "9 cells in 2 features." in text
    assert "x4 6 3.0% x1 3 1.5%" in text
    assert told in text


def test_a_refit_is_compared_with_its_reference(tmp_path):
    first = fit(low_rank(), tmp_path, k=2)
    text = words(fit(low_rank(), tmp_path, k=2))
    assert first.manifest["run"] in text
    assert "Congruence 1.000 1.000 Best match PC1 PC2" in text


def test_scoring_gives_the_verdict_and_the_features(tmp_path):
    frame = low_rank(2000)
    model, batch = fit(frame[:1000], tmp_path / "fit", k=3), frame[1000:]

    def scored(rows):
        return words(pca_tasks.score(rows, model=model, output=tmp_path / "scored"))

    assert "The batch is stable" in scored(batch)
    assert "The batch is too small to judge" in scored(batch[:5])
    assert "no row has scores" in scored(batch[:5] * np.nan)
    drifted = scored(batch.assign(x3=batch.x3 + 2 * batch.x3.std()))
    assert "The batch has drifted" in drifted
    assert "Of the alarms x3 mean" in drifted
    assert "1% expected" in drifted


def test_a_wide_table_is_cut_to_its_leading_features(tmp_path):
    run = fit(low_rank(30, 2500), tmp_path, k=3, decompose__solver="gram")
    assert "30 of the 2,500 features" in words(run)
    assert "needs the correlation matrix" in words(run)
    assert len(plotted(run)["features"]["names"]) == 2000


def test_rounding_never_misleads():
    assert list(map(percent, [0, 1e-5, 0.9999, 1])) == ["0.0%", "<0.1%", ">99.9%", "100.0%"]
    assert kmo_grade(0.599) == kmo_grade(0.6) != kmo_grade(0.59)
    assert list(map(signed, [-0.001, 0.001, 0.5, -999.9, 1000.2])) == [
        *("0.00", "0.00", "+0.50", "-999.90", "+1,000")
    ]
    assert [fixed(1000.4), number(999.9, 3), number(-0.0), number(0.00012345)] == [
        *("1,000", "1,000", "0", "0.0001234")
    ]
    assert number(9.97e36) == "9.97\N{MULTIPLICATION SIGN}10³⁶"


def test_a_narrow_feature_gets_the_digits_that_it_needs(tmp_path):
    frame = low_rank(3, 2).assign(latitude=[48.8566, 48.8584, 48.8606])
    assert "latitude 48.8585 0.002003 48.8566 48.8606" in words(fit(frame, tmp_path, k=1))


def test_spe_is_called_noise_only_if_every_feature_is_reproduced(tmp_path):
    frame, exact = low_rank(n_features=3), "reproduce every row exactly"
    summed = frame.assign(total=frame.sum(axis=1))
    assert exact in words(fit(summed, tmp_path / "summed", k=3, report__enabled=True))
    dwarfed = frame * [1e7, 1, 1]
    run = fit(dwarfed, tmp_path / "dwarfed", k=1, standardize__scale=False, report__enabled=True)
    assert exact not in words(run)


def test_every_cut_is_said(tmp_path):
    text = words(fit(low_rank(200, 50), tmp_path / "large", k=12, report__enabled=True))
    assert "the rules' cuts. The first 30 of 50 components are shown." in text
    assert "in each feature. The first 10 of 12 components are shown." in text
    assert "The first 10 of the 12 components can be plotted." in text
    assert text.count("At most 15 of the 50 features have an arrow") == 2
    whole = words(fit(low_rank(), tmp_path / "small", k=3, report__enabled=True))
    assert "The first" not in whole
    assert "At most" not in whole


def test_rendering_imports_neither_pandas_nor_plotly(tmp_path):
    fit(low_rank(), tmp_path, report__enabled=True)
    script = (
        "import sys, pca_tasks, pca_tasks.report as report;"
        "report.render(pca_tasks.load_run(sys.argv[1]));"
        "print({'pandas', 'plotly'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True) == "set()\n"


def test_names_are_spelled_as_written(tmp_path):
    names = ["C:\\data", "می\u200cشود"]
    frame = low_rank(600, 3).set_axis([*names, "x"], axis=1)
    run = fit(frame.assign(**{f"{name} 2": 1 for name in names}), tmp_path / "fit", k=1)
    assert f"Left out: '{names[0]} 2', '{names[1]} 2'" in words(run)
    frame[names] += 1000
    verdict = words(pca_tasks.score(frame, model=run, output=tmp_path)).partition("Rows scored")[0]
    assert all(f"'{name}'" in verdict for name in names)


def test_a_fit_and_its_batches_name_the_transforms(tmp_path):
    frame = np.exp(low_rank(300) / 50)
    settings = {
        "transform__columns": {"x0": "log", "x1": "log", "x2": "sqrt"},
        "transform__rows": "l2",
    }
    run = fit(frame, tmp_path / "fit", k=2, **settings)
    told = "Transformed first: log of 'x0', 'x1'; sqrt of 'x2'; l2 of each row."
    assert told in words(run)
    assert "x2 sqrt" in words(run)
    assert told in words(pca_tasks.score(frame, model=run, output=tmp_path / "scored"))


def test_a_row_that_dominates_is_named_with_the_remedy(tmp_path):
    frame = low_rank(500).assign(site=[f"site {at}" for at in range(500)])
    frame.loc[41, "x2"] += 80 * frame.x2.std()
    squares = (frame.x2 - frame.x2.mean()) ** 2
    run = fit(frame, tmp_path, k=3, report__enabled=True, report__label="site")
    answer = words(run).partition("How many components")[0]
    assert f"site 41, row 42 {squares[41] / squares.sum():.1%} of x2" in answer
    assert "outliers.method" in answer
