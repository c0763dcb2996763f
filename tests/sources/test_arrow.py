import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from pca_tasks.sources.arrow import copy_matrix, from_numpy, to_floats


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("start", "length"), [(0, 0), (3, 1), (13, 100), (0, 9000), (21, 9001)])
@pytest.mark.parametrize("share", [0, 0.3, 1])
def test_nulls_become_nan_whatever_lies_under_them(dtype, start, length, share):
    random = np.random.default_rng(0)
    values = random.choice([0.0, -0.0, 0.1, 1e-40, np.inf, np.nan], 10_000).astype(dtype)
    array = from_numpy(values, random.random(len(values)) >= share).slice(start, length)
    expected = np.array(array.to_pylist(), dtype=float)
    copy_matrix(pa.record_batch([array] * 2, ["a", "b"]), out := np.empty((length, 2), dtype, "F"))
    for found in (to_floats(array), *out.T):
        assert_array_equal(found, expected)
        assert_array_equal(np.signbit(found[expected == 0]), np.signbit(expected[expected == 0]))
