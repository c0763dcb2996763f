"""The first read: a tally and a sample of the rows, for each group."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import reduce

import numpy as np

from pca_tasks.compute.passes import Pass
from pca_tasks.compute.reductions import ByGroup
from pca_tasks.compute.rows import Rows
from pca_tasks.core.arrays import Ints
from pca_tasks.core.buffers import widened
from pca_tasks.core.groups import Key
from pca_tasks.core.sample import Columns, Sample, Sampler, Samples
from pca_tasks.core.sample_size import sample_size
from pca_tasks.core.tally import Tally
from pca_tasks.features.missing import Policy
from pca_tasks.features.spec import Preparation
from pca_tasks.sources.blocks import Block
from pca_tasks.sources.dataset import Dataset
from pca_tasks.sources.pools import Pool

LABEL = "summarize"


@dataclass(frozen=True, eq=False)
class Scan:
    tally: Tally
    # Of all rows, complete or not: their raw `values`, their `weights` and their `ids`.
    samples: Samples = ()

    @property
    def sample(self) -> Sample:
        """Once the scan is finalized, there is one, in input order."""
        (sample,) = self.samples
        return sample

    def take(self, columns: Ints) -> Scan:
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
        raw = preparation.raw(block.cells)
        values = preparation.transformed(raw, block.locate)
        # Overflow is found in the totals, where its column can be named.
        with np.errstate(over="ignore", invalid="ignore"):
            tally = Tally.of(
                values, weights, block.has_holes, self.policy.tallies, self.products, raw
            )

        def take(rows: Ints) -> Columns:
            counts = np.ones(len(rows)) if weights is None else weights[rows]
            return {"values": widened(raw[rows]), "weights": counts, "ids": block.ids[rows]}

        return Scan(tally, (self.sampler.draw(block.chance, take),))

    def merge(self, first: Scan, second: Scan) -> Scan:
        samples = self.sampler.thinned(first.samples + second.samples)
        with np.errstate(over="ignore", invalid="ignore"):
            return Scan(first.tally.merge(second.tally), samples)

    def finalize(self, scan: Scan, size: int) -> Scan:
        sample = self.sampler.merge(*scan.samples).lowest(size)
        if (np.diff(ids := sample.columns["ids"]) < 0).any():  # as after a refit
            sample = sample.where(np.argsort(ids))
        return Scan(scan.tally, (sample,))


@dataclass(eq=False)
class Scanners:
    """The reduction over all groups, which share the room for samples as they turn up."""

    preparation: Preparation
    policy: Policy
    products: bool
    check_groups: Callable[[int], None]  # refuses more groups than there is room for
    spare: float = 1  # how many times the sample's size to gather
    n_rows: int = 0  # if they are counted, and all of one group
    _members: dict[Key, Scanner] = field(default_factory=dict, init=False)
    _capacity: int = field(init=False)  # of each sample; it only falls

    def __post_init__(self) -> None:
        self._capacity = sample_size(self._width, spare=self.spare)

    def of(self, key: Key) -> Scanner:
        if key not in self._members:
            self.check_groups(len(self._members) + 1)
            sampler = Sampler.among(self._capacity, self.n_rows)
            self._members.setdefault(
                key, Scanner(self.preparation, self.policy, self.products, sampler)
            )
        scanner = self._members[key]
        scanner.sampler.capacity = self._capacity
        return scanner

    def over(self, rows: Rows) -> dict[Key, Scan]:
        return reduce(self.merge, map(self._chunk, rows.pools()), {})

    def merge(self, first: Mapping[Key, Scan], second: Mapping[Key, Scan]) -> dict[Key, Scan]:
        scans = ByGroup(self.of).merge(first, second)
        self._share_out([scan.tally.n_rows for scan in scans.values()])
        for key in first.keys() ^ second.keys():  # no merge has held these to the new capacity
            scans[key] = Scan(scans[key].tally, self.of(key).sampler.thinned(scans[key].samples))
        return scans

    def size(self, scans: Iterable[Scan]) -> int:
        """The most rows in any group's sample, given the scans of all groups."""
        return sample_size(self._width, [scan.tally.n_rows for scan in scans])

    def finalize(self, scans: dict[Key, Scan]) -> dict[Key, Scan]:
        size = self.size(scans.values())
        return {key: self.of(key).finalize(scan, size) for key, scan in scans.items()}

    def _chunk(self, pool: Pool) -> dict[Key, Scan]:
        self._share_out(pool.sizes.values())
        return ByGroup(self.of).chunk(pool)

    def _share_out(self, n_rows: Collection[int]) -> None:
        # Any part of the rows allows as much as all do, so timing cannot change the final sample.
        self._capacity = min(self._capacity, sample_size(self._width, n_rows, self.spare))

    @property
    def _width(self) -> int:
        return len(self.preparation.spec.features)


def scan(
    dataset: Dataset, scanners: Scanners | ByGroup[Scan], threads: int, label: str = LABEL
) -> dict[Key, Scan]:
    """Read every row."""
    return Pass(dataset, label, threads).reduce(scanners.over, scanners.merge)
