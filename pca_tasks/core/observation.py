"""The summary of a batch from which drift is judged, in training standard deviations."""

from dataclasses import dataclass

import numpy as np

from pca_tasks.core.arrays import Floats
from pca_tasks.core.baseline import Baseline
from pca_tasks.core.linear import column_sums
from pca_tasks.core.moments import Marginals
from pca_tasks.core.partners import ClippedSums

WILD = 2.0  # times as far from the mean as any training value
_LARGEST = 1e60  # fourth powers must not overflow
_HEAD_CELLS, _HEAD_CELLS_OF_ALL_GROUPS = 100_000, 4_000_000


@dataclass(frozen=True, eq=False)
class Observation:
    """Observations merge in input order. Vectors hold one value per feature."""

    weight: float
    squared_weight: float
    marginals: Marginals
    lowest: Floats
    highest: Floats
    clipped: ClippedSums
    wild: Floats  # the weight of the wild cells
    least_wild: Floats  # the one nearest the mean
    head: Floats  # the first rows, which show how the batch's own rows depend on each other
    head_size: int

    @classmethod
    def of(
        cls, z: Floats, weights: Floats | None, baseline: Baseline, n_groups: int = 1
    ) -> Observation:
        """Summarize one block. NaN marks a missing cell."""
        if weights is not None and not weights.all():
            z, weights = z[weights > 0], weights[weights > 0]
        counts, p = np.ones(len(z)) if weights is None else weights, z.shape[1]
        lowest = np.fmin.reduce(z, axis=0, initial=np.inf)
        highest = np.fmax.reduce(z, axis=0, initial=-np.inf)
        if max(-lowest.min(), highest.max()) > _LARGEST:
            z, lowest, highest = (of.clip(-_LARGEST, _LARGEST) for of in (z, lowest, highest))
        bar, wild, least_wild = WILD * baseline.farthest, np.zeros(p), np.full(p, np.inf)
        beyond = np.flatnonzero(np.maximum(-lowest, highest) > bar)
        distances = np.abs(z[:, beyond])
        are_wild = distances > bar[beyond]
        wild[beyond] = counts @ are_wild
        least_wild[beyond] = distances.min(axis=0, where=are_wild, initial=np.inf)
        n_first = head_size(p, n_groups)
        return cls(
            float(counts.sum()),
            float(counts @ counts),
            _marginals(z, weights),
            lowest,
            highest,
            ClippedSums.of(z, weights, baseline.factors),
            wild,
            least_wild,
            z[:n_first].copy(order="K"),
            n_first,
        )

    def merge(self, other: Observation) -> Observation:
        room = self.head_size - len(self.head)
        return Observation(
            self.weight + other.weight,
            self.squared_weight + other.squared_weight,
            self.marginals.merge(other.marginals),
            np.minimum(self.lowest, other.lowest),
            np.maximum(self.highest, other.highest),
            self.clipped.merge(other.clipped),
            self.wild + other.wild,
            np.minimum(self.least_wild, other.least_wild),
            np.vstack([self.head, other.head[:room]]) if room else self.head,
            self.head_size,
        )

    @property
    def n_effective(self) -> float:
        """The unweighted rows that would say as much (Kish)."""
        # Rounding must not leave equal weights just short of a count of rows.
        return round(self.weight**2 / self.squared_weight, 6) if self.squared_weight else 0.0

    @property
    def present_share(self) -> Floats:
        return (self.marginals.weight / (self.weight or 1)).clip(0, 1)


def _marginals(z: Floats, weights: Floats | None) -> Marginals:
    """Healthy rows lie around zero, where centring them would gain no digit."""
    if weights is None and len(z):
        mean, squares = column_sums(z) / len(z), np.vecdot(z.T, z.T)
        centred = squares - len(z) * mean**2
        if (centred >= squares / 10).all():
            return Marginals(np.full(len(mean), float(len(z))), mean, np.zeros(len(mean)), centred)
    return Marginals.of(z, weights)


def head_size(n_features: int, n_groups: int) -> int:
    """How many of a group's first rows are kept."""
    cells = min(_HEAD_CELLS, _HEAD_CELLS_OF_ALL_GROUPS // n_groups)
    return min(max(cells // n_features, 100), 2000)
