"""Showing what runs have saved."""

import os
import sys
import tempfile
import webbrowser
from pathlib import Path

from pca_tasks.errors import PcaError
from pca_tasks.storage.locations import AbsentError, absolute, base_name
from pca_tasks.storage.stores import store_of
from pca_tasks.store.group_run import GroupRun
from pca_tasks.store.history import history_rows
from pca_tasks.store.output import Output
from pca_tasks.store.run import Run, load_run
lazy from pca_tasks.report import render
lazy from pca_tasks.report.history_page import render_history

_REPORT = "report.html"
_DATES_OF_GROUPS = 31


def run_to_show(path: str) -> Run:
    """As `load_run`, but an output with no latest run stands for the newest that was gated."""
    try:
        return load_run(path)
    except AbsentError:
        output = Output(absolute(path))
        if output.latest_id() or not (run := next(output.newest(lambda run: run.gated), None)):
            raise
    print("There is no latest run. This is the newest that the gate stopped.", file=sys.stderr)
    return run


def open_report(run: Run) -> None:
    """Open the run's page in a browser, from a private copy unless it is a file on this machine."""
    page, store = f"{run.location}/{_REPORT}", store_of(run.location)
    is_saved = run.has(_REPORT) and not isinstance(run, GroupRun)
    if store.is_remote or not is_saved:
        content = store.read(page) if is_saved else render(run)
        descriptor, page = tempfile.mkstemp(prefix="pca-tasks-", suffix=".html")
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
    if not webbrowser.open(Path(page).as_uri()):
        raise PcaError(f"No browser could be opened. The report is {page}")


def write_history_page(output: str, file: str) -> None:
    rows, page = history_rows(output), absolute(file)
    has_groups = any(row.get("groups") for row in rows[-_DATES_OF_GROUPS:])
    groups = history_rows(output, groups=True, last=_DATES_OF_GROUPS) if has_groups else []
    store_of(page).write(page, render_history(base_name(absolute(output)), rows, groups))
