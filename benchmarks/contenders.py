"""One run of one contender, as a whole process."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq
import yaml

from benchmarks.generate import make
from benchmarks.peers.job import Job
from benchmarks.workloads import TALL, Workload, column_names

LABELS = {
    "ours": "pca-tasks",
    "earlier": "pca-tasks, the earlier commit",
    "ours-complete": "pca-tasks, no holes",
    "flow": "pca-tasks as a Prefect flow",
    "polars": "Polars + NumPy",
    "dask": "dask.dataframe by hand",
    "sklearn": "pandas + scikit-learn",
    "sklearn-default": "pandas + scikit-learn, default solver",
    "sklearn-by-group": "pandas + scikit-learn, group by group",
    "incremental": "IncrementalPCA",
    "dask-ml": "dask-ml",
}
SLOW = ("incremental", "dask-ml")
_SCRIPTS = {
    "polars": "polars_numpy",
    "dask": "dask_by_hand",
    "sklearn": "pandas_sklearn",
    "sklearn-default": "pandas_sklearn",
    "sklearn-by-group": "pandas_sklearn_by_group",
    "incremental": "incremental_pca",
    "dask-ml": "dask_ml_pca",
}
_HERE = Path(__file__).parent


class RunFailed(Exception):
    """A contender gave no answer, or did another job than the one asked."""


@dataclass(frozen=True)
class Run:
    seconds: float
    peak_mib: float
    eigenvalues: list[float]


def run(
    contender: str,
    workload: Workload,
    data: Path,
    *,
    compute: Mapping[str, Any] | None = None,
    environment: Mapping[str, str] | None = None,
) -> Run:
    """Time the job from a warm page cache into a fresh folder. The options are for ours."""
    if contender == "ours-complete":
        workload = replace(workload, table=replace(workload.table, name=TALL.name, missing=0.0))
    files = make(workload.table, data)
    _warm(files)
    with tempfile.TemporaryDirectory(prefix="run-", dir=data) as name:
        scratch = Path(name)
        if contender in _SCRIPTS:
            return _peer(contender, workload, files, scratch)
        config = _config(workload, files, scratch) | {"compute": dict(compute or {})}
        if workload.refit:
            return _refit(config, files, scratch, environment)
        return _fit(config, scratch, environment, as_flow=contender == "flow")[0]


def _warm(files: list[Path]) -> None:
    for path in files:
        with path.open("rb") as file:
            while file.read(2**22):
                pass


def _source(files: list[Path]) -> str:
    return str(files[0] if len(files) == 1 else files[0].parent)


def _features(workload: Workload) -> list[str] | None:
    return column_names(workload.n_features) if workload.n_features else None


def _config(workload: Workload, files: list[Path], scratch: Path) -> dict[str, Any]:
    return {
        "input": {"path": _source(files), "features": _features(workload)}
        | ({"group_by": "unit"} if workload.table.groups else {}),
        "missing": {"method": "pairwise"} if workload.table.missing else {},
        "select": {"k": workload.k},
        "project": {"enabled": not workload.refit},
        "output": {"path": str(scratch / "output")},
    }


def _fit(
    config: dict[str, Any],
    scratch: Path,
    environment: Mapping[str, str] | None,
    as_flow: bool = False,
) -> tuple[Run, dict[str, Any]]:
    path = scratch / "job.yaml"
    path.write_text(yaml.safe_dump(config))
    command = [str(Path(sys.executable).with_name("pca-tasks")), "fit", str(path), "--json"]
    command.append("--prefect" if as_flow else "--no-prefect")
    seconds, peak, manifest = _time(command, environment)
    eigenvalues = pq.read_table(Path(manifest["path"]) / "eigenvalues.parquet")["eigenvalue"]
    return Run(seconds, peak, eigenvalues.to_pylist()[: config["select"]["k"]]), manifest


def _refit(
    config: dict[str, Any], files: list[Path], scratch: Path, environment: Mapping[str, str] | None
) -> Run:
    for known in (files[:-1], files):
        config["input"]["path"] = [str(path) for path in known]
        timed, manifest = _fit(config, scratch, environment)
    if manifest["files"]["read"] != 1:
        raise RunFailed(f"The refit read {manifest['files']['read']} files, not just the new one.")
    return timed


def _peer(contender: str, workload: Workload, files: list[Path], scratch: Path) -> Run:
    job = Job(
        path=_source(files),
        csv=workload.table.suffix != "parquet",
        features=_features(workload),
        embedding=workload.table.embedding,
        k=workload.k,
        solver="auto" if contender == "sklearn-default" else "covariance_eigh",
        scores=None if workload.refit else str(scratch / "scores.parquet"),
    )
    script = f"benchmarks.peers.{_SCRIPTS[contender]}"
    return Run(*_time([sys.executable, "-m", script, json.dumps(job)]))


def _time(
    command: list[str], environment: Mapping[str, str] | None = None
) -> tuple[float, float, Any]:
    """Seconds, peak MiB, and the JSON that the command printed."""
    done = subprocess.run(
        [sys.executable, "-I", str(_HERE / "stopwatch.py"), *command],
        cwd=_HERE.parent,
        env=environment or os.environ,
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise RunFailed(f"Exit status {done.returncode}: {done.stderr.strip()[-2000:]}")
    printed, _, usage = done.stdout.rstrip().rpartition("\n")
    seconds, peak = map(float, usage.split())
    return seconds, peak, json.loads(printed)
