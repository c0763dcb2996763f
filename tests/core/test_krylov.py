import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from pca_tasks.core import krylov
from pca_tasks.core.krylov import solve_krylov
from pca_tasks.core.solvers import solve_exact
from pca_tasks.errors import ConfigError, PcaError


def variance_rule(share, total):
    def wanted(values):
        enough = np.flatnonzero(np.cumsum(values) >= share * total)
        return int(enough[0]) + 1 if len(enough) else None

    return wanted


def solve_diagonal(values, k=None, share=None, passes=None, max_rank=10**6):
    """The start is random, so a diagonal matrix is as hard as any with the same spectrum."""

    def multiply(block):
        if passes is not None:
            passes.append(block.shape[1])
        return values[:, None] * block

    wanted = variance_rule(share, values.sum()) if share else lambda _: k
    return solve_krylov(multiply, len(values), values.sum(), max_rank, wanted, k)


@given(
    n_rows=st.integers(2, 150),
    n_features=st.integers(1, 120),
    k=st.integers(1, 40),
    unit=st.sampled_from([1e-12, 1, 1e100]),
)
def test_noise_of_any_shape_agrees_with_the_exact_solver(n_rows, n_features, k, unit):
    values = np.random.default_rng(k).normal(size=(n_rows, n_features)) * unit
    matrix = np.atleast_2d(np.cov(values, rowvar=False))
    exact = solve_exact(matrix, n_rows - 1)
    found = solve_krylov(matrix.__matmul__, n_features, np.trace(matrix), n_rows - 1, None, k)
    assert found.rank >= min(k, exact.rank)
    assert found.complete == (found.rank == exact.rank)
    assert_allclose(found.eigenvalues, exact.eigenvalues[: found.rank], rtol=1e-9)
    # An eigenvector is off by at most its residual over its gap.
    errors = np.linalg.norm(found.components - exact.components[: found.rank], axis=1)
    steps = -np.diff(np.r_[np.inf, exact.eigenvalues, 0])
    gaps = np.minimum(steps[:-1], steps[1:])[: found.rank]
    assert (errors <= 1e-6 * np.maximum(found.eigenvalues / gaps, 1)).all()


def test_a_decaying_spectrum_takes_few_passes_and_repeats_exactly():
    values, passes = 1 / np.arange(1, 3001), []
    found = solve_diagonal(values, k=10, passes=passes)
    assert_allclose(found.eigenvalues[:10], values[:10], rtol=1e-9)
    assert_allclose(found.components[:10], np.eye(10, 3000), atol=1e-6)
    assert not found.complete
    assert len(passes) <= 10
    assert sum(passes) <= 120
    assert_array_equal(solve_diagonal(values, k=10).components, found.components)


def test_a_flat_spectrum_converges_in_bounded_memory():
    values, passes = np.linspace(2, 1, 1500), []
    tracemalloc.start()
    found = solve_diagonal(values, k=24, passes=passes)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_allclose(found.eigenvalues[:24], values[:24], rtol=1e-9)
    assert sum(passes) > 1000
    assert peak < 20e6  # keeping 1,000 vectors would take over 40 MB


@pytest.mark.parametrize("share", [0.3, 0.7])
def test_the_variance_rule_gets_enough_components(share):
    values = 1 / np.arange(1, 801)
    found, rule = solve_diagonal(values, share=share), variance_rule(share, values.sum())
    assert rule(found.eigenvalues) == rule(values)
    assert_allclose(found.eigenvalues, values[: found.rank], rtol=1e-9)


@pytest.mark.parametrize("goal", [{"k": 5}, {"k": 45}, {"share": 0.2}, {"share": 0.5}])
def test_every_copy_of_a_repeated_eigenvalue_is_found(goal):
    values = np.repeat([5, 4.9, 0.1], [50, 100, 450])
    found = solve_diagonal(values, **goal)
    assert found.rank >= (goal.get("k") or variance_rule(goal["share"], values.sum())(values))
    assert_allclose(found.eigenvalues, values[: found.rank], rtol=1e-9)
    assert_allclose(found.components @ found.components.T, np.eye(found.rank), atol=1e-12)


@pytest.mark.parametrize("goal", [{"k": 60}, {"share": 1.1}])
@pytest.mark.parametrize("leading", [[3.0, 2.0, 1e-6], [1.0] * 50])
@pytest.mark.parametrize("max_rank", [50, 10**6])
def test_asking_beyond_the_rank_gives_the_complete_spectrum(leading, goal, max_rank):
    found = solve_diagonal(np.r_[leading, np.zeros(500)], max_rank=max_rank, **goal)
    assert_allclose(found.eigenvalues, leading, rtol=1e-8)
    assert found.complete


def test_eigenvalues_too_small_to_measure_are_refused():
    values = np.r_[1e11, 1 / np.arange(1, 300)]
    assert solve_diagonal(values, k=1).rank == 1
    with pytest.raises(PcaError, match=r"Component 2 .* standardize\.scale"):
        solve_diagonal(values, k=3)


def test_a_rule_that_needs_thousands_of_components_is_refused_early():
    passes = []
    with pytest.raises(ConfigError, match=r"more than 1,000 components.*select\.k"):
        solve_diagonal(np.r_[50.0, np.linspace(1, 0.9, 3000)], share=0.9, passes=passes)
    assert len(passes) < 60


def test_no_convergence_is_an_error(monkeypatch):
    monkeypatch.setattr(krylov, "_MAX_PASSES", 3)
    with pytest.raises(PcaError, match=r"in 3 passes.*decompose\.solver"):
        solve_diagonal(np.linspace(2, 1, 500), k=5)
