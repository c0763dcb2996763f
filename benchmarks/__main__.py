"""Time pca-tasks beside its peers: read the files, z-score, fit, and write the scores."""

import argparse
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

from benchmarks import chart, results
from benchmarks.contenders import LABELS, SLOW, run
from benchmarks.earlier import environment_for
from benchmarks.exact import exact_eigenvalues
from benchmarks.generate import make
from benchmarks.results import Row
from benchmarks.server import prefect_server
from benchmarks.workloads import WORKLOADS, Workload

_TRUNCATED = 1e-3  # IncrementalPCA drops the minor components after every batch
_COLUMNS = {
    "name": ("Contender", ""),
    "seconds": ("Seconds", ".2f"),
    "fastest": ("Fastest", ".2f"),
    "ratio": ("Time / ours", ".2f"),
    "peak_mib": ("Peak MiB", ","),
    "first": ("First eigenvalue", ".8g"),
    "error": ("Worst eigenvalue error", ".0e"),
}


def main() -> None:
    parser = results.parser(__doc__)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--contenders", nargs="+", choices=LABELS, default=list(LABELS))
    parser.add_argument(
        "--slow-repeats", type=results.count, default=1, help=f"runs of {' and '.join(SLOW)}"
    )
    parser.add_argument("--earlier", metavar="COMMIT", help="also time this commit of pca-tasks")
    parser.add_argument("--name", default="peers", help="the stem of the saved JSON and SVG")
    options = parser.parse_args()

    earlier = ("earlier",) if options.earlier else ()
    chosen = {
        name: replace(
            workload, table=workload.table.scaled(options.scale), contenders=kept + earlier
        )
        for name in options.workloads
        for workload in [WORKLOADS[name]]
        if (kept := tuple(c for c in workload.contenders if c in options.contenders))
    }
    if not chosen:
        parser.error("none of these contenders runs on these workloads")
    rows: list[Row] = []
    for name, workload in chosen.items():
        rows += _compare(name, workload, options)
        saved = results.save(rows, options.name, options)
    chart.draw(rows, saved.with_suffix(".svg"))
    results.finish(rows, saved)


def _compare(name: str, workload: Workload, options: argparse.Namespace) -> list[Row]:
    table = workload.table
    files = make(table, options.data)
    with prefect_server() if "flow" in workload.contenders else nullcontext() as server:
        environments = {"flow": server}
        if options.earlier:
            environments["earlier"] = environment_for(options.earlier, options.data)
        measured = results.interleave(
            {
                contender: (
                    partial(
                        run,
                        contender,
                        workload,
                        options.data,
                        environment=environments.get(contender),
                    ),
                    options.slow_repeats if contender in SLOW else options.repeats,
                )
                for contender in workload.contenders
            }
        )
    exact = exact_eigenvalues(files, workload.k) if table.harmonic else None
    _judge({c: row for c, row in measured.items() if "problem" not in row}, workload, exact)
    shape = {"workload": name, "rows": table.rows, "columns": table.columns}
    rows = [shape | {"contender": c, "name": LABELS[c]} | row for c, row in measured.items()]
    size = sum(path.stat().st_size for path in files) / 1e6
    title = f"{name}: {table.rows:,} x {table.columns:,}, k = {workload.k}"
    results.print_table(f"{title} ({len(files):,} {table.suffix}, {size:,.0f} MB)", rows, _COLUMNS)
    return rows


def _judge(rows: dict[str, Row], workload: Workload, exact: list[float] | None) -> None:
    """Add the ratios and errors, and check against the exact answer or the first contender's."""
    for contender, row in rows.items():
        row["first"] = row["eigenvalues"][0]
        if "ours" in rows:
            row["ratio"] = row["seconds"] / rows["ours"]["seconds"]
        if exact:
            pairs = zip(row["eigenvalues"], exact, strict=True)
            row["error"] = max(abs(found / true - 1) for found, true in pairs)
        expected = exact[0] if exact else next(iter(rows.values()))["first"]
        tolerance = _TRUNCATED if contender == "incremental" else workload.tolerance
        if not abs(row["first"] / expected - 1) <= tolerance:
            row["problem"] = f"The first eigenvalue is {row['first']:.10g}, not {expected:.10g}."


if __name__ == "__main__":
    main()
