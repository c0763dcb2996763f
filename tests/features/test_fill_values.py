"""Fill values are refused, measurements are not, and markers settle which is which."""

import re

import numpy as np
import pandas as pd
import pytest
import yaml
from numpy.testing import assert_allclose

from pca_tasks import fit_model
from pca_tasks.errors import InputError
from tests.support import CASES, exact_pca, low_rank, reference

N = 400
RNG = np.random.default_rng(0)
NORMAL = RNG.normal(20, 5, N).round(2)
RETURNS = np.append(RNG.normal(1, 6, N - 3), [-62.1, 81.5, 140.2]).round(2)
SCALE = RNG.integers(1, 6, N)
INCOME = RNG.lognormal(10.5, 1, N).round()


def table(values, fill=None, count=1):
    column = np.array(values, float)
    if fill is not None:
        column[: count * 2 : 2] = fill
    return low_rank(len(column), 3).assign(v=column)


@pytest.mark.parametrize(
    ("values", "fill", "count"),
    [
        *((NORMAL, fill, 1) for fill in (-9999, -999, -99, 999.9, 9999, 32767, -32768, -999.25)),
        *((NORMAL, fill, 1) for fill in (9.97e36, 1e20, -3.4028235e38, 1.7976931348623157e308)),
        *((NORMAL, fill, 1) for fill in (-9998, -3276.8, 6553.5, -9999 * 0.1, -9.99e8)),
        (NORMAL, -9, 30),
        (NORMAL + 10, -1, 30),
        (INCOME, -1, 5),
        (np.arange(N) % 60 + 18, -1, 10),
        (NORMAL, -200, 30),
        (RETURNS, -99.99, 188),
        (RETURNS, -99.99, 3),
        (SCALE, 99, 1),
        (SCALE, 9, 20),
        (SCALE, -9, 20),
        (np.append(SCALE[6:], [97, 98] * 3), 99, 4),
        (np.append(NORMAL[1:], -999), -9999, 1),
        (INCOME, -999, 1),
        (INCOME, 9999999, 12),
        (RNG.integers(18, 66, N), 99, 20),
        (np.maximum(NORMAL - 27, 0), 99.99, 2),
    ],
    ids=lambda value: "" if np.ndim(value) else str(value),
)
def test_a_fill_value_is_refused(values, fill, count):
    with pytest.raises(InputError, match=r"column 'v': .* looks like a fill value"):
        fit_model(table(values, fill, count), 2)


@pytest.mark.parametrize(
    ("values", "extreme", "count"),
    [
        (RNG.integers(18, 91, N), 99, 5),
        (RNG.integers(18, 66, N), 99, 1),
        (RNG.uniform(0, 98, N).round(1), 99.9, 10),
        (np.minimum(RNG.geometric(0.1, N), 60), 99, 1),
        (RNG.choice([4.99, 9.99, 19.99, 49, 79.95], N), 999, 30),
        (RNG.choice([199, 299, 499], N), 999, 100),
        (RNG.choice([199, 299, 1499], N), 9999, 10),
        (np.minimum(RNG.lognormal(4, 1, N).round(), 600), 999, 1),
        (RNG.integers(1, 9, N), 9, 40),
        (RNG.choice([1, 3], N), 9, 40),
        (RNG.integers(-90, 90, N), -99, 2),
        (RNG.integers(0, 30, N), -9, 1),
        (RNG.choice([0, 100], N), -100, 50),
        (NORMAL, 0, 1),
        (NORMAL, -1, 1),
        (np.arange(N) % 25, -1, 10),
        (np.sin(np.arange(N)), -1, 10),
        (np.arange(N) % 2, -1, 50),
        (NORMAL, 12345.6, 1),
        (10 ** RNG.uniform(22, 29, N), 1.989e30, 1),
    ],
    ids=lambda value: "" if np.ndim(value) else str(value),
)
def test_a_measurement_is_not(values, extreme, count):
    frame = table(values, extreme, count)
    assert_allclose(fit_model(frame, 2).eigenvalues, exact_pca(frame)[0][:2], rtol=1e-9)


