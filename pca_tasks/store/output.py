"""A job's output folder: whose it is, which runs it holds, and clearing out old ones."""

import os
import posixpath
import re
import uuid
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from pca_tasks.errors import ConfigError, InputError
from pca_tasks.storage.locations import (
    DRAFT_SUFFIX,
    OUTPUT_MARKER,
    exists,
    filesystem,
    is_url,
    read_bytes,
    storage_errors,
    write_bytes,
)
from pca_tasks.storage.locks import claim, is_abandoned, locked
from pca_tasks.store.latest import LOCK
from pca_tasks.store.run import MANIFEST, Run, latest_id, open_run

CLAIM = ".running"

_STAMP = "%Y%m%dT%H%M%S.%fZ"
_RUN_ID = re.compile(r"\d{8}T\d{6}\.\d{6}Z-[0-9a-f]{6}")
# Object stores have no locks that die with their process, so only age shows a dead run.
_REMOTE_RUN_LIMIT = timedelta(days=7)


def new_run_id(started: datetime) -> str:
    return f"{started.astimezone(UTC):{_STAMP}}-{uuid.uuid4().hex[:6]}"


class Output:
    def __init__(self, location: str) -> None:
        self.location = location.rstrip("/")
        self._fs, self._root = filesystem(self.location)
        # On these stores, making or removing a folder may act on the bucket.
        self._has_folders = not location.startswith(("s3:", "s3a:", "gs:", "gcs:", "az:", "abfs"))

    def reserve(self, kind: str) -> None:
        """Make the folder if need be, and refuse one that belongs to the other kind of job."""
        marker = f"{self.location}/{OUTPUT_MARKER}"
        with storage_errors("write to", self.location):
            self.make_folder("runs")
            if not exists(marker):
                write_bytes(marker, kind.encode())
            owner = read_bytes(marker).decode(errors="replace").strip()
        if owner != kind and owner in ("fit", "score"):
            raise ConfigError(
                f"{self.location} holds the runs of a {owner} job, and this is a {kind} job. "
                "Set output.path to another folder."
            )

    def make_folder(self, name: str) -> None:
        if self._has_folders:
            self._fs.makedirs(f"{self._root}/{name}", exist_ok=True)

    def names(self, folder: str) -> list[str]:
        try:
            entries = self._fs.ls(f"{self._root}/{folder}", detail=False)
        except FileNotFoundError:
            return []
        return sorted(posixpath.basename(entry.rstrip("/")) for entry in entries)

    def remove(self, name: str) -> None:
        with suppress(FileNotFoundError):
            # Not `rm`, which would take brackets in the path for a pattern.
            for file in self._fs.find(f"{self._root}/{name}"):
                self._fs.rm_file(file)
        if self._has_folders:
            for folder, _, _ in self._fs.walk(f"{self._root}/{name}", topdown=False):
                with suppress(OSError):
                    self._fs.rmdir(folder)

    def run_ids(self) -> list[str]:
        """Oldest first, finished or not."""
        return [name for name in self.names("runs") if _RUN_ID.fullmatch(name)]

    def run(self, run_id: str) -> Run:
        return open_run(f"{self.location}/runs/{run_id}")

    def latest_id(self) -> str | None:
        with suppress(InputError):
            return latest_id(self.location)
        return None

    @contextmanager
    def claim(self, run_id: str) -> Iterator[None]:
        """Make a run's folder, marked as in progress. It is removed again unless it is finished."""
        marker = f"{self.location}/runs/{run_id}/{CLAIM}"
        is_local = not is_url(self.location)
        with ExitStack() as held:
            # Under the lock, no live run is between making its folder and claiming it.
            lock = locked(Path(self.location, LOCK)) if is_local else nullcontext()
            with storage_errors("write to", self.location), lock:
                for abandoned in self._killed_runs() if is_local else self._aged_runs():
                    self._release(abandoned)
                self.make_folder(f"runs/{run_id}")
                held.enter_context(claim(Path(marker))) if is_local else write_bytes(marker, b"")
            try:
                yield
            finally:
                # A later run clears what cannot be removed now, and the first error matters more.
                with suppress(Exception):
                    self._release(run_id)

    def _release(self, run_id: str) -> None:
        run = f"runs/{run_id}"
        if exists(f"{self.location}/{run}/{MANIFEST}"):
            self.remove(f"{run}/{CLAIM}")
            return
        # The claim goes last, so that the next run can finish what a kill cut short.
        for name in set(self.names(run)) - {CLAIM}:
            self.remove(f"{run}/{name}")
        self.remove(run)

    def _killed_runs(self) -> Iterator[str]:
        for run_id in self.run_ids():
            folder = Path(self._root, "runs", run_id)
            with suppress(FileNotFoundError):
                is_unclaimed = set(os.listdir(folder)) <= {CLAIM + DRAFT_SUFFIX}
                if is_unclaimed or is_abandoned(folder / CLAIM):
                    yield run_id

    def _aged_runs(self) -> list[str]:
        # Each look costs a request, so only the runs that have just come of age get one.
        limit = f"{datetime.now(UTC) - _REMOTE_RUN_LIMIT:{_STAMP}}"
        aged = [run_id for run_id in self.run_ids() if run_id < limit][-10:]
        return [run_id for run_id in aged if exists(f"{self.location}/runs/{run_id}/{CLAIM}")]

    def prune(self, keep: int, spared: Collection[str], before: datetime) -> None:
        """Delete all but the newest finished runs, sparing any that finished after `before`."""
        runs = []
        for run_id in self.run_ids():
            with suppress(InputError):
                runs.append((run_id, self.run(run_id).manifest))
        for run_id, manifest in runs[:-keep]:
            is_busy = exists(f"{self.location}/runs/{run_id}/{CLAIM}")
            # Read again for each run: it may have become the latest since its claim ended.
            if is_busy or run_id in spared or run_id == self.latest_id():
                continue
            if datetime.fromisoformat(manifest["finished"]) < before:
                # The manifest goes last, so that the next run can finish what a kill cut short.
                own = set(manifest["artifacts"]) & set(self.names(f"runs/{run_id}"))
                for name in (*own, MANIFEST):
                    self.remove(f"runs/{run_id}/{name}")
                if not self.names(f"runs/{run_id}"):
                    self.remove(f"runs/{run_id}")
