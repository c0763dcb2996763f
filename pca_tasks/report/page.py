"""Putting `report.html` together."""

from html import escape

from pca_tasks.store.run import Run


def render(run: Run) -> bytes:
    return f"<!doctype html><title>PCA</title><p>{escape(repr(run.model))}</p>".encode()
