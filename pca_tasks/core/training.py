"""What a fit knows of its rows, from which alarm limits and the drift baseline are made."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pca_tasks.core.arrays import Floats
from pca_tasks.core.dependence import Dependence
from pca_tasks.core.diagnostics import RowDiagnostics, row_diagnostics
from pca_tasks.core.spectrum import Spectrum


@dataclass(frozen=True, eq=False)
class Training:
    """Vectors hold one value per feature."""

    spectrum: Spectrum
    n_components: int
    ddof: int
    scaled: bool
    is_dated: bool  # whether the user says that the rows are a time series
    std: Floats
    n_rows: int  # that were used
    n_samples: float  # the sum of their weights
    reach: Floats  # the farthest value from the mean, in standard deviations
    missing_share: Floats
    unusable_share: float
    # A uniform sample of those rows in input order, centred and with holes filled. It may be empty.
    centred: Floats
    weights: Floats  # all positive

    @cached_property
    def z(self) -> Floats:
        """The sample in standard deviations."""
        return self.centred / self.std

    @property
    def analysed(self) -> Floats:
        """The sample in the units of the components."""
        return self.z if self.scaled else self.centred

    @cached_property
    def diagnostics(self) -> RowDiagnostics:
        components = self.spectrum.components[: self.n_components]
        return row_diagnostics(self.analysed, components, self.spectrum.eigenvalues)

    @property
    def spacing(self) -> float:
        """How many rows apart the sampled ones lie, on average."""
        return max(self.n_rows / max(len(self.centred), 1), 1)

    @cached_property
    def dependence(self) -> Dependence:
        return Dependence.of(self.z, self.spacing, may_be_sorted=not self.is_dated)

    @property
    def n_effective(self) -> float:
        """The unweighted rows that would say as much (Kish)."""
        if not len(self.weights):
            return min(self.n_rows, self.n_samples)
        return float(self.n_rows / np.mean((self.weights / self.weights.mean()) ** 2))
