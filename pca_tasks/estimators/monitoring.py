"""Fitting a model's alarm limits and drift baseline to the sample of its training rows."""

import numpy as np

from pca_tasks.config import MonitorConfig
from pca_tasks.core.spectrum import Spectrum
from pca_tasks.core.training import Training
from pca_tasks.estimators.summary import Profile
from pca_tasks.model.monitor import Monitor
from pca_tasks.model.parameters import Parameters


def fit_monitor(
    model: Parameters, spectrum: Spectrum, profile: Profile, settings: MonitorConfig
) -> Monitor:
    values, weights = profile.sample or (np.empty((0, len(model.mean))), None)
    extremes, rows = profile.extremes, profile.rows
    reach = np.maximum(extremes.highest - model.mean, model.mean - extremes.lowest)
    with profile.blas():
        training = Training(
            spectrum=spectrum,
            n_components=model.n_components,
            ddof=1 if model.ddof is None else model.ddof,
            scaled=model.scaled,
            is_dated=model.spec.time is not None,
            std=model.std,
            n_rows=rows.used,
            n_samples=profile.n_samples,
            reach=reach / model.std,
            missing_share=profile.n_missing / rows.read,
            unusable_share=rows.dropped / rows.read,
            centred=model.filled(values) - model.mean,
            weights=np.ones(len(values)) if weights is None else weights,
        )
        return Monitor.fit(training, settings.alpha, settings.consecutive)
