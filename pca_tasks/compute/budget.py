"""Finding the threads that fit the memory, before any row is read."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import pyarrow as pa

from pca_tasks.compute.machine import allowed_memory, allowed_threads
from pca_tasks.config import ComputeConfig
from pca_tasks.config.sections import SolverName
from pca_tasks.core.observation import head_size
from pca_tasks.core.sample_size import sampled_cells
from pca_tasks.errors import ConfigError
from pca_tasks.sources.dataset import Dataset
from pca_tasks.sources.pools import pool_bytes

_PROCESS_BYTES = 170 << 20  # Python and the libraries
_BYTES_PER_FEATURE = 4 << 10  # its entries in the footers, the model, the tables and the report
_SAMPLE_COPIES = 8  # of the sampled rows, while tasks merge them and the limits are fitted
_BLOCKS_PER_THREAD = 4
_SLACK_BYTES = 32 << 20  # freed blocks that the allocator keeps
_KEPT_TEXT_BYTES = 48 << 20  # a few batches of it, and a row group of the scores
GROUP_BYTES = 64 << 10  # of Python objects
_HELD_SHARE = 1 / 8  # of the memory; a row group that takes more may be what does not fit
_SAMPLED_OF_A_GROUP = 100  # rows of a batch
_JUDGING_COPIES = 6  # in the tasks, and in the merges that wait

# The bytes that some work needs at its peak, on a number of threads.
Cost = Callable[[int], int]


@dataclass(frozen=True)
class Budget:
    solver: SolverName | None  # None for a job that only scores
    threads: int
    memory: int  # the expected peak, in bytes


def scoring_budget(dataset: Dataset, n_groups: int = 1) -> Budget:
    """For a pass that scores the rows, and judges this many groups of them."""
    groups = _judging_bytes(dataset, n_groups) if n_groups > 1 else 0
    return first_to_fit(dataset, {None: lambda threads: groups + reading_bytes(dataset, threads)})


def _judging_bytes(dataset: Dataset, n_groups: int) -> int:
    """The groups' models, and the rows that are kept of each for its verdict and its plots."""
    p = len(dataset.features)
    rows = _JUDGING_COPIES * n_groups * (head_size(p, n_groups) + _SAMPLED_OF_A_GROUP)
    rows = min(rows, _JUDGING_COPIES * dataset.expected_rows or rows)
    return 8 * p * rows + n_groups * (GROUP_BYTES + p * _BYTES_PER_FEATURE)


def first_to_fit(dataset: Dataset, costs: Mapping[SolverName | None, Cost]) -> Budget:
    """The first way that fits the memory, with as many threads as then do."""
    limit, needs = allowed_memory(dataset.compute), []
    for solver, cost in costs.items():
        for threads in range(allowed_threads(dataset.compute), 0, -1):
            memory = _fixed_bytes(dataset) + cost(min(threads, len(dataset.parts)))
            if memory <= limit:
                return Budget(solver, threads, memory)
        needs.append(memory)
    cause = f"{len(dataset.features):,} features"
    if (n_groups := dataset.roles.mixed_groups) > 1:
        cause = f"at least {n_groups:,} groups of {cause}"
    raise out_of_memory(dataset.compute, min(needs), cause)


def _fixed_bytes(dataset: Dataset) -> int:
    """What a job needs on any number of threads, and with any solver."""
    p = len(dataset.features)
    sampled = sampled_cells(p, dataset.expected_rows)
    return _PROCESS_BYTES + p * _BYTES_PER_FEATURE + _SAMPLE_COPIES * 8 * sampled


def out_of_memory(compute: ComputeConfig, needed: int, cause: str) -> ConfigError:
    source = "compute.memory" if compute.memory else "this machine"
    return ConfigError(
        f"This job needs about {needed / 2**20:,.0f} MiB of memory for {cause}, and {source} "
        f"allows {allowed_memory(compute) / 2**20:,.0f} MiB. "
        "Allow more, or use fewer features."
    )


def tallies_held(dataset: Dataset, threads: int) -> int:
    """Each thread merges into a new tally, and one waits at each level of the tree."""
    return 3 * threads + math.ceil(math.log2(len(dataset.parts)))


def reading_bytes(dataset: Dataset, threads: int) -> int:
    """What a pass holds of the rows at once."""
    roles = dataset.roles
    rows = min(roles.block_rows, dataset.expected_rows or roles.block_rows)
    block = 8 * rows * (len(roles.numbers) + len(roles.carried))
    decoder = _decoder_bytes(dataset, is_lean(dataset, threads))
    has_text = not all(map(pa.types.is_primitive, dataset.schema.types))
    blocks = _BLOCKS_PER_THREAD * block + min(4 * block, _SLACK_BYTES)
    pool = pool_bytes(roles, dataset.expected_rows, has_text) if roles.group_by else 0
    return threads * (decoder + blocks + pool + has_text * _KEPT_TEXT_BYTES)


def is_lean(dataset: Dataset, threads: int) -> bool:
    """Whether large row groups should wait on the disk: the last resort, after fewer threads."""
    if min(threads, len(dataset.parts)) > 1:
        return False
    return _decoder_bytes(dataset, lean=False) > _HELD_SHARE * allowed_memory(dataset.compute)


def _decoder_bytes(dataset: Dataset, lean: bool) -> int:
    holding = (source for source in dataset.inputs if source.table.decoder_memory)
    return max(
        (s.table.memory(s.parts[0].reader.request(True, lean=lean)) for s in holding), default=0
    )
