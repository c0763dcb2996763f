import os
import re
import subprocess
import sys

import fsspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

from pca_tasks.errors import InputError
from pca_tasks.report.spreadsheet import export_csv
from pca_tasks.sources.table import MAX_COLUMNS
from tests.sources.reading import fit, plan, read, refusal, scores, write
from tests.support import low_rank


def test_only_tables_are_read_in_name_order(tmp_path):
    for value, name in enumerate(["a.PARQUET", "b/000000_0", "c.parquet.gzip", "license-1.pq"]):
        write(tmp_path / name, {"x": [value]})
    for name in (".a.parquet", "_temporary/a.parquet", "b/.git/a.parquet", "a.parquet.bak"):
        write(tmp_path / name, {"x": [99]})
    write(tmp_path / "no rows.parquet", {"other": pa.array([], pa.int8())})
    for name, text in {
        "_SUCCESS": "",
        "d.parquet": "",
        "README.txt": "Hi",
        "z.csv": "x\n4",
    }.items():
        (tmp_path / name).write_text(text)
    os.mkfifo(tmp_path / "pipe")
    assert read(tmp_path).x.tolist() == [0, 1, 2, 3, 4]
    assert "'README.txt', 'a.parquet.bak'" in plan(tmp_path).notes[0]


@pytest.mark.parametrize("name", ["with space", "a[1]", "données 数据", "50%?", "_x", ".x"])
def test_unusual_paths_are_taken_literally(tmp_path, name):
    path = write(tmp_path / name / f"t{name}.parquet", {"x": [1]})
    write(tmp_path / "a1" / "ta1.parquet", {"x": [2]})
    for source in (path, path.parent, path.parent / "*.parquet", f"file://{path.parent}/"):
        assert read(source).x.tolist() == [1]


def test_globs_and_lists_read_each_file_once(tmp_path):
    for value, name in enumerate(["a/1.parquet", "a/b/2.parquet", "c/3.parquet"]):
        write(tmp_path / name, {"x": [value]})
    assert read(tmp_path / "*/*.parquet").x.tolist() == [0, 2]
    assert read(tmp_path / "**/*.parquet").x.tolist() == [0, 1, 2]
    assert read(tmp_path / "**").x.tolist() == [0, 1, 2]
    assert read([tmp_path / "c", tmp_path / "[ac]"]).x.tolist() == [0, 1, 2]
    assert "typo" in refusal([tmp_path / "c", tmp_path / "typo"])


def test_links_are_followed_but_no_file_counts_twice(tmp_path):
    write(tmp_path / "in/a/t.parquet", {"x": [1]})
    write(tmp_path / "elsewhere/t.parquet", {"x": [2]})
    for name, target in {"b": "../elsewhere", "current": "a", "a/up": ".."}.items():
        (tmp_path / "in" / name).symlink_to(target)
    (tmp_path / "link").symlink_to("in")
    for source in ("in", "link", "in/*", "in/*/t.parquet", "in/**/*.parquet"):
        assert read(tmp_path / source).x.tolist() == [1, 2]
    assert "current/t.parquet" in plan(tmp_path / "in").notes[0]
    (tmp_path / "in/gone.parquet").symlink_to("nothing")
    assert "gone.parquet: it does not exist" in refusal(tmp_path / "in")


def test_a_folder_that_cannot_be_listed_is_an_error(tmp_path):
    write(tmp_path / "a/t.parquet", {"x": [1]})
    locked = write(tmp_path / "b/t.parquet", {"x": [2]}).parent
    locked.chmod(0)
    try:
        if os.access(locked, os.R_OK):
            pytest.skip("this user can read any folder")
        assert "Permission denied" in refusal(tmp_path)
    finally:
        locked.chmod(0o700)


