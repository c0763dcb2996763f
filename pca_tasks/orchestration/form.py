"""How Prefect's run form shows the flows' parameters: each as a plain box that may stay empty."""

import os
from datetime import date
from inspect import Parameter, Signature
from typing import Annotated, Any

from pydantic import BeforeValidator, Field


def _as_text(value: Any) -> Any:
    if isinstance(value, os.PathLike | date):
        return str(value)
    # The form's boxes take Enter for a new line.
    return "" if value is None else value.strip() if isinstance(value, str) else value


Text = Annotated[str, BeforeValidator(_as_text)]

_BOXES = {
    int | None: Annotated[int, Field(default_factory=int)],
    float | None: Annotated[float, Field(default_factory=float)],
}


def for_the_form(signature: Signature) -> Signature:
    """The form hides `int | None` behind a tab, so it is told of an optional int with no default.

    The factories never run: this signature only describes, and the function's own validates.
    """
    return signature.replace(parameters=list(map(_as_box, signature.parameters.values())))


def _as_box(parameter: Parameter) -> Parameter:
    box = _BOXES.get(parameter.annotation)
    return parameter.replace(annotation=box, default=...) if box else parameter
