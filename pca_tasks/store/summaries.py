"""Tallies of the input's files, saved so that a refit reads only what changed.

An entry is the tally of one file, or of several small ones. The index says which files each entry
covers, and holds the row sample. It is all a cache: what is missing or damaged is computed again.
"""

import hashlib
import json
import re
import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, is_dataclass
from typing import Any

import numpy as np

from pca_tasks.core.moments import Marginals, Moments
from pca_tasks.core.pairwise import PairMoments
from pca_tasks.core.sample import Sample
from pca_tasks.core.tally import Tally, UsedRows
from pca_tasks.errors import PcaError
from pca_tasks.storage.locations import read_bytes, storage_errors, write_bytes
from pca_tasks.store.output import Output

_FOLDER = "summaries"
_INDEX = "index"
_OURS = re.compile(r"[0-9a-f]{32}(\..*draft)?|index\..*draft")


@dataclass(frozen=True, eq=False)
class Index:
    entries: list[list[int]]  # the keys of each entry's files
    sample: Sample  # its column `file` holds those keys


_CLASSES: dict[str, Any] = {
    cls.__name__: cls for cls in (Index, Sample, Tally, UsedRows, Moments, PairMoments, Marginals)
}


def file_key(*facts: object) -> int:
    """A positive 63-bit hash."""
    return int.from_bytes(hashlib.blake2b(repr(facts).encode(), digest_size=8).digest()) >> 1


def entry_name(keys: Sequence[int]) -> str:
    return hashlib.blake2b(repr(list(keys)).encode(), digest_size=16).hexdigest()


@dataclass(frozen=True)
class Summaries:
    """The saved summaries of one output folder. Workers load and save entries directly."""

    output: str

    def open(self) -> Index | None:
        with storage_errors("write to", self.output):
            Output(self.output).make_folder(_FOLDER)
        index = self._load(_INDEX)
        return index if isinstance(index, Index) else None

    def load(self, keys: Sequence[int]) -> Tally | None:
        tally = self._load(entry_name(keys))
        return tally if isinstance(tally, Tally) else None

    def save(self, keys: Sequence[int], tally: Tally) -> None:
        self._save(entry_name(keys), tally)

    def commit(self, index: Index) -> None:
        """Save the index, and remove the entries that it does not use."""
        self._save(_INDEX, index)
        output, used = Output(self.output), set(map(entry_name, index.entries))
        with storage_errors("write to", self.output):
            for name in set(output.names(_FOLDER)) - used:
                if _OURS.fullmatch(name):
                    output.remove(f"{_FOLDER}/{name}")

    def _load(self, name: str) -> object:
        with (
            suppress(PcaError, ValueError, KeyError, TypeError),
            storage_errors("read", self.output),
        ):
            return _decode(read_bytes(f"{self.output}/{_FOLDER}/{name}"))
        return None

    def _save(self, name: str, value: object) -> None:
        location = f"{self.output}/{_FOLDER}/{name}"
        # Another run that is pruning may take the draft away, which only costs a later read.
        with storage_errors("write", location), suppress(FileNotFoundError):
            write_bytes(location, _encode(value))


def _encode(value: object) -> bytes:
    """A CRC-32 in hexadecimal, one line of JSON, then the raw arrays that the JSON describes."""
    arrays: list[Any] = []

    def describe(item: Any) -> Any:
        if is_dataclass(item):
            values = {field.name: getattr(item, field.name) for field in fields(item)}
            return {"class": type(item).__name__, **values}
        arrays.append(np.ascontiguousarray(item).reshape(-1).view(np.uint8).data)
        return {"class": "array", "dtype": item.dtype.str, "shape": item.shape}

    header = json.dumps(value, default=describe).encode()
    chunks = [header.ljust(len(header) // 8 * 8 + 15) + b"\n", *arrays]  # aligns the first array
    checksum = 0
    for chunk in chunks:
        checksum = zlib.crc32(chunk, checksum)
    return b"".join([b"%08x" % checksum, *chunks])


def _decode(content: bytes) -> object:
    if int(content[:8], 16) != zlib.crc32(memoryview(content)[8:]):
        raise ValueError("the checksum differs")
    position = content.index(b"\n") + 1

    def build(item: dict[str, Any]) -> Any:
        nonlocal position
        if (name := item.pop("class", None)) != "array":
            return item if name is None else _CLASSES[name](**item)
        array = np.frombuffer(content, item["dtype"], int(np.prod(item["shape"])), position)
        position += array.nbytes
        return np.require(array.reshape(item["shape"]), requirements="A")

    return json.loads(content[8:position], object_hook=build)
