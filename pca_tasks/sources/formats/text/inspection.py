"""From a file to a table: its layout, its columns and its pieces."""

from dataclasses import replace
from itertools import pairwise

import pyarrow as pa

from pca_tasks.config.sections import CsvConfig
from pca_tasks.errors import listing
from pca_tasks.sources.file import File
from pca_tasks.sources.formats.text import totals
from pca_tasks.sources.formats.text.decoder import Decoder
from pca_tasks.sources.formats.text.detection.header import Heading, HeadingSearch
from pca_tasks.sources.formats.text.detection.profile import (
    Census,
    code_columns,
    decide,
    form,
    is_plain,
    profiles_of,
    proven_marks,
    usual_mark,
)
from pca_tasks.sources.formats.text.detection.sample import Excerpt, read_sample, too_wide
from pca_tasks.sources.formats.text.notation import MISSING, other_mark
from pca_tasks.sources.formats.text.parser import Parser
from pca_tasks.sources.formats.text.pieces import Range, Stream
from pca_tasks.sources.formats.text.source import TextFile
from pca_tasks.sources.formats.text.survey import find_values
from pca_tasks.sources.table import MAX_COLUMNS, Column, Kind, Piece, Table

_PROFILED_CELLS = 2**19  # in 16 to 64 rows
_USUAL_COMPRESSION = 3


