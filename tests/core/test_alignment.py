import json
from dataclasses import asdict

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import subspace_angles

from pca_tasks.core.alignment import compare, follow

NAMES = list("abcdefgh")
AXES = np.linalg.qr(np.random.default_rng(0).normal(size=(8, 8)))[0]


def test_signs_follow_the_best_match_by_name():
    rows = AXES[[1, 0, 2, 3]] * np.array([[-1], [1], [-3], [-1]])
    assert_array_equal(follow(rows[:, ::-1], NAMES[::-1], AXES[:3], NAMES), [-1, 1, -1, 1])


def test_the_same_components_raise_no_warning():
    found = compare(5 * AXES[:3, ::-1], NAMES[::-1], AXES[:3], NAMES)
    assert_allclose([*found.congruence, found.subspace_similarity], 1)
    assert (found.matches, found.warnings) == ([1, 2, 3], [])


def test_a_swap_is_named():
    found = compare(AXES[[0, 2, 1]], NAMES, AXES[:3], NAMES)
    assert found.matches == [1, 3, 2]
    assert found.subspace_similarity == pytest.approx(1)
    assert found.warnings == [
        "Components have swapped places since the reference: PC2 was PC3, PC3 was PC2."
    ]


def test_a_changed_meaning_and_a_changed_k_are_named():
    rows = np.array([AXES[0], 0.6 * AXES[1] + 0.8 * AXES[5], AXES[2]])
    found = compare(rows, NAMES, AXES[:2], NAMES)
    assert found.congruence == pytest.approx([1, 0.6, None])
    assert found.matches == [1, 2, None]
    assert found.warnings == [
        "The number of components changed from 2 to 3.",
        "Components have changed meaning since the reference: PC2 (congruence 0.60).",
    ]


def test_similarity_of_oblique_rows_comes_from_the_principal_angles():
    ours, theirs = np.random.default_rng(1).normal(size=(2, 3, 8))
    expected = np.mean(np.cos(subspace_angles(ours.T, theirs.T)) ** 2)
    assert compare(ours, NAMES, theirs, NAMES).subspace_similarity == pytest.approx(expected)


def test_changed_features_are_named():
    found = compare(AXES[:2], [*NAMES[:-1], "new"], AXES[:2], NAMES)
    assert_allclose(found.congruence, 1)
    assert found.warnings == [
        "Features added since the reference: 'new'.",
        "Features removed since the reference: 'h'.",
    ]


def test_nothing_matches_without_shared_features():
    arguments = -AXES[:2], list("ABCDEFGH"), AXES[:2], NAMES
    assert_array_equal(follow(*arguments), [1, 1])
    found = json.loads(json.dumps(asdict(compare(*arguments)), allow_nan=False))
    assert (found["matches"], found["subspace_similarity"]) == ([None, None], 0)


def test_a_component_of_new_features_alone_matches_nothing():
    rows = np.array([[1, 0, 0], [0, -1e-9, 1]])
    arguments = rows, ["a", "b", "new"], np.eye(2), ["a", "b"]
    assert_array_equal(follow(*arguments), [1, 1])
    assert compare(*arguments).matches == [1, None]
