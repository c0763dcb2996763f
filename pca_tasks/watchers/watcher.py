"""What all watchers have in common."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from typing import Protocol

import numpy as np

from pca_tasks.config import ReportConfig
from pca_tasks.core.arrays import Ints
from pca_tasks.estimators.summary import Profile
from pca_tasks.model import Model
from pca_tasks.model.scorer import Scored
from pca_tasks.sources.blocks import ROW_BITS, Block
from pca_tasks.sources.dataset import Dataset
from pca_tasks.store.artifacts import Artifacts


@dataclass(frozen=True, eq=False)
class Scene:
    """What a watcher is made from. It must not hold on to this, which is too large to send."""

    dataset: Dataset
    model: Model  # of one group
    profile: Profile | None  # if the model was fitted on these rows; else they are a new batch
    report: ReportConfig
    diagnoses: bool  # whether the scores have diagnostics, so that those cost nothing more
    consecutive: int  # alarms in a row that open an episode
    n_groups: int


class Numbering:
    """Turns rows' ids into their places in the input. Rows that filters took out count too."""

    def __init__(self, dataset: Dataset, lengths: Mapping[int, int]) -> None:
        sizes = [lengths.get(part.number, 0) for part in dataset.parts]
        self._starts = np.cumsum([0, *sizes])
        self._inputs = dataset.inputs
        self._first_parts = np.array([source.parts[0].number for source in dataset.inputs])

    def rows(self, ids: Ints) -> Ints:
        """From 1, through all the files that were read."""
        numbers: Ints = self._starts[ids >> ROW_BITS] + (ids & (1 << ROW_BITS) - 1) + 1
        return numbers

    def places(self, ids: Ints) -> tuple[list[str | None], Ints]:
        """Each row's file, if there are several, and its number there, from 1."""
        at = np.searchsorted(self._first_parts, ids >> ROW_BITS, side="right") - 1
        names = [self._names[index] for index in at.tolist()]
        return names, self.rows(ids) - self._starts[self._first_parts[at]]

    @cached_property
    def _names(self) -> list[str | None]:
        """Without the folders that all the files share."""
        if len(self._inputs) == 1:
            return [None]
        paths = [str(source.file).split("/") for source in self._inputs]
        levels = zip(*(path[:-1] for path in paths), strict=False)
        n_shared = sum(1 for _ in takewhile(lambda folders: len(set(folders)) == 1, levels))
        return ["/".join(path[n_shared:]) for path in paths]


class Watcher[T](Protocol):
    """It must pickle. `merge` gets the values of neighbouring rows, in input order."""

    def chunk(self, block: Block, scored: Scored, /) -> T: ...

    def merge(self, first: T, second: T, /) -> T: ...

    def artifacts(self, found: T, numbering: Numbering, /) -> Artifacts:
        """What the projection saves of it."""
