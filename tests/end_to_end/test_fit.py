"""Fitting: accuracy however the rows are laid out, and clear refusals."""

import io
import json
import pickle
import tempfile
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from threadpoolctl import threadpool_info

import pca_tasks
from pca_tasks import ConfigError, InputError, fit_model, stages
from pca_tasks.config import SelectConfig
from tests.support import assert_columns_match_up_to_sign, exact_pca, fit, low_rank, write_parts

TABLE = low_rank(300)


@settings(max_examples=20)
@given(
    n_files=st.integers(1, 9),
    group=st.integers(5, 300),
    order=st.permutations(list(TABLE.columns)),
    threads=st.integers(1, 4),
    scale=st.booleans(),
)
def test_results_ignore_files_blocks_column_order_and_threads(
    n_files, group, order, threads, scale
):
    whole = fit_model(TABLE, 3, scale=scale)
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setattr("pca_tasks.sources.formats.parquet.inspection.PIECE_BYTES", 1)
        patch.setattr("pca_tasks.compute.passes.TASK_BYTES", 1)
        data = write_parts(TABLE[order], Path(folder, "data"), n_files, row_group_size=group)
        run = fit(data, f"{folder}/out", 3, compute__threads=threads, standardize__scale=scale)
        assert_allclose(run.model.eigenvalues, exact_pca(TABLE, scale)[0][:3], rtol=1e-11)
        # Signs included.
        assert_allclose(run.scores, whole.transform(TABLE), rtol=0, atol=1e-9)


def test_thread_count_changes_no_bit(tmp_path):
    data = write_parts(low_rank(60_000), tmp_path / "data", 7)
    one, four = (fit(data, tmp_path / str(n), compute__threads=n) for n in (1, 4))
    assert (one.path / "model.json").read_bytes() == (four.path / "model.json").read_bytes()
    assert one.scores.equals(four.scores)


@pytest.mark.parametrize("scale", [True, False])
@pytest.mark.parametrize(
    "frame",
    [TABLE + 1e9, TABLE.astype("float32"), TABLE * 1e-12, TABLE * 1e120, low_rank(5, 12)],
    ids=["offset", "float32", "tiny", "huge", "few rows"],
)
def test_awkward_numbers(frame, scale, tmp_path):
    run = fit(
        write_parts(frame, tmp_path / "data", 3), tmp_path / "out", 3, standardize__scale=scale
    )
    eigenvalues, _, scores = exact_pca(frame, scale)
    assert_allclose(run.model.eigenvalues, eigenvalues[:3], rtol=1e-9)
    # A mean near 1e9 is itself only good to 1e-7.
    assert_columns_match_up_to_sign(run.scores, scores[:, :3], 1e-7 * np.abs(scores).max())


def test_constant_and_empty_columns_are_left_out(tmp_path):
    frame = TABLE.assign(fixed=0.1, blank=np.nan, id=range(300), word="a")
    run = fit(write_parts(frame, tmp_path / "data", 3), tmp_path / "out", 2)
    assert run.manifest["left_out"] == {
        "fixed": "constant",
        "blank": "no values",
        "id": "an identifier",
        "word": "text",
    }
    assert run.scores.columns.tolist() == ["id", "PC1", "PC2"]
    assert_allclose(run.scores.iloc[:, 1:], fit_model(TABLE, 2).transform(TABLE), atol=1e-10)


def test_a_column_that_is_empty_in_one_file_drops_that_files_rows(tmp_path):
    frame = TABLE.copy()
    frame.loc[:99, "x2"] = np.nan
    run = fit(write_parts(frame, tmp_path / "data", 3), tmp_path / "out", 2)
    assert run.manifest["rows"] == {"read": 300, "used": 200, "dropped": 100}
    assert run.scores["PC1"].isna().tolist() == [True] * 100 + [False] * 200
    assert_allclose(run.model.eigenvalues, exact_pca(TABLE[100:])[0][:2])
    assert "'x2' (100)" in run.manifest["warnings"][0]


def test_no_component_beyond_the_rank_is_kept():
    frame = TABLE.assign(total=TABLE.sum(axis=1))
    model = fit_model(frame, threshold=1, whiten=True)
    assert model.n_components == 6
    assert_allclose(model.transform(frame).cov(), np.eye(6), atol=1e-9)
    with pytest.raises(ConfigError, match="rank 6"):
        fit_model(frame, 7)