@pytest.mark.parametrize("output", ["out", "deep/out", "."])
@pytest.mark.parametrize("pattern", ["", "*", "**/*.parquet"])
def test_an_output_folder_inside_the_input_is_not_read(tmp_path, output, pattern):
    frame = low_rank()
    run = fit(write(tmp_path / "t.parquet", frame), tmp_path / output)
    assert_frame_equal(read(tmp_path / pattern), frame)
    assert plan(tmp_path / pattern).notes == []
    assert_array_equal(read(run.path / "scores").PC1, run.scores.PC1)


@pytest.mark.parametrize(
    ("log", "name"),
    [
        ("_delta_log/0.json", "a Delta table.*input.filters"),
        ("metadata/v1.metadata.json", "an Iceberg table.*Arrow stream"),
        (".hoodie/a", "a Hudi table.*Arrow stream"),
        ("_spark_metadata/0", "Spark stream"),
        ("data/day=1/_committed_1", "Spark's _committed_"),
    ],
)
@pytest.mark.parametrize("store", ["local", "s3"])
def test_no_path_reads_the_files_of_a_table_that_keeps_a_log(tmp_path, request, store, log, name):
    top = str(tmp_path) if store == "local" else request.getfixturevalue("s3")
    for path in ("lake/t/data/day=1/a.parquet", f"lake/t/{log}", "lake/other/a.parquet"):
        with fsspec.open(f"{top}/{path}", "wb") as file:
            file.write(pd.DataFrame({"x": [1]}).to_parquet())
    paths = ["lake", "lake/t/data", "lake/t/data/day=1", "lake/*/*/*/*.parquet", "**/a.parquet"]
    if store == "local":
        (tmp_path / "link").symlink_to("lake/t/data/day=1")
        paths.append("link")
    for path in paths:
        assert re.search(name, refusal(f"{top}/{path}")), path
    named = f"{top}/lake/t/data/day=1/a.parquet"
    assert len(read(named)) == 1 if "Spark" in name else re.search(name, refusal(named))
    assert len(read(f"{top}/lake/other")) == 1


def test_a_folder_that_is_merely_called_metadata_is_no_table_log(tmp_path):
    write(tmp_path / "data/t.parquet", {"x": [1]})
    write(tmp_path / "metadata/sensors.metadata.json", {"x": [1]})
    assert len(read(tmp_path / "data")) == 1


def test_partition_keys_stay_as_written(tmp_path):
    keys = {"01": "01", "1": "1", "__HIVE_DEFAULT_PARTITION__": None, "a%2Fb": "a/b"}
    for value, key in enumerate(keys):
        write(tmp_path / f"in/site={key}/t.parquet", {"x": [value]})
    run = fit(tmp_path / "in", tmp_path / "out", keep="site")
    assert scores(run)["site"].to_pylist() == list(keys.values())
    assert run.manifest["left_out"] == {"site": "a partition key"}


@pytest.mark.parametrize(
    "condition",
    [("month", ">", 8), ("month", ">=", "09"), (" Month", "in", ["09", 10]), ("month", "!=", "08")],
)
def test_filters_on_partition_keys_leave_files_unread(tmp_path, condition):
    write(tmp_path / "month=08/t.parquet", {"x": [8]}).write_text("not Parquet")
    write(tmp_path / "month=09/t.parquet", {"x": [9]})
    write(tmp_path / "month=10/t.parquet", {"x": [10]})
    assert_array_equal(
        read(tmp_path, filters=[condition], features=["month", "x"]).T, [[9, 10]] * 2
    )
    assert "No partition" in refusal(tmp_path, filters=[("month", "==", 1)])


def test_order_case_spaces_types_index_and_format_make_no_difference(tmp_path):
    frame = low_rank(40).round()
    frame[:10].to_parquet(tmp_path / "a.parquet")
    frame[10:20].iloc[:, ::-1].astype("int32").set_axis(list("abcdefghij")).to_parquet(
        tmp_path / "b.parquet"
    )
    frame[20:30].rename(columns=lambda n: f" {n.upper()} ").to_parquet(tmp_path / "c.parquet")
    frame[30:].assign(extra=1).to_csv(tmp_path / "d.csv", index=False)
    assert_frame_equal(read(tmp_path), frame)
    assert plan(tmp_path).roles.left_out["extra"] == "not in a.parquet"
    assert plan(tmp_path, exclude="extra").roles.left_out["extra"] == "excluded"


