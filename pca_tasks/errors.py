"""The errors that users see. Each carries one message, so it crosses processes unchanged."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any

_URL_SECRETS = re.compile(
    r"(?P<keep>(?:abfss?|az|wasbs?)://[\w$-]+@(?![^/\s]*@))"  # in Azure, a container and no user
    r"|(?<=://)[^/\s]*@"
    r"|(?P<address>https?://[^\s?]*)\?[^\s'\"]*"
)
# These would break a message's line, or reorder the rest of it.
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def redact(text: str) -> str:
    """Remove the user, password and query (which may hold a signature) from any URL in `text`."""
    if "://" not in text:
        return text
    once = _URL_SECRETS.sub(lambda match: match["keep"] or match["address"] or "", text)
    return once if once == text else redact(once)


def redact_within(value: Any) -> Any:
    """As `redact`, for every text in nested lists and dicts."""
    if isinstance(value, dict):
        return {key: redact_within(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return list(map(redact_within, value))
    return redact(value) if isinstance(value, str) else value


class PcaError(Exception):
    """A failure with a message meant for the user."""

    exit_status = 1

    def __init__(self, message: str) -> None:
        super().__init__(redact(message))


class ConfigError(PcaError, ValueError):
    """A setting is unknown, out of range or impossible for this input."""

    exit_status = 2


class InputError(PcaError, ValueError):
    """The data, or a saved run, cannot be used as it is."""

    exit_status = 2


class TransientError(PcaError):
    """Reading or writing failed in a way that may pass. Only this error is worth a retry."""


class DriftError(PcaError):
    """A scored batch drifted, and `monitor.on_drift` is `fail`. The evidence is at `path`."""

    exit_status = 3

    def __init__(self, message: str, path: str = "") -> None:
        super().__init__(message)
        self.path = path


def quote(name: object) -> str:
    """A name in quotes, as its owner wrote it. `repr` would escape parts of many scripts."""
    if not isinstance(name, str):
        return repr(name)
    return "'" + _CONTROLS.sub(lambda control: ascii(control[0])[1:-1], name) + "'"


def listing(names: Iterable[object], most: int = 8) -> str:
    """Quote the first few names for a message, and count the rest."""
    quoted = list(map(quote, names))
    rest = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def suggestion(name: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, with a space before it; empty if none is near."""
    nearest = get_close_matches(name, list(choices), n=1)
    return f" Did you mean {quote(nearest[0])}?" if nearest else ""
