"""The select stage: from a spectrum to a model."""

from dataclasses import asdict, replace
from functools import partial

import numpy as np

from pca_tasks.config import MonitorConfig, RotateConfig, SelectConfig
from pca_tasks.core.arrays import Floats
from pca_tasks.core.drift import fit_baseline
from pca_tasks.core.limits import fit_limits
from pca_tasks.core.rotation import varimax
from pca_tasks.core.selection import choose
from pca_tasks.core.spectrum import Spectrum
from pca_tasks.errors import ConfigError
from pca_tasks.model import Model, Monitor
from pca_tasks.progress import listener
from pca_tasks.stages.decomposition import Decomposition
from pca_tasks.stages.stage import stage, warn
from pca_tasks.stages.summary import Profile
from pca_tasks.store.tables import labelled
from pca_tasks.store.writer import RunWriter


@stage
def select(
    decomposition: Decomposition,
    settings: SelectConfig = SelectConfig(),
    *,
    rotate: RotateConfig = RotateConfig(),
    whiten: bool = False,
    monitor: MonitorConfig = MonitorConfig(),
    reference: Model | None = None,
    run: RunWriter | None = None,
) -> Model:
    """Choose how many components to keep, and make the model. It follows `reference`'s signs."""
    spectrum, statistics = decomposition.spectrum, decomposition.statistics
    profile, scaled = statistics.profile, statistics.settings.scale
    with profile.blas():
        selection = choose(spectrum, profile.n_samples, settings, scaled=scaled, compare=bool(run))
    k = selection.n_components
    if k > len(spectrum.components):
        raise ConfigError(
            f"Only {len(spectrum.components):,} eigenvectors were computed, and {k:,} are needed. "
            "Give the same selection settings to decompose."
        )
    components, eigenvalues = spectrum.components[:k].copy(), spectrum.eigenvalues[:k]
    matrix, scale = decomposition.covariance.analysed, statistics.scale
    fills = matrix is not None and profile.method in ("pairwise", "em")
    model = Model(
        features=profile.features,
        mean=profile.mean,
        std=statistics.std,
        scaled=scaled,
        components=components,
        eigenvalues=eigenvalues,
        total_variance=spectrum.total_variance,
        n_samples=profile.n_samples,
        rotation=varimax(components.T * np.sqrt(eigenvalues)) if rotate.method else None,
        whiten=whiten,
        missing=profile.method,
        covariance=matrix * np.outer(scale, scale) if fills and matrix is not None else None,
        missing_values=profile.missing_values,
        widths=profile.widths,
        weights=profile.weights,
        monitoring=partial(_monitor, monitor.alpha, spectrum, replace(profile, source=None)),
    )
    warn(run, *selection.warnings)
    if reference:
        model = model.align(reference)
        comparison = model.compare(reference)
        warn(run, *comparison.warnings)
    share = model.explained_variance_ratio.sum()
    listener().note(f"Keeping {k:,} of the components, with {share:.1%} of the variance.")
    if run:
        run.save_document("selection", asdict(selection))
        run.save_table("loadings", labelled(model.features, model.component_names, model.loadings))
        with profile.blas():  # saving fits the alarm limits
            run.save_model(model)
        if reference:
            run.record(alignment=(run.manifest.get("alignment") or {}) | asdict(comparison))
    return model


def _monitor(alpha: float, spectrum: Spectrum, profile: Profile, model: Model) -> Monitor:
    values, weights = profile.sample or (None, None)
    rows = z = None
    if values is not None and len(values):
        z = model.standardized(model.filled(values))
        rows = model.diagnose(z)
        z = z if model.scaled else z / model.std
    limits = fit_limits(alpha, spectrum, model.n_components, profile.n_samples, rows, weights)
    reach: Floats = np.maximum(profile.highest - model.mean, model.mean - profile.lowest)
    baseline = fit_baseline(
        z,
        weights,
        spectrum,
        profile.n_samples,
        reach / model.std,
        profile.n_missing / profile.rows_read,
        profile.rows_dropped / profile.rows_read,
    )
    return Monitor(limits, baseline)
