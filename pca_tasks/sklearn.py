"""`fit_model` as a scikit-learn estimator."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from pca_tasks.api import fit_model
from pca_tasks.config.sections import MissingMethod, Rule
from pca_tasks.core.arrays import Floats
from pca_tasks.errors import InputError, listing
from pca_tasks.features.markers import Written
from pca_tasks.model import Model
from pca_tasks.sources.formats.frames import Frame
from pca_tasks.store.run import Run


class PCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Standardizes and projects, as `StandardScaler` and scikit-learn's `PCA` do together.

    `n_components` is a number of components, or a share of the variance between 0 and 1. The other
    parameters are those of `pca_tasks.fit_model`, whose result is `model_`. Two defaults differ,
    as the steps of a pipeline expect: every column is a feature, and a missing value is an error.
    """

    def __init__(
        self,
        n_components: float | None = None,
        *,
        features: Sequence[str] | None = None,
        exclude: Sequence[str] | None = None,
        weights: str | None = None,
        group_by: Sequence[str] | None = None,
        missing_values: Written | None = None,
        transform: Mapping[str, Any] | None = None,
        outliers: Literal["keep", "trim"] | None = None,
        missing: MissingMethod | None = None,
        scale: bool | None = None,
        ddof: Literal[0, 1] | None = None,
        rule: Rule | None = None,
        threshold: float | None = None,
        rotate: Literal["varimax"] | None = None,
        whiten: bool | None = None,
        align: Model | Run | None = None,
        overrides: Mapping[str, Any] | None = None,
    ) -> None:
        self.n_components = n_components
        self.features = features
        self.exclude = exclude
        self.weights = weights
        self.group_by = group_by
        self.missing_values = missing_values
        self._transforms = transform  # under its own name it would hide the method
        self.outliers = outliers
        self.missing = missing
        self.scale = scale
        self.ddof = ddof
        self.rule = rule
        self.threshold = threshold
        self.rotate = rotate
        self.whiten = whiten
        self.align = align
        self.overrides = overrides

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {**super().get_params(deep), "transform": self._transforms}

    def set_params(self, **params: Any) -> Self:
        self._transforms = params.pop("transform", self._transforms)
        super().set_params(**params)
        return self

    def fit(self, X: Any, y: Any = None) -> Self:
        frame, keywords = self._frame(X, reset=True), self.get_params(deep=False)
        k = keywords.pop("n_components")
        if isinstance(k, float) and 0 < k < 1:
            k, keywords = None, keywords | {"rule": "variance", "threshold": k}
        keys = [self.group_by] if isinstance(self.group_by, str) else self.group_by or ()
        features = [name for name in self._columns if name not in keys]
        defaults = {"input.features": features, "missing.method": "error"}
        keywords["overrides"] = {**defaults, **(self.overrides or {})}
        model = fit_model(frame, k, **keywords)
        if lists := model.spec.widths:
            raise InputError(
                f"{listing(lists)} holds lists. Give each element a column of its own."
            )
        self.model_, self.n_components_ = model, model.n_components
        if isinstance(model, Model):  # groups have no components in common
            self._describe(model, frame)
        return self

    def transform(self, X: Any) -> Floats:
        check_is_fitted(self)
        scores: Floats = self.model_.transform(self._frame(X, reset=False)).to_numpy(copy=True)
        return scores

    def inverse_transform(self, X: Any) -> Floats:
        """A constant column gets its value back, and any other that is no feature gets NaN."""
        check_is_fitted(self)
        scores = check_array(X, dtype=np.float64, ensure_all_finite="allow-nan")
        features = self.model_.inverse_transform(scores)
        rows = np.tile(self.mean_, (len(scores), 1))
        rows[:, self._places] = features
        return rows

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        super().get_feature_names_out(input_features)  # for its checks
        return np.array(self.model_.component_names, dtype=object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self._allows_nan
        return tags

    @property
    def _allows_nan(self) -> bool:
        return (self.missing or (self.overrides or {}).get("missing.method", "error")) != "error"

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    @property
    def _columns(self) -> list[str]:
        return list(map(str, getattr(self, "feature_names_in_", range(self.n_features_in_))))

    def _frame(self, X: Any, reset: bool) -> Frame:
        """With the fit's names. Named columns stay as they are, since some may hold text."""
        if (
            not isinstance(X, pd.DataFrame)
            and hasattr(X, "columns")
            and hasattr(X, "__arrow_c_stream__")
        ):
            X = pa.table(X).to_pandas()
        if isinstance(X, pd.DataFrame) and all(isinstance(n, str) for n in X.columns.tolist()):
            validate_data(self, X, reset=reset, skip_check_array=True)
            return X if hasattr(self, "feature_names_in_") else X.set_axis(self._columns, axis=1)
        values = validate_data(
            self,
            X,
            reset=reset,
            ensure_all_finite=not (self._allows_nan or self.missing_values),
            ensure_min_samples=2 if reset else 1,
        )
        return pd.DataFrame(values, columns=self._columns, copy=False)

    def _describe(self, model: Model, frame: Frame) -> None:
        """Set scikit-learn's usual attributes, with an entry for every column that was given."""
        places = {name: at for at, name in enumerate(self._columns)}
        self._places = [places.pop(name) for name in model.features]
        self.components_ = np.zeros((model.n_components, self.n_features_in_))
        self.mean_, self.scale_ = np.full(self.n_features_in_, np.nan), np.ones(self.n_features_in_)
        self.components_[:, self._places] = model.components
        self.mean_[self._places], self.scale_[self._places] = model.mean, model.scale
        for at in places.values():
            column = frame.iloc[:, at]
            if column.dtype.kind in "fiub" and len(values := column.dropna().to_numpy(float)):
                self.mean_[at] = values[0] if np.allclose(values, values[0], 1e-6, 0) else np.nan
        self.explained_variance_ratio_ = model.explained_variance_ratio
        self.explained_variance_ = self.explained_variance_ratio_ * model.total_variance
