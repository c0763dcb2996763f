"""The commands and their options. Their imports are lazy, so that `--help` is quick."""

import atexit
import gc
import os
import signal
import sys
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from cyclopts import App, CycloptsError, Parameter

from pca_tasks.errors import DriftError, InputError, PcaError, redact
from pca_tasks.version import VERSION
lazy from pca_tasks import api
lazy from pca_tasks.cli.console import console
lazy from pca_tasks.cli.launch import run_flow, serve_configs
lazy from pca_tasks.cli.text import describe_history, describe_plan, describe_run
lazy from pca_tasks.cli.viewing import open_report, run_to_show, write_history_page
lazy from pca_tasks.config.jobs import kind_of, load_job, parse_overrides
lazy from pca_tasks.model import GroupedModel
lazy from pca_tasks.pipeline import preview
lazy from pca_tasks.progress import listening
lazy from pca_tasks.report.spreadsheet import export_csv
lazy from pca_tasks.storage.documents import to_json
lazy from pca_tasks.store.history import history_rows
lazy from pca_tasks.store.lookup import load_model
lazy from pca_tasks.store.run import load_run

app = App(
    name="pca-tasks",
    help="Principal component analysis of Parquet and CSV files of any size.",
    version=VERSION,
    default_parameter=Parameter(negative=()),
    result_action="return_value",
)

Assignments = Annotated[tuple[str, ...], Parameter(name="--set", allow_leading_hyphen=True)]
Group = Annotated[str | None, Parameter(allow_leading_hyphen=True)]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Options:
    output: Annotated[str | None, Parameter(alias="-o")] = None
    """The output folder or URL. Default: pca-output/NAME."""
    assignments: Assignments = ()
    """KEY=VALUE overrides one setting, as in --set standardize.scale=false. Repeat it for more."""
    as_of: str | None = None
    """The date or time that the run stands for. Default: now."""
    prefect: Annotated[bool | None, Parameter(negative="--no-prefect")] = None
    """Run as a Prefect flow. Default: only if PREFECT_API_URL is set."""
    json: bool = False
    """Print only the manifest, with the run's path."""


@app.command(sort_key=1)
def fit(
    source: str,
    /,
    *,
    k: Annotated[int | None, Parameter(name="-k")] = None,
    options: Options = Options(),
) -> None:
    """Fit a PCA, and save every stage's result.

    Args:
        source: A YAML config, or a data file, folder, glob or URL.
        k: The number of components. Default: enough for 90% of the variance.
    """
    _run("fit", source, {"k": k}, options)


@app.command(sort_key=2)
def score(source: str, /, *, model: str | None = None, options: Options = Options()) -> None:
    """Score new rows with a fitted model, and check them for drift.

    Args:
        source: A YAML config, or a data file, folder, glob or URL.
        model: A run, a model.json, or an output folder for its newest run at or before as_of.
    """
    _run("score", source, {"model": model}, options)


@app.command(sort_key=3)
def check(config: str, /, *, assignments: Assignments = (), as_of: str | None = None) -> None:
    """Show what a run would read and need, without computing.

    Args:
        config: A YAML config, or a data file, folder, glob or URL.
        assignments: KEY=VALUE overrides one setting.
        as_of: The date or time that the run would stand for.
    """
    overrides = parse_overrides(assignments)
    job = load_job(kind_of(config, overrides), config, overrides, as_of)
    print(describe_plan(job, *preview(job)))


@app.command(sort_key=4)
def show(run: str, /, *, group: Group = None, json: bool = False, open: bool = False) -> None:
    """Summarize a run.

    Args:
        run: A run, or an output folder for its latest run.
        group: Show one group of a grouped run. Join the values of several keys with commas.
        json: Print only the manifest, with the run's path.
        open: Also open its report in a browser.
    """
    whole = run_to_show(run)
    shown = whole if group is None else whole.group(group)
    _print_run(shown, json)
    if open:
        open_report(shown)


@app.command(sort_key=5)
def history(
    output: str, /, *, json: bool = False, html: str | None = None, groups: bool = False
) -> None:
    """List a job's runs over time, one for each as_of.

    Args:
        output: An output folder or URL.
        json: Print a list of objects in place of the table.
        html: Also draw the trends on a page, in this file.
        groups: Print a row for each group at each as_of.
    """
    rows = history_rows(output, groups=groups)
    if html:
        write_history_page(output, html)
    if json:
        sys.stdout.buffer.write(to_json(rows))
    else:
        print(describe_history(rows))


@app.command(sort_key=6)
def serve(*configs: str, port: int = 4200) -> None:
    """Make a Prefect deployment of each config, and run them on schedule or on request.

    Args:
        configs: YAML configs.
        port: For the local server that starts when no Prefect API is configured.
    """
    serve_configs(configs, port)


@app.command(sort_key=7)
def export(
    run: str,
    /,
    *,
    format: Literal["sql", "csv"],
    group: Group = None,
    table: str = "data",
    output: Annotated[str | None, Parameter(alias="-o")] = None,
) -> None:
    """Print a model as SQL, or write a run's tables for a spreadsheet.

    Args:
        run: A run, or an output folder for its latest run. For SQL, also a model.json.
        format: What to make.
        group: Export one group of a grouped run. SQL needs one.
        table: The table that the SQL reads.
        output: The folder for the CSV files. Default: NAME-csv, in the working directory.
    """
    if format == "sql":
        model = load_model(run).model
        if group is not None:
            if not isinstance(model, GroupedModel):
                raise InputError(f"The model of {run} was fitted without input.group_by.")
            model = model.group(group)
        print(model.to_sql(table))
        return
    saved = load_run(run)
    chosen = saved if group is None else saved.group(group)
    print(*export_csv(chosen, output or f"{saved.facts.job}-csv"), sep="\n")


def _run(kind: str, source: str, given: dict[str, Any], options: Options) -> None:
    as_flow = (
        bool(os.environ.get("PREFECT_API_URL")) if options.prefect is None else options.prefect
    )
    given |= {"output": options.output, "as_of": options.as_of}
    try:
        with console() as hearer, listening(hearer):
            if as_flow:
                run = run_flow(kind, source, given, list(options.assignments))
            else:
                overrides = parse_overrides(options.assignments)
                run = getattr(api, kind)(source, overrides=overrides, **given)
    except DriftError as error:
        _print_run(load_run(error.path), options.json)
        raise
    _print_run(run, options.json)


def _print_run(run: Any, as_json: bool) -> None:
    if as_json:
        sys.stdout.buffer.write(to_json(run.manifest | {"path": redact(run.location)}))
    else:
        print(describe_run(run))


def main(arguments: list[str] | None = None) -> None:
    # A scheduler stops jobs this way, and they should clean up as they do for Ctrl-C.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    # Collecting during imports and at exit frees next to nothing, and takes a fifth of a small job.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    try:
        app(arguments, exit_on_error=False)
    except CycloptsError:
        sys.exit(2)
    except PcaError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
