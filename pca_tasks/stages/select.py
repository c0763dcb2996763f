"""The select stage: from a spectrum to a model."""

from dataclasses import asdict, replace
from functools import partial

import numpy as np

from pca_tasks.config import MonitorConfig, ProjectionConfig, RotateConfig, SelectConfig
from pca_tasks.core.rotation import varimax
from pca_tasks.core.selection import Selection, choose
from pca_tasks.errors import ConfigError
from pca_tasks.estimators.monitoring import fit_monitor
from pca_tasks.model import GroupedModel, Model
from pca_tasks.model.deferred import Deferred
from pca_tasks.model.model import Choice
from pca_tasks.model.parameters import ScoresForm
from pca_tasks.progress import listener
from pca_tasks.stages.decompose import Decomposition
from pca_tasks.stages.stage import per_group, stage
from pca_tasks.store.artifacts import Artifacts
from pca_tasks.store.tables import labelled
from pca_tasks.store.writer import RunWriter


def save_selection(run: RunWriter, model: Model, decomposition: Decomposition) -> None:
    run.save(_artifacts(model, decomposition))
    run.save_model(model)


@stage(save_selection)
@partial(per_group, kind=GroupedModel)
def select(
    decomposition: Decomposition,
    settings: SelectConfig = SelectConfig(),
    *,
    rotate: RotateConfig = RotateConfig(),
    whiten: bool = False,
    project: ProjectionConfig = ProjectionConfig(),
    monitor: MonitorConfig = MonitorConfig(),
    reference: Model | None = None,
    run: RunWriter | None = None,
) -> Model:
    """Choose how many components to keep, and make the model. It follows `reference`'s signs.

    The model remembers the form that `project` gives to its scores.
    """
    spectrum, statistics = decomposition.spectrum, decomposition.statistics
    profile, selection = statistics.profile, _choose(decomposition, settings, compare=False)
    if (k := selection.n_components) > len(spectrum.components):
        raise ConfigError(
            f"Only {len(spectrum.components):,} eigenvectors were computed, and {k:,} are needed. "
            "Give the same selection settings to decompose."
        )
    components, eigenvalues = spectrum.components[:k].copy(), spectrum.eigenvalues[:k]
    matrix = decomposition.covariance.analysed if profile.policy.estimates_pairs else None
    fitted: Model = Model(
        spec=profile.spec,
        mean=profile.mean,
        std=statistics.std,
        scaled=statistics.settings.scale,
        ddof=statistics.settings.ddof,
        components=components,
        eigenvalues=eigenvalues,
        total_variance=spectrum.total_variance,
        n_samples=profile.n_samples,
        rotation=varimax(components.T * np.sqrt(eigenvalues)) if rotate.method else None,
        whiten=whiten,
        missing=profile.policy.name,
        covariance=None if matrix is None else matrix * np.outer(*[statistics.scale] * 2),
        form=ScoresForm().changed_by(project),
        monitoring=Deferred(lambda: fit_monitor(fitted, spectrum, profile, monitor)),
    )
    model = fitted.align(reference) if reference else fitted
    comparison = model.compare(reference) if reference else None
    warnings = (*selection.warnings, *(comparison.warnings if comparison else ()))
    share = model.explained_variance_ratio.sum()
    listener().note(f"Keeping {k:,} of the components, with {share:.1%} of the variance.")
    return replace(model, choice=Choice(settings, comparison, warnings))


def _choose(decomposition: Decomposition, settings: SelectConfig, compare: bool) -> Selection:
    spectrum, statistics = decomposition.spectrum, decomposition.statistics
    n_samples, scaled = statistics.profile.n_samples, statistics.settings.scale
    with statistics.profile.blas():
        return choose(spectrum, n_samples, settings, scaled=scaled, compare=compare)


@per_group
def _artifacts(model: Model, decomposition: Decomposition) -> Artifacts:
    assert model.choice
    # Trying every rule costs more than the rest of a group's fit.
    selection = _choose(decomposition, model.choice.settings, compare=not model.spec.group_by)
    comparison = model.choice.comparison
    return Artifacts(
        {"loadings": labelled(model.features, model.component_names, model.loadings)},
        {"selection": asdict(selection)},
        {"alignment": asdict(comparison)} if comparison else {},
        warnings=list(model.warnings),
    )