def test_a_column_that_one_file_lacks_is_an_error_naming_both(tmp_path):
    a = write(tmp_path / "a.parquet", {"x": [1], "y": [2]})
    b = write(tmp_path / "b.parquet", {"x": [1], "z": [2]})
    assert f"{b} has no column 'y', which {a} has" in refusal(tmp_path)
    assert f"{a} has no column 'z', which {b} has" in refusal(tmp_path, features=["x", "z"])
    assert "input.keep" in refusal(tmp_path, features="x", keep="y")


def test_names_that_differ_in_case_or_repeat_never_mix(tmp_path):
    write(tmp_path / "case/a.parquet", {"t": [1], "T": [2]})
    write(tmp_path / "case/b.parquet", {"T": [4], "t": [3]})
    assert_array_equal(read(tmp_path / "case"), [[1, 2], [3, 4]])
    write(tmp_path / "case/c.parquet", {"T": [5]})
    assert "c.parquet has no column 't'" in refusal(tmp_path / "case")

    write(tmp_path / "twice/a.parquet", pa.table([[1], [2], [3]], ["x", "x", "x_2"]))
    assert read(tmp_path / "twice").iloc[0].to_dict() == {"x": 1, "x_3": 2, "x_2": 3}
    write(tmp_path / "twice/b.parquet", pa.table([[3], [1], [2]], ["x_2", "x", "x"]))
    assert "repeats the name 'x'" in refusal(tmp_path / "twice")


def test_names_like_our_own_never_mix(tmp_path):
    frame = low_rank(n_features=3).set_axis(["feature", "PC1", "mean"], axis=1)
    run = fit(frame, tmp_path, keep="PC1", features=list(frame))
    assert_allclose(run.correlation, frame.corr(), atol=1e-12)
    assert_array_equal(run.scores.PC1_2, frame.PC1)
    assert_allclose(run.scores.PC1, run.model.transform(frame).PC1, atol=1e-12)


def test_a_file_that_changes_after_planning_is_refused(tmp_path):
    dataset = plan(write(tmp_path / "t.parquet", {"x": [1]}))
    write(tmp_path / "t.parquet", {"x": [1, 2]})
    with pytest.raises(InputError, match="changed while it was being read"):
        dataset.refuse_changes()


def test_too_many_columns_are_refused():
    wide = pa.FixedSizeListArray.from_arrays(np.zeros(MAX_COLUMNS + 1, np.int8), 1_000_001)
    assert "limit of 1,000,000 columns" in refusal(pa.table({"e": wide}))


def test_check_shows_the_plan_and_writes_nothing(tmp_path):
    pd.DataFrame({"id": [1, 2], "x": [1.5, 2.5], "who": ["a", "b"]}).to_csv(
        tmp_path / "t.csv", sep=";", decimal=",", index=False
    )
    command = [sys.executable, "-m", "pca_tasks", "check", "t.csv"]
    shown = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    for fact in ("t.csv", "semicolon", "1: 'x'", "'id': an identifier", "'who': text", "about 2,"):
        assert fact in shown
    assert "Memory" in shown
    assert os.listdir(tmp_path) == ["t.csv"]


@pytest.mark.parametrize("folder", ["export", "."])
def test_a_csv_export_is_read_only_by_name(tmp_path, folder):
    low_rank(20, 3).to_csv(tmp_path / "a.csv", index=False)
    export_csv(fit(tmp_path, tmp_path / "out"), str(tmp_path / folder))
    for path in (tmp_path, tmp_path / "**" / "*.csv"):
        assert [file.location for file in plan(path).files] == [str(tmp_path / "a.csv")]
    assert plan(tmp_path / folder / "scores.csv").features == ("PC1",)