def inspect(file: File, csv: CsvConfig, markers: tuple[str, ...]) -> Table:
    """Work out how a text table is written. `markers` are missing values beyond the usual."""
    source = TextFile(file, csv.encoding)
    missing = frozenset((*MISSING, *map(str.strip, markers)))
    head, width, whole = read_sample(source, csv)
    if not len(head):
        return Table((), (), 0, "text: empty")
    if width > MAX_COLUMNS:
        raise too_wide(source)
    header = HeadingSearch(source, head, width, csv, missing).header()
    profiled = min(max(_PROFILED_CELLS // width, 16), 64)
    rows = [head.fields(row) for row in head.spread(profiled, header.first_row)]
    names = _names(header, rows, width)
    start = head.offset(header.first_row)
    parser = Parser(source, head.dialect, names, max(width, len(names)), start)
    parser.prepare(head.part(0, header.first_row))  # an open quote here would swallow rows
    tail = head if whole else _tail(parser, head, csv)
    if tail is not None and not whole:
        rows += [tail.fields(row) for row in tail.spread(profiled // 4)]

    profiles = profiles_of(rows, parser.width, missing)[: len(names)]
    if not whole or len(rows) < len(head) - header.first_row:
        find_values(parser, profiles, missing)
    decoder = _decoder(parser, profiles, len(rows), csv, missing)
    notes = header.notes + _number_notes(decoder, profiles)
    n_rows = len(head) - header.first_row
    if n_rows and csv.totals_row is not False:
        totals.check_first_row(decoder, head, header.first_row)
        if tail and (row := totals.find_totals(decoder, head, header.first_row, tail)) is not None:
            decoder = replace(decoder, parser=replace(parser, stop=tail.offset(row)))
            n_rows -= len(tail) - row
            which = "last row, which holds" if row == len(tail) - 1 else "last rows, starting with"
            notes.append(
                f"Set aside the {which} totals. If that is data, set input.csv.totals_row to false."
            )

    size = file.size * (_USUAL_COMPRESSION if source.compression else 1)
    if not whole:
        n_rows = max(n_rows, n_rows * (size - start) // max(head.offset(len(head)) - start, 1))
    codes = code_columns(profiles)
    columns = tuple(
        Column(
            name,
            profile.kind,
            pa.string(),
            is_index=header.row_names and not position,
            has_words=profile.kind is Kind.NUMBER and len(profile.kinds) > 1,
            is_code=position in codes,
            unit=decoder.notations[position].sign if profile.kind is Kind.NUMBER else "",
        )
        for position, (name, profile) in enumerate(zip(names, profiles, strict=True))
    )
    check_totals = tail is None and csv.totals_row is None
    return Table(
        columns,
        _pieces(decoder, size, check_totals) if n_rows or not whole else (),
        n_rows,
        _describe(decoder, header),
        tuple(notes),
        slow=True,
        decoder_memory=min(size, parser.piece_bytes) * (11 if source.splittable else 30),
        head=decoder.parser.first_values,
    )


def _names(header: Heading, rows: list[list[str]], width: int) -> tuple[str, ...]:
    """One for each column, leaving out the empty ones that trailing separators make."""
    names = header.names or []
    count = max(width, len(names))
    while count > 1 and not any(names[count - 1 : count]):
        if any(row[count - 1] for row in rows if len(row) == width >= count):
            break
        count -= 1
    if header.names is None:
        # Without names, more than one empty column at the end may just be filled later.
        return tuple(f"column_{i + 1}" for i in range(max(count, width - 1)))
    return tuple(names[:count])


def _tail(parser: Parser, head: Excerpt, csv: CsvConfig) -> Excerpt | None:
    """The last rows, where they can be reached or are needed."""
    source, dialect = parser.source, parser.dialect
    if source.splittable:
        size, length = source.file.size, len(head.chunk.data) // 4 + 1
        while True:
            low = max(parser.start, size - length)
            tail = Excerpt.of(source.between(dialect, low, size, parser.start, size), dialect)
            if len(tail) or low == parser.start or length > parser.piece_bytes:
                return tail if len(tail) else None
            length *= 8
    last = None
    for chunk in parser.chunks() if csv.totals_row else ():
        last = rows if len(rows := Excerpt.of(chunk, dialect)) else last
    return last


def _decoder(
    parser: Parser, profiles: list[Census], n_rows: int, csv: CsvConfig, missing: frozenset[str]
) -> Decoder:
    proven = proven_marks(profiles)
    decimal = usual_mark(profiles, parser.dialect.delimiter, csv)
    notations = tuple(decide(profile, proven, decimal, csv) for profile in profiles)
    numeric = tuple(i for i, profile in enumerate(profiles) if profile.kind is Kind.NUMBER)
    # The native parse would take a marker such as "-99,9" for a number.
    lookalike = any(form(marker).kind is Kind.NUMBER for marker in missing.difference(MISSING))
    dressed = frozenset(
        column
        for column, (profile, notation) in enumerate(zip(profiles, notations, strict=True))
        if lookalike or notation.decimal != decimal or not is_plain(profile, notation)
    )
    has_gaps = any(profiles[column].count < n_rows for column in numeric)
    return Decoder(parser, csv, missing, notations, numeric, proven, decimal, dressed, has_gaps)


def _number_notes(decoder: Decoder, profiles: list[Census]) -> list[str]:
    signed, inferred = [], []
    for column in sorted(decoder.dressed.intersection(decoder.numeric)):
        notation, profile = decoder.notations[column], profiles[column]
        if notation.sign:
            signed.append(decoder.parser.names[column])
        guessed = notation.settled and not profile.decimal and not decoder.csv.decimal
        if guessed and not decoder.csv.thousands and profile.doubtful - {notation.decimal}:
            inferred.append(decoder.parser.names[column])
    notes = []
    if signed:
        notes.append(f"Read {listing(signed)} without the currency or percent sign (5% is 5).")
    if inferred:
        notes.append(
            f"Took {other_mark(decoder.decimal)!r} in {listing(inferred)} for a thousands "
            f"separator, because other columns have the decimal mark {decoder.decimal!r}."
        )
    return notes


def _pieces(decoder: Decoder, size: int, check_totals: bool) -> tuple[Piece, ...]:
    parser = decoder.parser
    if not parser.source.splittable:
        return (Stream(decoder, size, check_totals),)
    stop = size if parser.stop is None else parser.stop
    cuts = [*range(parser.start, stop, parser.piece_bytes), stop]
    return tuple(Range(decoder, low, high) for low, high in pairwise(cuts))


def _describe(decoder: Decoder, header: Heading) -> str:
    source = decoder.parser.source
    parts = [
        str(decoder.parser.dialect),
        "decimal comma" if decoder.decimal == "," else "decimal point",
        "no header" if header.names is None else "header",
        source.compression,
    ]
    return "text: " + ", ".join(filter(None, parts))
