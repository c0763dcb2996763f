"""Where the body starts and stops, and the rows at both of its ends."""

from dataclasses import dataclass, replace
from itertools import chain

from pca_tasks.config.sections import CsvConfig
from pca_tasks.errors import counted
from pca_tasks.sources.formats.text.detection import axes, below
from pca_tasks.sources.formats.text.detection.above import Heading
from pca_tasks.sources.formats.text.detection.body import Body
from pca_tasks.sources.formats.text.detection.excerpt import Excerpt
from pca_tasks.sources.formats.text.detection.opening import Opening
from pca_tasks.sources.formats.text.detection.words import is_no_value, is_rule
from pca_tasks.sources.formats.text.parser import Parser
from pca_tasks.sources.formats.text.source import Chunk, TextFile
from pca_tasks.sources.formats.text.strays import Strays

_SAMPLED_CELLS = 2**19  # in 4 to 64 rows
_MOST_REPEATED = 12  # lines of the heading


@dataclass(frozen=True)
class Ends:
    """The first and last rows of the body. They are one object if that is all of it."""

    head: Excerpt
    tail: Excerpt | None  # a stream has none within reach

    @property
    def is_whole(self) -> bool:
        return self.tail is self.head

    def sample(self, width: int) -> list[tuple[Excerpt, int]]:
        n_rows = _n_sampled(width)
        rows = [(self.head, row) for row in self.head.spread(n_rows)]
        if self.tail and not self.is_whole:
            rows += [(self.tail, row) for row in self.tail.spread(n_rows // 4)]
        return rows

    def within(self, parser: Parser) -> Ends:
        """Without the rows that the parser has since been told to leave out."""

        def cut(rows: Excerpt) -> Excerpt:
            data, offset = rows.chunk
            length = None if parser.stop is None else max(parser.stop - offset, 0)
            return _excerpt(parser, Chunk(data[:length], offset))

        head = cut(self.head)
        is_whole = self.is_whole or head.offset(len(head)) == parser.stop
        return Ends(head, head if is_whole else (self.tail and cut(self.tail)) or None)


def find_extent(
    source: TextFile, opening: Opening, body: Body, heading: Heading, csv: CsvConfig
) -> tuple[Parser, Ends, list[str]]:
    """A parser for the body alone, its ends, and notes on what lies outside it."""
    rows, notes = opening.rows, list(heading.notes)
    parser = _parser(source, opening, body, heading, csv)
    chunk = rows.part(heading.first_row, len(rows))
    head = _excerpt(parser, chunk)
    if head.chunk.data is not chunk.data:
        notes.append("Set aside the header where it is repeated among the rows.")
    tail = head if opening.is_whole else _tail(parser, len(rows.chunk.data) // 4 + 1, csv)
    ends = Ends(head, tail)
    if tail and csv.skip_footer is None and (end := below.first_note(body, tail)) < len(tail):
        notes.append(f"Set aside {counted(len(tail) - end, 'line')} of notes below the table.")
        parser = replace(parser, stop=tail.offset(end))
        ends = ends.within(parser)
    if csv.skip_footer is None:
        for end_rows in filter(None, dict.fromkeys([ends.head, ends.tail])):
            parser.strays.check_gaps(end_rows)
    return parser, ends, notes


def _parser(
    source: TextFile, opening: Opening, body: Body, heading: Heading, csv: CsvConfig
) -> Parser:
    rows, first = opening.rows, heading.first_row
    header = None if heading.names is None else first - heading.n_subheadings - 1
    repeated = (
        rows.as_written(row)
        for row in range(first)[-_MOST_REPEATED:]
        if _is_never_data(body, rows, row, row == header)
    )
    strays = Strays(
        source,
        rows.dialect,
        body,
        rows.offset(first),
        tuple(dict.fromkeys(repeated)),
        None if header is None else heading.n_subheadings,
        takes_notes=csv.skip_footer is None,
    )
    names = _names(heading, opening)
    row_bytes = (rows.offset(len(rows)) - strays.start) // max(len(rows) - first, 1) + 1
    parser = Parser(strays, names, max(opening.width, len(names)), row_bytes, opening.stop)
    # An open quote above the body would swallow rows.
    above = rows.tidy[: rows.stops[first - 1]] if first else b""
    parser.check_quotes(Chunk(above, rows.chunk.offset))
    return parser


def _is_never_data(body: Body, rows: Excerpt, row: int, is_header: bool) -> bool:
    """Whether no row of data could be written as this line is, as one could be 1,2,3."""
    line = body.line(rows, row)
    is_axis = len(line.numbers) > 5 and axes.is_ordered(line.numbers)
    if body.is_data(line) and not (is_header or line.caption or is_axis):
        return False
    cells = (cell for cell in line.fields if cell not in body.missing and not is_no_value(cell))
    is_count = [cell.isdigit() and len(cell) < 3 for cell in cells]
    return (
        not all(is_count)
        or (is_header and not line.fields[0])
        or (is_rule(line.fields) and not line.gaps)
    )


def _names(heading: Heading, opening: Opening) -> tuple[str, ...]:
    """One for each column, leaving out the empty ones that trailing separators make."""
    names, rows, width = heading.names or [], opening.rows, opening.width
    count = max(width, len(names))
    if not any(names[count - 1 : count]):
        sampled = rows.spread(_n_sampled(width), heading.first_row)
        fitting = (rows.fields(row) for row in sampled if rows.widths[row] == width)
        count = max(1, *map(_filled_length, chain([names], fitting)))
    if heading.names is None:
        # Without names, more than one empty column at the end may just be filled later.
        return tuple(f"column_{i + 1}" for i in range(max(count, width - 1)))
    return (*names[:count], *[""] * (count - len(names)))


def _n_sampled(width: int) -> int:
    return min(max(_SAMPLED_CELLS // width, 4), 64)


def _filled_length(fields: list[str]) -> int:
    return next((len(fields) - at for at, cell in enumerate(reversed(fields)) if cell), 0)


def _excerpt(parser: Parser, chunk: Chunk) -> Excerpt:
    return Excerpt.of(parser.without_strays(chunk, b" "), parser.dialect, parser.width)


def _tail(parser: Parser, length: int, csv: CsvConfig) -> Excerpt | None:
    """The last rows, where they can be reached or are needed."""
    source, start, stop = parser.source, parser.start, parser.stop
    if source.splittable and stop is not None:
        while True:
            low = max(start, stop - length)
            tail = _excerpt(parser, source.between(parser.dialect, low, stop, start, stop))
            has_data = below.last_data(parser.strays.body, tail) is not None
            if has_data or low == start or length > parser.piece_bytes:
                return tail or None
            length *= 8
    last = None
    for chunk in parser.chunks() if csv.totals_row else ():
        last = _excerpt(parser, chunk) or last
    return last
