"""Whether there is room for a run's results, which in wide tables can outweigh the reading."""

from pca_tasks.compute.budget import first_to_fit
from pca_tasks.config import SelectConfig
from pca_tasks.core.selection import settled
from pca_tasks.core.spectrum import Spectrum
from pca_tasks.errors import ConfigError
from pca_tasks.sources.dataset import Dataset

# Of features by kept components: the model, its JSON, the loadings and the diagnostics.
_COPIES = 10


def check_results(dataset: Dataset, k: int, held_rows: int = 0) -> None:
    """Refuse k components that cannot be saved beside `held_rows` further vectors."""
    needed = 8 * len(dataset.features) * (_COPIES * k + held_rows)
    try:
        first_to_fit(dataset, {None: lambda _: needed})
    except ConfigError as error:
        raise ConfigError(
            f"{error} Much of it is for keeping {k:,} components, so a lower select.k or "
            "select.max_k helps too."
        ) from None


def check_spectrum(dataset: Dataset, spectrum: Spectrum, select: SelectConfig, held: int) -> None:
    """Once the eigenvalues show how many components the rule keeps, or may keep."""
    k = settled(spectrum.eigenvalues, spectrum.total_variance, spectrum.n_features, select)
    at_most = min(select.max_k or spectrum.rank, spectrum.rank)
    check_results(dataset, k or at_most, held + len(spectrum.components))
