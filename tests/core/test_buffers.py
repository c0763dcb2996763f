from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa

from pca_tasks.core.buffers import empty, keep_buffers

SHAPE = (2000, 100)


def in_a_pass(work):
    with ThreadPoolExecutor(1, initializer=keep_buffers) as pool:
        pool.submit(work).result()


def test_a_buffer_is_reused_only_when_nothing_refers_to_it():
    def work():
        for keep in (lambda a: a.T[3:][0], lambda a: pa.py_buffer(a.ravel("F")), memoryview):
            first = empty(SHAPE, "F")
            address, kept = first.ctypes.data, keep(first)
            del first
            second = empty(SHAPE, "F")
            assert second.ctypes.data != address
            del kept
            _taken_by_the_allocator = np.empty(SHAPE)
            assert empty(SHAPE, "C").ctypes.data == address
            del second

    in_a_pass(work)
