"""The few figures of a run that the history keeps."""

from collections import Counter
from contextlib import suppress
from typing import Any

from pca_tasks.storage.locations import AbsentError
from pca_tasks.store.run import Run

Trends = dict[str, Any]

_MOST_FEATURES = 5


def trends_of(run: Run, before: Run | None = None) -> Trends:
    """A fit is compared with the run `before`, or else with its reference."""
    facts = run.facts
    trends: Trends = {"rows": facts.rows.used}
    trends |= _of_fit(run, before) if facts.kind == "fit" else _of_scoring(run)
    with suppress(AbsentError):
        trends |= _of_groups(run) if run.has("groups.parquet") else {}
    return trends


def _of_fit(run: Run, before: Run | None) -> Trends:
    facts, members = run.facts, _members(run)
    other = facts.alignment.reference if facts.alignment else None
    congruences = [(own.get("alignment") or {}).get("congruence", []) for own in members]
    if before and before.id != other:
        # A rerun follows the run that it replaces, and would show that nothing has changed.
        with suppress(AbsentError):
            now, then = run.model.members, before.model.members
            other = before.id
            congruences = [now[key].compare(then[key]).congruence for key in now if key in then]
    lowest = min((abs(v) for each in congruences for v in each if v is not None), default=None)
    shares = [sum(own["explained_variance_ratio"]) for own in members]
    return {
        "n_components": facts.n_components,
        "explained_variance": sum(shares) / len(shares) if shares else None,
        "congruence": lowest,
        "compared_with": None if lowest is None else other,
    }


def _members(run: Run) -> list[dict[str, Any]]:
    """The facts of each group, or else of the run."""
    if not run.facts.groups:
        return [run.facts.model_dump(include={"alignment", "explained_variance_ratio"})]
    with suppress(AbsentError):
        return list(run.document("groups")["groups"])
    return []


def _of_scoring(run: Run) -> Trends:
    facts, rates, worst = run.facts, run.facts.alarm_rates, []
    if facts.drift and facts.drift.drifted:
        with suppress(AbsentError):
            worst = [entry["feature"] for entry in run.drift.get("features", [])]
    return {
        "verdict": facts.drift and facts.drift.verdict,
        "t2_alarm_rate": rates and rates.t2,
        "spe_alarm_rate": rates and rates.spe,
        "expected_alarm_rate": rates and rates.expected,
        "episodes": facts.episodes,
        "worst_features": list(dict.fromkeys(worst))[:_MOST_FEATURES],
    }


def _of_groups(run: Run) -> Trends:
    table = run.table("groups")
    if run.facts.kind == "fit":
        return {"groups": table.num_rows}
    verdicts = Counter(table["verdict"].to_pylist())
    return {"groups": table.num_rows, "groups_drifted": verdicts["drifted"]}
