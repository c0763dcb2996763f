"""Tables with a feature on each line."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pca_tasks
from pca_tasks.errors import ConfigError
from tests.sources.reading import FORMS, as_form, plan, read, refusal
from tests.support import assert_columns_match_up_to_sign, exact_pca, fit, low_rank

ROWS = low_rank(6, 30).rename(index="s{}.bam".format, columns={"x3": "ID"})
LINES = ROWS.T.rename_axis("gene")


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("as_index", [False, True])
def test_a_fit_and_its_batches_are_those_of_the_transposed_table(tmp_path, form, as_index):
    data = as_form(LINES if as_index else LINES.reset_index(), form, tmp_path)
    run = fit(data, tmp_path / "out", 3, input__transpose=True)
    assert run.model.features == tuple(ROWS)
    assert run.scores["sample"].tolist() == list(ROWS.index)
    names = run.model.component_names
    assert_columns_match_up_to_sign(run.scores[names], exact_pca(ROWS)[2][:, :3], 1e-9)
    again = pca_tasks.score(
        data, model=run, output=tmp_path / "scored", overrides={"report.enabled": False}
    )
    assert_allclose(again.scores[names], run.scores[names], atol=1e-9)
    assert_allclose(run.model.transform(ROWS), run.scores[names], atol=1e-9)


def test_files_add_samples_and_settings_apply_to_the_transposed_table(tmp_path):
    LINES.iloc[:, :2].assign(about="a gene", entrez_id=7).to_csv(tmp_path / "a.csv")
    LINES.iloc[::-1, 2:].to_csv(tmp_path / "b.csv")
    settings = {"transpose": True, "exclude": "x1*", "filters": [("sample", "!=", "s4.bam")]}
    expected = ROWS.drop(index="s4.bam", columns=ROWS.filter(regex="^x1").columns)
    assert_allclose(read(tmp_path, **settings), expected)
    assert "'about', 'entrez_id'" in plan(tmp_path, transpose=True).notes[0]


def test_numbers_name_the_lines_only_if_they_could_be_names(tmp_path):
    path = tmp_path / "t.csv"
    LINES.set_axis(pd.Index(np.arange(30) / 2 + 400, name="nm")).to_csv(path)
    assert plan(path, transpose=True).features[:2] == ("400.0", "400.5")
    assert_allclose(read(pd.read_csv(path), transpose=True), ROWS)
    (LINES.abs() * 1e6).astype(int).to_csv(path, index=False)
    assert "first column must name the features" in refusal(path, transpose=True)
    assert_allclose(read(LINES.reset_index(drop=True), transpose=True), ROWS)


def test_a_table_beyond_the_memory_is_refused(tmp_path):
    lines = pd.DataFrame(np.broadcast_to(np.float32(1), (20_000, 600)))
    with pytest.raises(ConfigError, match="MiB of memory"):
        fit(lines, tmp_path, 1, input__transpose=True, compute__memory="300MB")


COUNTS = pd.DataFrame(
    np.random.default_rng(0).poisson(np.geomspace(1, 5000, 30)[:, None], (30, 4)),
    columns=["liver", "lung", "heart", "brain"],
)


@pytest.mark.parametrize("form", ["csv", "parquet", "pandas"])
@pytest.mark.parametrize(
    ("heading", "label"),
    [("gene", "g{}"), ("ID_REF", "p{}"), ("Wavelength (nm)", "4{:02}"), ("id", "ENSG{:011}")],
)
def test_samples_in_columns_are_asked_about(tmp_path, form, heading, label):
    lines = COUNTS.set_axis(pd.Index(map(label.format, range(30)), name=heading))
    data = as_form(lines if form == "pandas" else lines.reset_index(), form, tmp_path)
    assert "Set input.transpose to true" in refusal(data)
    assert read(data, transpose=True).shape == (4, 30)
    assert read(data, transpose=False).shape[0] == 30
    assert read(data, features=["liver", "lung"]).shape == (30, 2)


def test_measurements_of_genes_are_rows():
    genes = [f"g{i}" for i in range(30)]
    measures = {"length": COUNTS.liver, "p": np.geomspace(1e-4, 1, 30), "fold": np.sin(range(30))}
    assert read(pd.DataFrame({"gene": genes, **measures})).shape == (30, 3)
    assert read(low_rank(30, 5).rename(columns={"x0": "probe"})).shape == (30, 5)
    repeated = COUNTS.set_axis(pd.Index(genes[:3] * 10, name="gene"))
    assert read(repeated).shape == (30, 4)


@pytest.mark.parametrize("heading", ["probe", "gene", "transcript_id", "feature"])
def test_unrelated_columns_are_samples_only_if_they_are_numbered(heading):
    values = np.random.default_rng(1).normal([20, 50, 7], [2, 9, 1], (40, 3))
    names = pd.Index([f"p{i}" for i in range(40)], name=heading)
    assert read(pd.DataFrame(values, names, ["temperature", "humidity", "co2"])).shape == (40, 3)
    assert "input.transpose" in refusal(pd.DataFrame(values, names, ["S1", "S2", "S3"]))
