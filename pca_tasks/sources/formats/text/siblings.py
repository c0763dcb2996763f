"""Many files of one export, which cost more to inspect one by one than to read.

A small file is read as an earlier one was if it has the same heading, and nothing but plain rows
below it. This module only ever proves that; any doubt sends the file to the full inspection.
"""

import re
from dataclasses import replace
from functools import cached_property
from itertools import groupby, islice

from pca_tasks.config.sections import CsvConfig
from pca_tasks.sources.file import File
from pca_tasks.sources.formats.text.decoder import Decoder
from pca_tasks.sources.formats.text.detection import axes, totals
from pca_tasks.sources.formats.text.detection.forms import forms
from pca_tasks.sources.formats.text.detection.words import is_row_count, mentions_totals
from pca_tasks.sources.formats.text.inspection import TextTable, describe, inspect
from pca_tasks.sources.formats.text.pieces import SiblingJoin, cut_into_pieces, decoder_memory
from pca_tasks.sources.formats.text.source import Chunk, TextFile
from pca_tasks.sources.table import Kind, Table

_SMALL_BYTES = 2**20
# Of local files, this much is searched for subtotals. A spreadsheet saves few and small files.
_SEARCHED_BYTES = 32 * 2**20
_END_ROWS = 4
_OF_NUMBERS = "0123456789+-eE"


