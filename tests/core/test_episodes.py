"""Episodes and control charts, however the rows are cut, against a plain walk over the rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pca_tasks.core.alarms import Flags
from pca_tasks.core.control import ControlChart
from pca_tasks.core.episodes import Episodes


def measures(rng, n):
    """T2, SPE and contributions, in stretches of few, some and many alarms, with unscored rows."""
    chances = rng.choice([0, 0.1, 0.5, 0.9, 1], n // 20 + 1).repeat(20)[:n]
    t2 = np.where(rng.random(n) < chances, 1, 0) + rng.random(n)
    t2[rng.random(n) < rng.choice([0, 0.2])] = np.nan
    return t2, t2 * rng.random(n), rng.dirichlet(np.ones(12), n)


def merged(of, rng, t2, spe, shares, start=0):
    """Cut at random, and merge as a tree."""
    if len(t2) < 2 or rng.random() < 0.25:
        flags = Flags(t2, spe, t2 > 1, spe > 1, shares[t2 > 1])
        return of(flags, start + np.arange(len(t2)))
    cut = rng.integers(len(t2) + 1)
    first = merged(of, rng, t2[:cut], spe[:cut], shares[:cut], start)
    return first.merge(merged(of, rng, t2[cut:], spe[cut:], shares[cut:], start + cut))


def walk(t2, consecutive):
    """The rows of each episode's alarms."""
    episodes, streak, quiet, is_open = [], [], 0, False
    for row in np.flatnonzero(~np.isnan(t2)):
        if t2[row] <= 1:
            streak, quiet = [], quiet + 1
            is_open &= quiet < consecutive
            continue
        streak, quiet = [*streak, row], 0
        if is_open:
            episodes[-1].append(row)
        elif is_open := len(streak) == consecutive:
            episodes.append(list(streak))
    return episodes


@pytest.mark.parametrize("few", [0, 64])
@pytest.mark.parametrize("consecutive", [1, 2, 6])
def test_episodes_equal_those_of_a_plain_walk(consecutive, few, monkeypatch):
    monkeypatch.setattr("pca_tasks.core.episodes._FEW", few)
    for seed in range(40):
        rng = np.random.default_rng(seed)
        t2, spe, shares = measures(rng, rng.integers(400))
        found = merged(lambda *of: Episodes.of(*of, consecutive), rng, t2, spe, shares).finished()
        expected = walk(t2, consecutive)
        assert len(found["start"]) == len(expected)
        for at, rows in enumerate(expected):
            episode = {name: values[at] for name, values in found.items()}
            assert (episode["start"], episode["end"]) == (rows[0], rows[-1])
            assert (episode["n_rows"], episode["n_alarms"]) == (rows[-1] - rows[0] + 1, len(rows))
            assert (episode["peak_t2"], episode["peak_spe"]) == (t2[rows].max(), spe[rows].max())
            blame = shares[rows].mean(axis=0)
            assert_array_equal(episode["features"], np.argsort(-blame)[:10])
            assert_allclose(episode["contributions"], np.sort(blame)[::-1][:10])


def test_alarms_that_never_open_an_episode_take_no_room():
    t2 = 2.0 * (np.arange(10_001) % 2 == 0)
    flags = Flags(t2, t2, t2 > 1, t2 > 1, np.ones((5001, 1)))
    episodes = Episodes.of(flags, np.arange(len(t2)), 6)
    assert len(episodes.pending["first"]) <= 3
    assert not len(episodes.finished()["start"])


@pytest.mark.parametrize("n", [1, 50, 51, 3000])
def test_a_chart_is_bounded_and_keeps_every_peak(n):
    rng = np.random.default_rng(n)
    t2, spe, shares = measures(rng, n)
    chart = merged(lambda *of: ControlChart.of(*of, 50, 0), rng, t2, spe, shares).finished()
    assert min(n, 25) <= len(chart["row"]) <= 50
    assert_array_equal(chart["stamp"], chart["row"])
    assert_array_equal(chart["n_rows"], np.diff(chart["row"], append=n))
    for at, rows in enumerate(np.split(t2, chart["row"][1:])):
        scored = rows[~np.isnan(rows)]
        expected = [scored.max(), scored.mean()] if len(scored) else [np.nan, np.nan]
        assert_allclose([chart["t2"][at], chart["t2_mean"][at]], expected)
        assert chart["n_alarms"][at] == np.count_nonzero(scored > 1)
