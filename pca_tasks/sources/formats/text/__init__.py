"""Delimited text tables.

`inspection` asks `detection` about the first rows and returns `pieces`. A piece takes whole rows
from the `source` and hands them to the `decoder`, which calls the `parser`.
"""

from pca_tasks.sources.formats.text.inspection import inspect
from pca_tasks.sources.formats.text.siblings import TextInspector
from pca_tasks.sources.formats.text.source import is_text

__all__ = ["TextInspector", "inspect", "is_text"]
