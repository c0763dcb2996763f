"""The drift stage: the verdict on a scored batch."""

from dataclasses import replace
from typing import Any

from pca_tasks.config import ProjectionConfig, ReportConfig
from pca_tasks.core.drift import judge
from pca_tasks.errors import ConfigError
from pca_tasks.sources.groups import Grouped
from pca_tasks.stages.batch_verdict import batch_verdict
from pca_tasks.stages.project import Projection
from pca_tasks.stages.stage import per_group, stage
from pca_tasks.store.artifacts import Artifacts
from pca_tasks.store.writer import RunWriter
from pca_tasks.watchers.counts import Counts
from pca_tasks.watchers.drift import Observed
from pca_tasks.watchers.scoring_pass import Findings
from pca_tasks.watchers.timeline import in_brief


class Verdict(dict[str, Any]):
    """What `drift.json` holds."""

    def __init__(self, *parts: Artifacts | Grouped[Artifacts]) -> None:
        """The last part is about the whole batch."""
        whole = parts[-1]
        assert isinstance(whole, Artifacts)
        super().__init__(whole.documents["drift"])
        self.parts, self.warnings = parts, whole.warnings

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


def _save(run: RunWriter, verdict: Verdict, projection: Projection) -> None:
    for part in verdict.parts:
        run.save(part)
    run.record(files={"read": len(projection.dataset.files), "reused": 0})


@stage(_save)
def detect_drift(projection: Projection, *, run: RunWriter | None = None) -> dict[str, Any]:
    """Compare a batch with the training rows. One that no run has scored yet is read now."""
    if projection.summary:
        raise ConfigError("These are the rows that the model was fitted on, not a new batch.")
    if projection.outcome is None:
        quiet = ReportConfig(enabled=False)
        projection = replace(projection, settings=ProjectionConfig(), report=quiet).read()
    judged: Any = per_group(_judge)(projection.findings)  # type: ignore[arg-type]
    return (
        Verdict(judged, batch_verdict(judged)) if isinstance(judged, Grouped) else Verdict(judged)
    )


def _judge(findings: Findings) -> Artifacts:
    """One group's `drift.json`, with the facts and warnings that go with it."""
    model, found = findings.scene.model, findings.found
    counts: Counts = found["counts"]
    batch: Observed = found["drift"]
    n_rows, n_scored = counts.n_rows, counts.n_scored
    alpha, baseline = model.monitor.limits.alpha, model.monitor.baseline
    n_groups = findings.scene.n_groups
    drift = judge(
        batch.seen, counts.scored, counts.alarms, alpha, baseline, model.features, n_groups
    )
    drift |= {
        "n_rows": n_rows,
        "alarm_rates": counts.alarm_rates(alpha),
        "unusable_share": 1 - n_scored / n_rows,
        "training_unusable_share": baseline.unusable_share,
        "time": findings.scene.dataset.roles.time,
        **in_brief(found.get("timeline"), model.features, findings.numbering),
    }
    drifted = [entry["feature"] for entry in drift["features"]]
    tables = {"distributions": batch.distributions(model, drifted)} if drifted else {}
    omitted = {} if drifted else {"distributions.parquet": "no feature drifted"}
    warnings = [] if drift["verdict"] == "stable" else [drift["summary"]]
    if n_scored < 0.95 * n_rows:
        warnings.append(
            f"{n_rows - n_scored:,} of {n_rows:,} rows lack a feature, and have no scores."
        )
    facts = {
        "rows": {"read": n_rows, "used": n_scored, "dropped": n_rows - n_scored},
        "drift": {key: drift[key] for key in ("drifted", "verdict", "summary")},
    }
    return Artifacts(tables, {"drift": drift}, facts, omitted, warnings)
