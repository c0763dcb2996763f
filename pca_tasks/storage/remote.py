"""Files behind fsspec URLs.

fsspec's `exists`, `isfile`, `isdir`, `walk` and `glob` take any failure for absence, so none of
them is used.
"""

import io
import os
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from datetime import UTC, datetime, timedelta
from typing import Any

import pyarrow as pa
lazy import fsspec

from pca_tasks.errors import ConfigError, InputError, TransientError
from pca_tasks.storage.locations import (
    AbsentError,
    base_name,
    changed,
    http_status,
    join,
    split,
    storage_errors,
)
from pca_tasks.storage.store import LOCK, Change, Entry, Listing, Store

_REQUESTS_AT_ONCE = 16
_VERSION_KEYS = ("ETag", "etag", "VersionId", "generation", "md5Hash")
_ATTEMPTS = 50
_LOCK_SECONDS = 30  # holding the lock takes a few requests, so an older one was left by a kill
# No lock here dies with its process, so only age shows that a claim is dead.
_LONGEST_CLAIM = timedelta(days=7)


class RemoteStore(Store):
    """Any fsspec file system, such as SFTP or an archive."""

    is_remote = True

    def entry(self, location: str) -> Entry:
        with _reaching("read", location) as (fs, path):
            return _entry(fs.info(path))

    def listings(self, folder: str, deep: bool = False) -> dict[str, Listing]:
        with suppress(AbsentError), _reaching("list", folder) as (fs, path):
            found = fs.ls(path, detail=True)
            inside = (info for info in found if info["name"].strip("/") != path.strip("/"))
            return {folder: {base_name(info["name"]): _entry(info) for info in inside}}
        return {folder: {}}

    def real(self, location: str) -> str:
        return location

    def parent(self, location: str) -> str | None:
        scheme, path, rest = split(location)
        above = path.rstrip("/").rpartition("/")[0]
        return f"{scheme}{above}{rest}" if above else None

    def read(self, location: str) -> bytes:
        with _reaching("read", location) as (fs, path):
            return bytes(fs.cat_file(path))

    def read_range(self, location: str, start: int, stop: int) -> bytes:
        with _reaching("read", location) as (fs, path):
            return bytes(fs.cat_file(path, start=start, end=stop))

    def open(self, location: str, size: int) -> pa.NativeFile:
        return pa.PythonFile(_Ranges(self, location, size), mode="r")

    def write(self, location: str, content: bytes, durable: bool = False) -> None:
        with _reaching("write", location) as (fs, path):
            fs.pipe_file(path, content)

    @contextmanager
    def create(self, location: str) -> Iterator[pa.NativeFile]:
        with _reaching("write", location) as (fs, path), fs.open(path, "wb") as file:
            yield pa.PythonFile(file, mode="w")

    def update(self, folder: str, name: str, change: Change) -> None:
        with self._locked(join(folder, LOCK)):
            if content := change(self.read_if_there(join(folder, name))):
                self.write(join(folder, name), content)

    def link(self, folder: str, name: str, target: Callable[[], str]) -> None:
        """There are no links here."""

    def make_folder(self, folder: str) -> None:
        with _reaching("write to", folder) as (fs, path):
            fs.makedirs(path, exist_ok=True)

    def remove_file(self, location: str) -> None:
        with _reaching("remove", location) as (fs, path):
            fs.rm_file(path)

    def remove_if_empty(self, folder: str) -> None:
        with _reaching("remove", folder) as (fs, path), suppress(OSError):
            fs.rmdir(path)

    def syncing(self, folder: str) -> AbstractContextManager[Callable[[], None]]:
        return nullcontext(lambda: None)  # the server has a file once its writing returns

    @contextmanager
    def claim(self, marker: str) -> Iterator[None]:
        self.write(marker, b"")
        yield

    def may_be_claimed(self, marker: str, since: datetime) -> bool:
        return datetime.now(UTC) - since < _LONGEST_CLAIM

    def guarding_claims(self, folder: str) -> AbstractContextManager[object]:
        return nullcontext()  # a new folder is too young to pass for abandoned

    def each[T, R](self, function: Callable[[T], R], items: Iterable[T]) -> list[R]:
        pool = ThreadPoolExecutor(_REQUESTS_AT_ONCE)
        try:
            return list(pool.map(function, items))
        finally:
            pool.shutdown(cancel_futures=True)

    @contextmanager
    def _locked(self, lock: str) -> Iterator[None]:
        holder, since = None, time.monotonic()
        while True:
            with _reaching("write", lock) as (fs, path), suppress(FileExistsError):
                fs.pipe_file(path, uuid.uuid4().bytes, mode="create")
                break
            if (now := self.read_if_there(lock)) != holder:
                holder, since = now, time.monotonic()
            elif time.monotonic() - since > _LOCK_SECONDS:
                with suppress(AbsentError):
                    self.remove_file(lock)
            time.sleep(0.05)
        try:
            yield
        finally:
            with suppress(AbsentError):
                self.remove_file(lock)


