"""The lines below the body: notes, sources and counts of the rows."""

from collections.abc import Iterator

from pca_tasks.sources.formats.text.detection.body import Body, Line
from pca_tasks.sources.formats.text.detection.excerpt import SAMPLE_BYTES, Excerpt
from pca_tasks.sources.formats.text.detection.words import COMMENT_MARKS, is_row_count
from pca_tasks.sources.formats.text.dialect import Dialect
from pca_tasks.sources.formats.text.source import Chunk


def last_data(body: Body, rows: Excerpt) -> int | None:
    found = (row for row in reversed(range(len(rows))) if body.is_data(body.line(rows, row)))
    return next(found, None)


def first_note(body: Body, rows: Excerpt) -> int:
    """The row where the notes begin, of rows that end a file. With no notes, the number of rows.

    Lines that may be damaged or cut-off rows stay in the table, for the parser to refuse.
    """
    last = last_data(body, rows) if body.numeric else None
    for row in range(len(rows) if last is None else last + 1, len(rows)):
        line = body.line(rows, row)
        if body.is_note(line):
            rest = rows.tidy[rows.starts[row] :]
            is_unfinished = row == len(rows) - 1 and not rest.endswith((b"\n", b"\r"))
            is_label = body.starts_with_text and not line.follows_gap and not line.fits
            may_be_cut = is_unfinished and is_label and not _is_surely_a_note(line)
            if not may_be_cut and rows.dialect.runaway_quote(rest) is None:
                return row
    return len(rows)


def last_rows(chunk: Chunk, dialect: Dialect, width: int) -> Excerpt:
    start = dialect.last_row_end(chunk.data[:-SAMPLE_BYTES])
    return Excerpt.of(Chunk(chunk.data[start:], chunk.offset + start), dialect, width)


def without_notes(
    body: Body, dialect: Dialect, chunks: Iterator[Chunk], fewest_bytes: int
) -> Iterator[Chunk]:
    """The chunks of a stream without the notes at its end, which only reading it reaches."""
    held = next(chunks, None)
    if held is None:
        return
    for chunk in chunks:
        if len(chunk.data) < fewest_bytes:  # the notes may have begun in the chunk before
            held = Chunk(held.data + chunk.data, held.offset)
        else:
            yield held
            held = chunk
    rows = last_rows(held, dialect, body.width)
    yield Chunk(held.data[: rows.offset(first_note(body, rows)) - held.offset], held.offset)


def _is_surely_a_note(line: Line) -> bool:
    first = line.fields[0]
    return is_row_count(line.fields) or first.startswith(COMMENT_MARKS) or ":" in first
