"""What this machine allows, and how many threads BLAS may use."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from itertools import product
from pathlib import Path, PurePosixPath
from typing import Any

import psutil
from dask.system import CPU_COUNT
from threadpoolctl import ThreadpoolController

from pca_tasks.config import ComputeConfig

# For fewer features, BLAS's threads mostly spin, and take cores from the decoders.
_THREADED_FROM = 256


def allowed_threads(compute: ComputeConfig) -> int:
    return compute.threads or int(CPU_COUNT)


def allowed_memory(compute: ComputeConfig) -> int:
    return int(compute.memory or _machine_memory())


@cache
def _machine_memory() -> int:
    return min([int(psutil.virtual_memory().total), *cgroup_limits(Path("/"))])


def cgroup_limits(root: Path) -> Iterator[int]:
    """The memory limits of this process's control group, and of the groups above it.

    A container sets one at the top. systemd and Slurm set one on a service or job further down.
    """
    lines: list[str] = []
    names: tuple[str, ...]
    with suppress(OSError):  # only Linux has them
        lines = (root / "proc/self/cgroup").read_text().splitlines()
    for _, controllers, path in (line.split(":", 2) for line in lines):
        if not controllers:
            top, names = "", ("memory.max", "memory.high")
        elif "memory" in controllers.split(","):  # version 1
            top, names = "memory", ("memory.limit_in_bytes",)
        else:
            continue
        own = PurePosixPath(path.lstrip("/"))
        for folder, name in product([own, *own.parents], names):
            with suppress(OSError, ValueError):  # absent, or "max"
                yield int((root / "sys/fs/cgroup" / top / folder / name).read_text())


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


class _BlasLimits:
    """The limit is process-wide, so jobs that overlap share the lowest one."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._asked: list[int] = []
        self._ceiling = 1  # the caller's own limit, such as joblib sets in its workers
        self._original: Any = None

    def add(self, count: int) -> None:
        with self._lock:
            if not self._asked:
                self._ceiling = min((each["num_threads"] for each in _blas().info()), default=1)
                self._original = _blas().limit(limits=None)
            self._asked.append(count)
            self._apply()

    def remove(self, count: int) -> None:
        with self._lock:
            self._asked.remove(count)
            if self._asked:
                self._apply()
            else:
                self._original.restore_original_limits()

    def _apply(self) -> None:
        _blas().limit(limits=min(self._ceiling, *self._asked))


_limits = _BlasLimits()


@contextmanager
def blas_threads(count: int, n_features: int = _THREADED_FROM) -> Iterator[None]:
    count = count if n_features >= _THREADED_FROM else 1
    _limits.add(count)
    try:
        yield
    finally:
        _limits.remove(count)
