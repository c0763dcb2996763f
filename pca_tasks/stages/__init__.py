"""One plain function per stage. Each returns a small value, and saves into a run if given one."""

from pca_tasks.stages.decomposition import Decomposition, decompose
from pca_tasks.stages.explanation import explain
from pca_tasks.stages.ingestion import ingest
from pca_tasks.stages.matrices import Covariance, Statistics, covariance, standardize
from pca_tasks.stages.monitoring import detect_drift
from pca_tasks.stages.projection import Projection, project
from pca_tasks.stages.publishing import publish, report
from pca_tasks.stages.restoring import restore
from pca_tasks.stages.selection import select
from pca_tasks.stages.summary import Summary, summarize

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
    "select",
    "standardize",
    "summarize",
]
