"""Delimited text tables.

`inspection` has `detection` find the body of the table and explain the lines around it, and
returns `pieces`. A piece takes whole rows from the `source` and hands them to the `decoder`, which
calls the `parser`. A line that neither can read is explained by `strays`.
"""

from pca_tasks.sources.formats.text.inspection import inspect
from pca_tasks.sources.formats.text.parts import share_headers
from pca_tasks.sources.formats.text.recognition import is_listed, is_text
from pca_tasks.sources.formats.text.siblings import TextInspector

__all__ = ["TextInspector", "inspect", "is_listed", "is_text", "share_headers"]
