"""Starting from an earlier run's artifacts."""

import os
from typing import cast

import numpy as np

from pca_tasks.config import StandardizeConfig
from pca_tasks.config.sections import SolverName
from pca_tasks.core.arrays import Floats
from pca_tasks.core.spectrum import Spectrum
from pca_tasks.core.tally import Extremes
from pca_tasks.errors import ConfigError
from pca_tasks.estimators.summary import Profile
from pca_tasks.sources.arrow import to_matrix
from pca_tasks.stages.covariance import Covariance
from pca_tasks.stages.decompose import Decomposition
from pca_tasks.stages.standardize import Statistics
from pca_tasks.store.run import Run, load_run


def restore(run: Run | str | os.PathLike[str]) -> Decomposition:
    """A fit's decomposition, to select from again without reading any row.

    The rows are not at hand, so the alarm limits of a new model assume Gaussian rows.
    """
    run = run if isinstance(run, Run) else load_run(run)
    if run.facts.groups:
        raise ConfigError(f"{run.location} has a model for each group. Restore run.group(value).")
    model, facts = run.model, run.facts
    if facts.spectrum is None:
        raise ConfigError(f"{run.location} scored a batch. Restore the run of its fit.")
    mean, std, lowest, highest, n_missing = _numbers(run, "statistics").T
    profile = Profile(
        model.spec,
        model.policy,
        cast(SolverName, facts.solver),
        facts.rows,
        model.n_samples,
        mean,
        Extremes(lowest, highest),
        n_missing.astype(np.int64),
        facts.model_dump(include={"inputs", "kept", "left_out", "notes", "solver"}),
    )
    statistics = Statistics(profile, StandardizeConfig(**facts.settings["standardize"]), std)
    covariance, correlation = (
        _numbers(run, name) if run.has(f"{name}.parquet") else None
        for name in ("covariance", "correlation")
    )
    spectrum = Spectrum(
        _numbers(run, "eigenvalues")[:, 0],
        _numbers(run, "eigenvectors").T,
        model.total_variance,
        facts.spectrum.complete,
    )
    return Decomposition(Covariance(statistics, covariance, correlation), spectrum)


def _numbers(run: Run, name: str) -> Floats:
    table = run.table(name)
    return np.concatenate([to_matrix(batch) for batch in table.remove_column(0).to_batches()])
