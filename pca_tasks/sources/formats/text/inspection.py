"""From a file to a table: find the body, explain the lines around it, and cut it into pieces."""

import re
from dataclasses import dataclass, replace

import pyarrow as pa

from pca_tasks.config.sections import CsvConfig
from pca_tasks.errors import counted, listing
from pca_tasks.sources.file import File
from pca_tasks.sources.formats.text.decoder import Decoder
from pca_tasks.sources.formats.text.detection import totals
from pca_tasks.sources.formats.text.detection.above import Heading, HeadingSearch
from pca_tasks.sources.formats.text.detection.body import Body, typical_rows
from pca_tasks.sources.formats.text.detection.census import Census, take_census
from pca_tasks.sources.formats.text.detection.extent import Ends, find_extent
from pca_tasks.sources.formats.text.detection.forms import form
from pca_tasks.sources.formats.text.detection.marks import Habits
from pca_tasks.sources.formats.text.detection.opening import read_opening
from pca_tasks.sources.formats.text.detection.subtotals import find_subtotals
from pca_tasks.sources.formats.text.detection.survey import find_values
from pca_tasks.sources.formats.text.detection.top import TopRows
from pca_tasks.sources.formats.text.dialect import Span
from pca_tasks.sources.formats.text.notation import MISSING, other_mark
from pca_tasks.sources.formats.text.parser import Parser
from pca_tasks.sources.formats.text.pieces import cut_into_pieces, decoder_memory
from pca_tasks.sources.formats.text.source import TextFile
from pca_tasks.sources.table import Column, Kind, Table

_USUAL_COMPRESSION = 3
_FLAGGED_TABLE = re.compile(r"\\time", re.IGNORECASE)  # Eurostat's name for its first column


@dataclass(frozen=True, eq=False, kw_only=True)
class TextTable(Table):
    decoder: Decoder
    has_footer: bool  # notes or totals were set aside below it


