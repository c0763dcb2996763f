"""How a fit scales: ten times the rows, a tight memory limit, and one or two worker processes."""

import argparse
from dataclasses import replace
from functools import partial
from pathlib import Path

from distributed import LocalCluster

from benchmarks import results
from benchmarks.contenders import Run, run
from benchmarks.generate import make
from benchmarks.workloads import TALL, Workload

_COLUMNS = {
    "name": ("Run", ""),
    "rows": ("Rows", ","),
    "input_mib": ("Input MiB", ","),
    "seconds": ("Seconds", ".2f"),
    "peak_mib": ("Peak MiB, without workers", ","),
}


def main() -> None:
    parser = results.parser(__doc__)
    parser.add_argument("--memory", type=int, help="the limit in MiB (default: input size / 10)")
    options = parser.parse_args()
    rows = _measure(options)
    results.print_table(f"Scaling, {TALL.columns} features", rows, _COLUMNS)
    results.finish(rows, results.save(rows, "scaling", options))


def _measure(options: argparse.Namespace) -> list[results.Row]:
    base = replace(TALL, rows=1_000_000, files=4).scaled(options.scale)
    once, tenfold = Workload(base), Workload(replace(base, rows=base.rows * 10, files=40))
    size = {
        workload: sum(path.stat().st_size for path in make(workload.table, options.data)) // 2**20
        for workload in (once, tenfold)
    }
    limit = f"{options.memory or size[tenfold] // 10}MiB"
    ours = partial(run, "ours")
    cases = {
        "Rows x1": (once, ours),
        "Rows x10": (tenfold, ours),
        f"Rows x10, limit {limit}": (tenfold, partial(ours, compute={"memory": limit})),
        "Rows x10, one worker": (tenfold, partial(_on_cluster, 1)),
        "Rows x10, two workers": (tenfold, partial(_on_cluster, 2)),
    }
    measured = results.interleave(
        {
            name: (partial(job, workload, options.data), options.repeats)
            for name, (workload, job) in cases.items()
        }
    )
    rows: list[results.Row] = [
        {"name": name, "rows": workload.table.rows, "input_mib": size[workload]} | measured[name]
        for name, (workload, _) in cases.items()
    ]
    same_table = [row for row in rows[1:] if "problem" not in row]
    for row in same_table:
        if not abs(row["eigenvalues"][0] / same_table[0]["eigenvalues"][0] - 1) <= 1e-9:
            row["problem"] = f"The first eigenvalue differs from that of {same_table[0]['name']}."
    return rows


def _on_cluster(workers: int, workload: Workload, data: Path) -> Run:
    """Starting the cluster is not timed, but the workers' first imports are."""
    with LocalCluster(
        n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        return run("ours", workload, data, compute={"scheduler": cluster.scheduler_address})


if __name__ == "__main__":
    main()
