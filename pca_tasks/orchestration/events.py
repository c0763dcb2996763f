"""The event that Prefect's automations can act on."""

from typing import Any

from prefect.events import emit_event

from pca_tasks.errors import redact
from pca_tasks.store.run import Run

DRIFT_EVENT = "pca-tasks.drift.detected"
_MOST_FEATURES = 50


def announce_drift(run: Run, drift: dict[str, Any], gated: bool) -> None:
    job = run.manifest["job"]
    emit_event(
        DRIFT_EVENT,
        {"prefect.resource.id": f"pca-tasks.job.{job}", "prefect.resource.name": job},
        payload={
            "summary": drift["summary"],
            "features": [entry["feature"] for entry in drift["features"][:_MOST_FEATURES]],
            "as_of": run.manifest["as_of"],
            "path": redact(run.location),
            "model": run.manifest["model"],
            "gated": gated,
        },
    )
