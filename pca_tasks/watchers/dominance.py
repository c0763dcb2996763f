"""Finding the rows of a fit that make most of a feature's variance, or much of a component's."""

from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from pca_tasks.core.arrays import Floats
from pca_tasks.core.buffers import widened
from pca_tasks.core.dominance import ROW_SHARE, Cell, dominant_rows
from pca_tasks.errors import counted, listing, quote
from pca_tasks.estimators.summary import dominance_remedy
from pca_tasks.model.scorer import Scored
from pca_tasks.sources.blocks import Block
from pca_tasks.store.artifacts import Artifacts
from pca_tasks.store.tables import Values
from pca_tasks.watchers.watcher import Numbering, Scene

_LEADING = 10  # components that are watched
_MOST_FEATURES = 20  # whose cell is looked for
_MOST_NAMED = 3  # features or components, in a warning


class Stake(NamedTuple):
    """One row's part in one variance."""

    kind: str  # "feature" or "component"
    place: int  # of that feature or component
    share: float
    row: int  # its id
    feature: int  # the place of the one in which the row is farthest out


@dataclass(frozen=True, eq=False)
class DominanceWatcher:
    features: tuple[str, ...]
    components: list[str]
    n_samples: float
    squares: Floats  # each leading component's sum of squared scores
    cells: dict[Cell, float]  # that the fit's sums show to dominate, and their values
    remedy: str

    @classmethod
    def of(cls, scene: Scene) -> DominanceWatcher | None:
        if not (profile := scene.profile):
            return None
        model, (lowest, highest) = scene.model, (profile.extremes.lowest, profile.extremes.highest)
        variances = (model.eigenvalues @ model.mixing**2)[:_LEADING]
        return cls(
            model.features,
            model.component_names,
            model.n_samples,
            variances * (model.n_samples - (model.ddof or 0)),
            {
                cell: (highest if cell.is_highest else lowest)[cell.feature]
                for cell in profile.dominant_cells[:_MOST_FEATURES]
            },
            dominance_remedy(profile.fence),
        )

    def chunk(self, block: Block, scored: Scored) -> list[Stake]:
        weights, model = scored.fitted_weights(block.weights), scored.scorer.model
        # A heavy row stands for many, so only one of them is its own stake.
        votes = np.ones(len(block)) if weights is None else np.minimum(weights, 1)
        stakes = []
        for (at, share, _), value in self.cells.items():
            # A row transform may round differently from one read to the next.
            column = widened(scored.prepared[:, at])
            found = np.isclose(column, value, rtol=1e-13, atol=0) & (votes > 0)
            stakes += [Stake("feature", at, share, row, at) for row in block.ids[found][:1]]
        scores = scored.scores[:, :_LEADING]
        farthest = np.fmax(np.fmax.reduce(scores), -np.fmin.reduce(scores))
        for at in np.flatnonzero(farthest > np.sqrt(ROW_SHARE * self.squares)).tolist():
            with np.errstate(over="ignore", invalid="ignore"):
                shares = votes * scores[:, at] ** 2 / self.squares[at]
            rows = np.flatnonzero(shares > ROW_SHARE)
            features = np.abs(model.standardized(scored.values[rows])).argmax(axis=1)
            stakes += [
                Stake("component", at, min(shares[row], 1), block.ids[row], feature)
                for row, feature in zip(rows, features, strict=True)
            ]
        return stakes

    def merge(self, first: list[Stake], second: list[Stake]) -> list[Stake]:
        return first + second

    def artifacts(self, found: list[Stake], numbering: Numbering) -> Artifacts:
        cells = {stake.place: stake for stake in reversed(found) if stake.kind == "feature"}
        by_cell = sorted(cells.values(), key=lambda stake: -stake.share)
        by_component = []
        scoring = sorted((s for s in found if s.kind == "component"), key=attrgetter("place"))
        for _, stakes in groupby(scoring, attrgetter("place")):
            own = list(stakes)
            rows = dominant_rows(np.array([stake.share for stake in own]), self.n_samples)
            by_component += [[own[row] for row in rows]] if len(rows) else []
        if not (every := by_cell + [stake for own in by_component for stake in own]):
            return Artifacts()
        warnings = [self._of_cells(by_cell, numbering)] if by_cell else []
        warnings += [self._of_components(by_component, numbering)] if by_component else []
        return Artifacts({"dominant": self._table(every, numbering)}, warnings=warnings)

    def _table(self, stakes: list[Stake], numbering: Numbering) -> dict[str, Values]:
        names = {"feature": self.features, "component": self.components}
        ids = np.array([stake.row for stake in stakes])
        files, file_rows = numbering.places(ids)
        table: dict[str, Values] = {
            "kind": [stake.kind for stake in stakes],
            "name": [names[stake.kind][stake.place] for stake in stakes],
            "share": np.array([stake.share for stake in stakes], dtype=np.float64),
            "row": numbering.rows(ids),
            "feature": [self.features[stake.feature] for stake in stakes],
        }
        return table | ({"file": files, "file_row": file_rows} if any(files) else {})

    def _of_cells(self, stakes: list[Stake], numbering: Numbering) -> str:
        return " ".join(
            f"The cell that dominates {quote(self.features[stake.place])} is in "
            f"{_rows([stake], numbering)}."
            for stake in stakes[:_MOST_NAMED]
        )

    def _of_components(self, components: list[list[Stake]], numbering: Numbering) -> str:
        sentences = [
            f"{min(sum(stake.share for stake in own), 1):.0%} of {self.components[own[0].place]} "
            f"comes from {counted(len(own), 'row')}, far out in "
            f"{listing(dict.fromkeys(self.features[stake.feature] for stake in own), 3)}: "
            f"{_rows(own, numbering)}."
            for own in components[:_MOST_NAMED]
        ]
        if len(components) > _MOST_NAMED:
            sentences.append("dominant.parquet lists more components.")
        return " ".join([*sentences, self.remedy])


def _rows(stakes: list[Stake], numbering: Numbering) -> str:
    files, numbers = numbering.places(np.sort([stake.row for stake in stakes]))
    if any(files):
        return ", ".join(f"row {n} of {quote(f)}" for f, n in zip(files, numbers, strict=True))
    return f"row{'s' * (len(stakes) > 1)} {', '.join(map(str, numbers))}"
