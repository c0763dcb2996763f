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

_lock = threading.Lock()
_limits: list[int] = []
_ceiling: list[int] = []
_original: list[Any] = []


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


@contextmanager
def blas_threads(count: int, n_features: int = _THREADED_FROM) -> Iterator[None]:
    """Limit BLAS. The limit is process-wide, so jobs that overlap share the lowest one."""
    count = count if n_features >= _THREADED_FROM else 1
    with _lock:
        # Never above the caller's own limit, such as joblib sets in its workers.
        present = (library["num_threads"] for library in _blas().info())
        ceiling = _ceiling[0] if _limits else min(present, default=count)
        _ceiling[:], count = [ceiling], min(count, ceiling)
        _limits.append(count)
        undo = _blas().limit(limits=min(_limits))
        _original[:] = _original or [undo]
    try:
        yield
    finally:
        with _lock:
            _limits.remove(count)
            if _limits:
                _blas().limit(limits=min(_limits))
            else:
                _original.pop().restore_original_limits()
