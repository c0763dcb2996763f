"""From inspected tables to a dataset: one set of roles, and each table's columns bound to them."""

import posixpath
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
import pyarrow as pa

from pca_tasks.config import ComputeConfig, ReadConfig
from pca_tasks.errors import InputError, listing, suggestion
from pca_tasks.sources.blocks import Binding, Reader, Test
from pca_tasks.sources.dataset import Dataset, Input, Part
from pca_tasks.sources.file import File
from pca_tasks.sources.filters import Condition
from pca_tasks.sources.frames import LABEL
from pca_tasks.sources.names import Header
from pca_tasks.sources.roles import Fitted, Roles, assign_roles
from pca_tasks.sources.table import MAX_COLUMNS, Column, Kind, Table
from pca_tasks.sources.typed import is_text

_NEVER_NUMBERS = (Kind.DATE, Kind.RAGGED, Kind.OTHER)


def split_markers(markers: Sequence[float | str]) -> tuple[tuple[float, ...], tuple[str, ...]]:
    """Missing markers that are numbers, and those that are words."""
    numbers, words = [], []
    for marker in markers:
        try:
            numbers.append(float(marker))
        except ValueError:
            words.append(str(marker))
    return tuple(numbers), tuple(words)


def passes_keys(file: File, conditions: Sequence[Condition]) -> bool:
    """Whether a file's partition keys pass the filters, so that it needs to be opened."""
    keys = {key.casefold(): value for key, value in file.keys}
    return all(
        condition.passes(pa.array([keys[name]], pa.string()), file)[0]
        for condition in conditions
        if (name := condition.column.casefold()) in keys
    )


@dataclass(frozen=True, eq=False)
class _Shape:
    """A header that one or more tables share: their own columns, then their partition keys."""

    header: Header
    n_own: int
    label: str  # the first such table


def plan(
    name: str,
    tables: Sequence[tuple[File | None, Table]],
    notes: Sequence[str],
    conditions: Sequence[Condition],
    carry: Sequence[str],
    settings: ReadConfig,
    compute: ComputeConfig,
    model: Fitted | None = None,
) -> Dataset:
    tables = [(file, table) for file, table in tables if table.pieces]
    if not tables:
        raise InputError(f"{name} has no rows. Check the input and any filters.")
    shape_of = _shapes(tables)
    shapes = list(dict.fromkeys(shape_of))
    first, header = shapes[0], _common_header(shapes)
    roles = assign_roles(header, settings, carry, model, first.label)
    for shape in shapes[1:]:
        for extra in shape.header.names:
            if header.find(extra) is None:
                roles.left_out.setdefault(extra, f"not in {posixpath.basename(first.label)}")
    schema = pa.schema([(name, _common_type(name, shapes)) for name in roles.carried])
    markers = split_markers(settings.missing_values)[0]
    bound = {shape: _bind(shape, first, roles, schema, conditions, markers) for shape in shapes}

    inputs = []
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
        parts = tuple(Part(piece, reader, (seed, at)) for at, piece in enumerate(table.pieces))
        inputs.append(Input(file, table, parts))
    if not inputs:
        raise InputError(f"No rows of {name} pass input.filters and input.window.")
    notes = [*notes, *dict.fromkeys(note for _, table in tables for note in table.notes)]
    if renamed := first.header.renamed:
        notes.append(f"Repeated column names are read as {listing(renamed)}.")
    return Dataset(name, inputs, roles, schema, notes, settings, compute)


def _shapes(tables: Sequence[tuple[File | None, Table]]) -> list[_Shape]:
    known: dict[object, _Shape] = {}
    by_identity: dict[object, _Shape] = {}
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
                shape = known[columns] = _Shape(Header(columns), len(table.columns), label)
            by_identity[id(table.columns), keys] = shape
        shapes.append(shape)
    return shapes


def _common_header(shapes: Sequence[_Shape]) -> Header:
    """The first table's columns, each numeric if any table has numbers in it."""
    first = shapes[0]
    if len(shapes) == 1:
        return first.header
    columns = list(first.header.columns)
    for shape in shapes[1:]:
        is_repeated = first.header.renamed or shape.header.renamed
        if is_repeated and shape.header.names != first.header.names:
            raise InputError(
                f"{first.label} and {shape.label} have different headers, and one repeats the "
                f"name {listing(set(is_repeated.values()))}, so their columns cannot be matched. "
                "Give the columns distinct names."
            )
        for name, other in zip(shape.header.names, shape.header.columns, strict=True):
            if (at := first.header.find(name)) is None or columns[at].kind is Kind.NUMBER:
                continue
            if columns[at].kind is Kind.EMPTY or other.kind is Kind.NUMBER:
                columns[at] = columns[at]._replace(kind=other.kind, width=other.width)
    return Header(columns)


