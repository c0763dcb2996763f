"""Starting from an earlier run's artifacts."""

import os

import numpy as np

from pca_tasks.config import StandardizeConfig
from pca_tasks.core.arrays import Floats
from pca_tasks.core.spectrum import Spectrum
from pca_tasks.sources.arrow import to_matrix
from pca_tasks.stages.decomposition import Decomposition
from pca_tasks.stages.matrices import Covariance, Statistics
from pca_tasks.stages.summary import Profile
from pca_tasks.store.run import Run, load_run


def restore(run: Run | str | os.PathLike[str]) -> Decomposition:
    """A fit's decomposition, to select from again without reading any row.

    The rows are not at hand, so the alarm limits of a new model assume Gaussian rows.
    """
    run = run if isinstance(run, Run) else load_run(run)
    model, manifest = run.model, run.manifest
    mean, std, lowest, highest, n_missing = _numbers(run, "statistics").T
    profile = Profile(
        model.features,
        model.n_samples,
        manifest["rows"]["read"],
        manifest["rows"]["dropped"],
        mean,
        lowest,
        highest,
        n_missing.astype(np.int64),
        model.missing,
        model.missing_values,
        model.widths,
        model.weights,
        sample=None,
        source=None,
    )
    statistics = Statistics(profile, StandardizeConfig(**manifest["settings"]["standardize"]), std)
    covariance, correlation = (
        _numbers(run, name) if run.has(f"{name}.parquet") else None
        for name in ("covariance", "correlation")
    )
    spectrum = Spectrum(
        _numbers(run, "eigenvalues")[:, 0],
        _numbers(run, "eigenvectors").T,
        model.total_variance,
        manifest["spectrum"]["complete"],
    )
    return Decomposition(Covariance(statistics, covariance, correlation), spectrum)


def _numbers(run: Run, name: str) -> Floats:
    table = run.table(name)
    return np.concatenate([to_matrix(batch) for batch in table.remove_column(0).to_batches()])
