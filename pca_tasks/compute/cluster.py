"""Finding the Dask cluster to use, if there is one."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from pca_tasks.config import ComputeConfig
from pca_tasks.errors import ConfigError, TransientError


def is_local(compute: ComputeConfig) -> bool:
    return compute.scheduler is None and _callers_client() is None


@contextmanager
def client_for(compute: ComputeConfig) -> Iterator[Any]:
    """A client of `compute.scheduler`, else the caller's own, else None."""
    if compute.scheduler is None:
        yield _callers_client()
        return
    try:
        from distributed import Client
    except ImportError:
        raise ConfigError("compute.scheduler needs pca-tasks with its cluster extra.") from None
    try:
        client = Client(compute.scheduler, set_as_default=False)
    except (OSError, ValueError) as error:
        kind = TransientError if isinstance(error, OSError) else ConfigError
        raise kind(f"Cannot reach compute.scheduler {compute.scheduler}: {error}") from None
    with client:
        yield client


def _callers_client() -> Any:
    # Whoever has a client has imported the library, and nobody else should pay for that.
    if "distributed" in sys.modules:
        with suppress(ValueError):
            return sys.modules["distributed"].default_client()
    return None
