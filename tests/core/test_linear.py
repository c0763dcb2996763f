import numpy as np
import pytest
from numpy.testing import assert_allclose

from pca_tasks.core.linear import product_and_lengths


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize(
    "shape", [(0, 3), (1, 3), (3000, 70), (3, 70_000), (300, 700), (70_000, 2)]
)
def test_products_and_lengths_do_not_depend_on_the_slabs(shape, dtype, order):
    random = np.random.default_rng(0)
    values = np.asarray(random.normal(1e6, 1, shape), dtype, order=order)
    mean, scale = random.normal(1e6, 1, shape[1]), random.uniform(1, 2, shape[1])
    matrix, cells = random.normal(size=(shape[1], 3)), values.astype(float) - mean
    product, lengths = product_and_lengths(values, mean, scale, matrix)
    assert_allclose(product, cells @ matrix, rtol=0, atol=1e-10)
    assert_allclose(lengths, ((cells / scale) ** 2).sum(axis=1), rtol=1e-11)
