"""Out-of-core principal component analysis as a pipeline component."""

from pca_tasks.errors import ConfigError, DriftError, InputError, PcaError, TransientError
from pca_tasks.version import VERSION as __version__

# Loaded on first use, so that `--help` needs no NumPy and Dask's workers no Prefect.
lazy from pca_tasks import flows as flows
lazy from pca_tasks import tasks as tasks
lazy from pca_tasks.api import fit, fit_model, score
lazy from pca_tasks.model import GroupedModel, Model
lazy from pca_tasks.store.history import history
lazy from pca_tasks.store.run import Run, load_run

__all__ = [
    "ConfigError",
    "DriftError",
    "GroupedModel",
    "InputError",
    "Model",
    "PcaError",
    "Run",
    "TransientError",
    "__version__",
    "fit",
    "fit_model",
    "history",
    "load_run",
    "score",
]


def __dir__() -> list[str]:
    return __all__
