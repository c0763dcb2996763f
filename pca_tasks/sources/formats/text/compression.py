"""The bytes inside a compressed file, or inside a zip of one table."""

import io
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from gzip import BadGzipFile
from typing import Any
from zipfile import BadZipFile, ZipFile, ZipInfo

import pyarrow as pa
from isal import igzip, isal_zlib

from pca_tasks.errors import InputError, listing
from pca_tasks.sources.file import File

_BY_SUFFIX = {
    "gz": "gzip",
    "gzip": "gzip",
    "bz2": "bz2",
    "zst": "zstd",
    "zstd": "zstd",
    "zip": "zip",
}
_DAMAGE: tuple[Any, ...] = (BadGzipFile, BadZipFile, EOFError, isal_zlib.error, zlib.error)
_ARROW_DAMAGE = re.compile("bz2|zstd|compressed stream", re.IGNORECASE)
_NO_TABLE = re.compile(r"(?:^|/)(?:[._]|readme\b|licen[sc]e\b)|/$|\.(?:pdf|md|html?)$", re.I)
_REQUEST_BYTES = 2**20  # few requests for a remote file


def split_compression(name: str) -> tuple[str, str | None]:
    """The name without the suffix of its compression, and that compression."""
    stem, _, suffix = name.rpartition(".")
    compression = _BY_SUFFIX.get(suffix.lower()) if stem else None
    return stem if compression else name, compression


def decompressed(file: File, compression: str, size: int) -> Iterator[bytes]:
    """The content, in runs of `size` bytes."""
    try:
        with file.open() as raw, _opened(file, raw, compression) as stream:
            yield from iter(lambda: stream.read(size), b"")
    except (OSError, *_DAMAGE) as error:
        if not isinstance(error, _DAMAGE) and (error.errno or not _ARROW_DAMAGE.search(str(error))):
            raise
        raise InputError(
            f"{file} is cut off, corrupt or not {compression} data ({error}). "
            "Fetch or write it again."
        ) from None


@contextmanager
def _opened(file: File, raw: pa.NativeFile, compression: str) -> Iterator[Any]:
    if compression not in ("gzip", "zip"):
        yield pa.CompressedInputStream(pa.BufferedInputStream(raw, _REQUEST_BYTES), compression)
    elif compression == "gzip":
        with igzip.open(io.BufferedReader(raw, _REQUEST_BYTES)) as stream:  # type: ignore[no-untyped-call]
            yield stream
    else:
        try:
            archive = ZipFile(io.BufferedReader(raw, _REQUEST_BYTES))
            stream = archive.open(_only_table(file, archive))
        except (RuntimeError, pa.ArrowInvalid, UnicodeError) as error:  # such as a password
            raise InputError(f"Cannot read {file} ({error}). Unpack it first.") from None
        with archive, stream:
            yield stream


def _only_table(file: File, archive: ZipFile) -> ZipInfo:
    members = [member for member in archive.infolist() if not _NO_TABLE.search(member.filename)]
    if len(members) != 1:
        found = listing(member.filename for member in members) or "none"
        raise InputError(
            f"{file}: expected one table in the archive, found {found}. "
            "Unpack it, and give the table as input.path."
        )
    return members[0]
