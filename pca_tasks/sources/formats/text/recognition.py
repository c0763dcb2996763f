"""Which files in a folder are text tables."""

import re
from contextlib import suppress

from pca_tasks.errors import InputError
from pca_tasks.sources.file import File
from pca_tasks.sources.formats.text.compression import split_compression
lazy from pca_tasks.sources.formats.text.source import TextFile

_SUFFIXES = (".csv", ".tsv", ".txt", ".data", ".dat")
_NO_TABLE = re.compile(rb"\A\s*[{\[<]|\0")  # JSON, XML or binary
_DELIMITED = re.compile(rb"[^\r\n]*([,;|\t\x01])[^\r\n]*[\r\n]+(?=[^\r\n]*\1)[^\r\n]*\d")


def is_text(name: str) -> bool:
    """Whether the suffix is that of a text table, compressed or not."""
    return split_compression(name)[0].lower().endswith(_SUFFIXES)


def is_listed(file: File) -> bool:
    stem, compression = split_compression(file.name)
    if compression == "zip":
        return is_text(file.name) and not _is_unpacked(file, stem)
    return is_text(file.name) or ("." not in stem and _is_shard(file))


def _is_unpacked(archive: File, name: str) -> bool:
    """Whether its table lies beside it, and would be counted twice."""
    with suppress(InputError):
        return bool(File.at(name.join(archive.location.rsplit(archive.name, 1))))
    return False


def _is_shard(file: File) -> bool:
    """Warehouses number the parts of an export, and give them no suffix."""
    start = next(TextFile(file, "utf-8").blocks(2**14), b"")
    is_numbered = any(map(str.isdigit, file.name))
    return not _NO_TABLE.search(start) and (is_numbered or bool(_DELIMITED.match(start)))
