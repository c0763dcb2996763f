"""Rows in the middle of a table that add up the rows next to them."""

import threading
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from pca_tasks.core.arrays import Bools, Floats
from pca_tasks.errors import InputError
from pca_tasks.sources.arrow import to_mask
from pca_tasks.sources.formats.text.decoder import Decoder
from pca_tasks.sources.formats.text.detection import excerpt
from pca_tasks.sources.formats.text.detection.extent import Ends
from pca_tasks.sources.formats.text.detection.runs import summing_rows
from pca_tasks.sources.formats.text.detection.totals import MOST_SUMS, agree, last_summary
from pca_tasks.sources.formats.text.detection.towering import find_tower
from pca_tasks.sources.formats.text.detection.words import SUBTOTAL_LABEL, mentions_totals
from pca_tasks.sources.formats.text.dialect import Span
from pca_tasks.sources.formats.text.parser import Cells
from pca_tasks.sources.formats.text.source import Chunk

_BLANK_LABEL = r"^\s*(?:NULL)?\s*$"  # SQL's ROLLUP leaves a null
_OUTRIGHT_LABEL = r"(?i)\bsub-?total"
_MOST_PARTIAL = 4  # subtotals in a chunk that are tried against every run of rows above them
_STEADY = 0.3  # of a column's rows agree with the row above, if it hardly varies
_TINY_COUNT = 10
_LOCK = threading.Lock()


class _Candidates(NamedTuple):
    spans: list[Span]
    values: list[Floats]
    # The sums of all other rows above each, and their count in a last column.
    above: list[Floats]
    are_certain: list[Bools]
    # In each chunk and column, the share of rows that agree with the row above.
    steadiness: list[Floats]


def find_subtotals(
    decoder: Decoder, ends: Ends, has_blank_labels: bool, search: bool
) -> tuple[Span, ...]:
    """Their lines, if the user has asked to set them aside. Otherwise they are refused.

    A label suggests a subtotal, and the arithmetic confirms it. With no such label, it takes
    more arithmetic. `search` looks for such labels in the whole file, and not only at its ends.
    What this misses is left to `check_batch`.
    """
    parser, is_set = decoder.parser, decoder.habits.csv.totals_row
    if not _labels(decoder) or not decoder.numeric:
        return ()
    head, tail, spans = ends.head, ends.tail, tuple[Span, ...]()
    needs_all = is_set and not ends.is_whole  # one subtotal is enough to refuse a file
    in_head = mentions_totals(head.tidy)
    if ends.is_whole or (in_head and not search and not is_set):
        spans = _confirmed(decoder, [head.chunk], SUBTOTAL_LABEL) if in_head else ()
    elif in_head or (tail and mentions_totals(tail.tidy)) or _is_found(decoder, search or is_set):
        spans = _confirmed(decoder, parser.chunks(), SUBTOTAL_LABEL)
    if not spans and has_blank_labels:
        spans = _confirmed(decoder, [head.chunk], _BLANK_LABEL)
        if spans and needs_all:
            spans = _confirmed(decoder, parser.chunks(), _BLANK_LABEL)
    if not spans:
        spans = _unlabelled(decoder, [head.chunk])
        if spans and needs_all:
            spans = _unlabelled(decoder, parser.chunks())
    if not spans and needs_all:
        found = (_behind_tower(decoder, chunk) for chunk in parser.chunks())
        spans = next(filter(None, found), ())
    if spans and tail:
        # Labelled rows that end the table are left to the rules for totals.
        row, is_labelled = last_summary(parser.strays.body, tail)
        spans = tuple(span for span in spans if not is_labelled or span[1] <= tail.offset(row))
    if spans and not is_set:
        raise _refusal(decoder, spans)
    return spans


def check_batch(decoder: Decoder, chunk: Chunk, numbers: Floats) -> None:
    """Refuse subtotals that only the read meets. `numbers` were decoded from `chunk`."""
    if _may_be_among(decoder, numbers) and (spans := _behind_tower(decoder, chunk)):
        raise _refusal(decoder, spans)


