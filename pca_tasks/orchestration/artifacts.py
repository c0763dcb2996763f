"""A finished run, as artifacts in Prefect's UI. They hold names and aggregates, never rows."""

import re
import string
from collections.abc import Sequence
from typing import Any

import numpy as np
from prefect.artifacts import create_image_artifact, create_markdown_artifact, create_table_artifact
from prefect.logging import get_run_logger

from pca_tasks.errors import listing, redact
from pca_tasks.model import Model
from pca_tasks.orchestration.listener import optional
from pca_tasks.orchestration.scree import scree_url
from pca_tasks.store.run import Run

_MOST_ROWS = 50
_LOADED_COMPONENTS = 10
_LOADINGS_EACH = 5
_MARKUP = re.compile(f"[{re.escape(string.punctuation)}]")

Rows = list[dict[str, Any]]


def show_fit(run: Run) -> None:
    with optional("create the artifacts"):
        model = run.model
        kept = f"{model.n_components:,}, explaining {model.explained_variance_ratio.sum():.1%}"
        _show_summary(run, [("Components", f"{kept} of the variance")])
        spectrum = run.table("eigenvalues").slice(0, _MOST_ROWS).to_pylist()
        variance = _variance(spectrum, model.n_components)
        create_table_artifact(variance, _key(run, "variance"), "Explained variance")
        create_table_artifact(_top_loadings(model), _key(run, "loadings"), "Top loadings")
        shares = [row["explained_variance_ratio"] for row in spectrum]
        scree = scree_url(shares, model.n_components)
        create_image_artifact(scree, _key(run, "scree"), "Scree plot")


def show_scoring(run: Run, drift: dict[str, Any]) -> None:
    with optional("create the artifacts"):
        _show_summary(run, [("Model", run.manifest["model"]), ("Drift", drift["summary"])])
        if drifted := _drifted(drift["features"][:_MOST_ROWS]):
            create_table_artifact(drifted, _key(run, "drift"), "Drifted features, worst first")


def _show_summary(run: Run, outcome: Sequence[tuple[str, str]]) -> None:
    manifest, rows, location = run.manifest, run.manifest["rows"], redact(run.location)
    get_run_logger().info(f"The results are in {location}")
    facts = [
        ("As of", manifest["as_of"][:16].replace("T", " ") + f" {manifest['as_of'][-6:]}"),
        ("Files", "{read:,} read, {reused:,} reused".format(**manifest["files"])),
        ("Rows", f"{rows['used']:,} of {rows['read']:,} used"),
        ("Features", f"{len(manifest['features']):,}: {listing(manifest['features'], 12)}"),
        *([("Left out", listing(manifest["left_out"], 12))] if manifest["left_out"] else []),
        *outcome,
        *(("Warning", text) for text in manifest["warnings"][:_MOST_ROWS]),
    ]
    lines = [f"- **{label}:** {_literal(redact(text))}" for label, text in facts]
    summary = "\n".join([f"## {_literal(manifest['job'])}", "", *lines])
    create_markdown_artifact(summary, _key(run, "summary"), "Summary")
    # Not a link, which a browser would not follow to a disk or a bucket.
    folder = "".join(f"    {line}\n" for line in location.splitlines())
    names = ", ".join(f"`{name}`" for name in sorted(["manifest.json", *manifest["artifacts"]]))
    create_markdown_artifact(f"{folder}\n{names}", _key(run, "results"), "Where the results are")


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
        {"feature": entry["feature"], "signals": ", ".join(entry["signals"])}
        | {name: entry[name] and round(entry[name], 2) for name in measures}
        for entry in features
    ]


def _key(run: Run, name: str) -> str:
    """Artifacts with one key form a history in the UI, so each job has its own."""
    job = re.sub("[^a-z0-9]+", "-", run.manifest["job"].lower()).strip("-")
    return f"{job or 'pca'}-{name}"


def _literal(text: str) -> str:
    """Markdown that shows the text as it is, whatever a column is called."""
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.splitlines()))