@pytest.mark.parametrize("whiten", [True, False])
@pytest.mark.parametrize("rotate", [None, "varimax"])
@pytest.mark.parametrize("ddof", [0, 1])
def test_scores_loadings_and_reconstruction_agree(whiten, rotate, ddof, tmp_path):
    options = {"project__whiten": whiten, "rotate__method": rotate, "standardize__ddof": ddof}
    run = fit(TABLE, tmp_path, 3, **options)
    scores, model = run.scores, pca_tasks.load_run(tmp_path).model
    variances = np.ones(3) if whiten else (run.loadings**2).sum()
    assert_allclose(scores.cov(ddof=ddof), np.diag(variances), atol=1e-10)
    assert_allclose(np.corrcoef(TABLE.T, scores.T)[:6, 6:], run.loadings, atol=1e-10)
    _, vectors, plain = exact_pca(TABLE, ddof=ddof)
    rebuilt = plain[:, :3] @ vectors[:, :3].T * TABLE.std(ddof=ddof).values + TABLE.mean().values
    assert_allclose(model.inverse_transform(scores), rebuilt, atol=1e-9)


def test_covariance_pca_reports_true_correlations(tmp_path):
    run = fit(TABLE, tmp_path, 2, standardize__scale=False, project__dtype="float32")
    assert set(run.scores.dtypes) == {np.dtype("float32")}
    expected = np.corrcoef(TABLE.T, run.scores.T)[:6, 6:]
    assert_allclose(run.variable_correlations, expected, atol=1e-6)


def test_a_fit_reads_once_and_projection_once_more(tmp_path, reads):
    data = write_parts(low_rank(20_000), tmp_path / "data", 2)
    fit(data, tmp_path / "model", project__enabled=False, report__enabled=True)
    assert sorted(reads) == ["0000.parquet", "0001.parquet"]
    reads.clear()
    fit(
        data,
        tmp_path / "all",
        standardize__write=True,
        project__diagnostics=True,
        report__enabled=True,
    )
    assert sorted(reads) == ["0000.parquet"] * 2 + ["0001.parquet"] * 2


def test_text_is_parsed_once_and_its_spill_removed(tmp_path, reads, monkeypatch):
    spills, temporary = [], tempfile.TemporaryFile

    def watched(**options):
        spills.append(temporary(**options))
        return spills[-1]

    monkeypatch.setattr(tempfile, "TemporaryFile", watched)
    TABLE.to_csv(tmp_path / "a.csv", index=False)
    run = fit(tmp_path / "a.csv", tmp_path / "out", 2)
    assert reads == ["a.csv"]
    assert_columns_match_up_to_sign(run.scores, exact_pca(TABLE)[2][:, :2], 1e-10)
    assert spills
    assert all(spill.closed for spill in spills)  # a nameless file is gone once it is closed


def test_a_file_that_changes_between_the_reads_fails_the_run(tmp_path, monkeypatch):
    data, project = write_parts(TABLE, tmp_path / "data", 2), stages.project

    def rewrite_first(*args, **kwargs):
        (TABLE * 2)[:150].to_parquet(data / "0000.parquet")
        return project(*args, **kwargs)

    monkeypatch.setattr(stages, "project", rewrite_first)
    with pytest.raises(InputError, match=r"0000\.parquet changed"):
        fit(data, tmp_path / "out")


def test_dask_frames_give_the_same_run(tmp_path):
    frame = TABLE.assign(id=range(300))
    lazy = fit(dd.from_pandas(frame, npartitions=4), tmp_path / "dask", 2)
    pd.testing.assert_frame_equal(lazy.scores, fit(frame, tmp_path / "pandas", 2).scores)


@pytest.mark.parametrize("form", ["files", "pandas", "dask"])
def test_stages_work_alone_and_give_a_lazy_frame(form, tmp_path, reads):
    frame = TABLE.assign(id=range(300))
    forms = {"pandas": frame, "dask": dd.from_pandas(frame, npartitions=3)}
    dataset = stages.ingest(forms.get(form, write_parts(frame, tmp_path, 3)))
    summary = stages.summarize(pickle.loads(pickle.dumps(dataset)))
    matrices = stages.covariance(summary, stages.standardize(summary))
    model = stages.select(stages.decompose(matrices), SelectConfig(k=2))
    reads.clear()
    lazy = stages.project(dataset, pickle.loads(pickle.dumps(model))).to_dask()
    assert not reads
    scores = lazy.compute()
    assert scores["id"].tolist() == list(range(300))
    assert_columns_match_up_to_sign(scores[["PC1", "PC2"]], exact_pca(TABLE)[2][:, :2], 1e-10)


