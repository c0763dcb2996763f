"""Score the day's batch, and refit if it has drifted: python flows/score_and_refit.py

The scoring config's `model` is the fitting config's output folder, so the next batch is scored
with the new model. Give the fit an `input.window`, and a refit follows the recent data.
"""

from pca_tasks.orchestration.process import prepare_process

if __name__ == "__main__":
    prepare_process()  # before Prefect is imported, or its telemetry starts

from pathlib import Path

from prefect import flow
from prefect.runtime import flow_run

from pca_tasks import DriftError
from pca_tasks.flows import fit_pca, score_pca

CONFIGS = Path(__file__).parent.parent / "configs"


@flow
def score_and_refit(score_config: str, fit_config: str) -> bool:
    """Returns whether the batch drifted."""
    # A subflow's own scheduled time is now, which is the wrong day for a late run or a backfill.
    as_of = flow_run.scheduled_start_time.isoformat()
    try:
        drifted: bool = score_pca(score_config, as_of=as_of).drift["drifted"]
    except DriftError:  # monitor.on_drift is fail
        drifted = True
    if drifted:
        fit_pca(fit_config, as_of=as_of)
    return drifted


if __name__ == "__main__":
    fit_pca(str(CONFIGS / "wine.yaml"))  # the first model
    refitted = score_and_refit(str(CONFIGS / "score.yaml"), str(CONFIGS / "wine.yaml"))
    print("The batch drifted, and the model was refitted." if refitted else "No drift.")
