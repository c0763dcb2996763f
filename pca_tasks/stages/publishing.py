"""The report and publish stages, which finish a run."""

import platform
import posixpath
import sys

import numpy as np

from pca_tasks.core.sample import Sample
from pca_tasks.errors import PcaError
from pca_tasks.progress import listener
from pca_tasks.stages.findings import SAMPLED_POINTS, point_columns, points_table
from pca_tasks.stages.stage import stage
from pca_tasks.stages.summary import Summary
from pca_tasks.storage.locations import storage_errors
from pca_tasks.store.run import Run
from pca_tasks.store.writer import RunWriter
from pca_tasks.version import VERSION

_LIBRARIES = ("numpy", "scipy", "pyarrow", "dask", "prefect")


@stage
def report(run: RunWriter, summary: Summary | None = None) -> None:
    """Write `report.html`. A fit with no scores plots the rows sampled for its `summary`."""
    from pca_tasks.report import render

    saved = run.view()
    if not saved.has("points.parquet") and summary and summary.profile.sample:
        values = saved.model.filled(summary.profile.sample[0][:SAMPLED_POINTS])
        sample = Sample(np.zeros(len(values)), point_columns(saved.model, values), np.inf)
        if len(sample):
            run.save_table("points", points_table(saved.model, {"sample": sample}))
    run.save_file("report.html", render(saved))


def publish(run: RunWriter, as_latest: bool = True) -> Run:
    """Write the manifest, move `latest` unless a later run has it, and prune old runs."""
    versions = {name: sys.modules[name].__version__ for name in _LIBRARIES if name in sys.modules}
    run.record(versions={"pca-tasks": VERSION, "python": platform.python_version(), **versions})
    if not run.publish(as_latest) and as_latest:
        listener().warn("A run with a later as_of exists, so it stays the latest.")
    if keep := run.job.config.output.keep_runs:
        pinned = getattr(getattr(run.job.config, "decompose", None), "align", None)
        spared = {run.id, *(pinned.split(posixpath.sep) if isinstance(pinned, str) else ())}
        try:
            with storage_errors("prune", run.output.location):
                run.output.prune(keep, spared, before=run.job.started)
        except PcaError as error:
            listener().warn(str(error))  # the run is published, whatever became of old ones
    return run.view()
