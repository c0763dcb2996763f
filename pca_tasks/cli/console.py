"""Progress on standard error: bars on a terminal, and plain lines in a log."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

lazy from rich.console import Console
lazy from rich.progress import Progress

from pca_tasks.progress import Listener

_LINE_SECONDS = 10


class _Lines(Listener):
    def __init__(self) -> None:
        self._last = time.monotonic()

    def note(self, text: str) -> None:
        print(text, file=sys.stderr, flush=True)
        self._last = time.monotonic()

    def warn(self, text: str) -> None:
        self.note(f"Warning: {text}")

    def advance(self, label: str, share: float) -> None:
        if time.monotonic() - self._last > _LINE_SECONDS:
            self.note(f"{label}: {share:.0%}")


class _Bars(_Lines):
    def __init__(self, progress: Any) -> None:
        self._progress = progress
        self._bar = progress.add_task("", total=1, visible=False)

    def note(self, text: str) -> None:
        self._progress.console.out(text, highlight=False)

    def advance(self, label: str, share: float) -> None:
        if not share:
            self._progress.reset(self._bar, description=label, visible=True)
        self._progress.update(self._bar, description=label, completed=share, visible=share < 1)


@contextmanager
def console() -> Iterator[Listener]:
    if not sys.stderr.isatty():
        yield _Lines()
        return
    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as progress:
        yield _Bars(progress)
