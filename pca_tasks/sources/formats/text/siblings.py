"""Many files of one export, which cost more to inspect one by one than to read.

A small file is read as an earlier one was if it has the same heading, and nothing but plain rows
below it. This module only ever proves that; any doubt sends the file to the full inspection.
"""

import re
from dataclasses import replace
from itertools import groupby

from pca_tasks.config.sections import CsvConfig
from pca_tasks.sources.file import File
from pca_tasks.sources.formats.text.decoder import Decoder
from pca_tasks.sources.formats.text.detection import axes, totals
from pca_tasks.sources.formats.text.detection.forms import forms
from pca_tasks.sources.formats.text.detection.words import is_row_count, mentions_totals
from pca_tasks.sources.formats.text.inspection import TextTable, inspect
from pca_tasks.sources.formats.text.pieces import Range, decoder_memory
from pca_tasks.sources.formats.text.source import Chunk, TextFile
from pca_tasks.sources.table import Kind, Table

_SMALL_BYTES = 2**20
# Of local files, this much is searched for subtotals. A spreadsheet saves few and small files.
_SEARCHED_BYTES = 32 * 2**20
_END_ROWS = 4


class TextInspector:
    """Inspects files, and remembers the last small one that had nothing unusual."""

    def __init__(self, csv: CsvConfig, markers: tuple[str, ...]) -> None:
        self._csv, self._markers = csv, markers
        self._precedent: _Precedent | None = None
        self._n_bytes = 0

    def __call__(self, file: File) -> Table:
        source = TextFile(file, self._csv.encoding)
        is_at_hand = not file.is_remote and not source.compression
        data = b""
        if is_at_hand and source.splittable and file.size <= _SMALL_BYTES:
            data = b"".join(source.blocks(_SMALL_BYTES))
            if self._precedent and (table := self._precedent.lend(source, data)):
                return table
        self._n_bytes += file.size
        search = is_at_hand and (bool(data) or self._n_bytes <= _SEARCHED_BYTES)
        table = inspect(file, self._csv, self._markers, search)
        if data and isinstance(table, TextTable) and _is_plain(table):
            self._precedent = _Precedent(table, data[: table.decoder.parser.start])
        return table


def _is_plain(table: TextTable) -> bool:
    """Whether it has a known header, plain numbers and nothing set aside below the top."""
    decoder = table.decoder
    parser, csv = decoder.parser, decoder.habits.csv
    return (
        (table.has_header or csv.header is False)
        and bool(table.pieces and decoder.numeric)
        and parser.stop == parser.source.file.size
        and parser.is_native
        and parser.width == len(parser.names)
        and not (csv.totals_row or csv.skip_footer or csv.comment or decoder.dressed)
        and not any(column.has_words for column in table.columns)
    )


