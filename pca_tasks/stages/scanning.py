"""The first read: a tally and a row sample of the whole dataset, reusing saved ones if it can."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from pca_tasks.compute.passes import Node, Pass
from pca_tasks.compute.rows import Rows
from pca_tasks.config.sections import MissingMethod
from pca_tasks.core.arrays import Ints
from pca_tasks.core.batching import pack
from pca_tasks.core.sample import Columns, Sample, Sampler
from pca_tasks.core.tally import Holes, Tally
from pca_tasks.sources.blocks import Block, refuse_holes
from pca_tasks.sources.dataset import Dataset, Input, Part
from pca_tasks.storage.documents import FORMAT_VERSION
from pca_tasks.store.summaries import Index, Summaries, file_key
from pca_tasks.version import VERSION

_HOLES = {"mean": Holes.FILL, "pairwise": Holes.PAIR, "em": Holes.PAIR}
_LABEL = "summarize"
# Each file gets an entry of its own while they all fit in this, counting small ones as 32 KiB.
_SEPARATE_BYTES = 4 << 20
_DATA_PER_ENTRY = 16  # beyond that, an entry covers this many times its size, and at least 2 MiB


@dataclass(frozen=True, eq=False)
class Scan:
    tally: Tally
    sample: Sample  # of all rows, complete or not: `values`, `weights` and `file`
    reread: frozenset[int] = frozenset()  # files whose saved tally turned out to be unusable


@dataclass(frozen=True, eq=False)
class _Scanner:
    n_features: int
    method: MissingMethod
    products: bool
    sampler: Sampler

    @property
    def nothing(self) -> Scan:
        return Scan(Tally.empty(self.n_features), Sample(np.empty(0), {}, np.inf))

    def scan(self, keys: dict[int, int], rows: Rows) -> Scan:
        """`keys` maps the seeds of the parts' files to their keys."""
        tally, samples = self.nothing.tally, [self.nothing.sample]
        for block, draws in rows.blocks():
            tally = _merged(tally, self._tally(block))
            take = partial(_sampled, block, draws.seed, keys)
            samples.append(self.sampler.draw(draws.chance, take))
            # Merging copies the whole sample, so it waits until the cut would fall by half.
            if sum(map(len, samples)) >= 2 * self.sampler.capacity:
                samples = [self.sampler.merge(*samples)]
        return Scan(tally, self.sampler.merge(*samples))

    def merge(self, first: Scan, second: Scan) -> Scan:
        sample = self.sampler.merge(first.sample, second.sample)
        return Scan(_merged(first.tally, second.tally), sample, first.reread | second.reread)

    def load(self, store: Summaries, keys: dict[int, int], rows: Rows) -> Scan:
        """A saved tally. Its sampled rows are in the index."""
        names = list(keys.values())
        if tally := store.load(names):
            return Scan(tally, self.nothing.sample)
        store.save(names, tally := self.scan(keys, rows).tally)
        return Scan(tally, self.nothing.sample, frozenset(names))

    def _tally(self, block: Block) -> Tally:
        if self.method == "error" and block.has_holes:
            refuse_holes(block.values, block.roles.features, block.locate)
        holes = _HOLES.get(self.method, Holes.DROP)
        # Overflow is found in the totals, where its column can be named.
        with np.errstate(over="ignore", invalid="ignore"):
            return Tally.of(block.values, block.weights, block.has_holes, holes, self.products)


def _merged(first: Tally, second: Tally) -> Tally:
    with np.errstate(over="ignore", invalid="ignore"):
        return first.merge(second)


def _sampled(block: Block, seeds: Ints, keys: dict[int, int], rows: Ints) -> Columns:
    distinct, places = np.unique(seeds[rows], return_inverse=True)
    files = np.array([keys.get(seed, 0) for seed in distinct.tolist()], dtype=np.int64)[places]
    weights = np.ones(len(rows)) if block.weights is None else block.weights[rows]
    return {"values": block.values[rows], "weights": weights, "file": files}


