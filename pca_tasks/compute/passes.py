"""One pass over a dataset's rows, as a Dask graph: tasks that read, then a tree of merges."""

import threading
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

lazy from dask.task_spec import Task, TaskRef
lazy from dask.threaded import get

from pca_tasks.compute.budget import is_lean
from pca_tasks.compute.cluster import client_for
from pca_tasks.compute.machine import blas_threads
from pca_tasks.compute.rows import Rows, Stopped
from pca_tasks.compute.stopping import WorkerStop
from pca_tasks.core.batching import pack
from pca_tasks.core.buffers import keep_buffers
from pca_tasks.errors import InputError
from pca_tasks.progress import listener
from pca_tasks.sources.dataset import Dataset, Part
from pca_tasks.sources.formats.frames import PendingPiece
from pca_tasks.sources.pools import pool_rows

Stop = threading.Event | WorkerStop | None

# Tasks do not depend on the thread count, so neither do the results.
TASK_BYTES = 32 << 20
_TASKS_WANTED = 8
_LEAST_TASK_BYTES = 2 << 20
_LEAST_ROWS_OF_A_GROUP = 512  # in a task
_SMALL_BYTES = 5 << 20  # about one block, which is not worth a thread and a scheduler
_PART_OVERHEAD = 128 << 10  # opening a file costs about as much as decoding this


@dataclass(frozen=True)
class Node[T]:
    """A value that the graph will compute."""

    key: str


