"""Dataclasses of arrays as bytes: a CRC-32 in hexadecimal, one line of JSON, then the raw arrays.

`np.savez` would do, but it loads small summaries ten times slower, and large ones five times.
"""

import json
import math
import sys
import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import fields, is_dataclass
from functools import cache
from typing import Any

import numpy as np


def pack(value: object) -> bytes:
    """Fields may be arrays, numbers, text, None, lists, dicts, and dataclasses."""
    arrays: list[memoryview] = []
    header = json.dumps(_described(value, arrays)).encode()
    chunks: list[Any] = [
        header.ljust(len(header) // 8 * 8 + 15) + b"\n",
        *arrays,
    ]  # aligns the first array
    checksum = 0
    for chunk in chunks:
        checksum = zlib.crc32(chunk, checksum)
    return b"".join([b"%08x" % checksum, *chunks])


def _described(item: Any, arrays: list[memoryview]) -> Any:
    """Every JSON object is one of ours, so that no key of a dict can pass for one."""
    if isinstance(item, np.ndarray):
        arrays.append(item.ravel().view(np.uint8).data)
        return {"dtype": item.dtype.str, "shape": item.shape}
    if isinstance(item, dict):
        return {"keys": list(item), "values": _described(list(item.values()), arrays)}
    if isinstance(item, list | tuple):
        return [_described(inner, arrays) for inner in item]
    if is_dataclass(item):
        kind: Any = type(item)
        values = {name: getattr(item, name) for name in _field_names(kind)}
        return {"class": _name(kind), "fields": _described(values, arrays)}
    return item.item() if isinstance(item, np.generic) else item


def unpack(content: bytes, extra: Sequence[type] = ()) -> object:
    """The value, or None if it is damaged or outdated. Classes are those of `core`, and `extra`."""
    position = content.find(b"\n") + 1

    def build(item: dict[str, Any]) -> Any:
        nonlocal position
        if "class" in item:
            return _class(item["class"], extra)(**item["fields"])
        if "keys" in item:
            return dict(zip(item["keys"], item["values"], strict=True))
        array = np.frombuffer(content, item["dtype"], math.prod(item["shape"]), position)
        position += array.nbytes
        return np.require(array.reshape(item["shape"]), requirements="A")

    if content[:8] == b"%08x" % zlib.crc32(memoryview(content)[8:]):
        with suppress(ValueError, KeyError, TypeError):
            return json.loads(content[8:position], object_hook=build)
    return None


@cache
def _field_names(cls: Any) -> list[str]:
    return [field.name for field in fields(cls) if field.init]


def _name(cls: type) -> str:
    return f"{cls.__module__}.{cls.__name__}"


def _class(name: str, extra: Sequence[type]) -> Any:
    module, _, member = name.rpartition(".")
    # The file chooses the class, so it may name only our own plain values.
    cls = vars(sys.modules[module])[member]
    if cls in extra or (is_dataclass(cls) and cls.__module__.startswith("pca_tasks.core.")):
        return cls
    raise TypeError(name)
