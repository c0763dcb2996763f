"""Putting what the groups' models give back into input order."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from pca_tasks.core import buffers
from pca_tasks.model.scorer import Scored, Scores
from pca_tasks.sources.pools import Pool, Share
from pca_tasks.sources.table import block_rows


class Measure(NamedTuple):
    """What to give out for each row."""

    of: Callable[[Scored], Scores]
    width: int  # of the widest matrix that `of` gives
    blanks: dict[str, Any]  # the diagnostics of a row that has no model

    @property
    def n_numbers(self) -> int:
        return self.width + len(self.blanks)


class Sheet:
    """One measure of a pool's rows, entered group by group."""

    def __init__(self, pool: Pool, measure: Measure) -> None:
        self._pool, self._measure = pool, measure
        self._ungrouped: Scores | None = None

    def enter(self, share: Share, scored: Scored) -> None:
        own, span = self._measure.of(scored), share.span
        if span is None:
            self._ungrouped = own
            return
        matrix, usable, diagnostics = self._cells
        assert usable is not None
        matrix[span, : own.matrix.shape[1]] = own.matrix
        usable[span] = True if own.usable is None else own.usable
        for name, values in own.diagnostics.items():
            diagnostics[name][span] = values

    def pages(self) -> Iterator[tuple[Scores, list[pa.Array]]]:
        """All rows in input order, a block at a time, with their carried columns."""
        if self._ungrouped:
            yield self._ungrouped, self._pool.carried
            return
        (matrix, usable, diagnostics), step = self._cells, block_rows(self._measure.width)
        assert usable is not None
        places = self._pool.places()
        for start in range(0, len(matrix), step):
            rows = places[start : start + step]
            scores = Scores(
                np.asfortranarray(matrix.take(rows, axis=0)),
                None if (are_usable := usable[rows]).all() else are_usable,
                {name: values[rows] for name, values in diagnostics.items()},
            )
            yield scores, [column.slice(start, step) for column in self._pool.carried]

    @cached_property
    def _cells(self) -> Scores:
        n_rows, blanks = len(self._pool), self._measure.blanks
        matrix = buffers.empty((n_rows, self._measure.width), "C")
        matrix.fill(np.nan)
        diagnostics = {name: np.full(n_rows, blank) for name, blank in blanks.items()}
        return Scores(matrix, np.zeros(n_rows, bool), diagnostics)