def sample_size(n_features: int) -> int:
    """Rows enough for the alarm limits, in a bounded number of cells."""
    return max(min(max(400_000 // n_features, 2000), 20_000, 2_000_000 // n_features), 20)


def scan(
    dataset: Dataset, method: MissingMethod, products: bool, threads: int, store: Summaries | None
) -> tuple[Scan, int]:
    """The scan, and how many files did not have to be read for it."""
    p = len(dataset.features)
    size = sample_size(p)
    if store is None or not any(file.identity for file in dataset.files):
        is_counted = not (dataset.files or dataset.settings.filters or dataset.settings.window)
        sampler = Sampler.among(size, dataset.expected_rows if is_counted else 0)
        scanner = _Scanner(p, method, products, sampler)
        return Pass(dataset, _LABEL, threads).reduce(partial(scanner.scan, {}), scanner.merge), 0

    for index in (store.open(), None):
        # Spare rows keep the sample at its full size when files are removed later.
        scanner = _Scanner(p, method, products, Sampler(size * 3 // 2))
        result, n_reused, updated = _Refit(dataset, scanner, store, threads).run(index)
        if not n_reused or len(result.sample) >= min(size // 4, result.tally.n_rows):
            break
    if not index or updated.entries != index.entries or n_reused < len(dataset.inputs):
        store.commit(updated)
    return Scan(result.tally, result.sample.lowest(size)), n_reused


@dataclass(frozen=True)
class _Unit:
    """Files that are merged as one: those of a saved entry, or a single one to be read."""

    positions: tuple[int, ...]
    is_saved: bool


class _Refit:
    def __init__(self, dataset: Dataset, scanner: _Scanner, store: Summaries, threads: int) -> None:
        self.inputs, self.scanner, self.store = dataset.inputs, scanner, store
        self.graph = Pass(dataset, _LABEL, threads)
        settings = dataset.settings
        shaping = (dataset.roles.numbers, dataset.roles.weights, settings.missing_values)
        shared = file_key(VERSION, FORMAT_VERSION, shaping, settings.csv, scanner.method)
        self.keys = [file_key(shared, *_identity(source)) for source in self.inputs]

    def run(self, index: Index | None) -> tuple[Scan, int, Index]:
        units = self._units(index)
        reused = [self.keys[at] for unit in units if unit.is_saved for at in unit.positions]
        scanner, saved = self.scanner, self.scanner.nothing
        if index and reused:
            scanner.sampler.cut = index.sample.cut
            rows = np.isin(index.sample.columns.get("file", []), reused)
            saved = Scan(saved.tally, index.sample.where(rows))
        groups = pack(units, self._size, self._entry_size())
        nodes = [self._entry(group) for group in groups]
        result = scanner.merge(saved, self.graph.compute(self.graph.fold(scanner.merge, nodes)))
        entries = [list(self._keys(group).values()) for group in groups]
        return result, len(reused) - len(result.reread), Index(entries, result.sample)

    def _units(self, index: Index | None) -> list[_Unit]:
        position = {key: at for at, key in enumerate(self.keys)}
        units = []
        for entry in index.entries if index else []:
            if all(key in position for key in entry):
                units.append(_Unit(tuple(position.pop(key) for key in entry), True))
        units += [_Unit((at,), False) for at in position.values()]
        return sorted(units, key=lambda unit: unit.positions)

    def _entry_size(self) -> int:
        p = self.scanner.n_features
        tally_bytes = 8 * p * p * (4 if self.scanner.method in _HOLES else 1)
        if len(self.inputs) * max(tally_bytes, 32 << 10) <= _SEPARATE_BYTES:
            return 0
        return max(_DATA_PER_ENTRY * tally_bytes, 2 << 20)

    def _size(self, unit: _Unit) -> int:
        return sum(self.inputs[at].size for at in unit.positions)

    def _keys(self, units: Sequence[_Unit]) -> dict[int, int]:
        positions = (at for unit in units for at in unit.positions)
        return {self.inputs[at].parts[0].seed[0]: self.keys[at] for at in positions}

    def _parts(self, units: Sequence[_Unit]) -> list[Part]:
        return [part for unit in units for at in unit.positions for part in self.inputs[at].parts]

    def _entry(self, group: Sequence[_Unit]) -> Node[Scan]:
        """One entry's scan, saved unless it already is. A small entry grows by merging."""
        graph, scanner = self.graph, self.scanner
        nodes = [
            graph.read(partial(scanner.load, self.store, self._keys([unit])), self._parts([unit]))
            for unit in group
            if unit.is_saved
        ]
        if len(nodes) == len(group) == 1:
            return nodes[0]
        fresh = [unit for unit in group if not unit.is_saved]
        work = partial(scanner.scan, self._keys(fresh))
        nodes += [graph.read(work, parts) for parts in graph.split(self._parts(fresh))]
        save = partial(_saved, self.store, list(self._keys(group).values()))
        return graph.call(save, graph.fold(scanner.merge, nodes))


def _identity(source: Input) -> tuple[object, ...]:
    assert source.file
    # A file that cannot show that it is unchanged gets a key that never recurs.
    version = source.file.identity or np.random.default_rng().bytes(16)
    conditions = [test.condition for test in source.parts[0].reader.tests]
    return str(source.file), source.file.size, version, conditions, source.parts[0].seed


def _saved(store: Summaries, keys: list[int], scan: Scan) -> Scan:
    store.save(keys, scan.tally)
    return scan