class ObjectStore(RemoteStore):
    """A bucket, whose folders are only the beginnings of names."""

    def listings(self, folder: str, deep: bool = False) -> dict[str, Listing]:
        if not deep:
            return super().listings(folder)
        listings: dict[str, Listing] = {folder: {}}
        with suppress(AbsentError), _reaching("list", folder) as (fs, path):
            for key, info in fs.find(path, detail=True).items():
                *folders, name = key[len(path.rstrip("/")) + 1 :].split("/")
                parent = folder
                for inner in filter(None, folders):
                    listings[parent][inner] = Entry(is_folder=True)
                    listings.setdefault(parent := join(parent, inner), {})
                if name:
                    listings[parent].setdefault(name, _entry(info))
        return listings

    def make_folder(self, folder: str) -> None:
        """There is nothing to make, and trying may make a bucket."""

    def remove_if_empty(self, folder: str) -> None:
        """There is nothing to remove, and trying may remove the bucket."""


class S3Store(ObjectStore):
    def entry(self, location: str) -> Entry:
        try:
            return super().entry(location)
        except InputError as error:
            # Leave to read `data/*` does not cover asking whether `data` itself is a file.
            if http_status(error) == 403 and self.is_folder(location):
                return Entry(is_folder=True)
            raise

    def is_folder(self, location: str) -> bool:
        # One request, where `info` takes two.
        with suppress(AbsentError), _reaching("list", location) as (fs, path):
            bucket, _, prefix = f"{path}/".partition("/")
            found = fs.call_s3("list_objects_v2", Bucket=bucket, Prefix=prefix, MaxKeys=1)
            return bool(found.get("Contents"))
        return False

    def update(self, folder: str, name: str, change: Change) -> None:
        location = join(folder, name)
        for _ in range(_ATTEMPTS):
            # The tag comes first, so that it is never newer than the content.
            entry = self.look(location)
            condition = {"IfMatch": entry.identity} if entry else {"IfNoneMatch": "*"}
            if not (content := change(self.read_if_there(location) if entry else None)):
                return
            with _reaching("write", location) as (fs, path):
                try:
                    fs.pipe_file(path, content, **condition)
                    return
                except OSError as error:
                    if http_status(error) not in (409, 412):
                        raise
        raise TransientError(f"Cannot write {location}: other runs keep changing it.")


class WebStore(RemoteStore):
    def parent(self, location: str) -> None:
        """An address gives leave to read that address, and says nothing of those above it."""

    def read_range(self, location: str, start: int, stop: int) -> bytes:
        with _reaching("read", location) as (fs, path):
            wanted = {
                # Given `start` and `end`, fsspec would refuse a server that sends the whole file.
                "Range": f"bytes={start}-{stop - 1}",
                # Otherwise the server may count the range in a compressed copy.
                "Accept-Encoding": "identity",
            }
            return bytes(fs.cat_file(path, headers={**fs.kwargs.get("headers", {}), **wanted}))


class _Ranges(io.RawIOBase):
    """A remote file of known size. `fs.open` would ask the store about it again each time."""

    def __init__(self, store: RemoteStore, location: str, size: int) -> None:
        self._store, self._location, self._size, self._position = store, location, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def read(self, size: int = -1) -> bytes:
        start = self._position
        stop = self._size if size < 0 else min(start + size, self._size)
        if stop <= start:
            return b""
        content = self._store.read_range(self._location, start, stop)
        if len(content) == self._size:  # simple web servers ignore the range
            content = content[start:stop]
        if len(content) != stop - start:
            raise changed(self._location)
        self._position = stop
        return content


@contextmanager
def _reaching(action: str, location: str) -> Iterator[tuple[fsspec.AbstractFileSystem, str]]:
    """A location's file system and its path in it, with the block's failures classified."""
    with storage_errors(action, location):
        try:
            # A cached listing would hide what other processes have written.
            found = fsspec.url_to_fs(location, use_listings_cache=False)
        except (ImportError, ValueError) as error:
            extra = " Install pca-tasks with its s3 extra." if location.startswith("s3") else ""
            raise ConfigError(f"Cannot open {location}: {error}.{extra}") from None
        yield found


def _entry(info: Mapping[str, Any]) -> Entry:
    version = next((str(info[key]) for key in _VERSION_KEYS if info.get(key)), None)
    return Entry(info["type"] == "directory", size=info.get("size"), identity=version)
