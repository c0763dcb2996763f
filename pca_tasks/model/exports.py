"""A model as SQL, and as a scikit-learn transformer."""

import csv
import math
import sys
import warnings
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from pca_tasks.core.arrays import Floats
from pca_tasks.errors import ConfigError, listing
from pca_tasks.features.markers import stored_forms
from pca_tasks.model.parameters import Parameters
from pca_tasks.sources.names import split_element

# Each `+` nests one level deeper, and engines limit the depth: DuckDB and SQLite to 1,000.
_TERMS_PER_SUM = 32


def to_sql(model: Parameters, table: str) -> str:
    """A SELECT of the scores, followed by the table's own columns."""
    markers, fills = model.spec.markers, model.policy.fills_with_mean
    centred = [
        _centred(_cell(name, model), mean, stored_forms(markers.of(name), pa.float64()), fills)
        for name, mean in zip(model.features, model.mean.tolist(), strict=True)
    ]
    scores = []
    for name, weights in zip(model.component_names, model.coefficients.T.tolist(), strict=True):
        terms = [f"{_literal(w)} * {cell}" for w, cell in zip(weights, centred, strict=True)]
        scores.append(f"  {_sum(terms)} AS {_quoted(name)},")
    notes = [f"-- {note}" for note in _sql_notes(model, has_words=bool(markers.words))]
    return "\n".join([*notes, "SELECT", *scores, "  t.*", f"FROM {_table(table)} AS t"])


def _sql_notes(model: Parameters, has_words: bool) -> list[str]:
    notes = []
    if model.policy.estimates_pairs:
        notes.append(
            f"The model (missing.method {model.missing}) scores an incomplete row from conditional "
            "means. This query cannot, and gives such a row no scores."
        )
    if has_words:
        notes.append("Missing markers that are words must be NULL in the table.")
    if len({name.casefold() for name in model.features}) < len(model.features):
        notes.append("Some names differ only in case. An engine that ignores case mixes them up.")
    return notes


def _cell(feature: str, model: Parameters) -> str:
    column, (stem, element) = _quoted(feature), split_element(feature)
    if stem in model.spec.widths and element is not None:
        column = f"{_quoted(stem)}[{element + 1}]"  # SQL counts an array's elements from 1
    return f"CAST(t.{column} AS DOUBLE PRECISION)"


def _centred(cell: str, mean: float, markers: list[float], fills: bool) -> str:
    difference = f"{cell} {'+' if mean < 0 else '-'} {_literal(abs(mean))}"
    if not markers and not fills:
        return f"({difference})"
    # SQL has no standard test for NaN, but NaN fails this one however an engine sorts it.
    is_present = f"ABS({cell}) <= {_literal(sys.float_info.max)}"
    if finite := sorted(filter(math.isfinite, markers)):
        is_present += f" AND {cell} NOT IN ({', '.join(map(_literal, finite))})"
    return f"CASE WHEN {is_present} THEN {difference}{' ELSE 0' if fills else ''} END"


def _sum(terms: list[str]) -> str:
    if len(terms) <= _TERMS_PER_SUM:
        return "\n    + ".join(terms)
    starts = range(0, len(terms), _TERMS_PER_SUM)
    return _sum([f"({_sum(terms[at : at + _TERMS_PER_SUM])})" for at in starts])


def _literal(number: float) -> str:
    # With no exponent it would be a decimal, which engines round to their own precision.
    text = repr(number)
    return text if "e" in text else f"{text}e0"


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _table(name: str) -> str:
    try:
        (parts,) = csv.reader([name], delimiter=".", strict=True)
    except csv.Error:
        parts = []
    if not parts or not all(parts):
        raise ConfigError(
            f"{name!r} is not a table's name. Write table or schema.table, with double quotes "
            "around a part that holds a dot."
        )
    return ".".join(map(_quoted, parts))


def to_sklearn(model: Parameters) -> Any:
    """A fitted `Pipeline`, which needs nothing of this package once it is made."""
    try:
        from sklearn.pipeline import Pipeline
        from sklearn.preprocessing import FunctionTransformer
    except ImportError:
        raise ConfigError(
            "to_sklearn needs scikit-learn. Install pca-tasks with its sklearn extra."
        ) from None
    _warn_of_differences(model)

    scaler = _scaler(model.scale, model.mean)
    # An array's columns are named by position, and scikit-learn takes those for no names.
    if model.features != tuple(map(str, range(len(model.features)))):
        scaler.feature_names_in_ = np.array(model.features, dtype=object)
    steps = [("standardize", scaler)]
    if model.policy.fills_with_mean:
        # Once centred, the mean is zero. SimpleImputer would break inverse_transform.
        fill = FunctionTransformer(np.nan_to_num, feature_names_out="one-to-one")
        steps.append(("fill", fill.fit(np.zeros((1, len(model.features))))))
    ratios = model.eigenvalues / model.total_variance
    steps.append(("pca", _pca(model.components, model.eigenvalues, ratios)))
    if model.whiten or model.rotation is not None:
        steps.append(("whiten", _scaler(np.sqrt(model.eigenvalues))))
    if model.rotation is not None:
        ones = np.ones(model.n_components)
        steps.append(("rotate", _pca(model.rotation.T, ones, ones / len(ones))))
        if not model.whiten:
            steps.append(("rescale", _scaler(1 / np.linalg.norm(model.loadings, axis=0))))
    # Frames pass between the steps, or asking for one at the end would warn of unknown names.
    for (_, step), (_, following) in pairwise(steps):
        step.set_output(transform="pandas")
        following.feature_names_in_ = step.get_feature_names_out()
    return Pipeline(steps)


def _warn_of_differences(model: Parameters) -> None:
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


def _scaler(scale: Floats, mean: Floats | None = None) -> Any:
    from sklearn.preprocessing import StandardScaler

    scaler = StandardScaler(with_mean=mean is not None)
    scaler.mean_ = None if mean is None else mean.copy()
    scaler.scale_, scaler.var_, scaler.n_features_in_ = scale.copy(), scale**2, len(scale)
    return scaler


def _pca(components: Floats, variances: Floats, ratios: Floats) -> Any:
    from sklearn.decomposition import PCA

    pca = PCA(len(components))
    pca.n_components_, pca.n_features_in_ = components.shape
    pca.components_, pca.mean_ = components.copy(), np.zeros(components.shape[1])
    pca.explained_variance_, pca.explained_variance_ratio_ = variances.copy(), ratios
    return pca
