from functools import reduce

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from pca_tasks.core.moments import Moments
from pca_tasks.core.pairwise import PairMoments, repair
from tests.support import low_rank, reference


def with_holes(share=0.3, seed=0):
    # Multiples of 1/1024 stay exact at an offset of 1e9.
    values = np.round(low_rank(80, 5, seed=seed).to_numpy() * 1024) / 1024
    values[np.random.default_rng(seed).random(values.shape) < share] = np.nan
    return np.asfortranarray(values)


def test_airquality_matches_r():
    path, expected = reference("airquality")
    summary = PairMoments.of(pd.read_csv(path)[expected["features"]].to_numpy())
    pairwise, filled = expected["missing"]["pairwise"], expected["missing"]["mean_imputed"]
    scatter, counts, correlation = summary.pairwise()
    assert_array_equal(counts, pairwise["n_pairs"])
    assert_allclose(scatter / (counts - 1), pairwise["covariance"]["matrix"], rtol=1e-12)
    assert_allclose(correlation, pairwise["correlation"]["matrix"], rtol=1e-12)
    assert_allclose(summary.mean, filled["mean"], rtol=1e-14)
    assert_allclose(summary.filled_scatter() / 152, filled["covariance"]["matrix"], rtol=1e-12)


@given(
    seed=st.integers(0, 100),
    cuts=st.sets(st.integers(0, 80), max_size=30),
    weighted=st.booleans(),
    place=st.sampled_from([(0, 1), (1e9, 1), (0, 1e-12)]),
)
def test_blocks_weights_offsets_and_units_change_nothing(seed, cuts, weighted, place):
    values, (offset, unit) = with_holes(seed=seed), place
    values[:25, 1] = values[60:, 2] = np.nan
    weights = np.random.default_rng(seed).integers(1, 4, 80) if weighted else np.ones(80, int)
    stored = values * unit + offset
    stored.flags.writeable = False
    blocks = [
        PairMoments.of(stored[rows], weights[rows].astype(float) if weighted else None)
        for rows in np.split(np.arange(80), sorted(cuts))
    ]
    summary = reduce(PairMoments.merge, blocks)

    frame = pd.DataFrame(values.repeat(weights, axis=0))
    scatter, counts, correlation = summary.pairwise()
    # Covariances reach 1e3.
    assert_allclose(scatter / (counts - 1) / unit**2, frame.cov(), rtol=0, atol=1e-9)
    assert_allclose(correlation, frame.corr(), rtol=0, atol=1e-12)
    filled = summary.filled_scatter() / (len(frame) - 1) / unit**2
    assert_allclose(filled, frame.fillna(frame.mean()).cov(), rtol=0, atol=1e-9)
    assert_allclose(summary.mean, frame.mean() * unit + offset, rtol=1e-15, atol=1e-12 * unit)


def test_complete_blocks_merge_with_incomplete_ones():
    dense, sparse = with_holes(share=0), with_holes(seed=1)
    summary = PairMoments.from_moments(Moments.of(dense + 1e9)).merge(PairMoments.of(sparse + 1e9))
    expected = pd.DataFrame(np.vstack([dense, sparse])).corr()
    assert_allclose(summary.pairwise()[2], expected, rtol=0, atol=1e-12)


def test_pairs_that_share_too_little_have_no_correlation():
    nan = np.nan
    values = np.array(
        [
            [1.3, 0.1, nan, nan, nan],
            [2.1, 0.1, nan, nan, nan],
            [4.7, 0.1, 7.7, nan, nan],
            [nan, 0.7, 1.1, 2.3, nan],
            [nan, 0.4, 0.2, 5.9, nan],
        ]
    )
    summary = PairMoments.of(values[:2], np.full(2, 1.1)).merge(
        PairMoments.of(values[2:], np.full(3, 1.1))
    )
    assert_allclose(summary.pairwise()[2], pd.DataFrame(values).corr(), atol=1e-12)
    assert np.isnan(summary.pairwise()[2][0, 1:]).all()
    assert_array_equal(summary.filled_scatter()[4], 0)


@pytest.mark.parametrize("spreads", [True, False])
def test_taking_columns_equals_summarizing_them(spreads):
    values = with_holes()
    taken = PairMoments.of(values, spreads=spreads).take([3, 0])
    for name, expected in vars(PairMoments.of(values[:, [3, 0]], spreads=spreads)).items():
        assert_allclose(getattr(taken, name), expected, rtol=0, atol=1e-9)


def test_without_spreads_only_the_filled_scatter_is_known():
    values = with_holes()
    summary = PairMoments.of(values[:30]).merge(PairMoments.of(values[30:], spreads=False))
    assert_allclose(summary.filled_scatter(), PairMoments.of(values).filled_scatter(), rtol=1e-12)
    with pytest.raises(ValueError, match="spreads"):
        summary.pairwise()


def test_repair_keeps_the_diagonal_in_any_units():
    units = np.outer([1e-12, 1, 1e6], [1e-12, 1, 1e6])
    impossible = (1.9 * np.eye(3) - 0.9) * units
    repaired, lowest = repair(impossible)
    assert lowest == pytest.approx(1 - 2 * 0.9)
    # Three variables can be no more opposed than this.
    assert_allclose(repaired / units, 1.5 * np.eye(3) - 0.5, rtol=1e-12)
    assert_array_equal(np.diag(repaired), np.diag(impossible))
    assert repair(repaired)[1] == 0


def test_a_singular_matrix_needs_no_repair():
    matrix = low_rank(10, 60).cov().to_numpy()
    repaired, lowest = repair(matrix)
    assert repaired is matrix
    assert lowest == 0
