"""What a grouped run's page says. It reads the overview and the tables, and none of the models."""

import shlex
from collections.abc import Iterable
from typing import Any

from pca_tasks.core.groups import Key, typed
from pca_tasks.errors import redact
from pca_tasks.report.differences import compared_features, differences
from pca_tasks.store.run import Run

_MOST_DIFFERENT = 10
_SMALLEST_DIFFERENCE = 0.25
_VERDICTS = ("drifted", "unknown", "absent", "too_small", "stable", None)  # the most urgent first


def overview_of(run: Run, by: list[str]) -> dict[str, Any]:
    groups = {key: row | {"name": typed(key)} for key, row in run.overview().items()}
    own = _fit(run, by, groups) if run.facts.kind == "fit" else _scoring(groups.values())
    example = next((group["name"] for group in own["groups"] if not group["skipped"]), "VALUE")
    # With an equals sign, a value that starts with a dash is no option.
    line = ["pca-tasks", "show", redact(run.location), f"--group={example}", "--open"]
    return own | {"command": shlex.join(line)}


def _fit(run: Run, by: list[str], groups: dict[Key, dict[str, Any]]) -> dict[str, Any]:
    n_rows = {key: group["rows_used"] for key, group in groups.items() if not group["skipped"]}
    found = differences(run, by, n_rows)
    large = [each for each in found if each.size >= _SMALLEST_DIFFERENCE]
    n_compared = compared_features(len(n_rows), len(run.facts.features))
    return {
        "groups": list(groups.values()),
        "different": [(groups[each.key], each) for each in large[:_MOST_DIFFERENT]],
        "n_different": len(large),
        "n_compared": n_compared if run.has("correlation.parquet") else 0,
    }


def _scoring(groups: Iterable[dict[str, Any]]) -> dict[str, Any]:
    ranked = [group | {"urgency": _VERDICTS.index(group["verdict"])} for group in groups]
    return {"groups": sorted(ranked, key=lambda own: (own["urgency"], -(own["severity"] or 0)))}