class Pass:
    """Builds and runs the graph. Functions must pickle, and only the result returns."""

    def __init__(self, dataset: Dataset, label: str, threads: int, n_results: int = 0) -> None:
        """`n_results` is how many numbers the work makes of each row."""
        self._dataset, self._label, self._threads = dataset, label, threads
        self._name = f"{label}-{uuid.uuid4().hex}"
        self._calls: dict[str, tuple[Callable[..., Any], Sequence[Node[Any]]]] = {}
        self._reads: dict[str, tuple[Callable[[Rows], Any], Sequence[Part]]] = {}
        self._is_lean = is_lean(dataset, threads)
        self._bytes = sum(map(_cost, dataset.parts))
        self._task_bytes = _task_bytes(dataset, self._bytes, n_results)

    def split(self, parts: Sequence[Part]) -> list[list[Part]]:
        """The parts of each task."""
        return pack(parts, _cost, self._task_bytes)

    def read[T](self, work: Callable[[Rows], T], parts: Sequence[Part]) -> Node[T]:
        key = self._new_key()
        self._reads[key] = work, parts
        return Node(key)

    def call[T](self, function: Callable[..., T], *inputs: Node[Any]) -> Node[T]:
        key = self._new_key()
        self._calls[key] = function, inputs
        return Node(key)

    def fold[T](self, merge: Callable[[T, T], T], nodes: Sequence[Node[T]]) -> Node[T]:
        """Merge in input order, as a balanced tree."""
        if len(nodes) == 1:
            return nodes[0]
        half = len(nodes) // 2
        return self.call(merge, self.fold(merge, nodes[:half]), self.fold(merge, nodes[half:]))

    def reduce[T](self, work: Callable[[Rows], T], merge: Callable[[T, T], T]) -> T:
        """The usual pass: the same work on every task's rows, merged."""
        tasks = self.split(self._dataset.parts)
        return self.compute(self.fold(merge, [self.read(work, parts) for parts in tasks]))

    def compute[T](self, node: Node[T]) -> T:
        costs = {key: sum(map(_cost, parts)) for key, (_, parts) in self._reads.items()}
        total, done, hearer = sum(costs.values()), 0, listener()

        def finished(key: str, *_: object) -> None:
            nonlocal done
            if key in costs:
                done += costs[key]
                hearer.advance(self._label, done / total)

        hearer.advance(self._label, 0)
        with client_for(self._dataset.compute) as client:
            run = partial(self._on_cluster, client) if client else self._on_threads
            try:
                result: T = run(node.key, finished)
            except InputError:
                self._dataset.refuse_changes()  # which would explain what could not be read
                raise
        self._dataset.refuse_changes()
        return result

    def _new_key(self) -> str:
        return f"{self._name}-{len(self._calls) + len(self._reads):09d}"

    def _task(self, key: str, stop: Stop, idle_cores: bool) -> Callable[..., Any]:
        work, parts = self._reads[key]
        if idle_cores or self._is_lean:
            parts = [replace(part, threads=idle_cores, lean=self._is_lean) for part in parts]
        return read(work, parts, stop)

    def _graph(self, stop: Stop, idle_cores: bool) -> dict[Any, Any]:
        graph, upstream = {}, {}
        for key, (function, inputs) in self._calls.items():
            graph[key] = Task(key, function, *(TaskRef(node.key) for node in inputs))
        for key, (_, parts) in self._reads.items():
            partitions = pending(parts)
            upstream.update({id(partition.dask): partition.dask for partition in partitions})
            frames = (TaskRef(partition.key) for partition in partitions)
            graph[key] = Task(key, self._task(key, stop, idle_cores), *frames)
        for layer in upstream.values():
            graph.update(layer)
        return graph

    def _in_turn(self, key: str, stop: Stop, idle_cores: bool) -> Any:
        if key in self._reads:
            return self._task(key, stop, idle_cores)()
        function, inputs = self._calls[key]
        return function(*(self._in_turn(node.key, stop, idle_cores) for node in inputs))

    def _on_threads(self, key: str, finished: Callable[..., None]) -> Any:
        stop, busy = threading.Event(), min(self._threads, len(self._reads))
        idle_cores = busy < self._threads
        blas = blas_threads(self._threads // busy, len(self._dataset.features))
        # A pool of our own can be waited for, so that nothing still writes after a failure.
        with blas, ThreadPoolExecutor(self._threads, initializer=keep_buffers) as pool:
            try:
                if len(self._reads) > 1 or pending(self._dataset.parts):
                    callbacks = [(None, None, None, finished, None)]
                    return get(self._graph(stop, idle_cores), key, pool=pool, callbacks=callbacks)
                # One read needs no scheduler, and Dask's import is a tenth of a small job.
                run = partial(self._in_turn, key, stop, idle_cores)
                result = run() if self._bytes <= _SMALL_BYTES else pool.submit(run).result()
                finished(*self._reads)
                return result
            finally:
                stop.set()

    def _on_cluster(self, client: Any, key: str, finished: Callable[..., None]) -> Any:
        from distributed import as_completed

        stop = WorkerStop(self._name)
        graph = self._graph(stop, idle_cores=False)
        # Waiting on the reads themselves would keep all their results in the workers' memory.
        ticks = {f"tick-{name}": Task(f"tick-{name}", _tick, TaskRef(name)) for name in self._reads}
        futures = client.get(graph | ticks, [*ticks, key], sync=False)
        try:
            for future in as_completed(futures, loop=client.loop):
                if future.status != "finished":
                    future.result()
                finished(future.key.removeprefix("tick-") if future.key in ticks else "")
            return futures[-1].result()
        except BaseException:
            client.cancel(futures)
            stop.set_and_wait(client)
            raise
        finally:
            client.cancel(futures)


def _cost(part: Part) -> int:
    return part.piece.size + _PART_OVERHEAD


def _task_bytes(dataset: Dataset, total: int, n_results: int) -> float:
    roles, least, most = dataset.roles, _LEAST_TASK_BYTES, TASK_BYTES
    if roles.mixed_groups > 1:
        # A task pays for each group in each pool, so it gets as many rows as one pool holds.
        row_bytes = 8 * (len(roles.numbers) + len(roles.carried))
        least = max(least, roles.mixed_groups * _LEAST_ROWS_OF_A_GROUP * row_bytes)
        most = max(most, pool_rows(roles, n_results) * row_bytes - max(map(_cost, dataset.parts)))
    return min(most, max(total / _TASKS_WANTED, least))


def _tick(_: object) -> None:
    return None


def pending(parts: Sequence[Part]) -> list[Any]:
    """The partitions of a Dask frame that must be computed before these parts can be read."""
    return [part.piece.partition for part in parts if isinstance(part.piece, PendingPiece)]


def read[T](
    work: Callable[[Rows], T], parts: Sequence[Part], stop: Stop = None
) -> Callable[..., T]:
    """A task's function, which takes those partitions."""
    # Each partition refers to the whole frame's graph, which need not travel with every task.
    detached = [
        replace(part, piece=replace(part.piece, partition=None))
        if isinstance(part.piece, PendingPiece)
        else part
        for part in parts
    ]
    return partial(_read, work, detached, stop)


def _read[T](work: Callable[[Rows], T], parts: Sequence[Part], stop: Stop, *frames: Any) -> T:
    computed = iter(frames)
    ready = [
        replace(part, piece=part.piece.realize(next(computed)))
        if isinstance(part.piece, PendingPiece)
        else part
        for part in parts
    ]
    if isinstance(stop, threading.Event):
        return work(Rows(ready, stop))
    # A cluster's worker runs a task on each of its cores.
    with blas_threads(1), stop.running() if stop else nullcontext():
        if stop and stop.is_set():
            raise Stopped
        return work(Rows(ready, cast(threading.Event | None, stop)))
