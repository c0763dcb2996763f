"""The headers of an input's tables, and what they have in common."""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa

from pca_tasks.errors import InputError, listing
from pca_tasks.features.spec import FeatureSpec
from pca_tasks.sources.file import File
from pca_tasks.sources.formats.frames import LABEL
from pca_tasks.sources.names import Header
from pca_tasks.sources.table import MAX_COLUMNS, Column, Kind, Table


@dataclass(frozen=True, eq=False)
class Shape:
    """A header that one or more tables share: their own columns, then their partition keys."""

    header: Header
    n_own: int
    label: str  # the first such table


class Shapes:
    def __init__(
        self, tables: Sequence[tuple[File | None, Table]], model: FeatureSpec | None
    ) -> None:
        self.of_tables = _shapes(tables)
        self.distinct = list(dict.fromkeys(self.of_tables))
        self.first = self.distinct[0]
        self.common = _common_header(self.distinct, model)
        self.n_first = len(self.first.header.names)  # the common columns that the first table has
        self.head = tables[0][1].head

    def columns(self, name: str) -> list[tuple[Shape, Column]]:
        """The column of this name, in each shape that has it."""
        found = ((shape, shape.header.find(name)) for shape in self.distinct)
        return [(shape, shape.header.columns[at]) for shape, at in found if at is not None]

    def all_have_numbers(self, name: str) -> bool:
        return all(_has_numbers(shape.header, name) for shape in self.distinct)

    def common_type(self, name: str, is_identifier: bool) -> pa.DataType:
        types = {column.type: None for _, column in self.columns(name)}
        if len(types) == 1:
            return next(iter(types))
        plain = [kind.value_type if pa.types.is_dictionary(kind) else kind for kind in types]
        if is_identifier and any(map(pa.types.is_integer, plain)):
            # pandas writes integers as floats in the files where one is missing.
            plain = [pa.int64() if pa.types.is_floating(kind) else kind for kind in plain]
        try:
            schemas = [pa.schema([(name, kind)]) for kind in plain]
            return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
        except pa.ArrowException:
            # Text loses nothing, whatever the other types are.
            return pa.string()


def _has_numbers(header: Header, name: str) -> bool:
    slot = header.find_number(name)
    column = slot and header.columns[slot[0]]
    return bool(column and column.kind in (Kind.NUMBER, Kind.BOOLEAN) and not column.has_words)


def _shapes(tables: Sequence[tuple[File | None, Table]]) -> list[Shape]:
    known: dict[object, Shape] = {}
    by_identity: dict[object, Shape] = {}
    shapes = []
    for file, table in tables:
        keys = tuple(key for key, _ in file.keys) if file else ()
        # Hashing the columns is slow, and most files share the very same tuple.
        if (shape := by_identity.get((id(table.columns), keys))) is None:
            label = str(file or LABEL)
            if sum(column.width or 1 for column in table.columns) > MAX_COLUMNS:
                raise InputError(f"{label} has more than the limit of {MAX_COLUMNS:,} columns.")
            own = {column.name.casefold() for column in table.columns}
            extra = [
                Column(key, Kind.KEY, pa.string()) for key in keys if key.casefold() not in own
            ]
            columns = (*table.columns, *extra)
            if (shape := known.get(columns)) is None:
                shape = known[columns] = Shape(Header(columns), len(table.columns), label)
            by_identity[id(table.columns), keys] = shape
        shapes.append(shape)
    return shapes


def _common_header(shapes: Sequence[Shape], model: FeatureSpec | None) -> Header:
    """Every table's columns, the first's first. One is numbers, index or code if it is in any."""
    first = shapes[0]
    if len(shapes) == 1 and not (model and model.widths):
        return first.header
    columns, extras = list(first.header.columns), dict[str, Column]()
    for shape in shapes[1:]:
        is_repeated = first.header.renamed or shape.header.renamed
        if is_repeated and shape.header.names != first.header.names:
            raise InputError(
                f"{first.label} and {shape.label} have different headers, and one repeats the "
                f"name {listing(set(is_repeated.values()))}, so their columns cannot be matched. "
                "Give the columns distinct names."
            )
        for name, other in zip(shape.header.names, shape.header.columns, strict=True):
            if (at := first.header.find(name)) is None:
                extras.setdefault(name.casefold(), other._replace(name=name))
                continue
            if other.is_index:
                columns[at] = columns[at]._replace(is_index=True)
            if other.is_code:
                columns[at] = columns[at]._replace(is_code=True)
            if columns[at].kind is Kind.EMPTY or columns[at].kind != other.kind == Kind.NUMBER:
                columns[at] = columns[at]._replace(kind=other.kind, width=other.width)
    for name, width in model.widths.items() if model else ():
        if (at := first.header.find(name)) is not None and columns[at].kind is Kind.EMPTY:
            columns[at] = columns[at]._replace(kind=Kind.NUMBER, width=width)
    return Header([*columns, *extras.values()])
