"""Out-of-core principal component analysis as a pipeline component."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pca_tasks.errors import ConfigError, DriftError, InputError, PcaError, TransientError
from pca_tasks.version import VERSION as __version__

if TYPE_CHECKING:
    from pca_tasks.api import fit, fit_model, score
    from pca_tasks.model import GroupedModel, Model
    from pca_tasks.store.history import history
    from pca_tasks.store.run import Run, load_run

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

# Loaded on first use, so that `--help` needs no NumPy and Dask's workers no Prefect.
_HOMES = dict.fromkeys(["fit", "fit_model", "score"], "api") | {
    "GroupedModel": "model",
    "Model": "model",
    "history": "store.history",
    "Run": "store.run",
    "load_run": "store.run",
}


def __getattr__(name: str) -> Any:
    if name in ("flows", "tasks"):
        return import_module(f"pca_tasks.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'pca_tasks' has no attribute {name!r}")
    return getattr(import_module(f"pca_tasks.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
