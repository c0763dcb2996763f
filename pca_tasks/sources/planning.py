"""From inspected tables to a dataset: one set of roles, and each table's columns bound to them."""

import posixpath
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from typing import Any

import pyarrow as pa

from pca_tasks.config import ComputeConfig, ReadConfig, ReportConfig, TransformConfig
from pca_tasks.config.sections import ColumnTransformName
from pca_tasks.errors import InputError, listing, quote, suggestion
from pca_tasks.features.markers import Markers
from pca_tasks.features.patterns import fits, specificity
from pca_tasks.features.spec import FeatureSpec
from pca_tasks.features.transforms import Transforms
from pca_tasks.sources.binding import Binder
from pca_tasks.sources.dataset import Dataset, Input, Part
from pca_tasks.sources.discovery import Discovery, discover
from pca_tasks.sources.file import File
from pca_tasks.sources.filters import conditions as conditions_of
from pca_tasks.sources.formats.frames import LABEL, is_frame
from pca_tasks.sources.formats.transposed import refuse_samples_in_columns, transposed
from pca_tasks.sources.identifiers import IDENTIFIER
from pca_tasks.sources.notation import agreed_decimal, agreed_units, csv_choices, read_as_fitted
from pca_tasks.sources.reader import Reader, RowFilter
from pca_tasks.sources.roles import Roles, assign_roles
from pca_tasks.sources.shapes import Shapes
from pca_tasks.sources.table import Table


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
    settings = request.settings
    is_told = "transpose" in settings.model_fields_set
    as_fitted = {
        "features": None,
        "exclude": (),
        "supplementary": (),
        "transpose": settings.transpose if is_told else model.transpose,
    }
    errors = []
    for csv in csv_choices(settings.csv, model)[: None if _is_paths(data) else 1]:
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
    found = data
    if not isinstance(found, Discovery):
        threads = request.compute.threads or pa.cpu_count()
        found = discover(data, reading, conditions, request.as_of, threads)
    tables = [(file, table) for file, table in found.tables if table.pieces]
    if not tables:
        raise NoRowsError(f"{found.name} has no rows. Check the input and any filters.")
    if model:
        tables = read_as_fitted(tables, reading, model)
    if settings.transpose:
        tables = [(file, transposed(table, file, markers.words)) for file, table in tables]

    elif not (model or settings.features or "transpose" in settings.model_fields_set):
        refuse_samples_in_columns(tables[0][1], found.name)
    shapes = Shapes(tables, model)
    roles = assign_roles(shapes, settings, request.report, request.carry, model)
    schema = pa.schema(
        (name, shapes.common_type(name, roles.left_out.get(name) == IDENTIFIER))
        for name in roles.carried
    )
    binder = Binder(shapes.distinct, shapes.common, roles, schema, conditions, markers)
    if not (inputs := _inputs(tables, shapes, binder)):
        raise InputError(f"No rows of {found.name} pass input.filters and input.window.")
    spec = FeatureSpec(
        roles.features,
        roles.widths,
        markers,
        model.transforms if model else _transforms(request.transform, roles, found.name),
        roles.weights,
        roles.group_by,
        settings.csv.model_dump(exclude_defaults=True),
        settings.transpose,
        # A frame's numbers cannot be written with a sign, so they are taken to be in the model's.
        agreed_units(shapes, roles, model if tables[0][0] else None),
        agreed_decimal(tables),
        roles.keep,
        roles.time,
        roles.label,
        roles.color,
    )

    notes = [*found.notes, *roles.notes]
    notes += dict.fromkeys(note for _, table in tables for note in table.notes)
    if renamed := shapes.first.header.renamed:
        notes.append(f"Repeated column names are read as {listing(renamed)}.")
    # Files are looked at again, since a model may know better how their numbers are written.
    again = partial(plan, data if _is_paths(data) else found, request)
    compute, versions = request.compute, found.table_versions
    return Dataset(
        found.name, inputs, spec, roles, schema, notes, settings, compute, versions, model, again
    )


def _transforms(settings: TransformConfig, roles: Roles, where: str) -> Transforms:
    """Each feature gets the transform of the most specific key that fits it."""
    found: dict[str, tuple[int, str, ColumnTransformName]] = {}
    own_names = set(roles.features) if settings.columns else set()
    for key, transform in settings.columns.items():
        names = [key] if key in own_names else [n for n in roles.features if fits(key, n)]
        if not names:
            reason = next((why for name, why in roles.left_out.items() if fits(key, name)), None)
            raise InputError(
                f"{where} has no feature {quote(key)}, which transform.columns asks for."
                + (f" It is left out: {reason}." if reason else suggestion(key, roles.features))
            )
        for name in names:
            claim = (specificity(key, name), key, transform)
            found[name] = max(found.get(name, claim), claim)
    columns = {name: found[name][-1] for name in roles.features if name in found}
    return Transforms(columns, settings.rows)


def _inputs(
    tables: Sequence[tuple[File | None, Table]], shapes: Shapes, binder: Binder
) -> list[Input]:
    bound = {shape: binder.bind(shape) for shape in shapes.distinct}
    inputs, n_parts = [], 0
    seeds: set[int] = set()
    for (file, table), shape in zip(tables, shapes.of_tables, strict=True):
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
        parts = tuple(
            Part(piece, reader, (seed, at), n_parts + at, table.join, table.n_rows)
            for at, piece in enumerate(table.pieces)
        )
        n_parts += len(parts)
        inputs.append(Input(file, table, parts))
    return inputs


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
