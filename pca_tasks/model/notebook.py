"""A model in brief: what drives each component, and the summary that a notebook shows."""

from collections.abc import Mapping
from html import escape
from typing import Any

import numpy as np

from pca_tasks.errors import counted, listing
from pca_tasks.model.model import Model

_MOST_LINES = 8


def drivers(model: Model, component: int, most: int) -> tuple[list[tuple[str, float]], int]:
    """The features that load at least half as much as the strongest one does.

    Returns the first `most` with their correlations with the component, and how many others.
    """
    loadings = model.loadings[:, component]
    size = np.abs(loadings)
    strong = np.flatnonzero(size >= size.max() / 2)
    first = strong[np.argsort(-size[strong], kind="stable")[:most]]
    named = [(model.features[j], loadings[j] * model.scale[j] / model.std[j]) for j in first]
    return named, len(strong) - len(first)


def summary_html(
    model: Model, manifest: Mapping[str, Any] | None = None, location: str | None = None
) -> str:
    shares = model.explained_variance_ratio
    title = (
        f"PCA: {counted(model.n_components, 'component')} of "
        f"{counted(len(model.features), 'feature')}, {shares.sum():.1%} of the variance"
    )
    lines = [
        (name, f"{shares[at]:.1%}: {_described(model, at)}")
        for at, name in enumerate(model.component_names[:_MOST_LINES])
    ]
    if model.n_components > _MOST_LINES:
        rest = shares[_MOST_LINES:]
        lines.append((f"{len(rest):,} more", f"{rest.sum():.1%}"))
    if manifest:
        lines += _facts(manifest)
    if location:
        lines.append(("Saved in", location))
    left = 'style="text-align: left"'
    rows = "".join(
        f"<tr><th {left}>{label}</th><td {left}>{escape(text)}</td></tr>" for label, text in lines
    )
    # These classes stop Jupyter from typesetting what lies between two dollar signs.
    return f'<div class="tex2jax_ignore mathjax_ignore"><b>{title}</b><table>{rows}</table></div>'


def _described(model: Model, component: int) -> str:
    named, n_others = drivers(model, component, most=4)
    text = ", ".join(f"{name} ({correlation:+.2f})" for name, correlation in named)
    return f"{text} and {n_others:,} more" if n_others else text


def _facts(manifest: Mapping[str, Any]) -> list[tuple[str, str]]:
    rows, verb = manifest["rows"], "used" if manifest["kind"] == "fit" else "scored"
    lines = [("Rows", f"{rows['used']:,} of {rows['read']:,} {verb}")]
    if manifest["left_out"]:
        lines.append(("Left out", listing(manifest["left_out"])))
    verdict = manifest.get("drift", {}).get("summary")
    if verdict:
        lines.append(("Drift", verdict))
    return lines + [("Warning", text) for text in manifest["warnings"] if text != verdict]
