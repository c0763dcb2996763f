"""Files on this machine, or on a disk that it mounts."""

import errno
import os
import stat
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import datetime
from pathlib import Path

import pyarrow as pa
lazy from filelock import FileLock

from pca_tasks.errors import PcaError
from pca_tasks.storage.locations import DRAFT_SUFFIX, AbsentError, replacing, split, storage_errors
from pca_tasks.storage.store import LOCK, Change, Entry, Listing, Store

_SECONDS_BETWEEN_SYNCS = 0.2


class LocalStore(Store):
    is_remote = False

    def entry(self, location: str) -> Entry:
        with storage_errors("read", location):
            status = os.stat(location)
        stamp = (status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)
        return Entry(stat.S_ISDIR(status.st_mode), size=status.st_size, identity=str(stamp))

    def listings(self, folder: str, deep: bool = False) -> dict[str, Listing]:
        with suppress(AbsentError), storage_errors("list", folder), os.scandir(folder) as entries:
            # A broken link is listed, so that it is an error. A pipe would block whoever opens it.
            listing = {
                entry.name: Entry(entry.is_dir(), entry.is_symlink())
                for entry in entries
                if entry.is_file() or entry.is_dir() or not os.path.exists(entry)
            }
            return {folder: listing}
        return {folder: {}}

    def real(self, location: str) -> str:
        return split(os.path.realpath(location)).path

    def parent(self, location: str) -> str | None:
        parent = os.path.dirname(location)
        return parent if parent != location else None

    def read(self, location: str) -> bytes:
        with storage_errors("read", location), open(location, "rb") as file:
            return file.read()

    def open(self, location: str, size: int) -> pa.NativeFile:
        return pa.OSFile(location)

    def write(self, location: str, content: bytes, durable: bool = False) -> None:
        with storage_errors("write", location):
            with replacing(Path(location)) as file:
                file.write(content)
                if durable:
                    file.flush()
                    _sync_descriptor(file.fileno())
            if durable:
                _sync(os.path.dirname(location))

    def create(self, location: str) -> pa.NativeFile:
        return pa.OSFile(location, "wb")

    def update(self, folder: str, name: str, change: Change) -> None:
        with _locked(f"{folder}/{LOCK}"):
            if content := change(self.read_if_there(f"{folder}/{name}")):
                self.write(f"{folder}/{name}", content, durable=True)

    def link(self, folder: str, name: str, target: Callable[[], str]) -> None:
        link, draft = Path(folder, name), Path(folder, f".{name}{DRAFT_SUFFIX}")
        if link.exists() and not link.is_symlink():
            return
        with _locked(f"{folder}/{LOCK}"), suppress(OSError):  # not every file system has links
            draft.unlink(missing_ok=True)
            draft.symlink_to(Path(target()), target_is_directory=True)
            draft.replace(link)

    def make_folder(self, folder: str) -> None:
        with storage_errors("write to", folder):
            os.makedirs(folder, exist_ok=True)

    def remove_file(self, location: str) -> None:
        with storage_errors("remove", location):
            os.remove(location)

    def remove_if_empty(self, folder: str) -> None:
        with suppress(OSError):
            os.rmdir(folder)

    @contextmanager
    def syncing(self, folder: str) -> Iterator[Callable[[], None]]:
        stop, synced, failures = threading.Event(), dict[str, Entry](), list[PcaError]()

        def sync_changes() -> None:
            for parent, _, names in os.walk(folder):
                # Windows cannot rename a draft that is open, and a lock holds nothing.
                whole = (n for n in names if not (n.startswith(".") or n.endswith(DRAFT_SUFFIX)))
                for path in (*(f"{parent}/{name}" for name in whole), parent):
                    with suppress(AbsentError), storage_errors("write", path):
                        if synced.get(path) != (entry := self.entry(path)):
                            _sync(path)
                            synced[path] = entry

        def follow() -> None:
            try:
                while not stop.wait(_SECONDS_BETWEEN_SYNCS):
                    sync_changes()
            except PcaError as error:
                failures.append(error)  # the system reports a failed write only once

        def finish() -> None:
            stop.set()
            follower.join()
            if failures:
                raise PcaError(str(failures[0]))  # trying again would only hide it
            synced.clear()  # a change within one tick of the clock does not show
            sync_changes()
            with storage_errors("write to", folder):
                _sync(os.path.dirname(folder))

        follower = threading.Thread(target=follow, daemon=True)
        follower.start()
        try:
            yield finish
        finally:
            stop.set()
            follower.join()

    def claim(self, marker: str) -> AbstractContextManager[object]:
        return _locked(marker)

    def may_be_claimed(self, marker: str, since: datetime) -> bool:
        if not self.exists(marker):
            return False
        try:
            with FileLock(marker, timeout=0):
                return False
        except OSError:  # it is locked, or another user's
            return True

    def guarding_claims(self, folder: str) -> AbstractContextManager[object]:
        return _locked(f"{folder}/{LOCK}")

    def each[T, R](self, function: Callable[[T], R], items: Iterable[T]) -> list[R]:
        return list(map(function, items))


@contextmanager
def _locked(path: str) -> Iterator[None]:
    """Wait for an exclusive lock on a file. The system releases it if the process dies."""
    lock = FileLock(path, thread_local=False)
    with storage_errors("write", path):
        lock.acquire(poll_interval=0.01)
    try:
        yield
    finally:
        lock.release()


def _sync(path: str) -> None:
    # Windows syncs only what is open for writing, which a folder cannot be.
    is_windows = os.name == "nt"
    if not (is_windows and os.path.isdir(path)):
        descriptor = os.open(path, os.O_RDWR if is_windows else os.O_RDONLY)
        try:
            _sync_descriptor(descriptor)
        finally:
            os.close(descriptor)


def _sync_descriptor(descriptor: int) -> None:
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # some mounts cannot sync
            raise
