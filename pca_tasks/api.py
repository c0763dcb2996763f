"""Jobs from Python, with no Prefect server."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
lazy import pandas as pd

from pca_tasks import pipeline
from pca_tasks.config import FitConfig, ScoreConfig, TransformConfig
from pca_tasks.config.jobs import Moment, load_job
from pca_tasks.config.sections import MissingMethod, Rule
from pca_tasks.errors import ConfigError, InputError
from pca_tasks.features.markers import Written
from pca_tasks.model import Model
from pca_tasks.store.group_run import GroupRun
from pca_tasks.store.run import Run

Location = str | os.PathLike[str]


def fit(
    config: Any,
    *,
    k: int | None = None,
    output: Location | None = None,
    as_of: Moment = None,
    overrides: Mapping[str, Any] = {},
) -> Run:
    """Run a fit job and save it.

    `config` is a YAML file, a mapping of settings, data paths, or a pandas or Dask frame.
    `overrides` has dotted keys, as in `{"standardize.scale": False}`.
    """
    given = _given({"select.k": k, "output.path": output})
    return pipeline.run_fit(load_job(FitConfig, config, {**overrides, **given}, as_of))


def score(
    config: Any,
    *,
    model: Run | Location | None = None,
    output: Location | None = None,
    as_of: Moment = None,
    overrides: Mapping[str, Any] = {},
) -> Run:
    """Score a batch with a saved model, judge its drift, and save the run. Arguments as `fit`."""
    if isinstance(model, GroupRun):
        raise ConfigError(
            "A scoring job takes the whole grouped run. To use one group's model for every row, "
            "save it with run.group(value).model.save(path), and pass that path."
        )
    origin = model.location if isinstance(model, Run) else model
    given = _given({"model": origin, "output.path": output})
    return pipeline.run_score(load_job(ScoreConfig, config, {**overrides, **given}, as_of))


def fit_model(
    data: Any,
    k: int | None = None,
    *,
    features: Sequence[str] | None = None,
    exclude: Sequence[str] | None = None,
    weights: str | None = None,
    group_by: Sequence[str] | None = None,
    missing_values: Written | None = None,
    transform: Mapping[str, Any] | TransformConfig | None = None,
    outliers: Literal["keep", "trim"] | None = None,
    missing: MissingMethod | None = None,
    scale: bool | None = None,
    ddof: Literal[0, 1] | None = None,
    rule: Rule | None = None,
    threshold: float | None = None,
    rotate: Literal["varimax"] | None = None,
    whiten: bool | None = None,
    align: Model | Run | None = None,
    overrides: Mapping[str, Any] = {},
) -> Model:
    """Fit a model to a frame, an array or files, and write nothing.

    An argument left as None has the default of its setting. `overrides` reaches the others. With
    `group_by`, the result is a `GroupedModel`.
    """
    if isinstance(data, np.ndarray):
        if data.ndim not in (1, 2):
            raise InputError(f"Expected an array of rows and columns, found shape {data.shape}.")
        data = pd.DataFrame(data, copy=False)
    given = _given(
        {
            "select.k": k,
            "input.features": None if features is None else _names(features),
            "input.exclude": None if exclude is None else _names(exclude),
            "input.weights": weights,
            "input.group_by": None if group_by is None else _names(group_by),
            "input.missing_values": missing_values,
            "transform": transform,
            "outliers.method": outliers,
            "missing.method": missing,
            "standardize.scale": scale,
            "standardize.ddof": ddof,
            "select.rule": rule,
            "select.threshold": threshold,
            "rotate.method": rotate,
            "project.whiten": whiten,
        }
    )
    job = load_job(FitConfig, data, {"input.keep": [], **overrides, **given})
    return pipeline.fit_without_saving(job, align.model if isinstance(align, Run) else align)


def _names(names: Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(map(str, names))


def _given(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if value is not None}
