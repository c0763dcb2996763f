"""The event that Prefect's automations can act on."""

from prefect.events import emit_event

from pca_tasks.errors import redact
from pca_tasks.store.run import Run

DRIFT_EVENT = "pca-tasks.drift.detected"
_MOST_FEATURES = 50


def announce_drift(run: Run, gated: bool) -> None:
    job, drift = run.facts.job, run.drift
    emit_event(
        DRIFT_EVENT,
        {"prefect.resource.id": f"pca-tasks.job.{job}", "prefect.resource.name": job},
        payload={
            "summary": drift["summary"],
            "features": [entry["feature"] for entry in drift["features"][:_MOST_FEATURES]],
            "episodes": drift.get("episodes", []),
            "as_of": run.facts.as_of.isoformat(),
            "path": redact(run.location),
            "model": run.facts.model,
            "gated": gated,
        },
    )
