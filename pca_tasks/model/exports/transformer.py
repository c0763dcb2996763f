"""A model as a pipeline of scikit-learn's own steps."""

import warnings
from collections.abc import Callable
from itertools import pairwise
from operator import methodcaller
from typing import Any

import numpy as np

from pca_tasks.core.arrays import Floats
from pca_tasks.errors import ConfigError, listing
from pca_tasks.features.transforms import ROW_TRANSFORMS
from pca_tasks.model.parameters import Parameters


def to_sklearn(model: Parameters) -> Any:
    """A fitted `Pipeline`, which needs nothing of this package once it is made."""
    try:
        from sklearn.pipeline import Pipeline
        from sklearn.preprocessing import Normalizer
    except ImportError:
        raise ConfigError(
            "to_sklearn needs scikit-learn. Install pca-tasks with its sklearn extra."
        ) from None
    _warn_of_differences(model)

    p = len(model.features)
    steps = [("standardize", _scaler(p, model.std if model.scaled else None, model.mean))]
    if model.spec.transforms:
        # This scaler only checks the names, and gives the next step a frame.
        steps.insert(0, ("check", _scaler(p)))
    # An array's columns are named by position, and scikit-learn takes those for no names.
    if model.features != tuple(map(str, range(p))):
        steps[0][1].feature_names_in_ = np.array(model.features, dtype=object)
    if model.spec.transforms:
        steps[1:1] = _transform_steps(model, list(steps[0][1].get_feature_names_out()))
    if model.policy.fills_with_mean:
        # Once centred, the mean is zero. SimpleImputer would break inverse_transform.
        steps.append(("fill", _function(p, np.nan_to_num)))
    ratios = model.eigenvalues / model.total_variance
    steps.append(("pca", _pca(model.components, model.eigenvalues, ratios)))
    if model.whiten or model.rotation is not None:
        steps.append(("whiten", _scaler(model.n_components, np.sqrt(model.eigenvalues))))
    if model.rotation is not None:
        ones = np.ones(model.n_components)
        steps.append(("rotate", _pca(model.rotation.T, ones, ones / len(ones))))
        if not model.whiten:
            lengths = np.linalg.norm(model.loadings, axis=0)
            steps.append(("rescale", _scaler(model.n_components, 1 / lengths)))
    if model.form.normalize:
        steps.append(("normalize", Normalizer().fit(np.ones((1, model.n_components)))))
    # Frames pass between the steps, or asking for one at the end would warn of unknown names.
    for (_, step), (_, following) in pairwise(steps):
        step.set_output(transform="pandas")
        following.feature_names_in_ = step.get_feature_names_out()
    return Pipeline(steps)


def _transform_steps(model: Parameters, names: list[str]) -> list[tuple[str, Any]]:
    import pandas as pd
    from scipy.stats import zscore
    from sklearn.preprocessing import normalize

    transforms, p, steps = model.spec.transforms, len(names), []
    if transforms.columns:
        # ColumnTransformer would reorder the columns, and has no inverse.
        each = dict(zip(names, map(transforms.of, model.features), strict=True))
        forward = {name: own.forward if own else np.positive for name, own in each.items()}
        inverse = {name: own.inverse if own else np.positive for name, own in each.items()}
        by_column = pd.DataFrame.transform
        columns = _function(p, by_column, {"func": forward}, by_column, {"func": inverse})
        # On the way back, the steps give arrays.
        named = _function(p, None, None, pd.DataFrame, {"columns": names})
        # Outside its domain a transform gives NaN, which would pass for a hole. So such a value
        # becomes infinite, which the scaler refuses.
        edges = pd.Series({name: own.edge if own else -np.inf for name, own in each.items()})
        outside = {"cond": methodcaller("lt", edges), "other": np.inf}
        domain = _function(p, pd.DataFrame.mask, outside)
        steps += [
            ("domain", domain),
            ("columns", columns),
            ("names", named),
            ("finite", _scaler(p)),
        ]
    if transforms.rows and ROW_TRANSFORMS[transforms.rows].centres:
        options = {"axis": 1, "ddof": 1, "nan_policy": "omit"}
        steps.append(("rows", _function(p, zscore, options)))
    elif transforms.rows:
        steps.append(("rows", _function(p, normalize)))
    return steps


def _warn_of_differences(model: Parameters) -> None:
    if model.policy.fills_with_mean and model.spec.transforms.rows == "l2":
        warnings.warn(
            "The model scales an incomplete row by the values that it has. The scikit-learn "
            "transformer cannot, and refuses such a row.",
            stacklevel=4,
        )
    if model.policy.estimates_pairs:
        warnings.warn(
            f"The model (missing.method {model.missing}) scores an incomplete row from conditional "
            "means. The scikit-learn transformer cannot, and refuses such a row.",
            stacklevel=4,
        )
    if markers := model.spec.markers:
        warnings.warn(
            f"The scikit-learn transformer does not know the missing markers "
            f"{listing([*markers.numbers, *markers.words])}. Replace them with NaN first.",
            stacklevel=4,
        )


def _scaler(width: int, scale: Floats | None = None, mean: Floats | None = None) -> Any:
    from sklearn.preprocessing import StandardScaler

    scaler = StandardScaler(with_mean=mean is not None, with_std=scale is not None)
    scaler.mean_ = None if mean is None else mean.copy()
    scaler.scale_, scaler.var_ = (None, None) if scale is None else (scale.copy(), scale**2)
    scaler.n_features_in_ = width
    return scaler


def _function(
    width: int,
    forward: Callable[..., Any] | None,
    options: dict[str, Any] | None = None,
    inverse: Callable[..., Any] | None = None,
    inverse_options: dict[str, Any] | None = None,
) -> Any:
    from sklearn.preprocessing import FunctionTransformer

    step = FunctionTransformer(
        forward,
        inverse,
        check_inverse=False,
        feature_names_out="one-to-one",
        kw_args=options,
        inv_kw_args=inverse_options,
    )
    return step.fit(np.zeros((1, width)))


def _pca(components: Floats, variances: Floats, ratios: Floats) -> Any:
    from sklearn.decomposition import PCA

    pca = PCA(len(components))
    pca.n_components_, pca.n_features_in_ = components.shape
    pca.components_, pca.mean_ = components.copy(), np.zeros(components.shape[1])
    pca.explained_variance_, pca.explained_variance_ratio_ = variances.copy(), ratios
    return pca
