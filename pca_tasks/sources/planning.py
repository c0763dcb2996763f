"""From inspected tables to a dataset: one set of roles, and each table's columns bound to them."""

import posixpath
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial
from typing import Any

import pyarrow as pa

from pca_tasks.config import ComputeConfig, CsvConfig, ReadConfig, ReportConfig, TransformConfig
from pca_tasks.errors import InputError, listing
from pca_tasks.features.markers import Markers
from pca_tasks.features.spec import FeatureSpec
from pca_tasks.features.transforms import Transforms
from pca_tasks.sources.binding import Binder, Shape
from pca_tasks.sources.dataset import Dataset, Input, Part
from pca_tasks.sources.discovery import Discovery, discover
from pca_tasks.sources.file import File
from pca_tasks.sources.filters import conditions as conditions_of
from pca_tasks.sources.formats.frames import LABEL, is_frame
from pca_tasks.sources.names import Header
from pca_tasks.sources.reader import Reader, RowFilter
from pca_tasks.sources.roles import IDENTIFIER, Roles, assign_roles
from pca_tasks.sources.table import MAX_COLUMNS, Column, Kind, Table

_NOTATION = ("decimal", "thousands")


class NoRowsError(InputError):
    """The input is empty."""


@dataclass(frozen=True, eq=False)
class ReadRequest:
    """What a dataset is asked to be, apart from its input."""

    settings: ReadConfig = field(default_factory=ReadConfig)
    transform: TransformConfig = field(default_factory=TransformConfig)
    report: ReportConfig = field(default_factory=ReportConfig)
    carry: Sequence[str] = ()
    compute: ComputeConfig = field(default_factory=ComputeConfig)
    as_of: datetime = field(default_factory=partial(datetime.now, UTC))


def plan(data: Any, request: ReadRequest, model: FeatureSpec | None = None) -> Dataset:
    """Find and inspect the input, and plan how to read it: as any `model` needs it."""
    if model is None:
        return _plan(data, request, request.settings, None)
    settings, written = request.settings, request.settings.csv.model_dump(exclude_defaults=True)
    as_fitted = {
        "features": None,
        "exclude": (),
        "supplementary": (),
        "transpose": settings.transpose
        if "transpose" in settings.model_fields_set
        else model.transpose,
    }
    # What a comma or a point means cannot be seen in every batch, so the fit's word holds. The
    # lines around a table can be, and the fit's layout could cut rows off a plainer batch.
    notation = {key: value for key, value in model.csv.items() if key in _NOTATION}
    layouts = [notation, model.csv] if notation != model.csv and _is_paths(data) else [notation]
    errors = []
    for layout in layouts:
        overruled = _NOTATION if written.keys() & _NOTATION else ()
        csv = CsvConfig(**{k: v for k, v in layout.items() if k not in overruled} | written)
        try:
            return _plan(data, request, settings.model_copy(update=as_fitted | {"csv": csv}), model)
        except InputError as error:
            errors.append(error)
    raise errors[-1]


def _is_paths(data: Any) -> bool:
    return not (isinstance(data, Discovery) or is_frame(data))


