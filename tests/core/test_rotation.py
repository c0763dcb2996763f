import numpy as np
import pytest
from numpy.testing import assert_allclose

from pca_tasks.core import rotation
from pca_tasks.core.rotation import varimax
from pca_tasks.errors import ConfigError
from tests.core.simulation import loadings_of, plain_pca, population, reference_pca
from tests.support import CASES, assert_columns_match_up_to_sign, reference


@pytest.mark.parametrize("case", [c for c in CASES if reference(c)[1]["diagnostics"]["varimax"]])
def test_varimax_matches_r(case):
    _, spectrum, diagnostics = reference_pca(case)
    expected = diagnostics["varimax"]
    loadings = loadings_of(spectrum, expected["k"])
    rotated = loadings @ varimax(loadings)
    # R's column order is arbitrary, and its figures are good to about 1e-6.
    order = np.abs(rotated.T @ np.array(expected["loadings"])).argmax(axis=0)
    assert_allclose((rotated**2).sum(axis=0), sorted(expected["variance"])[::-1], atol=1e-5)
    assert_columns_match_up_to_sign(rotated[:, order], expected["loadings"], atol=1e-5)


@pytest.mark.parametrize("k", [1, 2, 5, 12])
def test_the_result_is_orthogonal_ordered_signed_and_converged(k):
    loadings = loadings_of(plain_pca(population(30)(200))[0], k)
    matrix = varimax(loadings)
    rotated = loadings @ matrix
    assert_allclose(matrix.T @ matrix, np.eye(k), atol=1e-12)
    assert (np.diff((rotated**2).sum(axis=0)) <= 0).all()
    assert_allclose(rotated.max(axis=0), np.abs(rotated).max(axis=0))
    # At a constrained maximum this product with the gradient is symmetric.
    unit = rotated / np.linalg.norm(rotated, axis=1, keepdims=True)
    product = unit.T @ (unit**3 - unit * (unit**2).mean(axis=0))
    assert_allclose(product, product.T, atol=1e-8)


def test_a_symmetric_start_and_a_feature_without_loadings():
    loadings = np.array([[1, 1], [1, -1], [0, 0]]) / np.sqrt(2)
    assert_allclose(np.sort(loadings @ varimax(loadings)), [[0, 1], [0, 1], [0, 0]], atol=1e-9)


def test_an_unconverged_rotation_is_refused(monkeypatch):
    monkeypatch.setattr(rotation, "_MOST_SWEEPS", 2)
    with pytest.raises(ConfigError, match="did not converge for 6 components"):
        varimax(np.random.default_rng(0).normal(size=(30, 6)))
