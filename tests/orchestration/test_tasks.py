"""The tasks, as other people's flows use them."""

import logging
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from copy import deepcopy
from datetime import timedelta
from pathlib import Path

import dask
import dask.dataframe as dd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from prefect import flow
from prefect.exceptions import TerminationSignal
from prefect.runtime import flow_run
from threadpoolctl import threadpool_info

from pca_tasks import stages, tasks
from pca_tasks.config import SelectConfig
from pca_tasks.flows import fit_pca
from pca_tasks.orchestration import cancelling
from pca_tasks.sources.reader import Reader
from tests.support import assert_columns_match_up_to_sign, exact_pca, fit, low_rank

pytestmark = pytest.mark.xdist_group("prefect")


def chain(data, summarize=tasks.summarize):
    dataset = tasks.ingest(data)
    summary = summarize(dataset)
    decomposition = tasks.decompose(tasks.covariance(summary, tasks.standardize(summary)))
    model = tasks.select(decomposition, SelectConfig(k=2))
    return tasks.project(dataset, model, summary=summary).to_dask()


def assert_scores_of(frame, scores):
    assert_columns_match_up_to_sign(scores[["PC1", "PC2"]], exact_pca(frame)[2][:, :2], atol=1e-9)


# Prefect says this of any task that runs outside a flow.
@pytest.mark.filterwarnings("ignore:.*send logs to the API without a flow run id")
@pytest.mark.parametrize(
    "convert", [lambda frame: frame, lambda frame: dd.from_pandas(frame, 3), pa.table]
)
def test_tasks_work_with_no_flow_and_write_nothing(convert):
    frame, before = low_rank(), set(Path().rglob("*"))
    scores = chain(convert(frame))
    assert isinstance(scores, dd.DataFrame)
    assert_scores_of(frame, scores.compute())
    assert set(Path().rglob("*")) == before


def test_a_host_that_persists_results_sees_a_changed_file():
    @flow(persist_result=True)
    def host():
        renamed = tasks.summarize.with_options(name="mine", tags=["pca"])
        for seed in (1, 2):
            frame = low_rank(seed=seed)
            frame.to_parquet("data.parquet")
            assert_scores_of(frame, chain("data.parquet", renamed).compute())
            run = fit_pca("data.parquet", k=2, overrides=["report.enabled=false"])
            assert_scores_of(frame, run.scores)

    host()


def test_another_k_needs_no_read(reads):
    frame = low_rank()
    run = fit(frame, "out", k=2)
    reads.clear()
    model = flow(lambda: tasks.select(tasks.restore(run.path), SelectConfig(k=4)), name="host")()
    assert reads == []
    assert_columns_match_up_to_sign(model.transform(frame), exact_pca(frame)[2][:, :4], atol=1e-9)


def test_prefect_does_not_search_the_names_of_a_wide_table():
    searched = []

    class Names(tuple):
        def __iter__(self):
            searched.append(True)
            return super().__iter__()

    summary = stages.summarize(stages.ingest(low_rank()))
    object.__setattr__(summary.profile.spec, "features", Names(summary.profile.features))
    expected = stages.standardize(summary)
    searched.clear()

    @flow
    def host():
        for task in (tasks.standardize, tasks.standardize.with_options(name="mine")):
            assert_allclose(task(summary).std, expected.std)
            assert_allclose(task(summary=summary).std, expected.std)

    host()
    assert searched == []


def test_cancelling_stops_a_submitted_task(server):
    @flow
    def host():
        future = tasks.summarize.submit(tasks.ingest(server.folder / "long"))
        server.wait_until_reading(flow_run.id)
        server.cancel(flow_run.id)
        future.wait(timeout=60)
        states.append(future.state)

    states = []
    host(return_state=True)
    assert states[0].is_cancelled()


def test_a_launched_run_that_misses_the_signal_stops_a_little_later(server, monkeypatch):
    run_id = server.post(
        f"/deployments/{server.deployment('form')['id']}/create_flow_run",
        state={"type": "CANCELLED"},
    )["id"]
    monkeypatch.setenv("PREFECT__FLOW_RUN_ID", run_id)
    monkeypatch.setattr(cancelling, "_SIGNAL_DELAY", timedelta(hours=1))
    cancelling.stop_if_cancelled()
    monkeypatch.setattr(cancelling, "_SIGNAL_DELAY", timedelta())
    with pytest.raises(TerminationSignal):
        cancelling.stop_if_cancelled()


def global_state():
    loggers = [logging.getLogger(name) for name in (None, "pca_tasks")]
    return (
        deepcopy(dask.config.config),
        dict(os.environ),
        {pool["filepath"]: pool["num_threads"] for pool in threadpool_info()},
        [(logger.level, list(logger.handlers)) for logger in loggers],
    )


def test_two_fits_at_once_are_right_and_leave_no_global_state(monkeypatch):
    frames = {f"{seed}.parquet": low_rank(seed=seed) for seed in (1, 2)}
    for name, frame in frames.items():
        frame.to_parquet(name)
    fit(low_rank(), "first")  # which loads every BLAS library
    blocks, both_reading = Reader.blocks, threading.Barrier(2, timeout=60)

    def in_step(self, *args):
        both_reading.wait()
        return blocks(self, *args)

    @flow
    def host():
        with ThreadPoolExecutor(2) as pool:
            fits = [pool.submit(copy_context().run, fit_pca, name, k=2) for name in frames]
        for frame, done in zip(frames.values(), fits, strict=True):
            assert_scores_of(frame, done.result().scores)

    monkeypatch.setattr(Reader, "blocks", in_step)
    before = global_state()
    host()
    assert global_state() == before
