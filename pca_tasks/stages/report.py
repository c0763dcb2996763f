"""The report stage."""

import time

from pca_tasks.estimators.summary import Profile, Summary
from pca_tasks.stages.stage import per_group
from pca_tasks.store.writer import RunWriter
from pca_tasks.watchers.points import sampled_points
lazy from pca_tasks.report import render


def report(run: RunWriter, summary: Summary | Profile | None = None) -> None:
    """Write `report.html`. A fit with no scores plots the rows sampled for its `summary`."""
    start, saved = time.perf_counter(), run.view()
    if summary and not saved.has("points.parquet"):
        run.save(per_group(sampled_points)(saved.model, summary))
    run.save_file("report.html", render(run.view()))
    run.record_time("report", start)