class _Precedent:
    def __init__(self, table: TextTable, heading: bytes) -> None:
        decoder = table.decoder
        self._table, self._decoder, self._heading = table, decoder, heading
        self._kinds = [column.kind for column in table.columns]
        self._others = [at for at, kind in enumerate(self._kinds) if kind is not Kind.NUMBER]
        self._empty = tuple(at for at in self._others if self._kinds[at] is Kind.EMPTY)
        self._labels = [at for at in self._others if at not in self._empty]
        dialect, decimal = decoder.parser.dialect, decoder.habits.decimal
        # Where 1.234 or 1,234 could be a thousand, each file must show its decimal mark.
        self._needs_proof = decimal == "," or dialect.delimiter == ";"
        characters = set("0123456789+-eE" + decimal + " " * dialect.padded) - {dialect.delimiter}
        self._of_numbers = "".join(characters).encode()
        self._plain_rows = self._pattern(dialect.delimiter)

    def lend(self, source: TextFile, data: bytes) -> Table | None:
        parser, start = self._decoder.parser, len(self._heading)
        body = parser.dialect.tidy(data[start:]).rstrip(b"\r\n")
        if not data.startswith(self._heading) or not body:
            return None
        # With the numbers deleted, a tenth of the file is left to check.
        outline = body.translate(None, self._of_numbers) + b"\n"
        if not self._plain_rows.fullmatch(outline) or (self._labels and mentions_totals(body)):
            return None
        strays = replace(parser.strays, source=source)
        if strays.has_repeats(body):
            return None
        decoder = replace(self._decoder, parser=replace(parser, strays=strays, stop=len(data)))
        lines = body.split(b"\n", 2 * _END_ROWS)
        lines = (
            lines[:_END_ROWS]
            + lines[_END_ROWS:-1]
            + lines[-1].rsplit(b"\n", _END_ROWS)[-_END_ROWS:]
        )
        if not self._has_plain_ends(decoder, lines, Chunk(data[start:], start)):
            return None
        return replace(
            self._table,
            pieces=(Range(decoder, start, len(data)),),
            n_rows=outline.count(b"\n"),
            decoder_memory=decoder_memory(decoder.parser, len(data), len(lines[0])),
            head=decoder.parser.first_values,
            decoder=decoder,
        )

    def _pattern(self, delimiter: str) -> re.Pattern[bytes]:
        """Matches rows whose numbers have been deleted."""
        mark = re.escape(delimiter).encode()
        gaps = {
            marker.encode().translate(None, self._of_numbers) for marker in self._decoder.missing
        }
        number = b'(?:""|%b)' % b"|".join(map(re.escape, sorted(gaps, reverse=True)))
        label = b'(?:(?:"[^"\r\n]*+")++|[^%b"\r\n]*+)' % mark
        row = []
        for is_number, run in groupby(kind is Kind.NUMBER for kind in self._kinds):
            more = len(list(run)) - 1
            cell = number if is_number else label
            row.append(b"(?:%b{%d}|%b(?:%b%b){%d})" % (mark, more, cell, mark, cell, more))
        return re.compile(b"(?>%b\r?\n)++" % mark.join(row))

    def _has_plain_ends(self, decoder: Decoder, lines: list[bytes], chunk: Chunk) -> bool:
        """Whether the first and last rows are data like the precedent's, and no names or totals."""
        missing, dialect = decoder.missing, decoder.parser.dialect
        rows = [dialect.fields(line) for line in (lines[0], *lines[-_END_ROWS:])]
        labels = [dialect.fields(line, self._others[-1] + 1) for line in lines if self._labels]
        cells = [row[at] for row in labels for at in self._labels]
        kinds = [self._kinds[at] for at in self._labels] * len(labels)
        if [found.kind for found in forms(cells, missing)] != kinds or is_row_count(rows[-1]):
            return False
        if any(rows[0][at].endswith(":") or rows[-1][at].endswith(":") for at in self._labels):
            return False
        try:
            values = [
                [
                    float("nan" if row[at] in missing else row[at].replace(",", "."))
                    for at in decoder.numeric
                ]
                for row in rows
            ]
        except ValueError:
            return False
        first, *below = ([row[at] for at in decoder.numeric] for row in rows)
        numbers = [cell for cell in first if cell not in missing]
        if all(map(axes.YEAR.fullmatch, numbers)) or axes.is_axis(numbers, below[-2:]):
            return False
        if missing.issuperset(below[-1]):
            return False
        if self._needs_proof and not any(f.decimal for f in forms(numbers + below[-1], missing)):
            return False
        return self._stay_empty(decoder, chunk) and not totals.is_sum(decoder, chunk, values[1:])

    def _stay_empty(self, decoder: Decoder, chunk: Chunk) -> bool:
        if not self._empty:
            return True
        parser = decoder.parser
        table = parser.typed(parser.dialect.tidy(chunk.data), self._empty, (), ".", decoder.missing)
        return table is not None and all(c.null_count == len(c) for c in table.columns)
