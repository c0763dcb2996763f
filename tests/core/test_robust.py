import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pca_tasks.core.robust import Ellipsoid, fit_fence


def gaussian(n_rows, n_features, seed=0):
    """Rows with three strong components, and unit directions, of which those are the first."""
    rng = np.random.default_rng(seed)
    axes = np.linalg.qr(rng.normal(size=(n_features, 5)))[0].T
    signal = rng.normal(size=(n_rows, 3)) * [1.6, 1, 0.6] * n_features**0.5
    return signal @ axes[:3] + rng.normal(0, 0.5, (n_rows, n_features)), axes


@pytest.mark.parametrize("shape", [(200, 10), (500, 52), (50, 50), (100, 1000)], ids=str)
@pytest.mark.parametrize("cluster", ["along", "across", "one point"])
def test_a_cluster_is_outside(shape, cluster):
    values, axes = gaussian(*shape)
    moved, root = np.arange(shape[0]) < 0.12 * shape[0], shape[1] ** 0.5
    values[moved] *= cluster != "one point"
    values[moved] += 20 * root * axes[0] if cluster == "along" else 3 * root * axes[4]
    assert_array_equal(fit_fence(values).outside(values), moved)


@pytest.mark.parametrize("shape", [(30, 5), (60, 60), (100, 1000), (1000, 10)], ids=str)
@pytest.mark.parametrize("holes", [0, 0.1])
def test_rows_beyond_the_sample_are_inside(shape, holes):
    values, _ = gaussian(shape[0] + 1000, shape[1])
    values[np.random.default_rng(1).random(values.shape) < holes] = np.nan
    assert fit_fence(values[1000:]).outside(values[:1000]).mean() <= 0.005


def test_having_a_value_in_a_mostly_empty_column_is_not_extreme():
    values, _ = gaussian(2000, 10)
    values[200:, :3] = np.nan
    assert not fit_fence(values).outside(values).any()


def test_a_row_with_holes_is_as_far_as_its_other_cells():
    values, _ = gaussian(300, 8)
    ellipsoid = Ellipsoid.of(values, np.ones(300))
    covariance = np.cov(values.T, ddof=0) + ellipsoid.ridge * np.eye(8)
    rows = np.where(np.random.default_rng(1).random((20, 8)) < 0.3, np.nan, values[:20])
    expected = []
    for row in rows - values.mean(axis=0):
        has = ~np.isnan(row)
        expected.append(row[has] @ np.linalg.solve(covariance[np.ix_(has, has)], row[has]))
    assert_allclose(ellipsoid.distances(ellipsoid.filled(rows)), expected, atol=1e-3)


def test_weights_decide_which_rows_are_the_bulk():
    values, axes = gaussian(500, 6)
    is_light = np.arange(500) < 300
    values[is_light] += 30 * axes[4]
    assert_array_equal(fit_fence(values, np.where(is_light, 1, 50.0)).outside(values), is_light)


def test_one_heavy_row_is_not_the_bulk():
    values, _ = gaussian(500, 6)
    assert not fit_fence(values, np.append(1e9, np.ones(499))).outside(values).any()


def test_repeats_of_a_few_rows_are_inside():
    values = np.tile(gaussian(12, 8)[0], (50, 1))
    assert not fit_fence(values).outside(values).any()


def test_a_cluster_among_small_whole_numbers_is_outside():
    values, moved = np.random.default_rng(0).normal(size=(1000, 8)).round(), np.arange(1000) < 120
    values[moved] += 7
    assert_array_equal(fit_fence(values).outside(values), moved)


def test_cells_whose_squares_overflow_are_outside():
    values, _ = gaussian(100, 5)
    values[3, 0], values[7, 1] = 1e308, -1e200
    assert np.flatnonzero(fit_fence(values).outside(values)).tolist() == [3, 7]
