"""Fitting a model's alarm limits and drift baseline to the sample of its training rows."""

import numpy as np

from pca_tasks.config import MonitorConfig
from pca_tasks.core.drift import fit_baseline
from pca_tasks.core.limits import fit_limits
from pca_tasks.core.spectrum import Spectrum
from pca_tasks.estimators.summary import Profile
from pca_tasks.model.monitor import Monitor
from pca_tasks.model.parameters import Parameters


def fit_monitor(
    model: Parameters, spectrum: Spectrum, profile: Profile, settings: MonitorConfig
) -> Monitor:
    """`model` has the signs of `spectrum`."""
    values, weights = profile.sample or (None, None)
    rows = z = None
    with profile.blas():
        if values is not None and len(values):
            z = model.standardized(model.filled(values))
            rows = model.diagnose(z)
            z = z if model.scaled else z / model.std
        n_samples, extremes = profile.n_samples, profile.extremes
        limits = fit_limits(settings.alpha, spectrum, model.n_components, n_samples, rows, weights)
        baseline = fit_baseline(
            z,
            weights,
            spectrum,
            n_samples,
            np.maximum(extremes.highest - model.mean, model.mean - extremes.lowest) / model.std,
            profile.n_missing / profile.rows.read,
            profile.rows.dropped / profile.rows.read,
        )
    return Monitor(limits, baseline, settings.consecutive)