class TextInspector:
    """Inspects files, and remembers the last small one that had nothing unusual."""

    def __init__(self, csv: CsvConfig, markers: tuple[str, ...]) -> None:
        self._csv, self._markers = csv, markers
        self._precedent: _Precedent | None = None
        self._n_searched = 0

    def __call__(self, file: File) -> Table:
        source = TextFile(file, self._csv.encoding)
        is_at_hand = not file.is_remote and not source.compression
        is_small = file.size <= (_SMALL_BYTES if is_at_hand else _SMALL_BYTES // 8)
        if is_small and self._precedent and (table := self._precedent.lend(source)):
            return table
        self._n_searched += file.size
        search = is_at_hand and (is_small or self._n_searched <= _SEARCHED_BYTES)
        table = inspect(file, self._csv, self._markers, search)
        if is_small and isinstance(table, TextTable) and _is_plain(table):
            self._precedent = _Precedent(table)
        return table


def _is_plain(table: TextTable) -> bool:
    """Whether it has a known header, plain numbers and nothing set aside below the top."""
    decoder = table.decoder
    parser, csv = decoder.parser, decoder.habits.csv
    return (
        (parser.strays.has_header or csv.header is False)
        and bool(table.pieces and decoder.numeric)
        and not table.has_footer
        and parser.is_native
        and parser.dialect.delimiter not in _OF_NUMBERS + decoder.habits.decimal
        and parser.start < _SMALL_BYTES // 4
        and parser.width == len(parser.names)
        and not (csv.totals_row or csv.skip_footer or csv.comment or decoder.dressed)
        and not any(column.has_words for column in table.columns)
    )


def _is_padded(cell: str) -> bool:
    return cell.isdigit() and cell[0] == "0" != cell


class _Precedent:
    def __init__(self, table: TextTable) -> None:
        decoder = replace(table.decoder, is_lent=True)
        self._table, self._decoder = table, decoder
        self._kinds = [column.kind for column in table.columns]
        self._others = [at for at, kind in enumerate(self._kinds) if kind is not Kind.NUMBER]
        self._empty = tuple(at for at in self._others if self._kinds[at] is Kind.EMPTY)
        self._labels = [at for at in self._others if at not in self._empty]
        self._judged = decoder.numeric[: totals.MOST_SUMS]
        self._uncoded = [at for at in self._judged if not table.columns[at].is_code]
        self._n_fields = self._judged[-1] + 1
        dialect, decimal = decoder.parser.dialect, decoder.habits.decimal
        # Where 1.234 or 1,234 could be a thousand, each file must show its decimal mark.
        self._needs_proof = decimal == "," or dialect.delimiter == ";"
        self._to_float = float if decimal == "." else lambda cell: float(cell.replace(",", "."))
        padding = " " if dialect.padded and not dialect.aligned else ""
        self._of_numbers = (_OF_NUMBERS + decimal + padding).encode()

    def lend(self, source: TextFile) -> Table | None:
        parser, start = self._decoder.parser, self._decoder.parser.start
        data, *more = list(islice(source.blocks(_SMALL_BYTES), 2)) or [b""]
        body = parser.dialect.tidy(data[start:]).rstrip(b"\r\n")
        if more or not body or not data.startswith(self._heading):
            return None
        # With the numbers deleted, a tenth of the file is left to check.
        outline = body.translate(None, self._of_numbers) + b"\n"
        if not self._plain_rows.fullmatch(outline) or (self._labels and mentions_totals(body)):
            return None
        strays = replace(parser.strays, source=source)
        if strays.has_repeats(body):
            return None
        decoder = replace(self._decoder, parser=replace(parser, strays=strays, stop=len(data)))
        *lines, rest = body.split(b"\n", _END_ROWS)
        lines += rest.rsplit(b"\n", _END_ROWS)[-_END_ROWS:]
        chunk = Chunk(data[start:], start)
        if not (
            self._has_known_labels(lines)
            and self._has_plain_ends(decoder, lines, chunk)
            and self._stay_empty(decoder, chunk)
        ):
            return None
        pieces = cut_into_pieces(decoder, len(data))
        return replace(
            self._table,
            pieces=pieces,
            join=SiblingJoin(self._decoder) if len(pieces) == 1 else None,
            format=describe(decoder),
            n_rows=outline.count(b"\n"),
            decoder_memory=decoder_memory(decoder),
            head=decoder.parser.first_values,
            decoder=decoder,
        )

    @cached_property
    def _heading(self) -> bytes:
        parser = self._decoder.parser
        return next(parser.source.blocks(_SMALL_BYTES))[: parser.start]

    @cached_property
    def _plain_rows(self) -> re.Pattern[bytes]:
        """Matches rows whose numbers have been deleted."""
        mark = re.escape(self._decoder.parser.dialect.delimiter).encode()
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

    def _has_known_labels(self, lines: list[bytes]) -> bool:
        """Whether these rows are labelled as the precedent's are, with none left blank."""
        dialect, missing = self._decoder.parser.dialect, self._decoder.missing
        for at in self._labels:
            cells = [dialect.fields(line, at + 1)[at] for line in lines]
            kinds = [found.kind for found in forms(cells, missing)]
            if set(kinds) - {Kind.EMPTY} != {self._kinds[at]} or cells[0].endswith(":"):
                return False
            if at == self._labels[0] and Kind.EMPTY in kinds:
                return False
        return True

    def _has_plain_ends(self, decoder: Decoder, lines: list[bytes], chunk: Chunk) -> bool:
        """Whether the first row holds no names, and the last no totals or note."""
        missing, dialect = decoder.missing, decoder.parser.dialect
        rows = [dialect.fields(line, self._n_fields) for line in (lines[0], *lines[-_END_ROWS:])]
        first, *last = (
            [cell for cell in map(row.__getitem__, self._judged) if cell not in missing]
            for row in rows
        )
        try:
            values = [list(map(self._to_float, cells)) for cells in (first, *last)]
        except ValueError:
            return False
        if not last[-1] or (len(last[-1]) == 1 and is_row_count(rows[-1])):
            return False
        if all(map(axes.YEAR.fullmatch, first)):
            return False
        if any(_is_padded(rows[0][at]) for at in self._uncoded):
            return False
        is_ordered = values[0] in (sorted(values[0]), sorted(values[0], reverse=True))
        if is_ordered and axes.is_axis(first, last[-2:]):
            return False
        if self._needs_proof or not self._table.decimal:
            # The file must show its decimal mark just if the precedent does.
            has_proof = any(found.decimal for found in forms(first + last[-1]))
            if has_proof != bool(self._table.decimal):
                return False
        is_complete = all(len(cells) == len(self._judged) for cells in last)
        if is_complete and not totals.may_be_sum(values[1:]):
            return True
        return not totals.is_sum(decoder, chunk)

    def _stay_empty(self, decoder: Decoder, chunk: Chunk) -> bool:
        if not self._empty:
            return True
        parser = decoder.parser
        table = parser.typed(parser.dialect.tidy(chunk.data), self._empty, (), ".", decoder.missing)
        return table is not None and all(c.null_count == len(c) for c in table.columns)
