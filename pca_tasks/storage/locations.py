"""Local paths and fsspec URLs, and what their failures mean."""

import errno
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

from pca_tasks.errors import InputError, PcaError, TransientError, redact

# The file that marks an output folder, so that its runs are never listed as input.
OUTPUT_MARKER = ".pca-tasks"
# The size and time of each file that an export wrote, so that it is not taken for the user's own.
EXPORT_LEDGER = ".pca-tasks-export.json"
DRAFT_SUFFIX = ".draft"

_WEB_ADDRESS = re.compile(r"((?:\w+::)*https?://)([^?#]*)(.*)", re.DOTALL)
_URL = re.compile(r"(.*?://)(.*?)(::.*|)", re.DOTALL)

_TRANSIENT_CODES = {errno.EIO, errno.EBUSY, errno.EAGAIN, errno.ESTALE, errno.EHOSTUNREACH}
_TRANSIENT_STATUSES = {408, 429, *range(500, 600)}
# Storage clients have exception classes of their own, and none of them is a dependency.
_CLIENTS = {"aiobotocore", "aiohttp", "azure", "botocore", "gcsfs", "google", "requests"}
_TRANSIENT_CLASSES = {
    *("ConnectionError", "TimeoutError"),
    *("HTTPClientError", "IncompleteReadError"),  # botocore
    *("ClientConnectionError", "ClientPayloadError"),  # aiohttp
    *("ChecksumError", "ChunkedEncodingError", "Timeout", "TransportError"),  # gcsfs
    *("ServiceRequestError", "ServiceResponseError"),  # adlfs
}


class AbsentError(InputError):
    """Something is missing or damaged. No other failure shows that it is not there."""


class Parts(NamedTuple):
    scheme: str  # empty for a local path
    path: str  # with the host or bucket
    rest: str  # a web address's query, or the archive in `zip://a.csv::b.zip`


def split(location: str) -> Parts:
    if "://" not in location:
        return Parts("", location.replace(os.sep, "/"), "")
    match = _WEB_ADDRESS.fullmatch(location) or _URL.fullmatch(location)
    assert match
    return Parts(*match.groups())


def join(folder: str, name: str) -> str:
    scheme, path, rest = split(folder)
    return f"{scheme}{path.rstrip('/')}{'/' if path else ''}{name}{rest}"


def base_name(location: str) -> str:
    return split(location).path.rstrip("/").rpartition("/")[2]


def is_url(location: str) -> bool:
    return "://" in location


def absolute(location: str, base: str = "") -> str:
    """A URL as it is, or an absolute local path."""
    location = location.removeprefix("file://")
    if is_url(location):
        return location
    return os.path.abspath(os.path.join(base, os.path.expanduser(location)))


def changed(location: str) -> InputError:
    return InputError(f"{location} changed while it was being read. Run the job again.")


@contextmanager
def storage_errors(action: str, location: str) -> Iterator[None]:
    """Turn a storage failure into "Cannot <action> <location>: ...", of the class that suits it."""
    try:
        yield
    except PcaError:
        raise
    except Exception as error:
        # File systems wrap their clients' errors, some of them as "not found" whatever they were.
        causes = _causes(error)
        culprit = next(filter(_is_a_clients, causes), error)
        if culprit is error and not (isinstance(error, OSError) or _is_a_clients(error)):
            raise
        kind = _kind(causes, culprit)
        reason = getattr(culprit, "strerror", None) or str(culprit) or type(culprit).__name__
        reason = "it does not exist" if kind is AbsentError else reason
        # A traceback prints the causes, and they may quote a signed URL.
        is_secret = any(redact(str(cause)) != str(cause) for cause in causes)
        # Redacted here, or the colon would go with the query.
        message = f"Cannot {action} {redact(location)}: {reason}"
        raise kind(message) from (None if is_secret else error)


def http_status(error: BaseException) -> int | None:
    """The server's answer behind an error, wherever its client keeps it."""
    for cause in filter(_is_a_clients, _causes(error)):
        if isinstance(response := getattr(cause, "response", None), dict):
            status = response.get("ResponseMetadata", {}).get("HTTPStatusCode")
        else:
            values = (getattr(cause, name, None) for name in ("status", "status_code", "code"))
            status = next(filter(None, values), None)
        if str(status).isdigit() and int(str(status)) >= 400:
            return int(str(status))
    return None


def _kind(causes: list[BaseException], culprit: BaseException) -> type[PcaError]:
    if status := http_status(causes[0]):
        # S3 reports an upload that timed out with status 400.
        if status in _TRANSIENT_STATUSES or "(RequestTimeout)" in str(culprit):
            return TransientError
        return AbsentError if status == 404 else InputError
    code = getattr(culprit, "errno", None)
    classes = {cls.__name__ for cause in causes for cls in type(cause).__mro__}
    if classes & _TRANSIENT_CLASSES or code in _TRANSIENT_CODES:
        return TransientError
    if code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return PcaError
    is_missing = isinstance(culprit, FileNotFoundError | NotADirectoryError)
    return AbsentError if is_missing else InputError


def _causes(error: BaseException) -> list[BaseException]:
    causes = [error]
    while (cause := causes[-1].__cause__) and cause not in causes:
        causes.append(cause)
    return causes


def _is_a_clients(error: BaseException) -> bool:
    return any(cls.__module__.partition(".")[0] in _CLIENTS for cls in type(error).__mro__)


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
