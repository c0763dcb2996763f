"""Compiled templates, kept from run to run: compiling them takes a sixth of a small job."""

import sys
from contextlib import suppress
from pathlib import Path

import jinja2
from jinja2.bccache import Bucket

from pca_tasks.version import VERSION


class TemplateCache(jinja2.FileSystemBytecodeCache):
    """In `__pycache__` beside the templates. As with Python's own, a job never depends on it."""

    def __init__(self, templates: Path) -> None:
        # Jinja itself notices only a change to a template's text, or to Python.
        name = f"%s.{VERSION}.jinja-{jinja2.__version__}.{sys.implementation.cache_tag}"
        super().__init__(str(templates / "__pycache__"), name)

    def load_bytecode(self, bucket: Bucket) -> None:
        with suppress(Exception):  # a damaged file can raise nearly anything
            super().load_bytecode(bucket)

    def dump_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError):  # the package may be read-only
            Path(self.directory).mkdir(exist_ok=True)
            super().dump_bytecode(bucket)
