"""Memory for large arrays, reused from block to block, since fresh memory is slow to touch."""

import math
import threading
import weakref
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pca_tasks.core.arrays import Floats

Order = Literal["C", "F"]

_LEAST_BYTES = 1 << 20  # the allocator reuses smaller ones itself
_MOST_WASTE = 4  # times the size that was asked for

_thread = threading.local()


class _Spare(dict[int, NDArray[np.uint8]]):
    """Buffers by their ids. Unlike a plain dict, it can be referred to weakly."""


def keep_buffers() -> None:
    """Let this thread keep freed buffers until it ends. Any other gives them back at once."""
    _thread.spare = _Spare()


def empty(shape: tuple[int, ...], order: Order, dtype: DTypeLike = np.float64) -> NDArray[Any]:
    """As `np.empty`."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    spare: _Spare | None = getattr(_thread, "spare", None)
    if spare is None or size < _LEAST_BYTES:
        return np.empty(shape, dtype, order)
    sizes = {key: len(buffer) for key, buffer in spare.copy().items()}
    if fitting := [key for key in sizes if size <= sizes[key] <= _MOST_WASTE * size]:
        buffer = spare.pop(min(fitting, key=sizes.__getitem__))
    else:
        for key in [key for key in sizes if sizes[key] < size]:
            del spare[key]
        buffer = np.empty(size, np.uint8)
    # Every view refers to this array, so the buffer is spare only when the last of them is gone.
    owner = np.frombuffer(buffer.data[:size], dtype)
    weakref.finalize(owner, _give_back, weakref.ref(spare), buffer)
    return owner.reshape(shape, order=order)


def _give_back(home: weakref.ref[_Spare], buffer: NDArray[np.uint8]) -> None:
    if (spare := home()) is not None:
        spare[id(buffer)] = buffer


def empty_like(matrix: NDArray[Any]) -> Floats:
    """Float64, in the matrix's own order."""
    return empty(matrix.shape, "F" if matrix.strides[0] < matrix.strides[-1] else "C")


def widened(matrix: NDArray[Any]) -> Floats:
    """As float64, and not copied if it is that already."""
    if matrix.dtype == np.float64:
        return matrix
    np.copyto(wide := empty_like(matrix), matrix)
    return wide
