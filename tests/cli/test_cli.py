"""The command line, as a process."""

import json
import os
import pty
import shutil
import subprocess
import sys
from urllib.request import urlopen

import pandas as pd
import pytest
import yaml
from numpy.testing import assert_allclose

import pca_tasks
from pca_tasks.cli.commands import app, show
from tests.support import ROOT, command, fit, low_rank, reference


def imported_by(*arguments, cwd=None):
    result = command(*arguments, cwd=cwd, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert result.returncode == 0
    return {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}


@pytest.mark.parametrize("flag", ["--help", "--version"])
def test_help_and_version_skip_the_numerical_stack(flag):
    modules = imported_by(flag)
    assert "cyclopts" in modules
    assert not modules & {"numpy", "pyarrow", "dask", "prefect"}


def test_a_plain_fit_skips_the_slow_imports(tmp_path):
    modules = imported_by("fit", reference("iris")[0], cwd=tmp_path)
    assert "pyarrow" in modules
    assert not modules & {"pandas", "scipy.stats", "prefect", "distributed", "plotly.graph_objs"}


def test_a_data_file_needs_no_config(tmp_path):
    shutil.copy(reference("iris")[0], tmp_path / "iris.csv")
    result = command("fit", "iris.csv", "-k", "2", cwd=tmp_path)
    assert result.returncode == 0
    run = pca_tasks.load_run(tmp_path / "pca-output/iris")
    for fact in ("150 of 150 used", "'Species': text", "95.8% of the variance", str(run.path)):
        assert fact in result.stdout
    shown = command("show", "pca-output/iris", cwd=tmp_path)
    assert (shown.returncode, shown.stdout) == (0, result.stdout)
    assert "\x1b" not in result.stderr


def test_json_prints_only_the_manifest(tmp_path):
    options = ["--set", "standardize.scale=false", "--set", "input.exclude=[Rape]", "--json"]
    result = command("fit", reference("usarrests")[0], "-o", "out", *options, cwd=tmp_path)
    assert result.returncode == 0
    run = pca_tasks.load_run(tmp_path / "out")
    assert json.loads(result.stdout) == run.manifest | {"path": str(run.path)}
    assert not run.model.scaled
    assert run.manifest["left_out"]["Rape"] == "excluded"


def test_a_terminal_gets_progress_bars(tmp_path):
    low_rank(5000).to_parquet(tmp_path / "a.parquet")
    ours, theirs = pty.openpty()
    line = [sys.executable, "-m", "pca_tasks", "fit", "a.parquet"]
    subprocess.run(
        line, cwd=tmp_path, stderr=theirs, env=os.environ | {"TERM": "xterm"}, check=True
    )
    shown = os.read(ours, 1 << 16).decode()
    os.close(ours), os.close(theirs)
    assert "summarize" in shown
    assert "\x1b[" in shown


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fit", "none/*.csv"], "No Parquet or text tables match"),
        (["fit", "broken.parquet"], "broken.parquet is not a readable Parquet file"),
        (["fit", "a.csv", "-k", "9"], "rank 6"),
        (["fit", "a.csv", "-o", "a.csv/out"], "Cannot write to"),
        (["fit", "a.csv", "--set", "select.treshold=1"], "Did you mean 'threshold'?"),
        (["fit", "a.csv", "--as-of", "soon"], "as_of"),
        (["fit", "a.csv", "-k", "two"], "two"),
        (["score", "a.csv"], "model: required"),
        (["show", "."], "neither a run nor an output folder"),
    ],
)
def test_bad_input_gets_one_message_and_status_2(arguments, message, tmp_path):
    low_rank().to_csv(tmp_path / "a.csv", index=False)
    (tmp_path / "broken.parquet").write_bytes(b"PAR1 and no more")
    result = command(*arguments, cwd=tmp_path)
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr
    assert "Traceback" not in result.stderr


def test_the_drift_gate_exits_with_status_3(tmp_path):
    rows = low_rank(2000)
    pca_tasks.fit(rows, output=tmp_path / "model")
    rows.assign(x2=rows["x2"] * 3).to_csv(tmp_path / "batch.csv", index=False)
    gate = ["--set", "monitor.on_drift=fail", "--json"]
    result = command("score", "batch.csv", "--model", "model", *gate, cwd=tmp_path)
    assert result.returncode == 3
    assert "'x2'" in result.stderr
    assert pca_tasks.load_run(json.loads(result.stdout)["path"]).drift["drifted"]


def test_check_describes_the_job_and_writes_nothing(tmp_path):
    (tmp_path / "a.csv").write_text("id;a;b;note\n1;1,5;2;x\n2;2,5;1;y\n3;0,5;7;z\n")
    result = command("check", "a.csv", cwd=tmp_path)
    assert result.returncode == 0
    for fact in ("semicolons", "decimal comma", "2: 'a', 'b'", "'note': text", "about 3", "MiB"):
        assert fact in result.stdout
    assert os.listdir(tmp_path) == ["a.csv"]


@pytest.mark.parametrize("has_report", [True, False])
@pytest.mark.parametrize("store", ["local", "memory"])
def test_show_opens_the_report(store, has_report, tmp_path, monkeypatch):
    output, opened = str(tmp_path / "a b#c") if store == "local" else f"memory:/{tmp_path}", []
    run = fit(low_rank(), output, report__enabled=has_report)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr("webbrowser.open", lambda address: not opened.append(address))
    show(output, open=True)
    with urlopen(opened[0]) as page:
        assert run.id.encode() in page.read()
    monkeypatch.setattr("webbrowser.open", lambda address: False)
    with pytest.raises(pca_tasks.PcaError, match=r"No browser .*\.html"):
        show(output, open=True)


def test_groups_are_shown_and_exported_one_at_a_time(tmp_path, capsys, monkeypatch):
    def printed(*arguments):
        app(list(map(str, arguments)), exit_on_error=False)
        return capsys.readouterr().out

    rows, opened = low_rank(1001).assign(site=["-1"] * 600 + ["007"] * 400 + ["lone"]), []
    rows.to_parquet(tmp_path / "a.parquet")
    run = fit(rows, tmp_path / "out", 2, input__group_by=["site"])
    by_site = "input.group_by=[site]"
    assert "By 'site'" in printed("check", tmp_path / "a.parquet", "--set", by_site)
    fleet = printed("show", run.path)
    assert "2 fitted, 1 skipped" in fleet
    assert fleet.index('"lone": 1 row;') < fleet.index('"007": 400 rows; 2 components')

    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr("webbrowser.open", lambda address: not opened.append(address))
    assert "600 of 600 used" in printed("show", run.path, "--group", "-1", "--open")
    with urlopen(opened[0]) as page:
        assert b"600 rows" in page.read()
    sql = printed("export", run.path, "--format", "sql", "--group", "007")
    assert sql == run.model.group("007").to_sql("data") + "\n"
    printed("export", run.path, "--format", "csv", "--group", "007", "-o", tmp_path / "csv")
    view = run.group("007")
    assert_allclose(pd.read_csv(tmp_path / "csv/loadings.csv", index_col=0), view.loadings)
    assert_allclose(pd.read_csv(tmp_path / "csv/scores.csv")["PC2"], view.scores["PC2"])

    batch = rows.assign(x1=rows.x1 + 1000 * (rows.site == "007"))
    quiet = {"report.enabled": False}
    scored = pca_tasks.score(batch, model=run, output=tmp_path / "scores", overrides=quiet)
    assert "\"007\": 400 rows; drifted in 'x1'" in printed("show", scored.path)
    printed("export", scored.path, "--format", "csv", "--group", "007", "-o", tmp_path / "csv")
    assert pd.read_csv(tmp_path / "csv/drift.csv").iloc[0, 0] == "x1"


def test_every_example_config_runs(tmp_path):
    configs = shutil.copytree(ROOT / "configs", tmp_path / "configs")
    scores = {path: "model" in yaml.safe_load(path.read_bytes()) for path in configs.glob("*.yaml")}
    for path in sorted(scores, key=scores.get):
        run = (pca_tasks.score if scores[path] else pca_tasks.fit)(path)
        assert run.path.parent.parent == tmp_path / "pca-output" / path.stem
        assert run.has("report.html")
