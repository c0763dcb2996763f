"""A dataset: the plan for reading an input's rows as blocks, any number of times."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from pca_tasks.config import ComputeConfig, ReadConfig
from pca_tasks.errors import InputError
from pca_tasks.features.spec import FeatureSpec
from pca_tasks.sources.blocks import Block
from pca_tasks.sources.file import File, for_each
from pca_tasks.sources.reader import Reader
from pca_tasks.sources.roles import Roles
from pca_tasks.sources.spill import Spill, open_spill
from pca_tasks.sources.table import Join, Piece, Table
from pca_tasks.storage.locations import storage_errors


@dataclass(frozen=True, eq=False)
class Part:
    """One piece of the input, ready to be read by a task."""

    piece: Piece
    reader: Reader
    seed: tuple[int, int]  # unique, and the same whenever this piece of this file is read
    number: int  # among the dataset's parts
    join: Join | None = None  # as its table has it
    n_rows: int = 0  # if it has a `join`
    spill: Spill | None = None  # where a pass may keep its rows for the next
    threads: bool = False  # these two as in `Request`
    lean: bool = False

    def blocks(self, carry: bool = False) -> Iterator[Block]:
        """The piece's rows, with the carried columns if `carry` is set."""
        with storage_errors("read", self.reader.label):
            yield from self.reader.blocks(self.piece, carry, self.threads, self.lean)

    def locate(self, place: int) -> str:
        """Name a row for a message, by decoding the piece again."""
        block = next(block for block in self.blocks() if place in block.ids)
        return block.locate(int(block.ids.searchsorted(place)))


@dataclass(frozen=True, eq=False)
class Input:
    """One file or frame that has rows to read."""

    file: File | None
    table: Table
    parts: tuple[Part, ...]

    @property
    def size(self) -> int:
        return sum(part.piece.size for part in self.parts)

    def spilling_to(self, spill: Spill | None) -> Input:
        return replace(self, parts=tuple(replace(part, spill=spill) for part in self.parts))


class Dataset:
    """What `ingest` returns. It holds no rows of any file, and can be pickled.

    It is no dataclass, because Prefect would walk through every part of one at each task call.
    """

    def __init__(
        self,
        name: str,
        inputs: list[Input],
        spec: FeatureSpec,
        roles: Roles,
        schema: pa.Schema,
        notes: list[str],
        settings: ReadConfig,
        compute: ComputeConfig,
        table_versions: dict[str, int],
        model_spec: FeatureSpec | None,
        plan_for: Callable[[FeatureSpec], Dataset],
    ) -> None:
        _refuse_unwritable(name, schema)
        self.name = name  # for messages
        self.inputs = inputs
        self.spec = spec
        self.roles = roles
        self.schema = schema  # of the carried columns
        self.notes = notes
        self.settings = settings
        self.compute = compute
        self.table_versions = table_versions
        self._model_spec, self._plan_for = model_spec, plan_for

    def __repr__(self) -> str:
        return f"<Dataset of {self.name}: {len(self.features):,} features>"

    @property
    def features(self) -> tuple[str, ...]:
        return self.roles.features

    @property
    def parts(self) -> list[Part]:
        return [part for source in self.inputs for part in source.parts]

    @property
    def files(self) -> list[File]:
        return [source.file for source in self.inputs if source.file]

    @property
    def expected_rows(self) -> int:
        """Rows before filters: an estimate for text, and 0 where unknown."""
        return sum(source.table.n_rows for source in self.inputs)

    @property
    def kept(self) -> pa.Schema:
        return pa.schema(list(self.schema)[: len(self.roles.keep)])

    @property
    def key_columns(self) -> pa.Schema:
        return pa.schema(map(self.schema.field, self.roles.group_by))

    @property
    def is_filtered(self) -> bool:
        return bool(self.settings.filters or self.settings.window)

    def for_model(self, spec: FeatureSpec) -> Dataset:
        """The same input, read as a model with this spec needs it."""
        return self if spec == self._model_spec else self._plan_for(spec)

    def no_rows(self) -> InputError:
        return InputError(f"No rows of {self.name} pass input.filters and input.window.")

    @contextmanager
    def spilling(self, every_file: bool = False) -> Iterator[Dataset]:
        """The same plan, with slow files decoded once and then read back from local disk."""
        chosen = {s for s in self.inputs if s.file and (every_file or s.table.slow)}
        row_bytes = 8 * (2 + len(self.roles.numbers) + len(self.roles.carried))
        has_text = not all(map(pa.types.is_primitive, self.schema.types))
        needed = sum(row_bytes * s.table.n_rows + has_text * s.size for s in chosen)
        with open_spill(needed) as spill:
            dataset = copy.copy(self)
            dataset.inputs = [
                source.spilling_to(spill) if source in chosen else source for source in self.inputs
            ]
            yield dataset

    def describe(self) -> dict[str, Any]:
        """The manifest's facts about the input."""
        inputs = [
            {"path": str(source.file), "bytes": source.file.size, "format": source.table.format}
            for source in self.inputs
            if source.file
        ]
        return {
            "inputs": inputs,
            "kept": list(self.roles.keep),
            "left_out": dict(self.roles.left_out),
            "notes": list(self.notes),
        } | ({"table_versions": self.table_versions} if self.table_versions else {})

    def refuse_changes(self) -> None:
        """Fail if a file is no longer the one that was planned for."""
        files = self.files
        for file, now in zip(files, for_each(files, lambda f: File.at(f.location)), strict=True):
            if (now.size, now.identity) != (file.size, file.identity):
                raise file.changed()


def _refuse_unwritable(name: str, carried: pa.Schema) -> None:
    for column in carried:
        if pa.types.is_interval(column.type) or pa.types.is_union(column.type):
            raise InputError(
                f"{name}, column {column.name!r}: Parquet cannot hold its {column.type} values, "
                "so it cannot be kept. Convert it, or set input.keep without it."
            )
