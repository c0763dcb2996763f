"""Small files that are written alike, which cost more to inspect one by one than to read.

A file takes the layout of an earlier one only if it has the same header and every cell bears that
layout out. Any doubt sends it to the full inspection, so the order of files changes nothing.
"""

from dataclasses import dataclass, replace
from math import nan

import numpy as np

from pca_tasks.config.sections import CsvConfig
from pca_tasks.core.arrays import Floats
from pca_tasks.sources.file import File
from pca_tasks.sources.formats.text import totals
from pca_tasks.sources.formats.text.decoder import Decoder
from pca_tasks.sources.formats.text.detection.header import YEAR
from pca_tasks.sources.formats.text.detection.profile import Census
from pca_tasks.sources.formats.text.detection.sample import SAMPLE_BYTES, Excerpt
from pca_tasks.sources.formats.text.inspection import inspect
from pca_tasks.sources.formats.text.pieces import Range
from pca_tasks.sources.formats.text.source import Chunk, TextFile
from pca_tasks.sources.table import Kind, Table


class TextInspector:
    """Inspects files, and remembers the last small one that had nothing unusual."""

    def __init__(self, csv: CsvConfig, markers: tuple[str, ...]) -> None:
        self._csv, self._markers = csv, markers
        self._known: _Precedent | None = None

    def __call__(self, file: File) -> Table:
        source = TextFile(file, self._csv.encoding)
        if file.size > SAMPLE_BYTES or file.is_remote or not source.splittable:
            return inspect(file, self._csv, self._markers)
        data = b"".join(source.blocks(SAMPLE_BYTES))
        if self._known and (table := self._known.lend(source, data)):
            return table
        table = inspect(file, self._csv, self._markers)
        self._known = _Precedent.of(table, data) or self._known
        return table


@dataclass(frozen=True)
class _Precedent:
    table: Table
    decoder: Decoder
    header: bytes  # all that is above the first row

    @classmethod
    def of(cls, table: Table, data: bytes) -> "_Precedent | None":
        if table.notes or len(table.pieces) != 1 or not isinstance(table.pieces[0], Range):
            return None
        decoder, parser = table.pieces[0].decoder, table.pieces[0].decoder.parser
        # Between semicolons, each file must prove for itself what 1.234 means.
        is_plain = decoder.decimal == "." and parser.dialect.delimiter != ";"
        if (
            is_plain
            and decoder.numeric
            and not decoder.dressed
            and not any(column.has_words or column.is_code for column in table.columns)
            and parser.width == len(parser.names)
        ):
            return cls(table, decoder, data[: parser.start])
        return None

    def lend(self, source: TextFile, data: bytes) -> Table | None:
        parser, start = self.decoder.parser, len(self.header)
        if not data.startswith(self.header) or data.find(b' "', start) >= 0:
            return None
        sample = Excerpt.of(Chunk(data[start:], start), parser.dialect)
        if not len(sample) or (sample.widths != parser.width).any():
            return None
        rows = [sample.fields(row) for row in range(len(sample))]
        values = self._numbers(rows)
        if values is None or self._may_be_years(rows[0]) or totals.may_have(sample, values):
            return None
        decoder = replace(self.decoder, parser=replace(parser, source=source))
        return replace(
            self.table,
            pieces=(Range(decoder, start, len(data)),),
            n_rows=len(rows),
            decoder_memory=4 * len(data),
            head=decoder.parser.first_values,
        )

    def _numbers(self, rows: list[list[str]]) -> Floats | None:
        """The numeric columns, if they hold plain numbers and the others are of the known kinds."""
        missing, values = self.decoder.missing, list[float]()
        for column, cells in zip(self.table.columns, zip(*rows, strict=True), strict=False):
            if column.kind is not Kind.NUMBER:
                profile = Census().add(cells, missing)
                if profile.kind is not column.kind or Kind.NUMBER in profile.kinds:
                    return None
                continue
            try:
                values += [nan if cell in missing else float(cell) for cell in cells]
            except ValueError:
                return None
        return np.array(values).reshape(-1, len(rows)).T

    def _may_be_years(self, row: list[str]) -> bool:
        cells = (row[column] for column in self.decoder.numeric)
        return all(cell in self.decoder.missing or YEAR.fullmatch(cell) for cell in cells)
