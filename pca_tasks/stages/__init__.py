"""One plain function per stage. Each returns a small value, which is saved if it is given a run.

For a grouped dataset, the stages from `summarize` to `explain` take and return a `Grouped` of their
usual values.
"""

from pca_tasks.estimators.summary import Summary
from pca_tasks.stages.covariance import Covariance, covariance
from pca_tasks.stages.decompose import Decomposition, decompose
from pca_tasks.stages.detect_drift import detect_drift
from pca_tasks.stages.explain import explain
from pca_tasks.stages.ingest import ingest
from pca_tasks.stages.project import Projection, project
from pca_tasks.stages.publish import publish
from pca_tasks.stages.report import report
from pca_tasks.stages.restore import restore
from pca_tasks.stages.save import save
from pca_tasks.stages.select import select
from pca_tasks.stages.standardize import Statistics, standardize
from pca_tasks.stages.summarize import summarize

__all__ = [
    "Covariance",
    "Decomposition",
    "Projection",
    "Statistics",
    "Summary",
    "covariance",
    "decompose",
    "detect_drift",
    "explain",
    "ingest",
    "project",
    "publish",
    "report",
    "restore",
    "save",
    "select",
    "standardize",
    "summarize",
]
