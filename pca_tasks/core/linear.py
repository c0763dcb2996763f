"""Arithmetic on blocks of rows, arranged for the cache and for NumPy's loops."""

import numpy as np

from pca_tasks.core.arrays import Cells, Floats
from pca_tasks.core.buffers import empty, empty_like

# Taking the mean out after a product loses as many digits as the mean has over the spread.
_NEAR = 1e3
SLAB_CELLS = 1 << 17  # that stay in the cache
_SLAB_ROWS = 256  # at least, for BLAS's sake
_UNBUFFERED_CELLS = 512


def is_near_origin(mean: Floats, std: Floats) -> bool:
    return bool((np.abs(mean) <= _NEAR * std).all())


def ratio(amount: Floats, weight: Floats) -> Floats:
    """An amount that has no weight stays as it is, which is zero."""
    return amount / np.where(weight > 0, weight, 1.0)


def column_sums[Matrix: Cells](values: Matrix, weights: Floats | None = None) -> Matrix:
    """Not with `@`, which holds the GIL for so small a result."""
    sums: Matrix
    if values.flags.forc:
        sums = np.dot(np.ones(len(values), values.dtype) if weights is None else weights, values)
    elif weights is None:  # `np.dot` would copy them
        sums = np.einsum("ij->j", values)
    else:
        sums = np.einsum("i,ij->j", weights, values)
    return sums


def centred(values: Cells, mean: Floats, out: Floats | None = None) -> Floats:
    """`values - mean`, by default in reused memory of the same order."""
    with np.errstate():  # which restores the size
        # NumPy would copy runs shorter than its buffer into that, and take three times as long.
        np.setbufsize(_UNBUFFERED_CELLS)
        return np.subtract(values, mean, out=empty_like(values) if out is None else out)


def row_major(values: Cells) -> Floats:
    """A copy, in reused memory."""
    np.copyto(copy := empty(values.shape, "C"), values)
    return copy


def centred_product(values: Cells, mean: Floats, std: Floats, matrix: Floats) -> Floats:
    """`(values - mean) @ matrix`, in column-major order."""
    if values.dtype != np.float64 or not is_near_origin(mean, std):
        return product_and_lengths(values, mean, None, matrix)[0]
    product: Floats = (matrix.T @ values.T).T
    product -= mean @ matrix
    return product


def product_and_lengths(
    values: Cells, mean: Floats, scale: Floats | None, matrix: Floats
) -> tuple[Floats, Floats]:
    """Also the rows' squared lengths in units of `scale`, if given. Each cell is fetched once."""
    n_rows, n_columns = values.shape
    tall = max(SLAB_CELLS // n_columns, _SLAB_ROWS)
    wide = SLAB_CELLS // min(tall, n_rows or 1)
    product, lengths = np.empty((matrix.shape[1], n_rows)), np.zeros(n_rows)
    for left in range(0, n_columns, wide):
        columns = slice(left, left + wide)
        for top in range(0, n_rows, tall):
            rows = slice(top, top + tall)
            slab = centred(values[rows, columns], mean[columns])
            if left:
                product[:, rows] += matrix[columns].T @ slab.T
            else:
                np.matmul(matrix[columns].T, slab.T, out=product[:, rows])
            if scale is not None:
                lengths[rows] += np.square(slab, out=slab) @ scale[columns] ** -2
    return product.T, lengths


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
