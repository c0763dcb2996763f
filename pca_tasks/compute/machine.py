"""What this machine allows, and how many threads BLAS may use."""

import math
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from itertools import product
from pathlib import Path, PurePosixPath
from typing import Any

import psutil
from threadpoolctl import ThreadpoolController

from pca_tasks.config import ComputeConfig

# For fewer features, BLAS's threads mostly spin, and take cores from the decoders.
_THREADED_FROM = 256


def allowed_threads(compute: ComputeConfig) -> int:
    return compute.threads or _machine_cores()


def allowed_memory(compute: ComputeConfig) -> int:
    return int(compute.memory or _machine_memory())


@cache
def _machine_memory() -> int:
    return min([int(psutil.virtual_memory().total), *memory_limits(Path("/"))])


@cache
def _machine_cores() -> int:
    """Dask has such a count, but a small job is spared importing it."""
    affinity = getattr(psutil.Process(), "cpu_affinity", None)  # macOS has none
    return min([len(affinity()) if affinity else os.cpu_count() or 1, *core_limits(Path("/"))])


def memory_limits(root: Path) -> Iterator[int]:
    names = "memory.max", "memory.high", "memory.limit_in_bytes"
    for folder, name in product(_control_groups(root, "memory"), names):
        with suppress(OSError, ValueError):  # absent, or "max"
            yield int((folder / name).read_text())


def core_limits(root: Path) -> Iterator[int]:
    versions = ["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
    for folder, names in product(_control_groups(root, "cpu"), versions):
        with suppress(OSError, ValueError):
            quota, period = (int(n) for name in names for n in (folder / name).read_text().split())
            if quota > 0:
                yield math.ceil(quota / period)


def _control_groups(root: Path, controller: str) -> Iterator[Path]:
    """The folders of this process's control group, and of the groups above it.

    A container sets its limits at the top. systemd and Slurm set them on a service or job below.
    """
    lines: list[str] = []
    with suppress(OSError):  # only Linux has them
        lines = (root / "proc/self/cgroup").read_text().splitlines()
    for _, controllers, path in (line.split(":", 2) for line in lines):
        # Version 1 has a tree for each controller, and version 2 names none.
        if not controllers or controller in controllers.split(","):
            own = PurePosixPath(path.lstrip("/"))
            top = root / "sys/fs/cgroup" / (controllers and controller)
            yield from (top / folder for folder in [own, *own.parents])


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
