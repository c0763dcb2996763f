"""The event that Prefect's automations can act on."""

from prefect.events import emit_event

from pca_tasks.errors import redact
from pca_tasks.store.run import Run

DRIFT_EVENT = "pca-tasks.drift.detected"
_MOST_NAMED = 50


def announce_drift(run: Run, gated: bool) -> None:
    job, drift = run.facts.job, run.drift
    features = list(dict.fromkeys(entry["feature"] for entry in drift["features"]))
    groups = [group["key"] for group in drift.get("groups", []) if group["drifted"]]
    emit_event(
        DRIFT_EVENT,
        {"prefect.resource.id": f"pca-tasks.job.{job}", "prefect.resource.name": job},
        payload={
            "summary": drift["summary"],
            "features": features[:_MOST_NAMED],
            "groups": groups[:_MOST_NAMED],
            "episodes": drift["episodes"],
            "as_of": run.facts.as_of.isoformat(),
            "path": redact(run.location),
            "model": run.facts.model,
            "gated": gated,
        },
    )
