"""A model in brief: what drives each component, and the summary that a notebook shows."""

from collections.abc import Mapping
from html import escape
from itertools import islice
from typing import Any

import numpy as np

from pca_tasks.core.groups import spelled
from pca_tasks.errors import counted, listing
from pca_tasks.model.parameters import Parameters
from pca_tasks.sources.groups import Grouped

_MOST_LINES = 8

_Lines = list[tuple[str, str]]


def drivers(model: Parameters, component: int, most: int) -> tuple[list[tuple[str, float]], int]:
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
    model: Parameters | Grouped[Parameters],
    manifest: Mapping[str, Any] | None = None,
    location: str | None = None,
) -> str:
    title, lines = _groups(model) if isinstance(model, Grouped) else _components(model)
    if manifest:
        lines += _facts(manifest)
    if location:
        lines.append(("Saved in", location))
    left = 'style="text-align: left"'
    rows = "".join(
        f"<tr><th {left}>{escape(label)}</th><td {left}>{escape(text)}</td></tr>"
        for label, text in lines
    )
    # These classes stop Jupyter from typesetting what lies between two dollar signs.
    classes = "tex2jax_ignore mathjax_ignore"
    return f'<div class="{classes}"><b>{escape(title)}</b><table>{rows}</table></div>'


def _components(model: Parameters) -> tuple[str, _Lines]:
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
    return title, lines


def _groups(models: Grouped[Parameters]) -> tuple[str, _Lines]:
    features = {name for model in models.members.values() for name in model.features}
    title = (
        f"PCA: {counted(len(models.members), 'model')} of "
        f"{counted(len(features), 'feature')}, by {', '.join(models.keys.names)}"
    )
    lines = [
        (
            spelled(key),
            f"{counted(model.n_components, 'component')}, "
            f"{model.explained_variance_ratio.sum():.1%} of the variance",
        )
        for key, model in islice(models.members.items(), _MOST_LINES)
    ]
    if len(models.members) > _MOST_LINES:
        lines.append((f"{len(models.members) - _MOST_LINES:,} more", ""))
    if models.skipped:
        lines.append(("Skipped", counted(len(models.skipped), "group")))
    return title, lines


def _described(model: Parameters, component: int) -> str:
    named, n_others = drivers(model, component, most=4)
    text = ", ".join(f"{_isolated(name)} ({correlation:+.2f})" for name, correlation in named)
    return f"{text} and {n_others:,} more" if n_others else text


def _isolated(name: str) -> str:
    """So that Arabic or Hebrew cannot reorder the number that follows."""
    return name if name.isascii() else f"\N{FIRST STRONG ISOLATE}{name}\N{POP DIRECTIONAL ISOLATE}"


def _facts(manifest: Mapping[str, Any]) -> _Lines:
    rows, verb = manifest["rows"], "used" if manifest["kind"] == "fit" else "scored"
    lines = [("Rows", f"{rows['used']:,} of {rows['read']:,} {verb}")]
    if manifest["left_out"]:
        lines.append(("Left out", listing(manifest["left_out"])))
    verdict = manifest.get("drift", {}).get("summary")
    if verdict:
        lines.append(("Drift", verdict))
    return lines + [("Warning", text) for text in manifest["warnings"] if text != verdict]
