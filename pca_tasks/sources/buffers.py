"""Large buffers that the tasks of a pass hand on, since fresh memory is slow to touch."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

_thread = threading.local()


def keep_buffers() -> None:
    """Let this thread keep its buffer until it ends. Any other frees it after each use."""
    _thread.spare = [np.empty(0, np.uint8)]


@contextmanager
def borrowed(shape: tuple[int, int], dtype: np.dtype[Any]) -> Iterator[NDArray[Any]]:
    """A column-major matrix of arbitrary content. No view of it may be used afterwards."""
    size, spare = shape[0] * shape[1] * dtype.itemsize, getattr(_thread, "spare", [])
    if spare and len(spare[-1]) < size:
        spare.clear()
    buffer = spare.pop() if spare else np.empty(size, np.uint8)
    try:
        yield np.ndarray(shape, dtype, buffer, order="F")
    finally:
        spare[:] = [buffer]
