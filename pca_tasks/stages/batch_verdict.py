"""The verdict on a whole batch, from those on its groups."""

from typing import Any

from pca_tasks.core.groups import Key, named
from pca_tasks.sources.groups import ABSENT, UNKNOWN, Grouped
from pca_tasks.store.artifacts import Artifacts

_MOST_EPISODES = 10
_MOST_UNKNOWN = 0.5  # of the rows; with more, the batch is not the one that the model is for


def batch_verdict(judged: Grouped[Artifacts]) -> Artifacts:
    """A batch has drifted if any of its groups has, or if most of its rows have no model."""
    drifts = {key: own.documents["drift"] for key, own in judged.members.items()}
    by_verdict: dict[str, list[Key]] = {}
    for key, drift in drifts.items():
        by_verdict.setdefault(drift["verdict"], []).append(key)
    for key, reason in judged.skipped.items():
        by_verdict.setdefault(reason, []).append(key)
    n_rows = sum(judged.sizes.values())
    n_unknown = sum(judged.sizes[key] for key in by_verdict.get(UNKNOWN, ()))
    is_drifted = "drifted" in by_verdict or n_unknown > _MOST_UNKNOWN * n_rows
    verdict = "drifted" if is_drifted else "stable" if "stable" in by_verdict else "too_small"
    states = {
        "drifted": "Drifted",
        UNKNOWN: f"Not in the model, so {n_unknown:,} rows have no scores",
        ABSENT: "In the model, but with no rows here",
        "too_small": "Too small to judge",
    }
    problems = [
        f"{state}: {named(keys)}."
        for name, state in states.items()
        if (keys := by_verdict.get(name))
    ]
    stable = f"{len(by_verdict.get('stable', ())):,} of {len(judged.sizes):,} groups are stable."
    headline = {"drifted": is_drifted, "verdict": verdict, "summary": " ".join([*problems, stable])}
    features = [
        entry | {"group": key} for key, drift in drifts.items() for entry in drift["features"]
    ]
    episodes = [
        entry | {"group": key} for key, drift in drifts.items() for entry in drift["episodes"]
    ]
    n_scored = sum(own.facts["rows"]["used"] for own in judged.members.values())
    document: dict[str, Any] = headline | {
        "features": sorted(features, key=lambda entry: -entry["severity"]),
        "n_rows": n_rows,
        "unusable_share": 1 - n_scored / n_rows,
        "n_episodes": sum(drift["n_episodes"] or 0 for drift in drifts.values()),
        "episodes": sorted(episodes, key=lambda entry: -entry["n_rows"])[:_MOST_EPISODES],
        "groups": [{"key": key, **drift} for key, drift in drifts.items()],
    }
    warnings = [document["summary"]] if problems else []
    return Artifacts(documents={"drift": document}, facts={"drift": headline}, warnings=warnings)
