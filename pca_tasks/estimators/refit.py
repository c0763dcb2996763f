"""The first read of a saved job, which takes unchanged files' tallies from the output folder."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from pyarrow.types import is_decimal, is_floating

from pca_tasks.compute.passes import Node, Pass
from pca_tasks.compute.rows import Rows
from pca_tasks.core.batching import pack
from pca_tasks.core.groups import Key
from pca_tasks.core.sample import Sample
from pca_tasks.estimators.scanning import LABEL, Scan, Scanners
from pca_tasks.sources.blocks import ROW_BITS
from pca_tasks.sources.dataset import Dataset, Input, Part
from pca_tasks.storage.documents import FORMAT_VERSION
from pca_tasks.store.summaries import Contents, Summaries, file_key
from pca_tasks.store.writer import RunWriter
from pca_tasks.version import VERSION

# Each file gets an entry of its own while they all fit in this, counting small ones as 32 KiB.
_SEPARATE_BYTES = 4 << 20
_DATA_PER_ENTRY = 16  # beyond that, an entry covers this many times its size, and at least 2 MiB
_LEAST_TALLY_BYTES = 2 << 10  # with its vectors and their names
_SPARE = 1.5  # spare rows keep the sample at its full size when files are removed later


def scan_changed(
    dataset: Dataset, scanners: Scanners, threads: int, run: RunWriter
) -> tuple[dict[Key, Scan], int]:
    """Each group's finalized scan, and how many files did not have to be read for them."""
    store = Summaries(run.output.location)
    for index in (store.open(), None):
        refit = _Refit(dataset, replace(scanners, spare=_SPARE), store, threads)
        scans, n_reused, entries = refit.run(index)
        least = refit.scanners.size(scans.values()) // 4
        if not n_reused or all(len(s.sample) >= min(least, s.tally.n_rows) for s in scans.values()):
            break
    if not index or entries != index.entries or n_reused < len(dataset.inputs):
        samples = {json.dumps(key): refit.to_saved(scan.sample) for key, scan in scans.items()}
        run.save_cache(partial(store.commit, Contents(entries, samples)))
    return refit.scanners.finalize(scans), n_reused


class _Scanned(NamedTuple):
    scans: dict[Key, Scan]
    n_reread: int = 0  # files whose saved tallies turned out to be unusable


@dataclass(frozen=True)
class _Unit:
    """Files that are merged as one: those of a saved entry, or a single one to be read."""

    positions: tuple[int, ...]
    is_saved: bool


