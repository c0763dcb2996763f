"""Reading numbers alike in every file of an input, and in a batch as in its model's fit."""

from collections.abc import Sequence

from pca_tasks.config import CsvConfig, ReadConfig
from pca_tasks.errors import InputError, quote
from pca_tasks.features.spec import FeatureSpec
from pca_tasks.sources.file import File
from pca_tasks.sources.formats.registry import inspect_files
from pca_tasks.sources.roles import Roles
from pca_tasks.sources.shapes import Shapes
from pca_tasks.sources.table import Kind, Table

Tables = Sequence[tuple[File | None, Table]]

_MARKS = ("decimal", "thousands")


def csv_choices(settings: CsvConfig, model: FeatureSpec) -> list[CsvConfig]:
    """The settings to try on a batch, in order.

    What a comma or a point means cannot be seen in every batch, so the fit's word holds. The lines
    around a table can be, and the fit's layout could cut rows off a plainer batch.
    """
    written = settings.model_dump(exclude_defaults=True)
    marks = {key: value for key, value in model.csv.items() if key in _MARKS}
    layout = {key: value for key, value in model.csv.items() if key not in _MARKS}
    plain = written if written.keys() & _MARKS else marks | written
    return [CsvConfig(**plain), *([CsvConfig(**layout | plain)] if layout else [])]


def read_as_fitted(
    tables: Tables, settings: ReadConfig, model: FeatureSpec
) -> list[tuple[File | None, Table]]:
    """Files that leave their decimal mark open get the one that the fit's files showed."""
    csv = settings.csv
    files = [file for file, table in tables if file and table.decimal == ""]
    if not files or not model.decimal or csv.decimal or csv.thousands is not None:
        return list(tables)
    told = settings.model_copy(update={"csv": csv.model_copy(update={"decimal": model.decimal})})
    again: dict[File | None, Table] = dict(zip(files, inspect_files(files, told), strict=True))
    return [(file, again.get(file, table)) for file, table in tables]


def agreed_decimal(tables: Tables) -> str:
    marks = {table.decimal for _, table in tables if table.decimal}
    return marks.pop() if len(marks) == 1 else ""


def agreed_units(shapes: Shapes, roles: Roles, model: FeatureSpec | None) -> dict[str, str]:
    """The sign of each feature that has one. Signs that contradict each other are refused."""
    fitted = {}
    if model and model.units is not None:
        spellings = zip(roles.features, model.features, strict=True)
        fitted = {name: model.units.get(own, "") for name, own in spellings}
    signed = {c.name.casefold() for s in shapes.distinct for c in s.header.columns if c.unit}
    if not signed and not any(fitted.values()):
        return {}
    units = {}
    for name in roles.numbers:
        places = {fitted[name]: "the model's input"} if name in fitted else {}
        for shape, column in shapes.columns(name):
            if column.kind is Kind.NUMBER:
                places.setdefault(column.unit, shape.label)
        # A bare 5 beside $5 is the same amount. Beside 5%, it may be 5% or 500%.
        if "%" not in places:
            places.pop("", None)
        if len(places) > 1:
            (unit, where), (other, elsewhere) = list(places.items())[:2]
            raise InputError(
                f"{elsewhere}, column {quote(name)}: its numbers have {_sign(other)}, and those "
                f"in {where} have {_sign(unit)}. Write the column in one unit"
                + ("." if name in fitted else ", or list it under input.exclude.")
            )
        if places:
            (units[name],) = places
    return {name: units[name] for name in roles.features if name in units}


def _sign(unit: str) -> str:
    return f"the sign {unit!r}" if unit else "no sign"
