"""Products with centred rows, without centring them where that is safe."""

import numpy as np

from pca_tasks.core.arrays import Floats
from pca_tasks.core.buffers import empty_like

# Taking the mean out after a product loses as many digits as the mean has over the spread.
_NEAR = 1e3
_SLAB_CELLS = 1 << 16  # that stay in the cache


def is_near_origin(mean: Floats, std: Floats) -> bool:
    return bool((np.abs(mean) <= _NEAR * std).all())


def centred_product(values: Floats, mean: Floats, std: Floats, matrix: Floats) -> Floats:
    """`(values - mean) @ matrix`, in column-major order."""
    if not is_near_origin(mean, std):
        return (matrix.T @ np.subtract(values, mean, out=empty_like(values)).T).T
    product = (matrix.T @ values.T).T
    product -= mean @ matrix
    return product


def squared_lengths(values: Floats, mean: Floats, scale: Floats) -> Floats:
    """Of the rows of `(values - mean) / scale`, worked out a slab at a time."""
    n_rows, n_columns = values.shape
    is_column_major = values.strides[0] < values.strides[1]
    tall = n_rows if is_column_major else _SLAB_CELLS // n_columns + 1
    wide = _SLAB_CELLS // n_rows + 1 if is_column_major else n_columns
    lengths, weights = np.zeros(n_rows), scale**-2
    for top in range(0, n_rows, tall):
        for left in range(0, n_columns, wide):
            slab = values[top : top + tall, left : left + wide] - mean[left : left + wide]
            lengths[top : top + tall] += np.square(slab, out=slab) @ weights[left : left + wide]
    return lengths


def scatter_product(
    values: Floats, weights: Floats | None, mean: Floats, std: Floats, matrix: Floats
) -> Floats:
    """The rows' scatter matrix about `mean`, times `matrix`."""
    if not is_near_origin(mean, std):
        values, mean = np.subtract(values, mean, out=empty_like(values)), np.zeros(len(mean))
    scores = centred_product(values, mean, std, matrix)
    if weights is not None:
        scores *= weights[:, None]
    product: Floats = scores.T @ values - np.outer(scores.sum(axis=0), mean)
    return product.T