def _may_be_among(decoder: Decoder, numbers: Floats) -> bool:
    """Whether these rows, which no inspection has searched, are worth a closer look."""
    stop = decoder.parser.stop
    was_searched = not decoder.is_lent and stop is not None and stop <= excerpt.SAMPLE_BYTES
    if was_searched or decoder.habits.csv.totals_row is not None or not _labels(decoder):
        return False
    return bool(decoder.numeric and find_tower(numbers))


def _refusal(decoder: Decoder, spans: tuple[Span, ...]) -> InputError:
    return InputError(
        f"{decoder.parser.source.place(spans[0][0])}: this row looks like a subtotal of the rows "
        "next to it. Set input.csv.totals_row to true to set such rows aside, or to false if they "
        "are data."
    )


def _labels(decoder: Decoder) -> tuple[int, ...]:
    parser = decoder.parser
    return tuple(at for at in parser.strays.body.labels if at < len(parser.names))


def _summed(decoder: Decoder, chunk: Chunk) -> Floats:
    """The columns that are added up."""
    return decoder.estimate(chunk, decoder.numeric[:MOST_SUMS])


def _behind_tower(decoder: Decoder, chunk: Chunk) -> tuple[Span, ...]:
    """The subtotals that come to light through a row that is far larger than the others."""
    if not (tower := find_tower(_summed(decoder, chunk))):
        return ()
    parser, labels = decoder.parser, _labels(decoder)
    cells = parser.text(parser.prepare(chunk), labels)
    # The other columns may hold averages, which would hide the sums from the arithmetic.
    sums = tuple(decoder.numeric[at] for at in tower.columns)
    for pattern, columns in ((SUBTOTAL_LABEL, decoder.numeric), (_BLANK_LABEL, sums)):
        if _has_label(cells, len(labels), pattern)[tower.row]:
            with _LOCK:
                if spans := _in_whole_file(decoder, pattern, columns):
                    return spans
    narrow = replace(decoder, numeric=sums)
    spans = _unlabelled(narrow, [chunk]) if tower.adds_up else ()
    if spans and decoder.habits.csv.totals_row:
        return _unlabelled(narrow, parser.chunks())
    return spans


@lru_cache(maxsize=8)
def _in_whole_file(decoder: Decoder, pattern: str, columns: tuple[int, ...]) -> tuple[Span, ...]:
    """Remembered, or a firm called Total would cost a read in each of its batches."""
    return _confirmed(replace(decoder, numeric=columns), decoder.parser.chunks(), pattern)


def _is_found(decoder: Decoder, search: bool | None) -> bool:
    blocks = decoder.parser.source.blocks(2**18) if search else iter(())
    # The header may have such a word too.
    return any(
        mentions_totals(block[0 if at else decoder.parser.start :])
        for at, block in enumerate(blocks)
    )


def _unlabelled(decoder: Decoder, chunks: Iterable[Chunk]) -> tuple[Span, ...]:
    values, spans = zip(*((_summed(decoder, c), _spans(decoder, c)) for c in chunks), strict=True)
    return tuple(map(tuple, np.vstack(spans)[summing_rows(np.vstack(values))].tolist()))


def _spans(decoder: Decoder, chunk: Chunk) -> NDArray[np.int64]:
    parser = decoder.parser
    starts, stops = parser.dialect.rows(parser.without_strays(chunk, b" ").data)
    spans: NDArray[np.int64] = np.column_stack([starts, stops]) + chunk.offset
    return spans


