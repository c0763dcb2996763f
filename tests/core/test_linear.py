import numpy as np
import pytest
from numpy.testing import assert_allclose

from pca_tasks.core.linear import squared_lengths


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("shape", [(1, 3), (3000, 70), (3, 70_000), (70_000, 2)])
def test_squared_lengths_do_not_depend_on_the_slabs(shape, order):
    random = np.random.default_rng(0)
    values = np.asarray(random.normal(1e6, 1, shape), order=order)
    mean, scale = random.normal(1e6, 1, shape[1]), random.uniform(1, 2, shape[1])
    expected = (((values - mean) / scale) ** 2).sum(axis=1)
    assert_allclose(squared_lengths(values, mean, scale), expected, rtol=1e-11)
