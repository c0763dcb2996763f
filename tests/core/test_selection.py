import numpy as np
import pytest
from sklearn.decomposition import PCA

from pca_tasks.config import SelectConfig
from pca_tasks.core.selection import choose, needs_whole_spectrum, settled
from pca_tasks.errors import ConfigError
from tests.core.simulation import plain_pca, population, spectrum_of
from tests.support import CASES, reference

RULES = {"variance", "kaiser", "broken_stick", "elbow", "parallel", "mle", "gavish_donoho"}


def select(spectrum, n=1000, scaled=True, **settings):
    return choose(spectrum, n, SelectConfig(**settings), scaled=scaled)


@pytest.mark.parametrize("case", CASES)
def test_counts_match_r(case):
    _, expected = reference(case)
    chosen = select(spectrum_of(expected["correlation"]["eigenvalues"]), expected["n_used"])
    counts = expected["diagnostics"]
    assert chosen.n_components == counts["variance_90_count"]
    assert chosen.rules["kaiser"] == counts["kaiser_count"]
    assert chosen.rules["broken_stick"] == counts["broken_stick_count"]
    assert sorted([*chosen.rules, *chosen.skipped]) == sorted(RULES)


@pytest.mark.parametrize("seed", range(40))
def test_minka_agrees_with_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    p = int(rng.integers(2, 25))
    n = p + int(rng.integers(2, 80))
    rows = population(p, rank=int(rng.integers(1, p)), noise=rng.uniform(0.1, 1), seed=seed)(n)
    chosen = select(plain_pca(rows, scale=False)[0], n, scaled=False, rule="mle")
    assert chosen.n_components == PCA("mle", svd_solver="full").fit(rows).n_components_


@pytest.mark.parametrize(("n", "p", "rank"), [(500, 30, 3), (2000, 40, 6), (40, 300, 4)])
def test_rules_recover_a_planted_rank(n, p, rank):
    rules = ["elbow", "parallel", "gavish_donoho", *["mle"] * (n > p)]
    for seed in range(5):
        spectrum, _ = plain_pca(population(p, rank=rank, seed=seed)(n))
        found = {rule: select(spectrum, n, rule=rule).n_components for rule in rules}
        assert found == dict.fromkeys(rules, rank)


def test_parallel_analysis_passes_noise_about_one_time_in_twenty():
    rng = np.random.default_rng(0)
    spectra = [plain_pca(rng.normal(size=(30, 5)))[0] for _ in range(150)]
    assert 0.01 < np.mean([select(each, 30).rules["parallel"] > 0 for each in spectra]) < 0.12


@pytest.mark.parametrize(("omega", "kept"), [(2.857, 0), (2.860, 1)])
def test_gavish_donoho_threshold_for_a_square_table_is_2_858_medians(omega, kept):
    assert select(spectrum_of([omega**2, 1, 1, 1, 1]), n=6).rules["gavish_donoho"] == kept


def test_rounding_breaks_no_tie():
    assert select(spectrum_of([2, 1 + 1e-15, 1 - 1e-15, 0])).rules["kaiser"] == 1
    assert select(spectrum_of([0.6, 0.3, 0.1])).n_components == 2


def test_unlisted_eigenvalues_are_zero():
    assert select(spectrum_of([5, 3, 2], p=10)) == select(spectrum_of([5, 3, 2] + [0] * 7))


def test_a_threshold_of_one_gives_the_rank():
    assert select(spectrum_of([1, 1e-6, 1e-13, 0]), threshold=1).n_components == 3


@pytest.mark.parametrize("name", ["k", "min_k"])
def test_more_than_the_rank_is_refused(name):
    with pytest.raises(ConfigError, match=rf"select\.{name} is 3, but the data has rank 2"):
        select(spectrum_of([2, 1, 0]), **{name: 3})


def test_a_chosen_rule_that_cannot_apply_is_refused():
    with pytest.raises(ConfigError, match="correlation PCA only"):
        select(spectrum_of([3, 2, 1]), scaled=False, rule="parallel")
    with pytest.raises(ConfigError, match="as many rows as features"):
        select(spectrum_of([3, 2, 1], p=10), n=4, rule="mle")
    with pytest.raises(ConfigError, match="needs every eigenvalue"):
        select(spectrum_of([3, 2, 1], p=10, total=9), rule="elbow", max_k=2)
    with pytest.raises(ConfigError, match="more than the 3 eigenvalues"):
        select(spectrum_of([3, 2, 1], p=10, total=9))


def test_costly_rules_run_only_when_chosen():
    spectrum = spectrum_of(np.linspace(2, 1, 501))
    assert set(select(spectrum).skipped) >= {"parallel", "mle"}
    assert "mle" in select(spectrum, rule="mle").rules


@pytest.mark.parametrize(
    ("eigenvalues", "settings", "k", "warning"),
    [
        ([8, 1.5, 0.5], {"max_k": 1}, 1, "max_k lowers that to 1"),
        ([8, 1.5, 0.5], {"min_k": 3}, 3, "min_k raises that to 3"),
        ([1], {"rule": "kaiser"}, 1, "needs at least 1"),
        ([8, 1.01, 0.99], {"k": 2}, 2, "between PC2 and PC3"),
    ],
)
def test_warnings(eigenvalues, settings, k, warning):
    chosen = select(spectrum_of(eigenvalues), **settings)
    assert chosen.n_components == k
    assert [warning in text for text in chosen.warnings] == [True]


def test_a_fixed_k_overrides_the_rule_and_its_bounds():
    chosen = select(spectrum_of([8, 1.5, 0.5]), scaled=False, k=2, rule="parallel", max_k=1)
    assert (chosen.n_components, chosen.rule, chosen.warnings) == (2, "fixed", ())
    assert not needs_whole_spectrum(SelectConfig(k=2, rule="parallel"))
    assert needs_whole_spectrum(SelectConfig(rule="parallel"))


@pytest.mark.parametrize("rule", ["variance", "kaiser", "broken_stick"])
@pytest.mark.parametrize("bounds", [{}, {"min_k": 6}, {"max_k": 2}, {"k": 4}])
def test_leading_eigenvalues_settle_only_what_the_whole_spectrum_gives(rule, bounds):
    settings = SelectConfig(rule=rule, **bounds)
    for seed in range(20):
        eigenvalues = np.sort(np.random.default_rng(seed).lognormal(sigma=1.5, size=12))[::-1]
        total = eigenvalues.sum()
        k = choose(spectrum_of(eigenvalues), 100, settings, scaled=False).n_components
        answers = [settled(eigenvalues[:known], total, 12, settings) for known in range(13)]
        assert answers[:k] == [None] * k
        assert answers[k] in (k, None)
        assert set(answers[k + 1 :]) == {k}
        known = answers.index(k)
        partial = spectrum_of(eigenvalues[:known], p=12, total=total)
        assert choose(partial, 100, settings, scaled=False).n_components == k
