"""Rows in the middle of a table that add up the rows next to them."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pca_tasks.core.arrays import Bools, Floats
from pca_tasks.errors import InputError
from pca_tasks.sources.arrow import to_mask
from pca_tasks.sources.formats.text.decoder import Decoder
from pca_tasks.sources.formats.text.detection.extent import Ends
from pca_tasks.sources.formats.text.detection.runs import summing_rows
from pca_tasks.sources.formats.text.detection.totals import MOST_SUMS, agree, last_summary
from pca_tasks.sources.formats.text.detection.words import SUBTOTAL_LABEL, mentions_totals
from pca_tasks.sources.formats.text.dialect import Span
from pca_tasks.sources.formats.text.source import Chunk

_BLANK_LABEL = r"^\s*$"
_FEW = 4
_OUTRIGHT_LABEL = r"(?i)\bsub-?total"


class _Candidates(NamedTuple):
    spans: list[Span]
    values: list[Floats]
    # The sums of all other rows above each, and their count in a last column.
    above: list[Floats]
    are_certain: list[Bools]


def find_subtotals(
    decoder: Decoder, ends: Ends, has_blank_labels: bool, search: bool
) -> tuple[Span, ...]:
    """Their lines, if the user has asked to set them aside. Otherwise they are refused.

    A label suggests a subtotal, and the arithmetic confirms it. With no such label, it takes
    more arithmetic. `search` looks in the whole file, and not only at its ends.
    """
    parser, is_set = decoder.parser, decoder.habits.csv.totals_row
    labels = tuple(at for at in parser.strays.body.labels if at < len(parser.names))
    if not labels or not decoder.numeric:
        return ()
    head, tail, spans = ends.head, ends.tail, tuple[Span, ...]()
    in_head = mentions_totals(head.tidy)
    if ends.is_whole or (in_head and not search and not is_set):
        spans = _confirmed(decoder, [head.chunk], labels, SUBTOTAL_LABEL) if in_head else ()
    elif in_head or (tail and mentions_totals(tail.tidy)) or _is_found(decoder, search or is_set):
        spans = _confirmed(decoder, parser.chunks(), labels, SUBTOTAL_LABEL)
    if not spans and has_blank_labels:
        spans = _confirmed(decoder, [head.chunk], labels, _BLANK_LABEL)
        if spans and is_set and not ends.is_whole:
            spans = _confirmed(decoder, parser.chunks(), labels, _BLANK_LABEL)
    if not spans and (ends.is_whole or search):
        spans = _unlabelled(decoder, [head.chunk])
        if spans and is_set and not ends.is_whole:
            spans = _unlabelled(decoder, parser.chunks())
    if spans and tail:
        # Labelled rows that end the table are left to the rules for totals.
        row, is_labelled = last_summary(parser.strays.body, tail)
        spans = tuple(span for span in spans if not is_labelled or span[1] <= tail.offset(row))
    if spans and not is_set:
        raise InputError(
            f"{parser.source.place(spans[0][0])}: this row looks like a subtotal of the rows next "
            "to it. Set input.csv.totals_row to true to set such rows aside, or to false if they "
            "are data."
        )
    return spans


def _is_found(decoder: Decoder, search: bool | None) -> bool:
    blocks = decoder.parser.source.blocks(2**18) if search else iter(())
    # The header may have such a word too.
    return any(
        mentions_totals(block[0 if at else decoder.parser.start :])
        for at, block in enumerate(blocks)
    )


def _unlabelled(decoder: Decoder, chunks: Iterable[Chunk]) -> tuple[Span, ...]:
    held, columns = list(chunks), decoder.numeric[:MOST_SUMS]
    rows = summing_rows(np.vstack([decoder.estimate(chunk, columns) for chunk in held]))
    if not rows:
        return ()
    spans = np.vstack([_spans(decoder, chunk) for chunk in held])[rows]
    return tuple(map(tuple, spans.tolist()))


def _spans(decoder: Decoder, chunk: Chunk) -> NDArray[np.int64]:
    parser = decoder.parser
    starts, stops = parser.dialect.rows(parser.without_strays(chunk, b" ").data)
    return np.column_stack([starts, stops]) + chunk.offset


def _confirmed(
    decoder: Decoder, chunks: Iterable[Chunk], labels: tuple[int, ...], pattern: str
) -> tuple[Span, ...]:
    """The rows with such a label, if enough of them add up the rows above or below them."""
    found, total = _candidates(decoder, chunks, labels, pattern)
    if not found.spans:
        return ()
    values, above = np.vstack(found.values), np.vstack(found.above)
    groups = np.diff(above, axis=0, prepend=0, append=total[None])
    is_sum = np.concatenate(found.are_certain)
    # Small numbers add up by chance, so one blank label needs more rows to vouch for it.
    fewest = 4 if pattern == _BLANK_LABEL and len(values) == 1 else 2
    for group in (groups[:-1], groups[1:]):
        sums, n_rows = group[:, :-1], group[:, -1:]
        means = [] if pattern == _BLANK_LABEL else [sums / np.maximum(n_rows, 1)]
        for expected in (sums, *means):
            is_sum |= _add_up(values, expected) & (n_rows[:, 0] >= fewest)
    # A first or last row alone is left to the rules for totals.
    is_inner = (above[:, -1] > 0) & (above[:, -1] < total[-1])
    needed = min(2, len(values)) if pattern == _BLANK_LABEL else 1
    is_proven = (is_sum & is_inner).any() and is_sum.sum() >= max(needed, len(values) / 4)
    return tuple(found.spans) if is_proven else ()


def _candidates(
    decoder: Decoder, chunks: Iterable[Chunk], labels: tuple[int, ...], pattern: str
) -> tuple[_Candidates, Floats]:
    parser, columns = decoder.parser, decoder.numeric[:MOST_SUMS]
    found, total = _Candidates([], [], [], []), np.zeros(len(columns) + 1)
    for chunk in chunks:
        cells = parser.text(parser.prepare(chunk), labels)
        fits = _matches(cells.text, pattern, len(labels), cells.n_rows)
        # A word in most rows, as in "Population, total", says what they measure.
        is_candidate = fits[3 * fits.sum(axis=1) <= 2 * cells.n_rows].any(axis=0)
        values = decoder.estimate(chunk, columns)
        others = np.column_stack([np.nan_to_num(values, posinf=0, neginf=0), np.ones(len(values))])
        others[is_candidate] = 0
        with np.errstate(all="ignore"):
            running = np.cumsum(np.vstack([total, others]), axis=0)
        total = running[-1]
        if is_candidate.any():
            spans = _spans(decoder, chunk)[is_candidate]
            found.spans.extend((start, stop) for start, stop in spans.tolist())
            found.values.append(values[is_candidate])
            found.above.append(running[1:][is_candidate])
            outright = _matches(cells.text, _OUTRIGHT_LABEL, len(labels), cells.n_rows)
            is_certain = outright[:, is_candidate].sum(axis=0) > 0
            # A few subtotals may each cover only some of the rows since the last.
            few = np.flatnonzero(is_candidate)[: _FEW * (pattern != _BLANK_LABEL)]
            for at, row in enumerate(few):
                runs = running[row, :-1] - running[: max(row - 1, 0), :-1]
                is_certain[at] |= _add_up(values[row : row + 1], runs).any()
            found.are_certain.append(is_certain)
    return found, total


def _add_up(values: Floats, sums: Floats) -> Bools:
    """For each row, whether two columns and half of them agree."""
    needed = np.maximum((np.abs(values) > 0).sum(axis=1) / 2, min(values.shape[1], 2))
    found: Bools = agree(values, sums).sum(axis=1) >= needed
    return found


def _matches(text: pa.Array, pattern: str, n_columns: int, n_rows: int) -> Bools:
    flags = pc.match_substring_regex(text[: n_columns * n_rows], pattern)
    return to_mask(flags).reshape(n_columns, n_rows)
