"""Whatever happens to a run, `latest` is a whole one."""

import errno
import itertools
import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import fsspec
import pytest

from pca_tasks import ConfigError, InputError, PcaError, load_run, stages
from pca_tasks.config import FitConfig
from pca_tasks.config.jobs import load_job
from pca_tasks.store.output import Output
from pca_tasks.store.writer import new_run
from tests.support import command, fit, low_rank, write_parts

TABLE = low_rank()


@pytest.fixture(params=["local", "s3", "memory"])
def output(request, tmp_path):
    if request.param == "s3":
        return f"{request.getfixturevalue('s3')}/out"
    return str(tmp_path / "out [1]") if request.param == "local" else f"memory://{uuid.uuid4()}"


def run_ids(output):
    fs, path = fsspec.url_to_fs(f"{output}/runs", use_listings_cache=False)
    return sorted(Path(name).name for name in fs.ls(path, detail=False))


def assert_whole(output):
    run = load_run(output)
    assert len(run.scores) == run.manifest["rows"]["read"]
    assert run.model.n_components == run.loadings.shape[1]
    return run


def test_a_backfill_never_moves_latest_backwards(output):
    newest = fit(TABLE, output, as_of="2026-03-02")
    backfill = fit(TABLE, output, as_of="2026-03-01")
    assert assert_whole(output).location == newest.location
    assert load_run(backfill.path).manifest["as_of"].startswith("2026-03-01")
    assert fit(TABLE, output, as_of="2026-03-02").location == load_run(output).location


def test_runs_at_once_all_succeed_and_the_newest_wins(output, tmp_path):
    data = write_parts(TABLE, tmp_path / "data", 2)
    with ThreadPoolExecutor(4) as pool:
        days = [f"2026-03-0{day}" for day in (2, 4, 1, 3)]
        runs = list(pool.map(lambda day: fit(data, output, as_of=day, output__keep_runs=1), days))
    assert assert_whole(output).location == runs[1].location


def test_a_write_that_loses_the_race_on_s3_looks_again(s3, monkeypatch):
    fit(TABLE, s3, as_of="2026-03-01")
    latest, rivals = Output.latest, []

    def overtaken(*args):
        verdict = latest(*args)
        monkeypatch.undo()
        rivals.append(fit(TABLE, s3, as_of="2026-03-09"))
        return verdict

    monkeypatch.setattr(Output, "latest", overtaken)
    fit(TABLE, s3, as_of="2026-03-02")
    assert load_run(s3).location == rivals[0].location


def test_pruning_spares_latest_and_runs_in_progress(output):
    newest = fit(TABLE, output, as_of="2026-03-09")
    with new_run(load_job(FitConfig, TABLE, {"output.path": output})) as unfinished:
        runs = [fit(TABLE, output, as_of="2026-03-01", output__keep_runs=2) for _ in range(3)]
        expected = [run.manifest["run"] for run in (newest, runs[-1])]
        assert run_ids(output) == sorted([*expected, unfinished.id])
    assert run_ids(output) == expected


def test_backfills_do_not_prune_newer_runs(output):
    days = [f"2026-{month}-0{day}" for month in (12, "06") for day in (1, 2, 3)]
    runs = [fit(TABLE, output, as_of=day, output__keep_runs=3) for day in days]
    assert run_ids(output) == [run.id for run in (*runs[:3], runs[-1])]


def test_a_backfill_says_which_run_is_the_latest(tmp_path):
    newest = fit(TABLE, tmp_path, as_of="2026-03-02")
    backfill = fit(TABLE, tmp_path, as_of="2026-03-01", decompose__align=False)
    assert backfill.manifest == load_run(backfill.path).manifest
    (warning,) = backfill.facts.warnings
    assert f"The latest is {newest.id}, as of 2026-03-02" in warning
    assert not newest.facts.warnings


def test_a_stored_run_from_the_future_does_not_hold_latest(tmp_path):
    newest = fit(TABLE, tmp_path, as_of="2026-03-02")
    mistyped = fit(TABLE, tmp_path)
    stored = mistyped.manifest | {"as_of": "2072-03-03T00:00:00+00:00"}
    (mistyped.path / "manifest.json").write_text(json.dumps(stored))
    shutil.rmtree(tmp_path / "_history")
    fit(TABLE, tmp_path, as_of="2026-03-01")
    assert load_run(tmp_path).id == (tmp_path / "latest").resolve().name == newest.id
    after = fit(TABLE, tmp_path, as_of="2026-03-04", output__keep_runs=2)
    assert load_run(tmp_path).id == after.id
    assert run_ids(tmp_path) == [newest.id, after.id]


def test_a_backfill_does_not_take_over_a_damaged_pointer(tmp_path):
    newest = fit(TABLE, tmp_path, as_of="2026-03-02")
    (tmp_path / "latest.json").write_text("{")
    fit(TABLE, tmp_path, as_of="2026-03-01")
    assert load_run(tmp_path).id == newest.id


def test_a_run_is_on_the_disk_before_it_is_the_latest(tmp_path, monkeypatch):
    synced, fsync, pointer = [], os.fsync, tmp_path / "latest.json"

    def recorded(descriptor):
        status = os.fstat(descriptor)
        synced.append((status.st_ino, status.st_size, pointer.exists()))
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", recorded)
    run = fit(TABLE, tmp_path)
    for path in (*run.path.rglob("*"), run.path, run.path.parent, pointer):
        assert (path.stat().st_ino, path.stat().st_size, False) in synced, path
    assert (tmp_path.stat().st_ino, tmp_path.stat().st_size, True) in synced