def _confirmed(decoder: Decoder, chunks: Iterable[Chunk], pattern: str) -> tuple[Span, ...]:
    """The rows with such a label, if enough of them add up the rows above or below them."""
    found, total = _candidates(decoder, chunks, pattern)
    if not found.spans:
        return ()
    values, above = np.vstack(found.values), np.vstack(found.above)
    groups = np.diff(above, axis=0, prepend=0, append=total[None])
    is_sum = np.concatenate(found.are_certain)
    # Small numbers add up by chance, so one blank label needs more rows to vouch for it.
    fewest = 4 if pattern == _BLANK_LABEL and len(values) == 1 else 2
    # In a column such as the year, any row equals the average of its neighbours.
    varies = np.mean(found.steadiness, axis=0) < _STEADY
    for group in (groups[:-1], groups[1:]):
        sums, n_rows = group[:, :-1], group[:, -1:]
        # A pivot table adds some columns up and averages others.
        is_summed, means = agree(values, sums), sums / np.maximum(n_rows, 1)
        fits = _add_up(values, np.where(is_summed, sums, means))
        # A blank label needs two sums. A word needs one match that is hardly chance.
        is_vouched = is_summed.sum(axis=1) >= min(values.shape[1], 2)
        if pattern != _BLANK_LABEL:
            matches = is_summed | (agree(values, means) & varies)
            is_vouched |= (matches & ~_are_tiny(values)).any(axis=1)
        is_sum |= fits & is_vouched & (n_rows[:, 0] >= fewest)
    # A first or last row alone is left to the rules for totals.
    is_inner = (above[:, -1] > 0) & (above[:, -1] < total[-1])
    needed = min(2, len(values)) if pattern == _BLANK_LABEL else 1
    is_proven = (is_sum & is_inner).any() and is_sum.sum() >= max(needed, len(values) / 4)
    return tuple(found.spans) if is_proven else ()


def _candidates(
    decoder: Decoder, chunks: Iterable[Chunk], pattern: str
) -> tuple[_Candidates, Floats]:
    """The rows with such a label, and the sums and the count of all the others."""
    parser, labels = decoder.parser, _labels(decoder)
    found, total = _Candidates([], [], [], [], []), np.zeros(len(decoder.numeric[:MOST_SUMS]) + 1)
    for chunk in chunks:
        cells = parser.text(parser.prepare(chunk), labels)
        is_candidate, values = _has_label(cells, len(labels), pattern), _summed(decoder, chunk)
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
            is_certain = _has_label(cells, len(labels), _OUTRIGHT_LABEL)[is_candidate]
            # A few subtotals may each cover only some of the rows since the last.
            few = np.flatnonzero(is_candidate)[: 0 if pattern == _BLANK_LABEL else _MOST_PARTIAL]
            for at, row in enumerate(few):
                is_certain[at] |= _adds_up_a_run(values[row], running[row] - running[:row])
            found.are_certain.append(is_certain)
            found.steadiness.append(agree(values[1:], values[:-1]).sum(axis=0) / len(values))
    return found, total


def _adds_up_a_run(row: Floats, runs: Floats) -> bool:
    """`runs` has the sums of each run, and its number of rows in a last column."""
    sums = runs[runs[:, -1] > 1, :-1]
    is_telling = agree(row, sums) & ~_are_tiny(row)
    return bool((_add_up(row[None], sums) & is_telling.any(axis=1)).any())


def _are_tiny(values: Floats) -> Bools:
    """Counts that are so small that some run of rows adds up to them by chance."""
    tiny: Bools = (np.abs(values) < _TINY_COUNT) & (values == np.round(values))
    return tiny


def _add_up(values: Floats, sums: Floats) -> Bools:
    """For each row, whether at least two of its columns agree, and at least half."""
    needed = np.maximum((np.abs(values) > 0).sum(axis=1) / 2, min(values.shape[1], 2))
    found: Bools = agree(values, sums).sum(axis=1) >= needed
    return found


def _has_label(cells: Cells, n_columns: int, pattern: str) -> Bools:
    """For each row, whether one of its labels matches."""
    flags = pc.match_substring_regex(cells.text[: n_columns * cells.n_rows], pattern)
    fits = to_mask(flags).reshape(n_columns, cells.n_rows)
    # A word in most rows, as in "Population, total", says what they measure.
    found: Bools = fits[3 * fits.sum(axis=1) <= 2 * cells.n_rows].any(axis=0)
    return found
