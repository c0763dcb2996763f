"""The explain stage: what the components say about the features, with no further read."""

from typing import Any

import numpy as np

from pca_tasks.core import diagnostics
from pca_tasks.model import Model
from pca_tasks.stages.decompose import Decomposition
from pca_tasks.stages.stage import per_group, stage
from pca_tasks.store.artifacts import Artifacts
from pca_tasks.store.tables import Columns, labelled
from pca_tasks.store.writer import RunWriter

_NO_MATRIX = "it needs the correlation matrix, which the solver for wide tables never forms"


@per_group
def _artifacts(explanation: dict[str, Any]) -> Artifacts:
    tables = {name: table for name, table in explanation.items() if name != "adequacy"}
    omitted = {} if "redundant_pairs" in tables else {"redundant_pairs.parquet": _NO_MATRIX}
    return Artifacts(tables, {"adequacy": explanation["adequacy"]}, omitted=omitted)


@stage(lambda run, explanation, _: run.save(_artifacts(explanation)))
@per_group
def explain(
    decomposition: Decomposition, model: Model, *, run: RunWriter | None = None
) -> dict[str, Any]:
    """Diagnostics by name: `adequacy`, and tables that `pandas.DataFrame` accepts."""
    features, names = model.features, model.component_names
    correlation, ddof = decomposition.covariance.correlation, decomposition.statistics.settings.ddof
    variables = diagnostics.variable_diagnostics(model.loadings, model.std / model.scale)
    if correlation is None:
        adequacy = {"kmo": None, "bartlett": None, "note": f"Left out: {_NO_MATRIX}."}
    else:
        with decomposition.statistics.profile.blas():
            adequacy = diagnostics.adequacy(correlation, model.n_samples)
    kmo = np.array(adequacy.pop("kmo_per_feature", None) or [np.nan] * len(features))
    tables: dict[str, Columns] = {
        "variable_correlations": labelled(features, names, variables.correlations),
        "contributions": labelled(features, names, variables.contributions),
        "cos2": labelled(features, names, variables.cos2),
        "communalities": {"feature": features, "communality": variables.communality, "kmo": kmo},
        "reconstruction": diagnostics.reconstruction(decomposition.spectrum, model.n_samples, ddof),
    }
    if correlation is not None:
        pairs = diagnostics.redundant_pairs(correlation)
        r = np.array([pair[2] for pair in pairs])
        tables["redundant_pairs"] = {
            "feature": [features[pair[0]] for pair in pairs],
            "other": [features[pair[1]] for pair in pairs],
            "r": r,
            "r_squared": r**2,
        }
    return {**tables, "adequacy": adequacy}
