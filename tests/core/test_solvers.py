import subprocess
import sys
import tracemalloc
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from pca_tasks.core.solvers import solve_exact, solve_gram
from tests.support import CASES, ROOT, assert_columns_match_up_to_sign, low_rank, reference


def rows_of(values):
    """Rows whose products sum to the covariance matrix."""
    values = np.asarray(values)
    return (values - values.mean(axis=0)) / np.sqrt(len(values) - 1)


def exact(z, k=None):
    return solve_exact(z.T @ z, len(z) - 1, k)


def gram(z, k=None):
    return solve_gram(z, len(z) - 1, k)


both = pytest.mark.parametrize("solve", [exact, gram])


@both
@pytest.mark.parametrize("basis", ["correlation", "covariance"])
@pytest.mark.parametrize("case", CASES)
def test_reference_cases_match_r(case, basis, solve):
    path, expected = reference(case)
    z = rows_of(pd.read_csv(path)[expected["features"]].dropna())
    spectrum = solve(z / np.linalg.norm(z, axis=0) if basis == "correlation" else z)
    assert_allclose(spectrum.eigenvalues, expected[basis]["eigenvalues"], rtol=1e-9)
    vectors = expected[basis]["eigenvectors"]
    assert_columns_match_up_to_sign(spectrum.components[:10].T, vectors, atol=1e-8)
    assert spectrum.explained_variance_ratio.sum() == pytest.approx(1)


@both
@given(
    seed=st.integers(0, 1000),
    rank=st.integers(1, 6),
    extra=st.integers(1, 40),
    decades=st.sampled_from([0, 0.4, 3, 8]),
)
def test_rounding_never_counts_as_rank(solve, seed, rank, extra, decades):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(60, rank)) @ rng.normal(size=(rank, rank + extra))
    values /= values.std(axis=0) * 10 ** rng.uniform(0, decades, rank + extra)
    spectrum = solve(rows_of(values))
    assert spectrum.rank == rank
    assert_allclose(spectrum.components @ spectrum.components.T, np.eye(rank), atol=1e-9)


@both
def test_rank_stops_at_one_less_than_the_rows(solve):
    assert solve(rows_of(low_rank(5, 40) / 1e3 + 1e9)).rank == 4


@both
@pytest.mark.parametrize("order", [[0, 1, 2], [2, 1, 0], [1, 2, 0]])
def test_columns_in_far_smaller_units_keep_their_eigenvalues(solve, order):
    z = rows_of(low_rank(50, 3)) * [1, 1e-6, 1e-12]
    # With such gaps each eigenvalue is, to 1e-11, the variance left by the larger columns.
    rest = np.array([[Fraction(cell) for cell in row] for row in z.T @ z])
    expected = []
    while len(rest):
        expected.append(float(rest[0, 0]))
        rest = rest[1:, 1:] - np.outer(rest[0, 1:], rest[0, 1:]) / rest[0, 0]
    assert_allclose(solve(z[:, order]).eigenvalues, expected, rtol=1e-9)


@both
def test_a_small_column_outlives_the_rounding_of_a_repeated_large_one(solve):
    a, b = rows_of(low_rank(50, 2)).T
    spectrum = solve(np.column_stack([b * 1e-10, a, a * 3]))
    left = (b @ b - (a @ b) ** 2 / (a @ a)) * 1e-20
    assert_allclose(spectrum.eigenvalues, [10 * a @ a, left, 0], rtol=1e-6)


@pytest.mark.parametrize("unit", [1e-12, 1, 1e100])
def test_gram_and_exact_agree_with_signs_in_any_unit(unit):
    z = rows_of(low_rank(20, 90))
    wide, square = gram(z * unit, k=5), exact(z)
    assert_allclose(wide.eigenvalues / unit**2, square.eigenvalues[:20], rtol=1e-9)
    assert_allclose(wide.components, square.components[:5], atol=1e-9)


def test_gram_memory_is_linear_in_the_width():
    z = rows_of(np.random.default_rng(0).normal(size=(10, 20_000)))
    tracemalloc.start()
    gram(z)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6 * z.nbytes


def test_a_large_matrix_gives_every_eigenvalue_and_only_the_wanted_vectors():
    size = 1500
    values = 1e-24 / np.r_[1, 1, np.arange(2, size)]
    normal = np.random.default_rng(0).normal(size=size)
    axes = np.eye(size) - 2 * np.outer(normal, normal) / (normal @ normal)
    spectrum = solve_exact(axes * values @ axes, 10_000, k=4)
    assert_allclose(spectrum.eigenvalues, values, rtol=1e-9)
    assert_allclose(spectrum.components[2:], axes[2:4], atol=1e-9)
    assert_allclose(np.linalg.svd(spectrum.components[:2] @ axes[:2].T)[1], 1, rtol=1e-9)
    assert spectrum.components.shape == (4, size)


def test_a_small_matrix_does_not_load_scipy():
    script = (
        "import sys, numpy; from pca_tasks.core.solvers import solve_exact;"
        "solve_exact(numpy.diag([1, 1e-20]), 9, k=1); sys.exit('scipy' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, cwd=ROOT)
