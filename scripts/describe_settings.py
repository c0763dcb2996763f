"""Write configs/schema.json and the reference in docs/configuration.md from the models."""

import ast
import inspect
import json
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from pca_tasks.config import FitConfig, ScoreConfig, sections

ROOT = Path(__file__).parent.parent
MARK = "<!-- scripts/describe_settings.py writes the rest of this page. -->\n"
SCHEMA = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "title": "pca-tasks job",
    **TypeAdapter(FitConfig | ScoreConfig).json_schema(),
}
HEAD = "| Key | Values | Default | Meaning |\n|---|---|---|---|"
TYPES = {"boolean": "`true`, `false`", "string": "text", "array": "list", "object": "mapping"}
BOUNDS = {"minimum": ">=", "exclusiveMinimum": ">", "maximum": "<=", "exclusiveMaximum": "<"}

Schema = dict[str, Any]


def describe_fields(definitions: Schema) -> None:
    """Give each field the docstring that follows it, in its class or the nearest base."""
    for name, definition in definitions.items():
        for base in reversed(getattr(sections, name).__mro__):
            if issubclass(base, sections.Section):
                (body,) = ast.parse(inspect.getsource(base)).body
                for field, after in pairwise(body.body):
                    if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr):
                        text = inspect.cleandoc(after.value.value)
                        definition["properties"][field.target.id]["description"] = text


describe_fields(SCHEMA["$defs"])


def section(field: Schema) -> Schema | None:
    reference = field.get("anyOf", [field])[0].get("$ref")
    return SCHEMA["$defs"][reference.rpartition("/")[2]] if reference else None


def code(value: Any) -> str:
    is_word = isinstance(value, str) and value[:1].isalpha()
    return f"`{value if is_word else json.dumps(value)}`"


def values(field: Schema) -> list[str]:
    if "anyOf" in field:
        found = [value for option in field["anyOf"] for value in values(option)]
        return ["one or a list", *{"mapping"} & {*found}] if "list" in found else found
    if "enum" in field or "const" in field:
        return list(map(code, field.get("enum") or [field["const"]]))
    bounds = " and ".join(f"{sign} {field[key]:,}" for key, sign in BOUNDS.items() if key in field)
    kind = field["type"]
    return [] if kind == "null" else [f"{TYPES.get(kind, kind)} {bounds}".strip()]


def rows(key: str, field: Schema) -> Iterator[str]:
    if inner := section(field):
        for name in dict.fromkeys([*inner.get("required", ()), *inner["properties"]]):
            yield from rows(f"{key}.{name}", inner["properties"][name])
        return
    default = code(field["default"]) if "default" in field else "required"
    meaning = " ".join(field["description"].split())
    yield f"| `{key}` | {', '.join(values(field))} | {default} | {meaning} |"


def reference() -> str:
    fit, score = (SCHEMA["$defs"][name]["properties"] for name in ("FitConfig", "ScoreConfig"))
    groups = {
        "Settings of every job": {key: fit[key] for key in fit if fit[key] == score.get(key)},
        "Settings of a fit": {key: fit[key] for key in fit if fit[key] != score.get(key)},
        "Settings of a scoring job": {k: score[k] for k in score if score[k] != fit.get(k)},
    }
    blocks = []
    for title, fields in groups.items():
        blocks.append(f"## {title}")
        for key, field in fields.items():
            blocks.append(f"### {key}")
            if inner := section(field):
                blocks.append(inner["description"])
            blocks.append("\n".join([HEAD, *rows(key, field)]))
    return "".join(f"\n{block}\n" for block in blocks)


def generated() -> dict[Path, str]:
    page = ROOT / "docs" / "configuration.md"
    return {
        ROOT / "configs" / "schema.json": json.dumps(SCHEMA, indent=2) + "\n",
        page: page.read_text().partition(MARK)[0] + MARK + reference(),
    }


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text)