class _Refit:
    def __init__(
        self, dataset: Dataset, scanners: Scanners, store: Summaries, threads: int
    ) -> None:
        self.inputs, self.scanners, self.store = dataset.inputs, scanners, store
        self.graph, self.mixed_groups = Pass(dataset, LABEL, threads), dataset.roles.mixed_groups
        # A new file may widen a key column's type, and fractions are then spelled another way.
        kinds = [
            kind for kind in dataset.key_columns.types if is_floating(kind) or is_decimal(kind)
        ]
        shape = dataset.spec.shaping(), scanners.policy.tallies, kinds
        shared = file_key(VERSION, FORMAT_VERSION, *shape)
        self.keys = [file_key(shared, *_identity(source)) for source in self.inputs]
        self.first_ids = np.array([source.parts[0].number << ROW_BITS for source in self.inputs])

    def run(self, index: Contents | None) -> tuple[dict[Key, Scan], int, list[list[int]]]:
        """The scans with their spare rows, the files reused, and the keys of each entry."""
        units = self._units(index)
        reused = [self.keys[at] for unit in units if unit.is_saved for at in unit.positions]
        saved: dict[Key, Sample] = {}
        for text, sample in index.samples.items() if index and reused else ():
            key = tuple(json.loads(text))
            saved[key] = self._from_saved(sample.where(np.isin(sample.columns["file"], reused)))
        bundles = pack(units, self._size, self._entry_size())
        nodes = [self._entry(bundle) for bundle in bundles]
        read = self.graph.compute(self.graph.fold(partial(_merged, self.scanners), nodes))
        scans = {}
        for key, scan in read.scans.items():
            samples = (*scan.samples, *([saved[key]] if key in saved else []))
            if not samples:  # the index is of another run
                return self.run(None)
            scans[key] = Scan(scan.tally, (self.scanners.of(key).sampler.merge(*samples),))
        return scans, len(reused) - read.n_reread, [self._keys(bundle) for bundle in bundles]

    def to_saved(self, sample: Sample) -> Sample:
        """With ids that count from the start of each row's file, wherever that comes next time."""
        ids = sample.columns["ids"]
        files = np.searchsorted(self.first_ids, ids, side="right") - 1
        places = {"ids": ids - self.first_ids[files], "file": np.array(self.keys)[files]}
        return replace(sample, columns=sample.columns | places)

    def _from_saved(self, sample: Sample) -> Sample:
        columns, order = dict(sample.columns), np.argsort(self.keys)
        files = order[np.searchsorted(self.keys, columns.pop("file"), sorter=order)]
        return replace(sample, columns=columns | {"ids": columns["ids"] + self.first_ids[files]})

    def _units(self, index: Contents | None) -> list[_Unit]:
        position = {key: at for at, key in enumerate(self.keys)}
        units = []
        for entry in index.entries if index else []:
            if all(key in position for key in entry):
                units.append(_Unit(tuple(position.pop(key) for key in entry), True))
        units += [_Unit((at,), False) for at in position.values()]
        return sorted(units, key=lambda unit: unit.positions)

    def _entry_size(self) -> int:
        p = len(self.scanners.preparation.spec.features)
        of_a_group = max(8 * p * p * self.scanners.policy.matrices_per_tally, _LEAST_TALLY_BYTES)
        tally_bytes = self.mixed_groups * of_a_group
        if len(self.inputs) * max(tally_bytes, 32 << 10) <= _SEPARATE_BYTES:
            return 0
        return max(_DATA_PER_ENTRY * tally_bytes, 2 << 20)

    def _size(self, unit: _Unit) -> int:
        return sum(self.inputs[at].size for at in unit.positions)

    def _keys(self, units: Sequence[_Unit]) -> list[int]:
        return [self.keys[at] for unit in units for at in unit.positions]

    def _parts(self, units: Sequence[_Unit]) -> list[Part]:
        return [part for unit in units for at in unit.positions for part in self.inputs[at].parts]

    def _entry(self, bundle: Sequence[_Unit]) -> Node[_Scanned]:
        """One entry's scans, saved unless they already are. A small entry grows by merging."""
        graph, scanners = self.graph, self.scanners
        nodes = [
            graph.read(
                partial(_load, scanners, self.store, self._keys([unit])), self._parts([unit])
            )
            for unit in bundle
            if unit.is_saved
        ]
        if len(nodes) == len(bundle) == 1:
            return nodes[0]
        fresh = self._parts([unit for unit in bundle if not unit.is_saved])
        nodes += [graph.read(partial(_read, scanners), parts) for parts in graph.split(fresh)]
        merged = graph.fold(partial(_merged, scanners), nodes)
        return graph.call(partial(_saved, self.store, self._keys(bundle)), merged)


def _identity(source: Input) -> tuple[object, ...]:
    assert source.file
    # A file that cannot show that it is unchanged gets a key that never recurs.
    version = source.file.identity or np.random.default_rng().bytes(16)
    conditions = [test.condition for test in source.parts[0].reader.tests]
    file, seed = source.file, source.parts[0].seed
    return str(file), file.size, version, source.table.variant, conditions, seed


def _read(scanners: Scanners, rows: Rows) -> _Scanned:
    return _Scanned(scanners.over(rows))


def _merged(scanners: Scanners, first: _Scanned, second: _Scanned) -> _Scanned:
    return _Scanned(scanners.merge(first.scans, second.scans), first.n_reread + second.n_reread)


def _load(scanners: Scanners, store: Summaries, keys: list[int], rows: Rows) -> _Scanned:
    """Saved tallies. Their sampled rows are in the index."""
    if (tallies := store.load(keys)) is not None:
        return _Scanned({tuple(json.loads(key)): Scan(tally) for key, tally in tallies.items()})
    scans = _saved(store, keys, _read(scanners, rows)).scans
    return _Scanned({key: Scan(scan.tally) for key, scan in scans.items()}, len(keys))


def _saved(store: Summaries, keys: list[int], read: _Scanned) -> _Scanned:
    store.save(keys, {json.dumps(key): scan.tally for key, scan in read.scans.items()})
    return read