@pytest.mark.parametrize("case", CASES)
def test_reference_tables_keep_every_numeric_column(case):
    path = reference(case)[0]
    assert fit_model(path, 1).features == tuple(pd.read_csv(path).select_dtypes("number"))


@pytest.mark.parametrize(("n_rows", "size"), [(30, 0.2), (12, 2)])
def test_wide_counts_end_at_99_by_chance(n_rows, size):
    rng = np.random.default_rng(0)
    means = rng.lognormal(1.5, 2, 12_000)
    counts = rng.negative_binomial(size, size / (size + means), (n_rows, len(means)))
    assert (counts.max(axis=0) == 99).sum() > 3
    assert fit_model(counts, 2).n_samples == n_rows


@pytest.mark.parametrize(("dtype", "fill"), [("f8", -9999), ("f4", -999.9), ("f4", 9.96921e36)])
def test_one_row_outside_the_sample_is_found_and_each_remedy_works(dtype, fill):
    frame = low_rank(200_000, 3).astype(dtype)
    frame.loc[123_456, "x1"] = frame.x1.dtype.type(fill)
    with pytest.raises(InputError, match=re.escape(f"'x1': {fill} stands apart")) as caught:
        fit_model(frame, 1)
    remedies = map(yaml.safe_load, re.findall(r"to ([{\[].*?\]}?)[ ,.]", str(caught.value)))
    used = [fit_model(frame, 1, missing_values=remedy).n_samples for remedy in remedies]
    assert used == [199_999, 199_999, 200_000]


def test_the_remedy_lists_the_fill_values_at_both_ends_of_a_column():
    with pytest.raises(InputError, match=re.escape("{'v': [-9999, 9999]}")):
        fit_model(table(np.append(NORMAL, 9999), -9999), 1)


def test_a_fill_value_of_one_group_may_lie_among_the_values_of_another():
    frame = table(np.append(NORMAL[:200], INCOME[:200]), 9999, 3).assign(g=np.repeat([*"ab"], 200))
    with pytest.raises(InputError, match="'v': 9999 stands apart"):
        fit_model(frame, 1, group_by=["g"])


def test_markers_apply_to_their_own_columns_in_fitting_and_scoring():
    frame = table(SCALE, 99, 10).assign(wind_a=np.tile(np.arange(100), 4), wind_b=NORMAL)
    frame.loc[1, "wind_b"] = -1
    model = fit_model(frame, 2, missing_values={"V": [99], "wind_*": [-1]})
    blank = frame.replace({"v": 99, "wind_b": -1}, np.nan)
    assert_allclose(model.eigenvalues, exact_pca(blank.dropna())[0][:2], rtol=1e-9)
    assert model.transform(frame).PC1.isna().equals(blank.isna().any(axis=1))


@pytest.mark.parametrize(
    ("markers", "n_missing"),
    [({"*": [3], "v": []}, 0), ({"*": [], "v": [3]}, 1), ({"*": [3], "v": [2]}, 2)],
)
def test_entries_add_up_but_an_empty_one_overrules_wider_ones(markers, n_missing):
    model = fit_model(table(np.tile([1, 2, 3, 4, 5], 10)), 1, missing_values=markers)
    assert model.n_samples == 50 - 10 * n_missing


def test_one_marker_does_not_hide_another_fill_value():
    frame = table(np.append(NORMAL[1:], 9.97e36), -9999)
    with pytest.raises(InputError, match=r"9\.97e\+36 stands apart"):
        fit_model(frame, 1, missing_values={"v": [-9999]})


@pytest.mark.parametrize("key", ["x11", "wind_*"])
def test_markers_for_no_column_are_refused(key):
    with pytest.raises(InputError, match=r"which input\.missing_values asks for"):
        fit_model(low_rank(), 1, missing_values={key: [99]})
