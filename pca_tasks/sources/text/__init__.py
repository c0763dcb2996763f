"""Delimited text tables."""

from pca_tasks.sources.text.inspection import inspect
from pca_tasks.sources.text.source import is_text

__all__ = ["inspect", "is_text"]
