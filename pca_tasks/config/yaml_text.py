"""YAML as settings need it: bounded, with no repeated keys, and with names left as written."""

import re
from typing import Any

import yaml

from pca_tasks.errors import ConfigError
from pca_tasks.storage.locations import storage_errors

MAX_BYTES = 4 << 20
MAX_VALUES = 300_000  # once aliases are expanded
MAX_DEPTH = 20

_TAG = "tag:yaml.org,2002:"
# YAML 1.1 would read the columns `no`, `on` and `007` as false, true and 7.
_PLAIN_TYPES = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"0|-?[1-9]\d{0,30}",
    "float": r"[-+]?(\d+\.\d*|\.\d+|\d+(?=[eE]))([eE][-+]?\d+)?|[-+]?\.inf",
    "timestamp": r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d:\d\d(\.\d+)?(Z|[-+]\d\d:\d\d)?)?",
    "merge": "<<",
}
# Faults that come with pasted text, and are hard to see.
_PASTED = {
    rb"(?m)^ *\t": "Indent with spaces, not tabs.",
    "\N{NO-BREAK SPACE}".encode(): "Replace the no-break space at or above that line with a space.",
    rb"(?m)^```": "Remove the ``` lines around the settings.",
}


class Written(float):
    """A number that remembers its spelling, in case it is a column called 1.10."""

    text = ""

    def __str__(self) -> str:
        return self.text


class _Loader(yaml.CSafeLoader):
    yaml_implicit_resolvers = {  # noqa: RUF012
        None: [(_TAG + name, re.compile(f"({form})$")) for name, form in _PLAIN_TYPES.items()]
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(
                    problem=f"the key {key.value!r} is repeated", problem_mark=key.start_mark
                )
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)

    def construct_written(self, node: yaml.ScalarNode) -> Written:
        number = Written(self.construct_yaml_float(node))
        number.text = node.value
        return number


_Loader.add_constructor(_TAG + "float", _Loader.construct_written)


def read_yaml(path: str) -> dict[str, Any]:
    with storage_errors("read", path), open(path, "rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise ConfigError(f"{path} is larger than the limit of {MAX_BYTES >> 20} MiB for a config.")
    try:
        settings = _parse(content)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise ConfigError(f"{path}{line}: {error.problem}. {_advice(content, error)}") from None
    except yaml.reader.ReaderError as error:
        raise ConfigError(f"{path}: {error.reason}. Save the file as UTF-8 text.") from None
    except ValueError as error:
        raise ConfigError(f"{path}: {error}.") from None
    if not isinstance(settings, dict):
        raise ConfigError(f"{path} holds no settings. The least is `input: {{path: data.csv}}`.")
    return settings


def _advice(content: bytes, error: yaml.MarkedYAMLError) -> str:
    if "repeated" in str(error.problem):
        return "Give each key once."
    # The parser may notice a fault one line late.
    last = error.problem_mark.line if error.problem_mark else 0
    near = b"\n".join(content.splitlines()[max(last - 1, 0) : last + 1])
    return next(
        (advice for pattern, advice in _PASTED.items() if re.search(pattern, near)),
        "Check the indentation, and put quotes around a value that holds any of * { [ : # >.",
    )


def read_value(text: str) -> Any:
    """The value of KEY=VALUE: YAML for lists, numbers and the like, else the text as typed."""
    try:
        value = _parse(text.encode())
    except yaml.YAMLError, ValueError:
        return text
    is_marked = text.lstrip().startswith(("'", '"', "[", "{")) and not text.startswith("{as_of")
    return value if is_marked or not (isinstance(value, str | dict) or "#" in text) else text


def _parse(content: bytes) -> Any:
    _check_size(content)
    return yaml.load(content, _Loader)


def _check_size(content: bytes) -> None:
    """Count values from the parser's events, before anything is built from them."""
    count = 0
    anchored: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    for event in yaml.parse(content, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, count))
            anchored[event.anchor] = MAX_VALUES  # until it closes, an alias to it has no end
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            anchored[anchor] = count - before
            continue
        count += anchored.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if count > MAX_VALUES or len(opened) > MAX_DEPTH:
            raise ValueError(
                f"it exceeds the limit of {MAX_VALUES:,} values (with aliases expanded) "
                f"or {MAX_DEPTH} levels"
            )
