"""Temporary files for rows that must wait on the local disk."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from pca_tasks.errors import PcaError


@contextmanager
def scratch_errors() -> Iterator[None]:
    """Blame the temporary folder, where a failure would otherwise be laid on the input."""
    try:
        yield
    except OSError as error:
        raise PcaError(
            f"Cannot keep rows in the temporary folder {tempfile.gettempdir()}: "
            f"{error.strerror or error}. Make room there, or set TMPDIR to another folder."
        ) from error
