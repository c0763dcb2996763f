"""Checking settings, and saying all that is wrong with them at once."""

from collections.abc import Mapping
from functools import cache
from typing import Any, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from pca_tasks.config.sections import FitConfig, ScoreConfig, Section
from pca_tasks.errors import ConfigError, listing, suggestion

_MOST_PROBLEMS = 20


def validate[S: Section](kind: type[S], settings: Mapping[str, Any], where: str) -> S:
    try:
        return kind.model_validate(settings)
    except ValidationError as error:
        problems: dict[str, str] = {}
        for details in error.errors()[:1000]:
            key, problem = _describe(kind, details)
            problems.setdefault(key, problem)
        lines = [f"\n  {key}: {problem}" for key, problem in problems.items()][:_MOST_PROBLEMS]
        count = "a problem" if len(problems) == 1 else f"{len(problems):,} problems"
        raise ConfigError(f"{where} has {count}:" + "".join(lines)) from None


def subsection(kind: type[Section], name: object) -> type[Section] | None:
    """The section under a key, if that is what the key holds."""
    return _subsections(kind).get(str(name))


@cache
def _subsections(kind: type[Section]) -> dict[str, type[Section]]:
    return {
        name: option
        for name, field in kind.model_fields.items()
        for option in (field.annotation, *get_args(field.annotation))
        if isinstance(option, type) and issubclass(option, Section)
    }


def _describe(root: type[Section], details: ErrorDetails) -> tuple[str, str]:
    kind, path = root, []
    for part in details["loc"]:
        path.append(str(part))
        if (inner := subsection(kind, part)) is None:
            break  # what follows is a position or a branch of a union
        kind = inner
    key = ".".join(path)
    if details["type"] in ("extra_forbidden", "invalid_key"):
        return key, "unknown key." + _hint(root, kind, path)
    if details["type"] == "missing" and len(path) == len(details["loc"]):
        return "input.path" if key == "input" else key, "required, but not given."
    if details["type"] == "model_type":
        return key, f"expected keys such as {listing(kind.model_fields, 3)}, indented below it."
    if key == "input.filters" and details["type"] in ("missing", "tuple_type", "too_long"):
        return key, 'expected a list of triples, such as [[year, ">=", 2020]].'
    message = details["msg"].removeprefix("Value error, ").replace("Input should be", "expected")
    found = "" if isinstance(details["input"], Mapping) else f", found {details['input']!r:.60}"
    return key, f"{message.replace('a valid tuple', 'a list')}{found}."


def _hint(root: type[Section], kind: type[Section], path: list[str]) -> str:
    name = path[-1]
    if root is FitConfig and _has(ScoreConfig, path):
        return " It is a setting of scoring jobs, which name a model."
    if root is ScoreConfig and _has(FitConfig, path):
        return " It is a setting of fits, and the model has fixed it."
    homes = [
        key for key in root.model_fields if (s := subsection(root, key)) and name in s.model_fields
    ]
    if hint := suggestion(name, kind.model_fields):
        return hint
    if homes:
        return f" Did you mean '{homes[0]}.{name}'?"
    return f" The keys here are {listing(kind.model_fields, 20)}."


def _has(kind: type[Section], path: list[str]) -> bool:
    if len(path) == 1:
        return path[0] in kind.model_fields
    inner = subsection(kind, path[0])
    return inner is not None and _has(inner, path[1:])
