"""Local paths and fsspec URLs, and what their failures mean."""

import errno
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from pca_tasks.errors import ConfigError, InputError, PcaError, TransientError

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem

# The file that marks an output folder, so that its runs are never listed as input.
OUTPUT_MARKER = ".pca-tasks"
# The size and time of each file that an export wrote, so that it is not taken for the user's own.
EXPORT_LEDGER = ".pca-tasks-export.json"
DRAFT_SUFFIX = ".draft"

_TRANSIENT_CODES = {errno.EIO, errno.EBUSY, errno.EAGAIN, errno.ESTALE, errno.EHOSTUNREACH}
# Storage clients have exception classes of their own, and none of them is a dependency.
_TRANSIENT_CLASSES = {
    "ConnectionError",
    "TimeoutError",
    "HTTPClientError",
    "IncompleteReadError",
    "ClientConnectionError",
    "ClientPayloadError",
}
_CLIENT_CLASSES = {"OSError", "BotoCoreError", "ClientError"}


def is_url(location: str) -> bool:
    return "://" in location


def absolute(location: str, base: str = "") -> str:
    """A URL as it is, or an absolute local path."""
    location = location.removeprefix("file://")
    if is_url(location):
        return location
    return os.path.abspath(os.path.join(base, os.path.expanduser(location)))


def without_query(location: str) -> str:
    """A web address without what follows its path, which may hold a signature and slashes."""
    return re.sub(r"(https?://[^?#]*).*", r"\1", location)


def filesystem(location: str) -> tuple["AbstractFileSystem", str]:
    """The file system of an absolute location, and the location's path in it."""
    import fsspec

    if not is_url(location):
        return fsspec.filesystem("file"), location
    try:
        # A cached listing would hide what other processes have written.
        fs, path = fsspec.url_to_fs(location, use_listings_cache=False)
    except (ImportError, ValueError) as error:
        extra = " Install pca-tasks with its s3 extra." if location.startswith("s3") else ""
        raise ConfigError(f"Cannot open {location}: {error}.{extra}") from None
    return fs, path


def exists(location: str) -> bool:
    if not is_url(location):
        return os.path.exists(location)
    fs, path = filesystem(location)
    # Not `fs.exists`, which on some stores takes any failure for absence.
    with storage_errors("read", location), suppress(FileNotFoundError):
        return bool(fs.info(path))
    return False


def read_bytes(location: str) -> bytes:
    if not is_url(location):
        return Path(location).read_bytes()
    fs, path = filesystem(location)
    return bytes(fs.cat_file(path))


def write_bytes(location: str, content: bytes) -> None:
    """Write a whole file, so that readers never see a part of it."""
    if is_url(location):
        fs, path = filesystem(location)
        fs.pipe_file(path, content)
        return
    with replacing(Path(location)) as file:
        file.write(content)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A new local file, which takes the place of `path` once it is whole."""
    draft = Path(f"{path}.{uuid.uuid4().hex[:8]}{DRAFT_SUFFIX}")
    try:
        with draft.open("xb") as file:
            yield file
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def storage_errors(action: str, location: str) -> Iterator[None]:
    """Turn a storage failure into "Cannot <action> <location>: ...", transient or not."""
    try:
        yield
    except Exception as error:
        classes = {cls.__name__ for cls in type(error).__mro__}
        if not classes & _CLIENT_CLASSES:
            raise
        code = getattr(error, "errno", None)
        reason = getattr(error, "strerror", None) or error
        if isinstance(error, FileNotFoundError):
            reason = "it does not exist"
        message = f"Cannot {action} {location}: {reason}"
        if classes & _TRANSIENT_CLASSES or code in _TRANSIENT_CODES:
            raise TransientError(message) from error
        if code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise PcaError(message) from error
        raise InputError(message) from error
