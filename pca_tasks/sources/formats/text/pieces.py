"""The two ways to read a file: byte ranges in parallel, or one stream."""

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pca_tasks.core.arrays import Floats
from pca_tasks.core.buffers import widened
from pca_tasks.sources.formats.text.decoder import Decoder
from pca_tasks.sources.formats.text.detection import subtotals, totals
from pca_tasks.sources.formats.text.detection.below import last_rows
from pca_tasks.sources.formats.text.detection.towering import peaked
from pca_tasks.sources.formats.text.source import Chunk
from pca_tasks.sources.table import Batch, Piece, Request


@dataclass(frozen=True)
class Range:
    """The rows that begin from one byte of a plain UTF-8 file up to another."""

    decoder: Decoder
    low: int
    high: int

    @property
    def size(self) -> int:
        return self.high - self.low

    def read(self, request: Request) -> Iterator[Batch]:
        parser = self.decoder.parser
        assert parser.stop is not None
        limits = parser.start, parser.stop
        chunk = parser.source.between(parser.dialect, self.low, self.high, *limits)
        if chunk.data and len((batch := self.decoder.decode(chunk, request)).numbers):
            subtotals.check_batch(self.decoder, chunk, widened(batch.numbers))
            yield batch


@dataclass(frozen=True)
class Stream:
    """All rows of a file that must be decompressed or transcoded from its start."""

    decoder: Decoder
    size: int
    check_totals: bool

    def read(self, request: Request) -> Iterator[Batch]:
        sums = totals.ColumnSums(min(len(request.numbers), totals.MOST_SUMS))
        last = None
        for chunk, batch in self._decoded(request):
            if len(batch.numbers):
                subtotals.check_batch(self.decoder, chunk, widened(batch.numbers))
                if self.check_totals:
                    sums.add(widened(batch.numbers[:, : totals.MOST_SUMS]))
                    last = chunk
                yield batch
        if last:
            parser = self.decoder.parser
            rows = last_rows(parser.without_strays(last, b" "), parser.dialect, parser.width)
            row, labelled = (
                totals.last_summary(parser.strays.body, rows) if len(rows) else (0, False)
            )
            if labelled or sums.adds_up(labelled=False):
                raise totals.refusal(parser.source.place(rows.offset(row)))

    def _decoded(self, request: Request) -> Iterator[tuple[Chunk, Batch]]:
        chunks = self.decoder.parser.chunks()
        if not request.threads:
            yield from ((chunk, self.decoder.decode(chunk, request)) for chunk in chunks)
            return
        # This thread decompresses the next chunk while others parse the ones before it.
        pending: deque[tuple[Chunk, Future[Batch]]] = deque()
        with ThreadPoolExecutor(2) as pool:
            for chunk in chunks:
                pending.append((chunk, pool.submit(self.decoder.decode, chunk, request)))
                if len(pending) > 2:
                    done, future = pending.popleft()
                    yield done, future.result()
            yield from ((done, future.result()) for done, future in pending)


@dataclass(frozen=True)
class SiblingJoin:
    """For small files that hold only plain rows, written as this decoder's are."""

    decoder: Decoder

    def __call__(self, pieces: Sequence[Range | Stream]) -> Piece:
        return _Siblings(self.decoder, pieces)


class _Siblings(NamedTuple):
    decoder: Decoder
    pieces: Sequence[Range | Stream]

    @property
    def size(self) -> int:
        return sum(piece.size for piece in self.pieces)

    def read(self, request: Request) -> Iterator[Batch]:
        start = self.decoder.parser.start
        bodies = [memoryview(piece.decoder.parser.source.whole())[start:] for piece in self.pieces]
        batch = self.decoder.decode_plain(Chunk(b"\n".join(bodies), start), request)
        if batch and self._are_checked(bodies, widened(batch.numbers[:, : totals.MOST_SUMS])):
            yield batch

    def _are_checked(self, bodies: Sequence[memoryview], numbers: Floats) -> bool:
        """Refuse subtotals file by file, since the numbers of the others may dwarf them."""
        parser = self.decoder.parser
        if not parser.strays.body.labels:  # only tables with labels have subtotals
            return True
        texts = [bytes(body).rstrip(b"\r\n") for body in bodies]
        counts = np.array(
            [np.count_nonzero(np.frombuffer(t, "u1") == ord("\n")) + 1 for t in texts]
        )
        if counts.sum() != len(numbers):
            return False
        firsts = np.cumsum(counts) - counts
        for at in peaked(numbers, firsts, counts):
            own = numbers[firsts[at] :][: counts[at]]
            subtotals.check_batch(self.pieces[at].decoder, Chunk(texts[at], parser.start), own)
        return True


def cut_into_pieces(decoder: Decoder, size: int, lacks_tail: bool = False) -> tuple[Piece, ...]:
    """`lacks_tail` says that the last rows have not been checked for totals."""
    parser = decoder.parser
    if not parser.source.splittable:
        return (Stream(decoder, size, lacks_tail and decoder.habits.csv.totals_row is None),)
    cuts = [*range(parser.start, size, parser.piece_bytes), size]
    return tuple(Range(decoder, low, high) for low, high in pairwise(cuts))


def decoder_memory(decoder: Decoder) -> int:
    """The bytes that reading one piece holds at once, its batch included. The factors are
    measured on the tolerant path, which any piece may need."""
    parser = decoder.parser
    length = parser.piece_bytes + parser.row_bytes
    if parser.stop is not None:
        length = min(length, parser.stop - parser.start)
    n_cells = length * parser.width // parser.row_bytes
    cell_bytes = 96 if parser.dialect.aligned else 72 if decoder.dressed else 48
    one_chunk = 14 * length + cell_bytes * n_cells + 100 * parser.width
    # A stream has further chunks on their way.
    return one_chunk if parser.source.splittable else 3 * one_chunk
