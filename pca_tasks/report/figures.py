"""The numbers behind the plots. Their size is bounded, whatever the rows and features."""

from typing import Any

import numpy as np

from pca_tasks.core.arrays import Floats, Ints
from pca_tasks.core.diagnostics import variable_diagnostics
from pca_tasks.model import Model
from pca_tasks.report.wording import RULES
from pca_tasks.store.run import Run

MOST_COMPONENTS = 10
MOST_NAMED = 30  # features, in a heatmap or a table
_MOST_DOTS = 2000  # features, in the correlation circle


def figures(run: Run) -> dict[str, Any]:
    model, settings = run.model, run.manifest["settings"]
    limits = model.monitor.limits
    data: dict[str, Any] = {
        "kind": run.manifest["kind"],
        "components": model.component_names[:MOST_COMPONENTS],
        "shares": model.explained_variance_ratio[:MOST_COMPONENTS],
        "spreads": np.sqrt(model.eigenvalues @ model.mixing[:, :MOST_COMPONENTS] ** 2),
        "limits": {"t2": limits.t2, "spe": limits.spe},
        "colorTitle": settings["report"]["color"],
        "points": run.table("points").to_pydict() if run.has("points.parquet") else None,
    }
    if run.manifest["kind"] == "fit":
        data |= {"spectrum": _spectrum(run), **_features(run)}
    return data


def leading_features(model: Model, most: int) -> Ints:
    """Each plotted component's strongest feature, then each one's second, and so on."""
    size = np.abs(model.loadings[:, :MOST_COMPONENTS])
    turns = np.argsort(-size, axis=0, kind="stable")[:most].ravel()
    return np.array(list(dict.fromkeys(turns.tolist()))[:most])


def _spectrum(run: Run) -> dict[str, Any]:
    answers, k = run.selection["rules"], run.model.n_components
    # Far enough to see past every cut, and no further.
    count = min(run.manifest["spectrum"]["rank"], max(30, max([k, *answers.values()]) * 5 // 4))
    eigenvalues = run.table("eigenvalues").slice(0, count).to_pydict()
    errors = run.table("reconstruction").slice(0, count).to_pydict()
    return {
        "kept": k,
        "rules": [{"name": RULES[rule], "k": answer} for rule, answer in answers.items()],
        "eigenvalues": eigenvalues["eigenvalue"],
        "shares": eigenvalues["explained_variance_ratio"],
        "cumulative": eigenvalues["cumulative_variance_ratio"],
        "rmse": errors["rmse"],
        "compression": errors["compression_ratio"],
    }


def _features(run: Run) -> dict[str, Any]:
    model = run.model
    dots, spreads = leading_features(model, _MOST_DOTS), model.std / model.scale
    loadings = model.loadings[:, :MOST_COMPONENTS]
    correlations = variable_diagnostics(loadings, spreads).correlations[dots]
    named = _grouped(loadings[dots[:MOST_NAMED]])
    return {
        "features": {
            "names": [model.features[at] for at in dots],
            "spreads": spreads[dots],  # a loading is a correlation times this
            "correlations": correlations.T.round(4),
            "named": named,
        },
        "correlation": _correlation(run, dots[named]),
        "supplementary": _supplementary(run),
    }


def _grouped(loadings: Floats) -> Ints:
    """An order that puts features of the same component together, so that blocks show."""
    strongest = np.abs(loadings).argmax(axis=1)
    return np.lexsort((-loadings[np.arange(len(loadings)), strongest], strongest))


def _correlation(run: Run, features: Ints) -> list[list[float]] | None:
    if not run.has("correlation.parquet") or len(features) < 2:
        return None
    names = [run.model.features[at] for at in features]
    table = run.table("correlation", names)
    return [[round(table[name][at].as_py(), 4) for at in features.tolist()] for name in names]


def _supplementary(run: Run) -> dict[str, Any] | None:
    if not run.has("supplementary.parquet"):
        return None
    table = run.table("supplementary").slice(0, MOST_NAMED)
    names, *columns = (column.to_pylist() for column in table.columns[: MOST_COMPONENTS + 1])
    return {"names": names, "correlations": columns}
