"""The same graphs on worker processes."""

import importlib
import os
import signal
import time

import dask.dataframe as dd
import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import pca_tasks
from pca_tasks import InputError, fit_model
from pca_tasks.progress import Listener, listening
from tests.support import fit, low_rank, write_parts

pytestmark = pytest.mark.xdist_group("cluster")

TABLE = low_rank(60_000, 10).assign(id=range(60_000))
TABLE.loc[::50, "x1"] = np.nan


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = write_parts(TABLE[:59_000], tmp_path_factory.mktemp("data"), 40)
    TABLE[59_000:].to_csv(folder / "last.csv", index=False)
    return folder


def assert_same(run, expected):
    assert_allclose(run.loadings, expected.loadings, atol=1e-9)
    assert_frame_equal(run.scores, expected.scores, rtol=0, atol=1e-9)


@pytest.mark.parametrize(
    "options",
    [
        {"project__diagnostics": False},
        {"missing__method": "em"},
        {"missing__method": "mean", "decompose__solver": "krylov"},
    ],
)
def test_workers_read_and_write_and_the_results_are_the_same(
    options, cluster, data, tmp_path, reads
):
    run = fit(data, tmp_path / "a", 3, compute__scheduler=cluster.scheduler_address, **options)
    assert not reads
    assert_same(run, fit(data, tmp_path / "b", 3, **options))


def test_the_callers_client_is_used_for_frames_refits_and_scoring(cluster, data, tmp_path, reads):
    expected = fit(data, tmp_path / "fit", 3)
    reads.clear()
    with Client(cluster):
        model = fit_model(dd.from_pandas(TABLE, npartitions=5).persist(), 3)
        again = fit(data, tmp_path / "fit", 3)
        scored = pca_tasks.score(data, model=again, output=tmp_path / "score")
    assert not reads
    assert_allclose(model.loadings, expected.loadings, atol=1e-9)
    assert_same(again, expected)
    assert again.manifest["files"] == {"read": 0, "reused": 41}
    assert_frame_equal(scored.scores.iloc[:, :4], expected.scores, rtol=0, atol=1e-9)


def test_errors_reach_the_caller_unchanged(cluster):
    with pytest.raises(InputError, match="row 1, column 'x1': the value is missing"):
        fit_model(
            TABLE, missing="error", overrides={"compute.scheduler": cluster.scheduler_address}
        )


@pytest.mark.parametrize("stage", ["summarize", "project"])
def test_a_killed_worker_changes_nothing(stage, cluster, data, tmp_path, monkeypatch):
    monkeypatch.setattr("pca_tasks.compute.passes.TASK_BYTES", 1)
    with Client(cluster, set_as_default=False) as client:
        client.wait_for_workers(2)
        victims = list(client.run(os.getpid).values())[:1]

    class Killer(Listener):
        def advance(self, label, share):
            if label == stage and share and victims:
                os.kill(victims.pop(), signal.SIGKILL)

    with listening(Killer()):
        run = fit(data, tmp_path / "a", 3, compute__scheduler=cluster.scheduler_address)
    assert not victims
    assert_same(run, fit(data, tmp_path / "b", 3))


def test_no_task_of_a_failed_run_writes_after_its_clean_up(cluster, tmp_path):
    model = fit(TABLE.dropna(), tmp_path / "fit", 2)
    began, output = tmp_path / "began", tmp_path / "scored"

    def partition(number):
        return TABLE[:2000].assign(x0=np.inf if number else 0.0)

    def slow_down(scoring_pass):
        """The first task is held just before it opens its part, until the second has failed."""
        import pathlib

        writer = scoring_pass.table_writer

        def late(location, schema):
            if location.endswith("0.parquet"):
                began.touch()
                time.sleep(1)
                pathlib.Path(location).parent.mkdir(parents=True, exist_ok=True)  # as on S3
            # If both tasks fall to one worker, the first cannot begin while this one waits.
            deadline = time.monotonic() + 5
            while not began.exists() and time.monotonic() < deadline:
                time.sleep(0.01)
            return writer(location, schema)

        scoring_pass.table_writer, late.original = late, writer

    def on_workers(action):
        client.run(lambda: action(importlib.import_module("pca_tasks.watchers.scoring_pass")))

    with Client(cluster) as client:
        client.wait_for_workers(2, timeout=60)  # one that was killed may still be restarting
        on_workers(slow_down)
        try:
            frame = dd.from_map(partition, [0, 1], meta=TABLE[:0])
            with pytest.raises(InputError, match="infinite"):
                pca_tasks.score(frame, model=model, output=output)
            while any(client.run(lambda dask_worker: dask_worker.state.executing_count).values()):
                time.sleep(0.05)
        finally:
            on_workers(lambda module: setattr(module, "table_writer", module.table_writer.original))
    assert not list((output / "runs").iterdir())


def test_groups_are_fitted_and_scored_on_workers(cluster, tmp_path, reads):
    data = write_parts(TABLE.assign(unit=np.arange(len(TABLE)) % 7), tmp_path / "data", 6)
    options = {"input__group_by": "unit"}
    run = fit(data, tmp_path / "a", 3, compute__scheduler=cluster.scheduler_address, **options)
    assert not reads
    assert_same(run, fit(data, tmp_path / "b", 3, **options))
