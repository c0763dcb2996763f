"""The numbers behind the plots. Their size is bounded, whatever the rows and features."""

from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np

from pca_tasks.core.arrays import Floats, Ints
from pca_tasks.core.diagnostics import variable_diagnostics
from pca_tasks.model import Model
from pca_tasks.report.timeline import timeline
from pca_tasks.report.wording import RULES
from pca_tasks.store.run import Run

MOST_COMPONENTS = 10
MOST_NAMED = 30  # features, in a heatmap or a table
_MOST_DOTS = 2000  # features, in the correlation circle
_MOST_ARROWS = 15
_FEWEST_BARS = 30
_BOX_QUANTILES = (0.01, 0.25, 0.5, 0.75, 0.99)
_ROUNDING = 1e-10  # of a variance


def figures(run: Run) -> dict[str, Any]:
    model, facts = run.model, run.facts
    points = run.table("points").to_pydict() if run.has("points.parquet") else {}
    data: dict[str, Any] = {
        "kind": facts.kind,
        "components": model.component_names[:MOST_COMPONENTS],
        "shares": model.explained_variance_ratio[:MOST_COMPONENTS],
        "spreads": np.sqrt(model.score_variances[:MOST_COMPONENTS]),
        "limits": _limits(run, points.get("spe", [])),
        "colorTitle": facts.settings["report"]["color"] or model.spec.color,
        "points": points if points.get("t2") else None,
        "categories": _categories(run),
    }
    if facts.kind == "fit":
        data |= {"spectrum": _spectrum(run), **_features(run)}
    else:
        data |= {"timeline": timeline(run), "distributions": _distributions(run)}
    return data


def _limits(run: Run, spe: list[float | None]) -> dict[str, float | None]:
    """SPE has none if the components reproduce every row, since it is then only rounding."""
    model = run.model
    limits = model.monitor.training_limits if run.facts.kind == "fit" else model.monitor.limits
    is_noise = max([limits.spe, *filter(None, spe)]) <= _ROUNDING * model.total_variance
    if is_noise:  # unless large features dwarf others that the components miss
        kept = model.eigenvalues @ model.components**2 * (model.scale / model.std) ** 2
        is_noise = kept.min() >= 1 - _ROUNDING
    return {"t2": limits.t2, "spe": None if is_noise else limits.spe}


def leading_features(model: Model, most: int) -> Ints:
    """Each plotted component's strongest feature, then each one's second, and so on."""
    size = np.abs(model.loadings[:, :MOST_COMPONENTS])
    turns = np.argsort(-size, axis=0, kind="stable")[:most].ravel()
    return np.array(list(dict.fromkeys(turns.tolist()))[:most])


def _spectrum(run: Run) -> dict[str, Any]:
    answers, k = run.selection["rules"], run.model.n_components
    # Far enough to see past every cut, and no further.
    reach = max(_FEWEST_BARS, max([k, *answers.values()]) * 5 // 4)
    errors = run.table("reconstruction").slice(0, reach).to_pydict()  # it ends at the rank
    count = len(errors["rmse"])
    eigenvalues = run.table("eigenvalues").slice(0, count).to_pydict()
    return {
        "kept": k,
        "nBars": min(count, max(_FEWEST_BARS, 2 * k)),  # a long tail would squeeze the elbow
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
            "mostArrows": _MOST_ARROWS,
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


def _categories(run: Run) -> list[dict[str, Any]]:
    """Each supplementary column of text: its share of each component, and its levels' centroids."""
    if not run.has("levels.parquet"):
        return []
    names, levels = run.model.component_names[:MOST_COMPONENTS], run.table("levels")
    by_column = groupby(levels.to_pylist(), itemgetter("column"))
    commonest = {
        name: sorted(own, key=itemgetter("n_rows"), reverse=True) for name, own in by_column
    }
    return [
        {
            "name": shares["column"],
            "etaSquared": [shares[name] for name in names],
            "levels": [
                {"name": level["level"], "count": level["n_rows"], "at": [level[n] for n in names]}
                for level in commonest.get(shares["column"], ())
            ],
        }
        for shares in run.table("eta_squared").slice(0, MOST_NAMED).to_pylist()
    ]


def _distributions(run: Run) -> list[dict[str, Any]]:
    """Each drifted feature's box and extremes, in training and in the batch, where known."""
    if not run.has("distributions.parquet"):
        return []
    model, features = run.model, []
    for name, rows in groupby(run.table("distributions").to_pylist(), itemgetter("feature")):
        at, by_share = model.features.index(name), {row["quantile"]: row for row in rows}
        feature = {"name": name, "mean": model.mean[at], "std": model.std[at]}
        for side in ("training", "batch"):
            box = [by_share[share][side] for share in _BOX_QUANTILES]
            feature[side] = None if None in box else box
            feature[f"{side}Extremes"] = by_share[0][side], by_share[1][side]
        features.append(feature)
    return features
