"""Telling a folder that a live process is using from one that a killed process left behind."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Wait for an exclusive lock on a file. The system releases it if the process dies."""
    with open(path, "ab") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


@contextmanager
def claim(path: Path) -> Iterator[None]:
    """Make a file that stays locked for as long as this block runs."""
    draft = path.with_suffix(".draft")
    with locked(draft):
        # The file gets its name only once it is locked, so it is never seen unclaimed.
        os.replace(draft, path)
        yield


def is_abandoned(path: Path) -> bool:
    """Whether a claim's file exists and its process is gone."""
    try:
        with open(path, "r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return False
    return True
