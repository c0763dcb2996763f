"""What the three commands share: options, repeats, Markdown tables and saved results."""

import argparse
import json
import platform
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from statistics import median
from typing import Any

import psutil
from dask.system import CPU_COUNT

from benchmarks.contenders import Run, RunFailed

_PACKAGES = ("pca-tasks", "numpy", "pyarrow", "pandas", "scikit-learn", "polars", "dask", "dask-ml")

Row = dict[str, Any]


@dataclass
class Series:
    """The repeats of one job."""

    runs: list[Run] = field(default_factory=list)
    failure: str | None = None

    def row(self) -> Row:
        if self.failure:
            return {"problem": self.failure}
        return {
            "seconds": median(run.seconds for run in self.runs),
            "fastest": min(run.seconds for run in self.runs),
            "peak_mib": round(median(run.peak_mib for run in self.runs)),
            "eigenvalues": self.runs[0].eigenvalues,
            "all_seconds": [run.seconds for run in self.runs],
        }


def parser(description: str | None) -> argparse.ArgumentParser:
    options = argparse.ArgumentParser(description=description)
    options.add_argument("--scale", type=float, default=1, help="multiplies the row counts")
    options.add_argument("--repeats", type=count, default=3, help="runs behind each median")
    options.add_argument(
        "--data",
        type=lambda text: Path(text).resolve(),
        default=Path(__file__).parent / "data",
        help="the folder for tables and results (default: benchmarks/data)",
    )
    return options


def count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def interleave(jobs: Mapping[str, tuple[Callable[[], Run], int]]) -> dict[str, Row]:
    """Repeat each job its number of times, taking turns so that a noisy spell slows them all."""
    series = {name: Series() for name in jobs}
    for turn in range(max((repeats for _, repeats in jobs.values()), default=0)):
        for name, (job, repeats) in jobs.items():
            if turn < repeats and not series[name].failure:
                try:
                    series[name].runs.append(job())
                    print(f"{name}: {series[name].runs[-1].seconds:.2f} s", file=sys.stderr)
                except RunFailed as failure:
                    series[name].failure = str(failure)
    return {name: each.row() for name, each in series.items()}


def print_table(title: str, rows: Sequence[Row], columns: Mapping[str, tuple[str, str]]) -> None:
    """`columns` gives each key's heading and format. Columns without values are left out."""
    shown = {key: columns[key] for key in columns if any(key in row for row in rows)}

    def line(cells: Iterable[str]) -> None:
        print(f"| {' | '.join(cells)} |")

    print(f"### {title}\n")
    line(heading for heading, _ in shown.values())
    line("--:" if style else "---" for _, style in shown.values())
    for row in rows:
        line(format(row[key], style) if key in row else "" for key, (_, style) in shown.items())
    for row in rows:
        if "problem" in row:
            print(f"\n**Failed**, {row['name']}: {row['problem']}")
    print(flush=True)


def save(rows: Sequence[Row], name: str, options: argparse.Namespace) -> Path:
    path: Path = options.data / "results" / f"{name}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    document = {
        "arguments": sys.argv[1:],
        "platform": platform.platform(),
        "python": platform.python_version(),
        "cores": CPU_COUNT,
        "memory_gib": round(psutil.virtual_memory().total / 2**30),
        "versions": {package: version(package) for package in _PACKAGES},
        "results": rows,
    }
    path.write_text(json.dumps(document, indent=1))
    return path


def finish(rows: Sequence[Row], saved: Path) -> None:
    print(f"Saved {saved}", file=sys.stderr)
    sys.exit(int(any("problem" in row for row in rows)))
