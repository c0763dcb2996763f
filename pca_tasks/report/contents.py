"""What the page says in words and tables. Long lists are cut, and the templates say so."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from pca_tasks.core.arrays import Ints
from pca_tasks.errors import listing
from pca_tasks.model.notebook import drivers
from pca_tasks.report.figures import MOST_COMPONENTS, MOST_NAMED, leading_features
from pca_tasks.report.groups import overview_of
from pca_tasks.report.wording import RULES, percent
from pca_tasks.store.run import Run
from pca_tasks.version import VERSION

_LONGEST_SETTING = 400  # characters
_MOST_WORST_ROWS = 8


def contents(run: Run, figures: dict[str, Any]) -> dict[str, Any]:
    """Of the page of one model."""
    model, points = run.model, figures["points"] or {}
    return {
        **_common(run),
        "figures": figures,
        "model": model,
        "n_features": len(model.features),
        "transforms": _transforms(model.spec.transforms.columns, model.spec.transforms.rows),
        "n_categories": run.has("eta_squared.parquet") and len(run.table("eta_squared")),
        "worst_rows": _worst_rows(points, figures["limits"]),
        **(_fit(run, points) if run.facts.kind == "fit" else {"drift": run.drift}),
    }


def grouped_contents(run: Run, by: list[str]) -> dict[str, Any]:
    # The models could take seconds to load, and the settings name the same transforms.
    transforms = _transforms(**run.facts.settings.get("transform", {}))
    own = {"n_features": len(run.facts.features), "transforms": transforms}
    return _common(run) | own | overview_of(run, by)


def _common(run: Run) -> dict[str, Any]:
    facts = run.facts
    verdict = facts.drift and facts.drift.summary  # which is the headline already
    return {
        "facts": facts,
        "warnings": [text for text in facts.warnings if text != verdict],
        "version": VERSION,
        "most": MOST_NAMED,
        "kept": listing(facts.kept, MOST_NAMED),
        "left_out": _by_value(facts.left_out),
        "omitted": _by_value(facts.omitted),
        "settings": list(_settings(facts.settings)),
    }


def _transforms(columns: Mapping[str, str] | None = None, rows: str | None = None) -> list[str]:
    steps = [f"{how} of {names}" for how, names in _by_value(columns or {}).items()]
    return [*steps, f"{rows} of each row"] if rows else steps


def _worst_rows(points: dict[str, list[Any]], limits: dict[str, float | None]) -> list[Any]:
    """The plotted rows that are beyond a limit, farthest first."""
    if "row" not in points:
        return []
    ratios = [np.array(points[name], float) / limit for name, limit in limits.items() if limit]
    excess = np.fmax.reduce(ratios)
    worst = np.argsort(-excess, kind="stable")[:_MOST_WORST_ROWS]
    return [{name: cells[at] for name, cells in points.items()} for at in worst if excess[at] > 1]


def _fit(run: Run, points: dict[str, list[Any]]) -> dict[str, Any]:
    model, selection = run.model, run.selection
    shares = model.explained_variance_ratio.tolist()
    cumulative = run.table("eigenvalues")["cumulative_variance_ratio"]
    rules = [
        {
            "name": name,
            "chosen": rule == selection["rule"],
            "k": (k := selection["rules"].get(rule)),
            "share": cumulative[k - 1].as_py() if k else 0.0,
            "skipped": selection["skipped"].get(rule),
        }
        for rule, name in RULES.items()
    ]
    return {
        "shares": shares,
        "drivers": [drivers(model, at, most=5) for at in range(len(shares[:MOST_COMPONENTS]))],
        "choice": _choice(selection, run.facts.settings["select"]["threshold"]),
        "rules": rules,
        "reconstruction": run.table("reconstruction").slice(len(shares) - 1, 1).to_pylist()[0],
        "adequacy": run.adequacy,
        "dominant": _dominant(run, points),
        "pairs": _first_rows(run, "redundant_pairs", 10),
        "supplementary": run.has("supplementary.parquet") and len(run.table("supplementary")),
        **_feature_tables(run),
    }


def _choice(selection: Mapping[str, Any], threshold: float) -> str:
    rule = selection["rule"]
    if rule == "fixed":
        return "The settings fix the number of components."
    if selection["rules"].get(rule) != selection["n_components"]:
        return "A bound overrode the selection rule."
    if rule == "variance":
        return f"No fewer components reach {percent(threshold).replace('.0%', '%')}."
    return f"The {RULES[rule]} rule chose the number of components."


def _first_rows(run: Run, name: str, most: int) -> list[dict[str, Any]]:
    return run.table(name).slice(0, most).to_pylist() if run.has(f"{name}.parquet") else []


def _dominant(run: Run, points: dict[str, list[Any]]) -> list[dict[str, Any]]:
    """The rows that make much of a variance, with their labels."""
    if not run.has("dominant.parquet"):
        return []
    labels = dict(zip(points.get("row", ()), points.get("label", ()), strict=False))
    return [row | {"label": labels.get(row["row"])} for row in run.table("dominant").to_pylist()]


def _feature_tables(run: Run) -> dict[str, Any]:
    statistics, quality = run.table("statistics"), run.table("communalities")
    n_missing = np.array(statistics["n_missing"].to_pylist())
    emptiest = np.argsort(-n_missing, kind="stable")[: min(np.count_nonzero(n_missing), MOST_NAMED)]

    def rows(features: Ints) -> list[dict[str, Any]]:
        return [
            statistics.slice(at, 1).to_pylist()[0] | quality.slice(at, 1).to_pylist()[0]
            for at in features.tolist()
        ]

    return {
        "features": rows(np.sort(leading_features(run.model, MOST_NAMED))),
        "holes": rows(emptiest),
        "n_incomplete": np.count_nonzero(n_missing),
        "n_holes": n_missing.sum(),
    }


def _by_value(values: Mapping[str, str]) -> dict[str, str]:
    """For each value, a listing of the names that have it."""
    names = defaultdict(list)
    for name, value in values.items():
        names[value].append(name)
    return {value: listing(of) for value, of in names.items()}


def _settings(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from _settings(value, f"{prefix}{key}.")
        else:
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            is_long = len(text) > _LONGEST_SETTING
            yield prefix + key, f"{text[:_LONGEST_SETTING]}..." if is_long else text
