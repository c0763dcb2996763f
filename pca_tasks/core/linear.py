"""Arithmetic on blocks of rows, arranged for the cache and for NumPy's loops."""

import numpy as np

from pca_tasks.core.arrays import Floats
from pca_tasks.core.buffers import empty, empty_like

# Taking the mean out after a product loses as many digits as the mean has over the spread.
_NEAR = 1e3
SLAB_CELLS = 1 << 16  # that stay in the cache
_UNBUFFERED_CELLS = 512


def is_near_origin(mean: Floats, std: Floats) -> bool:
    return bool((np.abs(mean) <= _NEAR * std).all())


def ratio(amount: Floats, weight: Floats) -> Floats:
    """An amount that has no weight stays as it is, which is zero."""
    return amount / np.where(weight > 0, weight, 1.0)


def centred(values: Floats, mean: Floats, out: Floats | None = None) -> Floats:
    """`values - mean`, by default in reused memory of the same order."""
    with np.errstate():  # which restores the size
        # NumPy would copy runs shorter than its buffer into that, and take three times as long.
        np.setbufsize(_UNBUFFERED_CELLS)
        return np.subtract(values, mean, out=empty_like(values) if out is None else out)


def row_major(values: Floats) -> Floats:
    """A copy, in reused memory."""
    np.copyto(copy := empty(values.shape, "C"), values)
    return copy


def centred_product(values: Floats, mean: Floats, std: Floats, matrix: Floats) -> Floats:
    """`(values - mean) @ matrix`, in column-major order."""
    if not is_near_origin(mean, std):
        return (matrix.T @ centred(values, mean).T).T
    product = (matrix.T @ values.T).T
    product -= mean @ matrix
    return product


def squared_lengths(values: Floats, mean: Floats, scale: Floats) -> Floats:
    """Of the rows of `(values - mean) / scale`, worked out a slab at a time."""
    n_rows, n_columns = values.shape
    is_column_major = values.strides[0] < values.strides[1]
    tall = n_rows if is_column_major else SLAB_CELLS // n_columns + 1
    wide = SLAB_CELLS // n_rows + 1 if is_column_major else n_columns
    lengths, weights = np.zeros(n_rows), scale**-2
    for top in range(0, n_rows, tall):
        for left in range(0, n_columns, wide):
            slab = centred(values[top : top + tall, left : left + wide], mean[left : left + wide])
            lengths[top : top + tall] += np.square(slab, out=slab) @ weights[left : left + wide]
    return lengths


def scatter_product(
    values: Floats, weights: Floats | None, mean: Floats, std: Floats, matrix: Floats
) -> Floats:
    """The rows' scatter matrix about `mean`, times `matrix`."""
    if not is_near_origin(mean, std):
        values, mean = centred(values, mean), np.zeros(len(mean))
    scores = centred_product(values, mean, std, matrix)
    if weights is not None:
        scores *= weights[:, None]
    product: Floats = scores.T @ values - np.outer(scores.sum(axis=0), mean)
    return product.T
