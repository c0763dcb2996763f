"""The publish stage, which finishes a run."""

import platform
import re
import sys

from pca_tasks.errors import PcaError
from pca_tasks.progress import listener
from pca_tasks.store.run import Run
from pca_tasks.store.writer import RunWriter
from pca_tasks.version import VERSION

_LIBRARIES = ("numpy", "scipy", "pyarrow", "dask", "prefect")


def publish(run: RunWriter, as_latest: bool = True) -> Run:
    """Write the manifest, move `latest` unless a later run has it, and prune old runs."""
    versions = {name: sys.modules[name].__version__ for name in _LIBRARIES if name in sys.modules}
    run.record(versions={"pca-tasks": VERSION, "python": platform.python_version(), **versions})
    run.publish(as_latest)
    if keep := run.job.config.output.keep_runs:
        pinned = getattr(getattr(run.job.config, "decompose", None), "align", None)
        spared = {run.id, *(re.split(r"[/\\]", pinned) if isinstance(pinned, str) else ())}
        try:
            run.output.prune(keep, spared, before=run.job.started)
        except PcaError as error:
            listener().warn(str(error))  # the run is published, whatever became of old ones
    return run.view()