def _common_type(name: str, shapes: Sequence[_Shape]) -> pa.DataType:
    found = [(shape.header, shape.header.find(name)) for shape in shapes]
    types = {header.columns[at].type: None for header, at in found if at is not None}
    if len(types) == 1:
        return next(iter(types))
    plain = [kind.value_type if pa.types.is_dictionary(kind) else kind for kind in types]
    try:
        schemas = [pa.schema([(name, kind)]) for kind in plain]
        return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    except pa.ArrowException:
        # Text loses nothing, whatever the other types are.
        return pa.string()


def _bind(
    shape: _Shape,
    first: _Shape,
    roles: Roles,
    schema: pa.Schema,
    conditions: Sequence[Condition],
    markers: tuple[float, ...],
) -> tuple[Binding, tuple[Test, ...]]:
    header, columns = shape.header, shape.header.columns
    slots = [_slot(name, shape, first) for name in roles.numbers]
    # With features `T` and `t`, a table that has only one of them must not supply both.
    owners: dict[tuple[int, int], str] = {}
    for name, slot in zip(roles.numbers, slots, strict=True):
        other = owners.setdefault(slot, name)
        if other != name and other.casefold() == name.casefold():
            raise _lacks(shape, first, other if name in header.names else name)
    filtered = [(c, _position(c.column, shape, first)) for c in conditions]
    filtered = [(c, at) for c, at in filtered if at < shape.n_own]
    # Only a text table's own reader knows its decimal mark and its missing markers.
    as_numbers = {
        (c, at)
        for c, at in filtered
        if c.fits_floats and columns[at].kind is Kind.NUMBER and is_text(columns[at].type)
    }
    read = list(dict.fromkeys([at for at, _ in slots] + sorted(at for _, at in as_numbers)))
    read.sort(key=lambda at: at >= shape.n_own)
    widths = [columns[at].width or 1 for at in read]
    start = dict(zip(read, accumulate(widths, initial=0), strict=False))
    order = np.array([start[at] + element for at, element in slots])
    carried = [
        header.find(name) if name in roles.optional else _position(name, shape, first)
        for name in roles.carried
    ]
    if read[0] >= shape.n_own:
        raise InputError(f"{shape.label} has no feature besides its partition keys.")
    binding = Binding(
        roles,
        schema,
        tuple(at for at in read if at < shape.n_own),
        tuple(columns[at].name for at in read if at >= shape.n_own),
        None if np.array_equal(order, np.arange(sum(widths))) else order,
        tuple(at if at is None or at < shape.n_own else columns[at].name for at in carried),
        markers,
    )
    tests = (Test(c, at, start[at] if (c, at) in as_numbers else None) for c, at in filtered)
    return binding, tuple(tests)


def _slot(name: str, shape: _Shape, first: _Shape) -> tuple[int, int]:
    if (slot := shape.header.find_number(name)) is None:
        raise _lacks(shape, first, name)
    at, element = slot
    column = shape.header.columns[at]
    if column.kind in _NEVER_NUMBERS:
        raise InputError(
            f"{shape.label}, column {column.name!r}: expected numbers, found {column.kind}. "
            "List the column under input.exclude."
        )
    if column.kind is Kind.EMPTY:
        return at, 0
    expected = first.header.find(column.name)
    width = column.width if expected is None else first.header.columns[expected].width
    if element >= (column.width or 1) or (width and width != column.width):
        raise InputError(
            f"{shape.label}, column {column.name!r}: expected lists of {width or element + 1} "
            f"numbers as in {first.label}, found {column.width or 1}."
        )
    return slot


def _position(name: str, shape: _Shape, first: _Shape) -> int:
    if (at := shape.header.find(name)) is None:
        raise _lacks(shape, first, name)
    return at


def _lacks(shape: _Shape, first: _Shape, name: str) -> InputError:
    if shape is first:
        return InputError(
            f"{shape.label} has no column {name!r}.{suggestion(name, shape.header.names)}"
        )
    return InputError(
        f"{shape.label} has no column {name!r}, which {first.label} has. Add it, or leave it "
        "out with input.exclude."
    )


def _unsettled(tests: tuple[Test, ...], table: Table, label: str) -> tuple[Test, ...] | None:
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
