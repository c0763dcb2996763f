"""One Prefect task per stage, with the stage's name, arguments and result."""

from pca_tasks import stages
from pca_tasks.orchestration.outcome import telling
from pca_tasks.orchestration.wrappers import stage_task

ingest = stage_task(stages.ingest)
summarize = stage_task(stages.summarize)
standardize = stage_task(stages.standardize)
covariance = stage_task(stages.covariance)
decompose = stage_task(stages.decompose)
select = stage_task(stages.select)
explain = stage_task(stages.explain)
project = stage_task(stages.project)
detect_drift = stage_task(stages.detect_drift)
report = stage_task(stages.report)
publish = stage_task(stages.publish)
save = stage_task(telling(stages.save))
restore = stage_task(stages.restore)
