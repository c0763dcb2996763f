"""The drift stage: the verdict on a scored batch."""

from dataclasses import replace
from typing import Any

from pca_tasks.config import ProjectionConfig
from pca_tasks.core.drift import judge
from pca_tasks.errors import ConfigError
from pca_tasks.stages.findings import Finder, Findings
from pca_tasks.stages.projection import Projection, project_rows
from pca_tasks.stages.stage import stage, warn
from pca_tasks.store.writer import RunWriter


@stage
def detect_drift(projection: Projection, *, run: RunWriter | None = None) -> dict[str, Any]:
    """Compare a batch with the training rows. One that no run has scored yet is read now."""
    dataset, model = projection.dataset, projection.scorer.model
    findings = projection.findings or _examine(projection)
    if findings.observation is None:
        raise ConfigError("These are the rows that the model was fitted on, not a new batch.")
    baseline, n_rows, n_scored = model.monitor.baseline, findings.n_rows, findings.n_scored
    drift: dict[str, Any] = judge(findings.observation, baseline, model.features) | {
        "n_rows": n_rows,
        "alarm_rates": findings.alarm_rates(model),
        "unusable_share": 1 - n_scored / n_rows,
        "training_unusable_share": baseline.unusable_share,
    }
    if drift["verdict"] != "stable":
        warn(run, drift["summary"])
    if n_scored < 0.95 * n_rows:
        warn(run, f"{n_rows - n_scored:,} of {n_rows:,} rows lack a feature, and have no scores.")
    if run:
        run.save_document("drift", drift)
        run.record(
            rows={"read": n_rows, "used": n_scored, "dropped": n_rows - n_scored},
            files={"read": len(dataset.files), "reused": 0},
            drift={key: drift[key] for key in ("drifted", "verdict", "summary")},
        )
    return drift


def _examine(projection: Projection) -> Findings:
    model = replace(projection.scorer.model, monitoring=projection.scorer.model.monitor)
    scorer = replace(projection.scorer, model=model, settings=ProjectionConfig())
    return project_rows(projection.dataset, Finder.for_report(scorer, None, None), {})[0]
