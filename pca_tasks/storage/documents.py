"""JSON documents that carry a format version."""

from typing import Any

import numpy as np
import pydantic_core

from pca_tasks.errors import InputError
from pca_tasks.storage.locations import AbsentError
from pca_tasks.storage.stores import store_of

FORMAT_VERSION = 2
_READABLE_VERSIONS = (1, 2)


class UnknownFormatError(InputError):
    """A document was written in a format that this release does not know."""


def to_json(document: Any, indent: int | None = 2) -> bytes:
    """Floats keep every digit, and NaN becomes null."""
    return (
        pydantic_core.to_json(document, indent=indent, inf_nan_mode="null", fallback=_plain) + b"\n"
    )


def read_document(location: str, versioned: bool = False) -> dict[str, Any]:
    return parse_document(store_of(location).read(location), location, versioned)


def parse_document(content: bytes, location: str, versioned: bool = False) -> dict[str, Any]:
    try:
        document = pydantic_core.from_json(content)
    except ValueError as error:
        raise damaged(location, error) from None
    if not isinstance(document, dict):
        raise damaged(location, "it holds no JSON object")
    if versioned and (version := document.get("format_version")) not in _READABLE_VERSIONS:
        raise UnknownFormatError(
            f"{location} has format_version {version!r}, and this release of pca-tasks reads "
            f"up to {FORMAT_VERSION}. Use the release that wrote it, or a later one."
        )
    return document


def damaged(location: str, reason: object) -> AbsentError:
    return AbsentError(f"{location} is damaged: {reason}. Use another run, or run the job again.")


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise TypeError(f"cannot write {type(value).__name__} as JSON")