def inspect(file: File, csv: CsvConfig, markers: tuple[str, ...], search: bool = True) -> Table:
    """Work out how a text table is written. `markers` are missing values beyond the usual.

    `search` looks for subtotals in the whole file, and not only at its ends.
    """
    source = TextFile(file, csv.encoding)
    missing = frozenset((*MISSING, *map(str.strip, markers)))
    opening = read_opening(source, csv)
    if not len(opening.rows):
        return Table((), (), 0, "text: empty")
    typical = typical_rows(opening)
    body = Body.of(opening.rows, typical, opening.width, missing)
    heading = HeadingSearch(TopRows(source, opening, body, typical), csv).heading()
    parser, ends, notes = find_extent(source, opening, body, heading, csv)

    sample = ends.sample(parser.width)
    found = take_census((rows.fields(row) for rows, row in sample), parser.width, missing)
    del found[len(parser.names) :]
    has_blank_labels = any(found[at].count < len(sample) for at in body.labels if at < len(found))
    if not ends.is_whole or len(sample) < len(ends.head):
        find_values(parser, found, missing)
    decoder = _decoder(parser, found, len(sample), csv, missing)
    notes += _number_notes(decoder, found)
    if len(ends.head) and csv.totals_row is not False:
        subtotals = find_subtotals(decoder, ends, has_blank_labels, search)
        decoder, ends = _without_totals(decoder, ends, subtotals, notes)

    parser, head = decoder.parser, ends.head
    size = parser.stop or file.size * (_USUAL_COMPRESSION if source.compression else 1)
    n_rows = len(head)
    if not ends.is_whole:
        n_rows = max(n_rows, n_rows * (size - parser.start) // max(len(head.chunk.data), 1))
    return TextTable(
        _columns(decoder, found, heading),
        cut_into_pieces(decoder, size, ends.tail is None) if n_rows or not ends.is_whole else (),
        n_rows,
        describe(decoder),
        tuple(notes),
        slow=True,
        decoder_memory=decoder_memory(decoder),
        head=parser.first_values,
        decimal=_settled_mark(decoder),
        decoder=decoder,
        has_footer=parser.stop != opening.stop,
    )


def _decoder(
    parser: Parser, found: list[Census], n_rows: int, csv: CsvConfig, missing: frozenset[str]
) -> Decoder:
    distinct = dict.fromkeys(found)
    has_flags = bool(_FLAGGED_TABLE.search(parser.names[0]))
    habits = Habits.of(distinct, parser.dialect.delimiter, csv, has_flags)
    notations = {census: habits.notation(census) for census in distinct}
    # The native parse would take a marker such as "-99,9" for a number.
    lookalike = any(form(marker).kind is Kind.NUMBER for marker in missing.difference(MISSING))
    dressed = {c for c in distinct if lookalike or not habits.is_plain(c, notations[c])}
    return Decoder(
        parser,
        habits,
        missing,
        tuple(map(notations.__getitem__, found)),
        tuple(at for at, census in enumerate(found) if census.kind is Kind.NUMBER),
        frozenset(at for at, census in enumerate(found) if census in dressed),
        any(census.kind is Kind.NUMBER and census.count < n_rows for census in distinct),
    )


def _number_notes(decoder: Decoder, found: list[Census]) -> list[str]:
    signed, flagged, inferred = [], [], []
    csv, decimal = decoder.habits.csv, decoder.habits.decimal
    for column in sorted(decoder.dressed.intersection(decoder.numeric)):
        notation, census, name = (
            decoder.notations[column],
            found[column],
            decoder.parser.names[column],
        )
        if notation.sign:
            signed.append(name)
        if notation.flags and any(number.flagged for number in census.numbers):
            flagged.append(name)
        guessed = notation.settled and not census.decimal and not csv.decimal
        if guessed and not csv.thousands and census.doubtful - {notation.decimal}:
            inferred.append(name)
    notes = []
    if signed:
        notes.append(
            f"Read {listing(signed)} without the currency or percent sign or unit (5% is 5)."
        )
    if flagged:
        notes.append(f"Read {listing(flagged)} without the status flags (5.1 p is 5.1).")
    if inferred:
        notes.append(
            f"Took {other_mark(decimal)!r} in {listing(inferred)} for a thousands "
            f"separator, because other columns have the decimal mark {decimal!r}."
        )
    return notes


def _without_totals(
    decoder: Decoder, ends: Ends, subtotals: tuple[Span, ...], notes: list[str]
) -> tuple[Decoder, Ends]:
    if subtotals:
        notes.append(f"Set aside {counted(len(subtotals), 'row')} of subtotals or totals.")
        decoder = replace(decoder, parser=replace(decoder.parser, subtotals=subtotals))
        ends = ends.within(decoder.parser)
    totals.check_first_row(decoder, ends.head)
    if not ends.tail or (row := totals.find_totals(decoder, ends.head, ends.tail)) is None:
        return decoder, ends
    which = "last row, which holds" if row == len(ends.tail) - 1 else "last rows, starting with"
    notes.append(
        f"Set aside the {which} totals. If that is data, set input.csv.totals_row to false."
    )
    decoder = replace(decoder, parser=replace(decoder.parser, stop=ends.tail.offset(row)))
    return decoder, ends.within(decoder.parser)


def _columns(decoder: Decoder, found: list[Census], heading: Heading) -> tuple[Column, ...]:
    numeric = [census for census in dict.fromkeys(found) if census.kind is Kind.NUMBER]
    # Where all numbers are padded with zeros, they are measurements of fixed width.
    has_codes = len(decoder.numeric) == 1 or not all(census.is_padded for census in numeric)
    facts = {c: (c.has_words, has_codes and c.is_padded, c.sign) for c in numeric}
    text, usual = pa.string(), (False, False, "")
    return tuple(
        Column(name, census.kind, text, None, at < heading.n_index, *facts.get(census, usual))
        for at, (name, census) in enumerate(zip(decoder.parser.names, found, strict=True))
    )


def _settled_mark(decoder: Decoder) -> str:
    notations = set(map(decoder.notations.__getitem__, decoder.numeric))
    marks = {notation.decimal for notation in notations if notation.settled}
    return marks.pop() if len(marks) == 1 else ""


def describe(decoder: Decoder) -> str:
    parts = [
        str(decoder.parser.dialect),
        "decimal comma" if decoder.habits.decimal == "," else "decimal point",
        "header" if decoder.parser.strays.has_header else "no header",
        decoder.parser.source.compression,
    ]
    return "text: " + ", ".join(filter(None, parts))
