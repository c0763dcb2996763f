"""Score the day's batch. If it has drifted, ask a person whether to refit.

Drift may be a fault, and a model that is refitted to a fault no longer sees it. So the run pauses
until someone resumes it in the Prefect UI. Set PREFECT_API_URL to that UI's server, and run:
python flows/score_and_refit.py

The scoring config's `model` is the fitting config's output folder, so the next batch is scored
with the new model. Give the fit an `input.window`, and a refit follows the recent data.
"""

from pca_tasks.orchestration.process import prepare_process

if __name__ == "__main__":
    prepare_process()  # before Prefect is imported, or its telemetry starts

from pathlib import Path
from typing import Literal

from prefect import flow, pause_flow_run
from prefect.input import RunInput
from prefect.runtime import flow_run
from prefect.settings import get_current_settings

from pca_tasks import ConfigError, DriftError, load_run
from pca_tasks.flows import fit_pca, score_pca
from pca_tasks.orchestration.parameters import job_for
from pca_tasks.orchestration.summary import verdict

CONFIGS = Path(__file__).parent.parent / "configs"


class Decision(RunInput):
    action: Literal["keep the model", "refit"] = "keep the model"


def as_of(kind: str, config: str) -> str:
    """A subflow's own scheduled time is now, which is the wrong day for a late run."""
    return job_for(kind, config, scheduled=flow_run.scheduled_start_time).as_of.isoformat()


@flow
def score_and_refit(score_config: str, fit_config: str, hours_to_decide: float = 20) -> bool:
    """Returns whether the model was refitted. With no decision in time, the run fails."""
    try:
        scored = score_pca(score_config, as_of=as_of("score", score_config))
    except DriftError as error:  # monitor.on_drift is fail
        scored = load_run(error.path)
    if not scored.drift["drifted"]:
        return False
    if not get_current_settings().api.url:
        raise ConfigError("The batch drifted, and there is no UI to ask in. Set PREFECT_API_URL.")
    question = "Refit only if this change is the new normal, and not a fault."
    decision = pause_flow_run(
        wait_for_input=Decision.with_initial_data(description=f"{question}\n\n{verdict(scored)}"),
        timeout=round(hours_to_decide * 3600),
        poll_interval=2,
    )
    if decision.action == "refit":
        fit_pca(fit_config, as_of=as_of("fit", fit_config))
    return decision.action == "refit"


if __name__ == "__main__":
    fit_pca(str(CONFIGS / "wine.yaml"))  # the first model
    refitted = score_and_refit(str(CONFIGS / "score.yaml"), str(CONFIGS / "wine.yaml"))
    print("The model was refitted." if refitted else "The model was kept.")
