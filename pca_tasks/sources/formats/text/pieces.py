"""The two ways to read a file: byte ranges in parallel, or one stream."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

from pca_tasks.sources.formats.text import totals
from pca_tasks.sources.formats.text.decoder import Decoder
from pca_tasks.sources.formats.text.detection.sample import Excerpt
from pca_tasks.sources.formats.text.source import Chunk
from pca_tasks.sources.table import Batch, Request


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
        stop = parser.source.file.size if parser.stop is None else parser.stop
        chunk = parser.source.between(parser.dialect, self.low, self.high, parser.start, stop)
        if chunk.data and len((batch := self.decoder.decode(chunk, request)).numbers):
            yield batch


@dataclass(frozen=True)
class Stream:
    """All rows of a file that must be decompressed or transcoded from its start."""

    decoder: Decoder
    size: int
    check_totals: bool

    def read(self, request: Request) -> Iterator[Batch]:
        tally = totals.ColumnSums(min(len(request.numbers), totals.MOST_SUMS))
        last = None
        for chunk, batch in self._decoded(request):
            if len(batch.numbers):
                if self.check_totals:
                    tally.add(batch.numbers[:, : totals.MOST_SUMS])
                    last = chunk, batch.locate
                yield batch
        if last:
            row, labelled = totals.last_summary(Excerpt.of(last[0], self.decoder.parser.dialect))
            if labelled or tally.adds_up(labelled=False):
                raise totals.refusal(last[1](row))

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
