"""The result of an eigen-decomposition, whichever solver made it."""

from dataclasses import dataclass

import numpy as np

from pca_tasks.core.arrays import Floats


@dataclass(frozen=True, eq=False)
class Spectrum:
    eigenvalues: Floats  # descending and never negative; exactly zero beyond the numerical rank
    components: Floats  # (n_computed, n_features) unit rows, for the leading eigenvalues
    total_variance: float  # the trace, even where only the leading eigenvalues are known
    complete: bool  # every eigenvalue above zero is present

    @property
    def n_features(self) -> int:
        return int(self.components.shape[1])

    @property
    def rank(self) -> int:
        """The numerical rank, or as much of it as an incomplete spectrum shows."""
        return int(np.count_nonzero(self.eigenvalues))

    @property
    def explained_variance_ratio(self) -> Floats:
        return self.eigenvalues / self.total_variance


def orientation(components: Floats) -> Floats:
    """The sign for each row that makes its largest entry positive."""
    # v and -v describe the same axis, and LAPACK builds may return either.
    size = np.abs(components)
    # Take the first of near-equal entries, or rounding would pick the winner.
    largest = (size >= size.max(axis=1, keepdims=True) * (1 - 1e-6)).argmax(axis=1)
    return np.where(components[np.arange(len(components)), largest] < 0, -1.0, 1.0)
