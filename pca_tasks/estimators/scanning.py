"""The first read: a tally and a sample of the rows, for each group."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from pca_tasks.compute.passes import Pass
from pca_tasks.compute.reductions import ByGroup
from pca_tasks.core.arrays import Ints
from pca_tasks.core.groups import Key
from pca_tasks.core.sample import Columns, Sample, Sampler
from pca_tasks.core.tally import Tally
from pca_tasks.features.missing import Policy
from pca_tasks.features.spec import Preparation
from pca_tasks.sources.blocks import Block
from pca_tasks.sources.dataset import Dataset

LABEL = "summarize"
_GROUPS_CELLS = 4_000_000  # in the samples of all groups together
_FEWEST_OF_A_GROUP = 200


@dataclass(frozen=True, eq=False)
class Scan:
    tally: Tally
    # Of all rows, complete or not: their raw `values`, their `weights` and their `ids`.
    samples: tuple[Sample, ...] = ()

    @property
    def sample(self) -> Sample:
        """Once the scan is finalized, there is one, in input order."""
        (sample,) = self.samples
        return sample

    def take(self, columns: Ints) -> "Scan":
        sample = self.sample
        cells = sample.columns | {"values": sample.columns["values"][:, columns]}
        return Scan(self.tally.take(columns), (Sample(sample.priority, cells, sample.cut),))


@dataclass(frozen=True, eq=False)
class Scanner:
    """The reduction from one group's blocks to their scan."""

    preparation: Preparation
    policy: Policy
    products: bool
    sampler: Sampler

    def chunk(self, block: Block) -> Scan:
        preparation, weights = self.preparation, block.weights
        raw = preparation.raw(block.values)
        values = preparation.transformed(raw, block.locate)
        # Overflow is found in the totals, where its column can be named.
        with np.errstate(over="ignore", invalid="ignore"):
            tally = Tally.of(
                values, weights, block.has_holes, self.policy.tallies, self.products, raw
            )

        def take(rows: Ints) -> Columns:
            counts = np.ones(len(rows)) if weights is None else weights[rows]
            return {"values": raw[rows], "weights": counts, "ids": block.ids[rows]}

        return Scan(tally, (self.sampler.draw(block.chance, take),))

    def merge(self, first: Scan, second: Scan) -> Scan:
        samples = first.samples + second.samples
        # Merging copies the whole sample, so it waits until the cut would fall by half.
        if sum(map(len, samples)) >= 2 * self.sampler.capacity or len(samples) > 64:
            samples = (self.sampler.merge(*samples),)
        with np.errstate(over="ignore", invalid="ignore"):
            return Scan(first.tally.merge(second.tally), samples)

    def finalize(self, scan: Scan, size: int) -> Scan:
        sample = self.sampler.merge(*scan.samples).lowest(size)
        if (np.diff(ids := sample.columns["ids"]) < 0).any():  # as after a refit
            sample = sample.where(np.argsort(ids))
        return Scan(scan.tally, (sample,))


@dataclass(frozen=True, eq=False)
class Scanners:
    """A scanner for each group, made when the group is first seen."""

    preparation: Preparation
    policy: Policy
    products: bool
    check_groups: Callable[[int], None]  # refuses more groups than there is room for
    spare: float = 1  # how many times the sample's size to gather
    n_rows: int = 0  # if they are counted, and all of one group
    _members: dict[Key, Scanner] = field(default_factory=dict, init=False)

    def __call__(self, key: Key) -> Scanner:
        if key not in self._members:
            self.check_groups(len(self._members) + 1)
            sampler = Sampler.among(self.size(), self.n_rows)
            self._members.setdefault(
                key, Scanner(self.preparation, self.policy, self.products, sampler)
            )
        scanner = self._members[key]
        # The share of each only falls, so the order in which groups turn up changes nothing.
        scanner.sampler.capacity = int(self.spare * self.size())
        return scanner

    def size(self, n_groups: int | None = None) -> int:
        return sample_size(len(self.preparation.spec.features), n_groups or len(self._members))

    def finalize(self, scans: dict[Key, Scan]) -> dict[Key, Scan]:
        size = self.size(len(scans))
        return {key: self(key).finalize(scan, size) for key, scan in scans.items()}


def sample_size(n_features: int, n_groups: int = 1) -> int:
    """Rows enough for a group's alarm limits, in a bounded number of cells."""
    alone = max(min(max(400_000 // n_features, 2000), 20_000, 2_000_000 // n_features), 20)
    return min(alone, max(_GROUPS_CELLS // n_features // max(n_groups, 1), _FEWEST_OF_A_GROUP))


def scan(
    dataset: Dataset, scanner_of: Callable[[Key], Scanner | None], threads: int, label: str = LABEL
) -> dict[Key, Scan]:
    """Read every row."""
    by_group = ByGroup(scanner_of)
    return Pass(dataset, label, threads).reduce(by_group.over, by_group.merge)
