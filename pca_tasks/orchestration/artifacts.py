"""A finished run, as artifacts in Prefect's UI. They hold names and aggregates, never rows."""

import re
from hashlib import sha256
from typing import Any

import numpy as np
from prefect.artifacts import create_markdown_artifact, create_table_artifact
from prefect.logging import get_run_logger

from pca_tasks.errors import redact
from pca_tasks.model import Model
from pca_tasks.orchestration.listener import optional
from pca_tasks.orchestration.scree import scree_url
from pca_tasks.orchestration.summary import contents, report_address, summary
from pca_tasks.report import history
from pca_tasks.store.history import history_rows
from pca_tasks.store.run import Run

_MOST_ROWS = 50
_MOST_GROUPS = 500
_RECENT = 30
_LOADED_COMPONENTS = 10
_LOADINGS_EACH = 5

Rows = list[dict[str, Any]]


def show(run: Run, *warnings: str) -> None:
    """Log where the run is, and create its artifacts."""
    log = get_run_logger()
    log.info(f"The results are in {redact(run.location)}")
    if address := report_address(run):
        log.info(f"The report is at\n{address}")
    for warning in warnings:
        log.warning(warning)
    with optional("create the artifacts"):
        create_markdown_artifact(summary(run, warnings), _key(run, "summary"), "Summary")
        create_markdown_artifact(contents(run), _key(run, "results"), "Where the results are")
        if run.facts.groups:
            _show_groups(run)
        elif run.facts.kind == "fit":
            _show_components(run)
        if run.facts.drift:
            drifted = _drifted(run.drift["features"][:_MOST_ROWS])
            _table(run, "drift", "Drifted features, worst first", drifted)
        _show_history(run)


def _show_components(run: Run) -> None:
    model = run.model
    spectrum = run.table("eigenvalues").slice(0, _MOST_ROWS).to_pylist()
    _table(run, "variance", "Explained variance", _variance(spectrum, model.n_components))
    _table(run, "loadings", "Top loadings", _top_loadings(model))
    scree = scree_url([row["explained_variance_ratio"] for row in spectrum], model.n_components)
    # Not an image artifact, whose page prints the whole URL.
    create_markdown_artifact(f"![Scree plot]({scree})", _key(run, "scree"), "Scree plot")


def _show_groups(run: Run) -> None:
    groups = run.table("groups").to_pylist()
    groups.sort(key=lambda group: (group.get("verdict") != "drifted", not group["skipped"]))
    rows = [{name: _cell(cell) for name, cell in group.items()} for group in groups[:_MOST_GROUPS]]
    title = "The groups" if len(rows) == len(groups) else f"{len(rows)} of {len(groups):,} groups"
    _table(run, "groups", f"{title}, drifted and skipped ones first", rows)


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.4g}" if np.isfinite(value) else ""
    return ", ".join(value) if isinstance(value, list) else "" if value is None else str(value)


def _show_history(run: Run) -> None:
    headers, rows = history.table(history_rows(run.location.rpartition("/runs/")[0], last=_RECENT))
    newest_first = [dict(zip(headers, row, strict=True)) for row in reversed(rows)]
    _table(run, "history", "The most recent dates", newest_first)


def _table(run: Run, name: str, title: str, rows: Rows) -> None:
    if rows:
        create_table_artifact(rows, _key(run, name), title)


def _variance(spectrum: Rows, n_kept: int) -> Rows:
    return [
        {
            "component": row["component"],
            "eigenvalue": float(f"{row['eigenvalue']:.5g}"),
            "share": f"{row['explained_variance_ratio']:.1%}",
            "cumulative": f"{row['cumulative_variance_ratio']:.1%}",
            "kept": "yes" if at < n_kept else "no",
        }
        for at, row in enumerate(spectrum)
    ]


def _top_loadings(model: Model) -> Rows:
    names = model.component_names[:_LOADED_COMPONENTS]
    return [
        {"component": name, "feature": model.features[at], "loading": float(f"{loadings[at]:.3g}")}
        for name, loadings in zip(names, model.loadings.T, strict=False)
        for at in np.argsort(-np.abs(loadings), kind="stable")[:_LOADINGS_EACH]
    ]


def _drifted(features: Rows) -> Rows:
    measures = ("severity", "mean_shift", "spread_ratio", "correlation_change", "missing_share")
    return [
        ({"group": ", ".join(map(_cell, entry["group"]))} if "group" in entry else {})
        | {"feature": entry["feature"], "signals": ", ".join(entry["signals"])}
        | {name: entry[name] and round(entry[name], 2) for name in measures}
        for entry in features
    ]


def _key(run: Run, name: str) -> str:
    """Artifacts with one key form a history in the UI, so each job has its own."""
    job = run.facts.job
    words = re.findall("[a-z0-9]+", job.lower())
    if not (words and job.isascii()):  # a key can hold no other letters
        words.append(sha256(job.encode(errors="replace")).hexdigest()[:8])
    return "-".join([*words, name])
