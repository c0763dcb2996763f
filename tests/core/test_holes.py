import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pca_tasks.core.holes import HolePlaces


def scattered(n_rows, width, most):
    """Each row has its own share of holes, from none up to `most`."""
    random = np.random.default_rng(n_rows)
    return random.random((n_rows, width)) < random.uniform(0, most, (n_rows, 1))


@pytest.mark.parametrize("shape", [(1, 1), (3, 5), (1001, 37), (3, 70_000)])
@pytest.mark.parametrize("most", [0, 0.1, 2])
def test_the_places_are_those_of_nonzero(shape, most):
    missing = scattered(*shape, most)
    holes = HolePlaces.of(np.asfortranarray(missing))
    assert_array_equal(holes.flat, np.flatnonzero(missing))
    assert_array_equal((holes.rows, holes.columns), np.nonzero(missing))


def test_products_are_those_of_the_whole_matrix():
    random, missing = np.random.default_rng(0), scattered(900, 40, 0.5)
    cells, matrix = random.normal(size=(900, 40)), random.normal(size=(40, 40))
    found = HolePlaces.of(missing).products(cells, matrix)
    assert_allclose(found, (cells @ matrix.T)[missing], rtol=0, atol=1e-13)


@pytest.mark.parametrize(("n_rows", "most"), [(1, 1), (40, 1), (5000, 1), (2000, 0.02)])
def test_each_rows_system_is_solved_to_rounding_however_ill_conditioned(n_rows, most):
    random, missing = np.random.default_rng(0), scattered(n_rows, 24, most)
    axes = np.linalg.qr(random.normal(size=(24, 24)))[0]
    matrix = axes * np.geomspace(1, 1e-10, 24) @ axes.T
    matrix = (matrix + matrix.T) / 2
    sides = (np.where(missing, random.normal(size=missing.shape), 0) @ matrix)[missing]
    solved = np.zeros(missing.shape)
    solved[missing] = HolePlaces.of(missing).solve(matrix, sides)
    assert_allclose((solved @ matrix)[missing], sides, rtol=0, atol=1e-14)