def test_another_k_from_an_earlier_run_reads_nothing(tmp_path, reads):
    fit(write_parts(TABLE, tmp_path / "data", 2), tmp_path / "out", 2)
    reads.clear()
    model = stages.select(stages.restore(tmp_path / "out"), SelectConfig(k=4))
    assert not reads
    assert_columns_match_up_to_sign(model.transform(TABLE), exact_pca(TABLE)[2][:, :4], 1e-10)
    assert model.monitor.limits.method == "theory"


def test_names_like_our_own_never_mix_data_up(tmp_path):
    frame = TABLE.set_axis(["feature", "PC1", "a", "b", "c", "d"], axis=1).assign(PC2="kept")
    run = fit(frame, tmp_path, 2, input__keep=["PC2"])
    assert_allclose(run.covariance, TABLE.cov())
    assert run.covariance.index.tolist() == run.covariance.columns.tolist()
    assert run.scores.columns.tolist() == ["PC2_2", "PC1", "PC2"]
    assert set(run.scores["PC2_2"]) == {"kept"}


def test_blas_threads_are_restored():
    before = threadpool_info()
    fit_model(low_rank(100_000), overrides={"compute.threads": 1})
    assert threadpool_info() == before


def test_a_job_that_cannot_fit_is_refused_unread(tmp_path, reads):
    with pytest.raises(ConfigError, match=r"needs about \d+ MiB .* compute.memory allows 10 MiB"):
        fit(TABLE, tmp_path, compute__memory="10MiB")
    assert not reads


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (TABLE[:1], "at least 2"),
        (
            TABLE.assign(x1=TABLE["x1"].mask(TABLE.index == 7, np.inf)),
            r"row 8, column 'x1'.*infinite",
        ),
        (TABLE.assign(x3=TABLE["x3"] * 1e200), r"bad\.parquet, column 'x3'.*overflow"),
        (TABLE.assign(x3=TABLE["x3"] * 1e-200), "column 'x3'.*vanish"),
        (TABLE.astype(str).radd("v"), "no numeric column"),
        (TABLE * 0, "no feature that varies"),
        (TABLE.assign(x4=TABLE["x4"].where(TABLE.index < 99)), r"max_dropped.*'x4' \(201\)"),
    ],
)
def test_bad_input_leaves_the_previous_result(frame, message, tmp_path):
    output = tmp_path / "out"
    good = fit(TABLE, output)
    frame.to_parquet(tmp_path / "bad.parquet")
    with pytest.raises(InputError, match=message):
        fit(tmp_path / "bad.parquet", output)
    assert json.loads((output / "latest.json").read_text()) == {"run": good.path.name}
    assert list((output / "runs").iterdir()) == [good.path]


def test_text_is_parsed_again_where_its_spill_finds_no_room(tmp_path, reads, monkeypatch):
    class FullDisk(io.BytesIO):
        def write(self, _):
            return 0

    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: FullDisk())
    TABLE.to_csv(tmp_path / "a.csv", index=False)
    run = fit(tmp_path / "a.csv", tmp_path / "out", 2)
    assert reads == ["a.csv", "a.csv"]
    assert_columns_match_up_to_sign(run.scores, exact_pca(TABLE)[2][:, :2], 1e-10)


def test_small_files_with_many_categories_between_them_keep_their_labels(tmp_path):
    labels = [f"kind {row}" for row in range(len(TABLE))]
    table = TABLE.assign(label=labels)
    (tmp_path / "data").mkdir()
    for start in range(0, len(table), 50):
        part = table[start : start + 50].astype({"label": "category"})
        part.to_parquet(tmp_path / "data" / f"{start:04d}.parquet", index=False)
    run = fit(tmp_path / "data", tmp_path / "out", 2, input__keep=["label"])
    assert list(run.scores["label"]) == labels
    assert list(run.lazy_scores().compute()["label"]) == labels


@pytest.mark.parametrize("group_by", [[], ["unit"]])
def test_a_fill_value_in_a_supplementary_column_is_refused(group_by, tmp_path):
    frame = TABLE.assign(unit=["a", "b"] * 150)
    frame.loc[7, "x5"] = -9999
    options = {"input__supplementary": ["x5"], "input__group_by": group_by}
    with pytest.raises(InputError, match="column 'x5': -9999 stands apart"):
        fit(frame, tmp_path, 2, **options)
    run = fit(frame, tmp_path, 2, input__missing_values=[-9999], **options)
    own, rows = (run.group("b"), frame[1::2]) if group_by else (run, frame)
    expected = rows["x5"].replace(-9999, np.nan).corr(own.model.transform(rows)["PC1"])
    assert own.supplementary.loc["x5", "PC1"] == pytest.approx(expected)
