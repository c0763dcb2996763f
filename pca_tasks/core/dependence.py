"""How much rows resemble their neighbours, and so how little a stretch of them says.

Each column is taken as fresh noise plus a slow part that fades exponentially. That need not be
its true form: it only has to be as slow as the truth, be that a wander, a cycle or both.
"""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from pca_tasks.core.arrays import Floats
from pca_tasks.core.sorting import is_sorted

_FEWEST_ROWS = 20
_ALPHA = 0.005  # the chance of finding dependence among independent rows
_LIKELY = 2.0  # standard errors that suffice for a column once another has shown dependence
_CLIP = 3.0  # so that a few wild rows neither fake dependence nor hide it
_ALIKE = 10  # a ratio of memories
_MOST_GROWTH = 9  # which suffices for a series that is twice as long as its memory


@dataclass(frozen=True, eq=False)
class Dependence:
    """Vectors hold one value per column."""

    slow_share: Floats  # of the variance; zero for independent rows
    memory: Floats  # the rows over which the slow part fades
    recurrence: Floats  # 1 for a cycle that was seen to come round again; 0 for a wander

    @classmethod
    def none(cls, n_columns: int) -> Dependence:
        return cls(np.zeros(n_columns), np.ones(n_columns), np.zeros(n_columns))

    @classmethod
    def of(cls, z: Floats, spacing: float = 1, may_be_sorted: bool = True) -> Dependence:
        """From standardized rows in input order, sampled about `spacing` rows apart."""
        p = z.shape[1]
        found = cls.none(p)
        if len(z) < _FEWEST_ROWS:
            return found
        levels = _normalised(z.clip(-_CLIP, _CLIP))
        # A column may keep its level while its spread comes and goes.
        series = [levels, _normalised(np.abs(levels))]
        evidence = [_evidence(values) for values in series]
        if np.max(evidence) < -NormalDist().inv_cdf(_ALPHA / (6 * p)):
            return found
        if may_be_sorted and is_sorted(levels):
            return found
        for values, strength in zip(series, evidence, strict=True):
            columns = np.flatnonzero(strength > _LIKELY)
            share, memory, recurrence = _slow_part(values[:, columns])
            slower = share * memory * spacing > (found.slow_share * found.memory)[columns]
            found.slow_share[columns[slower]] = share[slower]
            found.memory[columns[slower]] = memory[slower] * spacing
            found.recurrence[columns[slower]] = recurrence[slower]
        return found

    def __bool__(self) -> bool:
        return bool(self.slow_share.any())

    @property
    def rows_per_draw(self) -> Floats:
        """How many rows of a long series say as much as one independent row."""
        return 1 + 2 * self.slow_share * self.memory

    def at_worst(self, n_rows: float) -> Dependence:
        """The widest and slowest process that could well have looked like this over `n_rows`.

        A series shows how fast it moves at once, but how far it roams only given time. So the slow
        share grows with the memory, which keeps that speed, and may then exceed 1.
        """
        wanders = (self.slow_share > 0) & (self.recurrence < 1)
        # Some of many columns look quick by luck, so each is held to those of like memory.
        peers = np.sort(self.memory[wanders])
        first, last = np.searchsorted(peers, [self.memory / 2, self.memory * _ALIKE])
        sums, count = np.append(0, np.cumsum(peers)), np.maximum(last - first, 1)
        usual = np.maximum((sums[last] - sums[first]) / count, self.memory)
        # A wander that has had no time seems to have a memory of about a ninth of its length.
        doubt = np.minimum(9 * usual / n_rows * (1 + 0.5 / count), 1)
        growth = (usual / self.memory) ** np.minimum(3 * doubt, 1)
        growth *= 1 + doubt + (_MOST_GROWTH - 2) * doubt**3
        growth = np.where(wanders, growth ** (1 - self.recurrence), 1)
        return Dependence(self.slow_share * growth, self.memory * growth, self.recurrence)

    def unseen(self, n_rows: float) -> Floats:
        """The variance that a series of `n_rows` may have been too short to show."""
        return self.at_worst(n_rows).slow_share - self.slow_share

    def excess(self, n_rows: float) -> Floats:
        """What dependence adds to the variance of a mean of consecutive rows, beyond 1 / n."""
        n = max(n_rows, 1)
        faded = 1 - (1 - 1 / self.memory) ** n
        added: Floats = 2 * self.slow_share * self.memory / n * (1 - self.memory * faded / n)
        return added.clip(0)


def _normalised(values: Floats) -> Floats:
    values -= values.mean(axis=0)
    variance = np.einsum("ij,ij->j", values, values) / len(values)
    values /= np.sqrt(np.where(variance > 1e-18, variance, np.inf))
    return values


def _evidence(x: Floats) -> Floats:
    """In standard errors, how much more than by chance the means of short or long windows vary."""
    strongest: Floats = np.einsum("ij,ij->j", x[1:], x[:-1]) / np.sqrt(len(x))
    n, width, sums = len(x), 1, x
    while len(sums) >= 16:
        count, width = len(sums) // 4, width * 4
        sums = sum((sums[i : 4 * count : 4] for i in range(1, 4)), sums[: 4 * count : 4])
        ratio = np.einsum("ij,ij->j", sums, sums) / (width * (count - 1)) * (n - 1) / n
        # Wilson and Hilferty's cube root makes a chi-square nearly normal.
        variance = 2 / (9 * (count - 1))
        strongest = np.maximum(strongest, (np.cbrt(ratio) - 1 + variance) / np.sqrt(variance))
    return strongest


def _slow_part(x: Floats) -> tuple[Floats, Floats, Floats]:
    """The share, memory and recurrence of normalised columns, from their autocorrelations."""
    n = len(x)
    lags = np.arange(1, 2 * n // 3 + 1)
    size = 1 << (n + len(lags)).bit_length()
    power = np.abs(np.fft.rfft(x.T, size)) ** 2
    correlations = np.fft.irfft(power)[:, lags] / n
    # The largest partial sum errs on the slow side, and sees a weak cycle behind fast noise.
    areas = np.cumsum(correlations[:, : n // 4], axis=1)
    share = (areas / lags[: n // 4]).max(axis=1).clip(0, 1)
    memory = np.maximum(areas.max(axis=1) / np.maximum(share, 1e-9), 1)
    # A cycle's correlation turns negative and then comes back whole. A wander's does not.
    later = np.minimum.accumulate(correlations, axis=1) < -share[:, None] / 3
    returned = (correlations * later * (n / (n - lags))).max(axis=1) - 6 * (1 - share) / np.sqrt(n)
    return share, memory, np.interp(returned / np.maximum(share, 1e-9), [0.75, 0.9], [0, 1])
