"""How many components to keep: seven rules, and the settings that choose among them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from pca_tasks.core.arrays import Bools, Floats
from pca_tasks.core.spectrum import Spectrum
from pca_tasks.errors import ConfigError

_TIE = 1e-10  # values this close, relatively, differ by rounding alone
_RUN_UNASKED_UP_TO = {"parallel": 50, "mle": 500}  # features


class Criteria(Protocol):
    """The settings that choose."""

    @property
    def k(self) -> int | None: ...
    @property
    def rule(self) -> str: ...
    @property
    def threshold(self) -> float: ...
    @property
    def min_k(self) -> int | None: ...
    @property
    def max_k(self) -> int | None: ...


@dataclass(frozen=True)
class Selection:
    n_components: int
    rule: str  # "fixed" where the settings give k
    rules: dict[str, int]  # each rule's own answer, before min_k and max_k
    skipped: dict[str, str]  # why the other rules did not run or apply
    warnings: tuple[str, ...]


class _NoAnswer(Exception):
    """A rule does not apply. The message completes a sentence that starts with "it"."""


def choose(
    spectrum: Spectrum,
    n_samples: float,
    settings: Criteria,
    *,
    scaled: bool,
    compare: bool = True,
) -> Selection:
    """Without `compare`, only the settings' own rule is tried."""
    _check_rank(spectrum, settings)
    rules, skipped = {}, {}
    for rule in (*_LEADING_RULES, *_WHOLE_RULES) if compare else [settings.rule]:
        try:
            rules[rule] = _answer(rule, spectrum, n_samples, settings, scaled)
        except _NoAnswer as reason:
            skipped[rule] = str(reason)

    answer = rules.get(settings.rule)
    if settings.k is None and answer is not None:
        k: int | None = _bounded(answer, settings)
    else:
        k = settled(spectrum.eigenvalues, spectrum.total_variance, spectrum.n_features, settings)
    if k is None:
        raise ConfigError(
            f"select.rule {settings.rule!r} cannot choose here: it {skipped[settings.rule]}. "
            "Set select.k, or use another rule."
        )
    warnings = [] if settings.k else _overrides(k, answer, settings)
    warnings += _close_cut(spectrum, k, n_samples)
    return Selection(k, "fixed" if settings.k else settings.rule, rules, skipped, tuple(warnings))


def needs_whole_spectrum(settings: Criteria) -> bool:
    return settings.k is None and settings.rule in _WHOLE_RULES


def settled(
    eigenvalues: Floats, total_variance: float, n_features: int, settings: Criteria
) -> int | None:
    """How many components the settings keep, if these leading eigenvalues already decide that."""
    known = eigenvalues[eigenvalues > 0]
    if needs_whole_spectrum(settings):
        return None
    k = settings.k
    if k is None:
        count, final = _leading_count(settings.rule, known, total_variance, n_features, settings)
        k = _bounded(count, settings)
        if not final and k != settings.max_k:
            return None
    return k if k <= len(known) else None


def _check_rank(spectrum: Spectrum, settings: Criteria) -> None:
    name, wanted = ("k", settings.k) if settings.k else ("min_k", settings.min_k)
    if wanted and wanted > spectrum.rank:
        limit = "the data has rank" if spectrum.complete else "the components computed number"
        raise ConfigError(
            f"select.{name} is {wanted:,}, but {limit} {spectrum.rank:,}. "
            f"Set select.{name} to {spectrum.rank:,} or less."
        )


def _bounded(count: int, settings: Criteria) -> int:
    count = max(count, settings.min_k or 1)
    return min(count, settings.max_k or count)


def _overrides(k: int, answer: int | None, settings: Criteria) -> list[str]:
    if k == answer:
        return []
    if answer is None or k < answer:
        cause = "select.max_k lowers that to"
    else:
        cause = "select.min_k raises that to" if settings.min_k else "a model needs at least"
    kept = "more components" if answer is None else f"{answer:,} of the components"
    return [f"The {settings.rule} rule keeps {kept}; {cause} {k:,}."]


