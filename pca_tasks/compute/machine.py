"""What this machine allows, and how many threads BLAS may use."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import psutil
from dask.system import CPU_COUNT
from threadpoolctl import ThreadpoolController

from pca_tasks.config import ComputeConfig

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
# For fewer features, BLAS's threads mostly spin, and take cores from the decoders.
_THREADED_FROM = 256

_lock = threading.Lock()
_limits: list[int] = []
_original: list[Any] = []


def allowed_threads(compute: ComputeConfig) -> int:
    return compute.threads or int(CPU_COUNT)


def allowed_memory(compute: ComputeConfig) -> int:
    return int(compute.memory or _machine_memory())


@cache
def _machine_memory() -> int:
    limits = [int(psutil.virtual_memory().total)]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # absent, or "max"
            limits.append(int(Path(path).read_text()))
    return min(limits)


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def blas_threads(count: int, n_features: int = _THREADED_FROM) -> Iterator[None]:
    """Limit BLAS. The limit is process-wide, so jobs that overlap share the lowest one."""
    count = count if n_features >= _THREADED_FROM else 1
    with _lock:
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
