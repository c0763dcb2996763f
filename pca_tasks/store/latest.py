"""Moving `latest.json` forward, safely against other runs that do the same."""

import os
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from pca_tasks.errors import InputError, TransientError
from pca_tasks.storage.documents import UnknownFormatError, to_json
from pca_tasks.storage.locations import DRAFT_SUFFIX, filesystem, is_url, write_bytes
from pca_tasks.storage.locks import locked
from pca_tasks.store.run import LATEST, Run, latest_id, open_run

LOCK = ".lock"
_ATTEMPTS = 50
_LOCK_SECONDS = 30  # holding the lock takes a few requests, so an older one was left by a kill


def advance(output: str, run: Run) -> bool:
    """Make this run the latest unless a later one is, and say whether it is now."""
    content = to_json({"run": run.manifest["run"]}, indent=None)
    if output.startswith(("s3://", "s3a://")):
        return _advance_conditionally(output, run, content)
    with _remote_lock(output) if is_url(output) else locked(Path(output, LOCK)):
        if not _is_newest(output, run):
            return False
        write_bytes(f"{output}/{LATEST}", content)
        if not is_url(output):
            _link(Path(output), run.manifest["run"])
    return True


def _is_newest(output: str, run: Run) -> bool:
    try:
        current = open_run(f"{output}/runs/{latest_id(output)}")
    except UnknownFormatError:
        raise
    except InputError:
        return True  # there is none, or it is no longer whole
    return _order(run.manifest) >= _order(current.manifest)


def _order(manifest: dict[str, Any]) -> tuple[float, float]:
    as_of, started = (datetime.fromisoformat(manifest[key]) for key in ("as_of", "started"))
    return as_of.timestamp(), started.timestamp()


def _link(output: Path, run_id: str) -> None:
    link, draft = output / "latest", output / f".latest{DRAFT_SUFFIX}"
    if link.exists() and not link.is_symlink():
        return
    with suppress(OSError):  # not every file system has links
        draft.unlink(missing_ok=True)
        draft.symlink_to(os.path.join("runs", run_id))
        draft.replace(link)


def _advance_conditionally(output: str, run: Run, content: bytes) -> bool:
    fs, path = filesystem(f"{output}/{LATEST}")
    for _ in range(_ATTEMPTS):
        try:
            condition = {"IfMatch": fs.info(path, refresh=True)["ETag"]}
        except FileNotFoundError:
            condition = {"IfNoneMatch": "*"}
        if not _is_newest(output, run):
            return False
        try:
            fs.pipe_file(path, content, **condition)
        except OSError as error:
            response = getattr(error.__cause__, "response", {})
            if response.get("ResponseMetadata", {}).get("HTTPStatusCode") not in (409, 412):
                raise
        else:
            return True
    raise TransientError(f"Cannot write {output}/{LATEST}: other runs keep changing it.")


@contextmanager
def _remote_lock(output: str) -> Iterator[None]:
    fs, path = filesystem(f"{output}/{LOCK}")
    holder, since = b"", time.monotonic()
    while True:
        try:
            fs.pipe_file(path, uuid.uuid4().bytes, mode="create")
            break
        except FileExistsError:
            with suppress(FileNotFoundError):
                if (now := fs.cat_file(path)) != holder:
                    holder, since = now, time.monotonic()
                elif time.monotonic() - since > _LOCK_SECONDS:
                    fs.rm_file(path)
            time.sleep(0.05)
    try:
        yield
    finally:
        fs.rm_file(path)