def test_a_run_that_cannot_be_synced_is_not_published(tmp_path, monkeypatch):
    good = fit(TABLE, tmp_path)

    def fail(_):
        raise OSError(errno.EIO, "Input/output error")

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(PcaError, match="Cannot write"):
        fit(TABLE, tmp_path, output__keep_runs=1)
    assert run_ids(tmp_path) == [load_run(tmp_path).id] == [good.id]


def test_pruning_deletes_only_what_runs_wrote(tmp_path):
    first = fit(TABLE, tmp_path)
    mine = [first.path / "notes.txt", tmp_path / "runs/mine/a.txt", tmp_path / "summaries/a.txt"]
    for path in mine:
        path.parent.mkdir(exist_ok=True)
        path.write_text("mine")
    last = fit(write_parts(TABLE, tmp_path / "data", 1), tmp_path, output__keep_runs=1)
    assert [path.read_text() for path in mine] == ["mine"] * 3
    assert list(first.path.iterdir()) == mine[:1]
    assert (tmp_path / "latest").resolve() == last.path


def test_refits_reuse_summaries_on_any_store(output, tmp_path):
    data = write_parts(TABLE, tmp_path / "data", 3)
    fit(data, output)
    assert fit(data, output).manifest["files"] == {"read": 0, "reused": 3}


def test_a_failed_run_leaves_nothing(output, monkeypatch):
    good = fit(TABLE, output)
    monkeypatch.setattr(stages, "publish", lambda run: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        fit(TABLE, output)
    assert run_ids(output) == [good.manifest["run"]]


# Forks a job for each number that it reads, which kills itself at that file operation.
KILLER = """
import os, signal, sys
import filelock, pca_tasks.api, pyarrow.compute
for line in sys.stdin:
    if pid := os.fork():
        print(os.waitpid(pid, 0)[1], flush=True)
        continue
    left = int(line)
    def count(event, args):
        global left
        writes = event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR)
        if writes or event in ("os.rename", "os.remove", "os.mkdir", "os.rmdir", "os.symlink"):
            left -= 1
            if left < 0:
                os.kill(os.getpid(), signal.SIGKILL)
    sys.addaudithook(count)
    overrides = {"report.enabled": False, "output.keep_runs": 1}
    pca_tasks.fit(sys.argv[1], output=sys.argv[2], overrides=overrides)
    os._exit(0)
"""


def test_a_kill_at_any_step_needs_no_clean_up(tmp_path, monkeypatch):
    data, output, spills = tmp_path / "a.csv", tmp_path / "out", tmp_path / "tmp"
    spills.mkdir()
    monkeypatch.setenv("TMPDIR", str(spills))
    monkeypatch.setattr("tempfile.tempdir", str(spills))
    TABLE.to_csv(data, index=False)
    fit(data, output)
    line = [sys.executable, "-c", KILLER, data, output]
    with subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as killer:
        for step in itertools.count():
            data.touch()
            print(step, file=killer.stdin, flush=True)
            status = int(killer.stdout.readline())
            assert_whole(output)
            after = fit(data, output, output__keep_runs=1)
            assert list((output / "runs").iterdir()) == [after.path]
            # Python itself tries the folder out with a file of four bytes.
            assert not [path for path in spills.rglob("*") if path.stat().st_size > 4]
            if status != signal.SIGKILL:
                break
    assert status == 0
    assert step > 40


def test_a_full_disk_fails_cleanly(tmp_path):
    data = write_parts(low_rank(20_000), tmp_path / "data", 2)
    good = fit(data, tmp_path / "out")

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

    result = command("fit", data, "-o", tmp_path / "out", preexec_fn=limit)
    assert (result.returncode, "Traceback" in result.stderr) == (1, False)
    assert "Cannot write" in result.stderr
    assert (
        run_ids(tmp_path / "out") == [assert_whole(tmp_path / "out").path.name] == [good.path.name]
    )


@pytest.mark.parametrize("name", ["manifest.json", "model.json"])
def test_an_unknown_format_is_refused(name, tmp_path):
    path = fit(TABLE, tmp_path).path / name
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 99}))
    with pytest.raises(InputError, match="format_version 99"):
        _ = load_run(tmp_path).model


@pytest.mark.parametrize(
    "name", ["../../latest.json", "manifest.json", "model.json", "loadings.parquet"]
)
def test_a_damaged_artifact_is_named_and_the_next_run_recovers(name, tmp_path):
    path = fit(TABLE, tmp_path).path / name
    path.write_bytes(path.read_bytes()[:20])
    with pytest.raises(InputError, match=f"{Path(name).name} is damaged"):
        assert_whole(tmp_path)
    assert fit(TABLE, tmp_path).path == assert_whole(tmp_path).path


@pytest.mark.parametrize(
    "damage",
    [
        {"as_of": "junk"},
        {"finished": None},
        {"finished": "2020-01-01"},
        {"artifacts": None},
        {"artifacts": [[]]},
    ],
    ids=str,
)
def test_a_manifest_with_a_wrong_value_is_named_and_replaced(tmp_path, damage):
    first = fit(TABLE, tmp_path, 2)
    (first.path / "manifest.json").write_text(json.dumps(first.manifest | damage))
    with pytest.raises(InputError, match=f"manifest.json is damaged: its '{next(iter(damage))}'"):
        load_run(tmp_path)
    assert fit(TABLE, tmp_path, 2, output__keep_runs=1).path == assert_whole(tmp_path).path


def test_an_as_of_beyond_the_calendar_is_refused(tmp_path):
    with pytest.raises(ConfigError, match="outside the years"):
        fit(TABLE, tmp_path, as_of="9999-12-31T23:00:00-05:00")