def _close_cut(spectrum: Spectrum, k: int, n_samples: float) -> list[str]:
    """North's rule: an eigenvalue's sampling error is about sqrt(2 / n) of its size."""
    if k >= spectrum.rank:
        return []
    last, following = spectrum.eigenvalues[k - 1 : k + 1]
    if last - following > last * math.sqrt(2 / n_samples):
        return []
    return [
        f"The cut falls between PC{k} and PC{k + 1}, whose eigenvalues ({last:.4g} and "
        f"{following:.4g}) are too close to tell apart: other rows could mix or swap them."
    ]


def _answer(
    rule: str, spectrum: Spectrum, n_samples: float, settings: Criteria, scaled: bool
) -> int:
    known, p = spectrum.eigenvalues[: spectrum.rank], spectrum.n_features
    if rule in _LEADING_RULES:
        count, final = _leading_count(rule, known, spectrum.total_variance, p, settings)
        if not (final or spectrum.complete):
            raise _NoAnswer(f"needs more than the {len(known):,} eigenvalues that were computed")
        return count
    if not spectrum.complete:
        raise _NoAnswer("needs every eigenvalue, and only the leading ones were computed")
    if rule == "parallel" and not scaled:
        raise _NoAnswer("applies to correlation PCA only (standardize.scale: true)")
    if min(p, n_samples - 1) < 2:
        raise _NoAnswer("needs at least two features and three rows")
    chosen = settings.k is None and rule == settings.rule
    if not chosen and p > _RUN_UNASKED_UP_TO.get(rule, p):
        raise _NoAnswer(f"runs only when chosen above {_RUN_UNASKED_UP_TO[rule]} features")
    # Centred rows span n - 1 dimensions at most; the zeros beyond say nothing about the data.
    possible = max(min(p, math.ceil(n_samples - 1)), len(known))
    eigenvalues = np.pad(known / known[0], (0, possible - len(known)))
    return min(_WHOLE_RULES[rule](eigenvalues, n_samples, p), len(known))


def _leading_count(
    rule: str, known: Floats, total: float, p: int, settings: Criteria
) -> tuple[int, bool]:
    """The count among the known eigenvalues, and whether further ones could not raise it."""
    shares = known / total
    unexplained = 1 - np.concatenate([[0], np.cumsum(shares)])
    exhausted = len(known) == p or unexplained[-1] <= _TIE
    if rule == "variance":
        # A threshold of 1 asks for the rank, however small the last eigenvalues are.
        passes = (unexplained > 1 - settings.threshold + _TIE) | (settings.threshold == 1)
    else:
        bars = np.full(p, 1 / p) if rule == "kaiser" else _broken_stick(p)
        # The next eigenvalue is at most the last known one, and at most what is left.
        at_most = np.append(shares, shares.min(initial=unexplained[-1]))
        passes = at_most > np.append(bars, 1)[: len(at_most)] * (1 + _TIE)
    count = _leading(passes)
    return min(count, len(known)), bool(count <= len(known) or exhausted)


def _leading(passes: Bools) -> int:
    return int(np.logical_and.accumulate(passes).sum())


def _broken_stick(p: int) -> Floats:
    return np.cumsum(1 / np.arange(p, 0, -1, dtype=np.float64))[::-1] / p


def _elbow(eigenvalues: Floats, n_samples: float, p: int) -> int:
    """The components before the point of the scree that lies farthest below its chord."""
    if len(eigenvalues) < 3:
        raise _NoAnswer("needs at least three eigenvalues")
    depth = np.linspace(eigenvalues[0], eigenvalues[-1], len(eigenvalues)) - eigenvalues
    if depth.max() <= _TIE:
        raise _NoAnswer("finds no bend in the scree")
    return int(depth.argmax())