def _plan(
    data: Any, request: ReadRequest, settings: ReadConfig, model: FeatureSpec | None
) -> Dataset:
    markers = (model.markers if model else Markers()).adding(settings.missing_values)
    reading = settings.model_copy(update={"missing_values": markers.words})
    conditions = conditions_of(reading, request.as_of)
    found = (
        data if isinstance(data, Discovery) else discover(data, reading, conditions, request.as_of)
    )
    name, notes, weights = found.name, found.notes, model.weights if model else None
    tables = [(file, table) for file, table in found.tables if table.pieces]
    if not tables:
        raise NoRowsError(f"{name} has no rows. Check the input and any filters.")
    shape_of = _shapes(tables)
    shapes = list(dict.fromkeys(shape_of))
    first, header = shapes[0], _common_header(shapes, model)
    absent = f"not in {posixpath.basename(first.label)}"
    extras = dict.fromkeys(range(len(first.header.names), len(header.names)), absent)
    carry = [*request.carry, *filter(None, (request.report.label, request.report.color))]
    roles = assign_roles(header, settings, carry, model, first.label, extras)
    if weights and not roles.weights:
        if all(_has_numbers(shape.header, weights) for shape in shapes):
            left_out = {**roles.left_out}
            if (at := header.find(weights)) is not None:
                left_out[header.names[at]] = "weights"
            roles = replace(roles, weights=weights, default_weight=True, left_out=left_out)
        else:
            lack = f"The model was weighted by {weights!r}, which is absent or not numeric here"
            notes = [*notes, f"{lack}, so drift and alarm rates count each row once."]
    schema = pa.schema([(name, _common_type(name, shapes, roles)) for name in roles.carried])
    binder = Binder(shapes, header, roles, schema, conditions, markers)
    bound = {shape: binder.bind(shape) for shape in shapes}

    inputs, n_parts = [], 0
    seeds: set[int] = set()
    for (file, table), shape in zip(tables, shape_of, strict=True):
        binding, tests = bound[shape]
        label = str(file or LABEL)
        if (open_tests := _unsettled(tests, table, label)) is None:
            continue
        reader = Reader(label, binding, open_tests, dict(file.keys if file else ()))
        # Not the folder, so that moving the data does not change which rows are sampled.
        seed = zlib.crc32(repr((posixpath.basename(label), reader.keys, table.n_rows)).encode())
        while seed in seeds:
            seed += 1
        seeds.add(seed)
        pieces = enumerate(table.pieces)
        parts = tuple(Part(piece, reader, (seed, at), n_parts + at) for at, piece in pieces)
        n_parts += len(parts)
        inputs.append(Input(file, table, parts))
    if not inputs:
        raise InputError(f"No rows of {name} pass input.filters and input.window.")
    notes = [*notes, *dict.fromkeys(note for _, table in tables for note in table.notes)]
    if renamed := first.header.renamed:
        notes.append(f"Repeated column names are read as {listing(renamed)}.")
    tags = Header.of_names(roles.carried)

    def tag(written: str | None, inherited: str | None) -> str | None:
        at = tags.find(written or inherited or "")
        return None if at is None else roles.carried[at]

    spec = FeatureSpec(
        roles.features,
        roles.widths,
        markers,
        Transforms(rows=request.transform.rows),
        roles.weights,
        roles.group_by,
        settings.csv.model_dump(exclude_defaults=True),
        settings.transpose,
        roles.keep,
        roles.time,
        tag(request.report.label, model.label if model else None),
        tag(request.report.color, model.color if model else None),
    )
    # Files are looked at again, since a model may know better how their numbers are written.
    source = data if _is_paths(data) else found
    again = partial(plan, source, request)
    versions = found.table_versions
    return Dataset(
        name, inputs, spec, roles, schema, notes, settings, request.compute, versions, model, again
    )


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
    """Every table's columns, the first's first. Each is numeric, or an index, if it is in any."""
    first = shapes[0]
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
            if columns[at].kind is Kind.EMPTY or columns[at].kind != other.kind == Kind.NUMBER:
                columns[at] = columns[at]._replace(kind=other.kind, width=other.width)
    for name, width in model.widths.items() if model else ():
        if (at := first.header.find(name)) is not None and columns[at].kind is Kind.EMPTY:
            columns[at] = columns[at]._replace(kind=Kind.NUMBER, width=width)
    return Header([*columns, *extras.values()])


def _common_type(name: str, shapes: Sequence[Shape], roles: Roles) -> pa.DataType:
    found = [(shape.header, shape.header.find(name)) for shape in shapes]
    types = {header.columns[at].type: None for header, at in found if at is not None}
    if len(types) == 1:
        return next(iter(types))
    plain = [kind.value_type if pa.types.is_dictionary(kind) else kind for kind in types]
    if roles.left_out.get(name) == IDENTIFIER and any(map(pa.types.is_integer, plain)):
        # pandas writes integers as floats in the files where one is missing.
        plain = [pa.int64() if pa.types.is_floating(kind) else kind for kind in plain]
    try:
        schemas = [pa.schema([(name, kind)]) for kind in plain]
        return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    except pa.ArrowException:
        # Text loses nothing, whatever the other types are.
        return pa.string()


def _unsettled(
    tests: tuple[RowFilter, ...], table: Table, label: str
) -> tuple[RowFilter, ...] | None:
    """The tests that the table's known ranges leave open, or None if they rule out every row."""
    remaining = []
    for test in tests:
        bounds = table.bounds(test.position) if table.bounds else None
        verdict = None if bounds is None else test.condition.settled_by(bounds, label)
        if verdict is False:
            return None
        if verdict is None:
            remaining.append(test)
    return tuple(remaining)