def _parallel(eigenvalues: Floats, n_samples: float, p: int) -> int:
    """The leading components above the 95th percentile of uncorrelated noise."""
    rng = np.random.default_rng(0)
    size = min(p, math.ceil(n_samples - 1))
    # Large noise spectra cost more and vary less.
    draws = int(np.clip(1e9 / (p * size**2), 20, 100))
    noise = np.empty((draws, size))
    for draw in noise:
        # Bartlett's factor of a Wishart matrix, whose size does not grow with the rows.
        factor = np.tril(rng.standard_normal((p, size)), -1)
        np.fill_diagonal(factor, np.sqrt(rng.chisquare(n_samples - 1 - np.arange(size))))
        factor /= np.linalg.norm(factor, axis=1, keepdims=True)
        draw[:] = np.linalg.eigvalsh(factor.T @ factor)[::-1]
    noise.sort(axis=0)
    observed = eigenvalues[:size] * p / eigenvalues.sum()
    return _leading(observed > noise[math.ceil(0.95 * draws) - 1])


def _minka(eigenvalues: Floats, n_samples: float, p: int) -> int:
    """The k below p with the most evidence under probabilistic PCA (Laplace approximation)."""
    if n_samples < p:
        raise _NoAnswer("needs at least as many rows as features")
    rank = int(np.count_nonzero(eigenvalues))
    if rank < p:
        return rank  # no noise is left there, so the likelihood is unbounded
    if (eigenvalues[1:] >= eigenvalues[:-1] * (1 - _TIE)).any():
        raise _NoAnswer("is undefined where two eigenvalues are equal")
    evidence = np.empty(p - 1)
    carried = 0.0  # the terms that each kept component adds once and for all
    for k in range(1, p):
        kept, rest, newest = eigenvalues[:k], eigenvalues[k:], eigenvalues[k - 1]
        half, noise = (p - k + 1) / 2, rest.mean()
        carried += math.lgamma(half) - half * math.log(math.pi) - math.log(2)
        carried -= n_samples / 2 * math.log(newest)
        carried -= (np.log(newest - rest).sum() + np.log(1 / newest - 1 / kept[:-1]).sum()) / 2
        n_parameters = p * k - k * (k - 1) / 2
        evidence[k - 1] = (
            carried
            - (p - k) / 2 * (n_samples * math.log(noise) + np.log(1 / noise - 1 / kept).sum())
            + n_parameters / 2 * math.log(2 * math.pi / n_samples)
        )
    return int(evidence.argmax()) + 1


def _gavish_donoho(eigenvalues: Floats, n_samples: float, p: int) -> int:
    """The components above the optimal hard threshold for noise of unknown level."""
    beta = min(n_samples - 1, p) / max(n_samples - 1, p)
    optimal = 2 * (beta + 1) + 8 * beta / (beta + 1 + math.sqrt(beta**2 + 14 * beta + 1))
    middle = (eigenvalues[len(eigenvalues) // 2] + eigenvalues[(len(eigenvalues) - 1) // 2]) / 2
    return _leading(eigenvalues > optimal * middle / _marchenko_pastur_median(beta))


def _marchenko_pastur_median(beta: float) -> float:
    # The density is smooth in this angle, so the midpoint rule is good to about 1e-6.
    angle = (np.arange(2000) + 0.5) * np.pi / 2000
    value = 1 + beta - 2 * math.sqrt(beta) * np.cos(angle)
    mass = np.sin(angle) ** 2 / value
    return float(np.interp(mass.sum() / 2, np.cumsum(mass) - mass / 2, value))


_LEADING_RULES = ("variance", "kaiser", "broken_stick")
_WHOLE_RULES: dict[str, Callable[[Floats, float, int], int]] = {
    "elbow": _elbow,
    "parallel": _parallel,
    "mle": _minka,
    "gavish_donoho": _gavish_donoho,
}
