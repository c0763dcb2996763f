"""Choosing the solver and the threads that fit the memory, before any row is read."""

import math
from dataclasses import dataclass
from typing import Literal

from pca_tasks.compute.machine import allowed_memory, allowed_threads
from pca_tasks.config.sections import MissingMethod, Solver
from pca_tasks.errors import ConfigError
from pca_tasks.sources.dataset import Dataset
from pca_tasks.sources.table import block_rows

_PROCESS_BYTES = 150 << 20  # Python, the libraries and the row sample
_BLOCKS_PER_THREAD = 4
_SLACK_BYTES = 32 << 20  # freed blocks that the allocator keeps
_EXACT_UP_TO = 4000  # features
_GRAM_FROM = 2000  # features, with at most half as many rows
_GRAM_UP_TO = 5000  # rows
_KRYLOV_VECTORS = 1500  # the basis, its copies, and the blocks


@dataclass(frozen=True)
class Budget:
    solver: Solver | None  # None for a job that only scores
    threads: int
    memory: int  # the expected peak, in bytes


def fit_budget(
    dataset: Dataset, method: MissingMethod, solver: Solver | Literal["auto"] = "auto"
) -> Budget:
    needs_matrix = method in ("pairwise", "em")
    if needs_matrix and solver not in ("auto", "exact"):
        raise ConfigError(
            f"missing.method {method!r} needs the whole covariance matrix, which the {solver} "
            "solver never forms. Use missing.method drop or mean, or decompose.solver exact."
        )
    if solver != "auto":
        return _cheapest_to_fit(dataset, method, [solver])
    n, p = dataset.expected_rows, len(dataset.features)
    candidates: list[Solver] = []
    if not needs_matrix and p > _GRAM_FROM and 0 < n <= min(p / 2, _GRAM_UP_TO):
        candidates.append("gram")
    if needs_matrix or p <= _EXACT_UP_TO:
        candidates.append("exact")
    if not needs_matrix:
        candidates.append("krylov")
    return _cheapest_to_fit(dataset, method, candidates)


def scoring_budget(dataset: Dataset) -> Budget:
    return _cheapest_to_fit(dataset, "drop", [None])


def _cheapest_to_fit(
    dataset: Dataset, method: MissingMethod, solvers: list[Solver] | list[None]
) -> Budget:
    """The first solver that fits, with as many threads as then do."""
    limit, needs = allowed_memory(dataset.compute), []
    for solver in solvers:
        for threads in range(allowed_threads(dataset.compute), 0, -1):
            memory = _peak(dataset, method, solver, threads)
            if memory <= limit:
                return Budget(solver, threads, memory)
        needs.append(memory)
    source = "compute.memory" if dataset.compute.memory else "this machine"
    raise ConfigError(
        f"This job needs about {min(needs) / 2**20:,.0f} MiB of memory for "
        f"{len(dataset.features):,} features, and {source} allows {limit / 2**20:,.0f} MiB. "
        "Allow more, or use fewer features."
    )


def _peak(dataset: Dataset, method: MissingMethod, solver: Solver | None, threads: int) -> int:
    n, p, width = dataset.expected_rows, len(dataset.features), len(dataset.roles.numbers)
    n_parts = len(dataset.parts)
    threads = min(threads, n_parts)
    rows = min(block_rows(width), n or block_rows(width))
    decoder = max(source.table.decoder_memory for source in dataset.inputs)
    block = 8 * rows * width
    reading = threads * (decoder + _BLOCKS_PER_THREAD * block + min(4 * block, _SLACK_BYTES))
    if solver == "exact":
        tally = 8 * p * p * (1 if method in ("drop", "error") else 4)
        # Each thread merges into a new tally, and one waits at each level of the tree.
        reading += tally * (3 * threads + math.ceil(math.log2(n_parts)))
        solving = 8 * 8 * p * p + tally
    elif solver == "gram":
        solving = 8 * (4 * n * p + 4 * n * n)
    else:
        solving = 0
        reading += 8 * p * min(_KRYLOV_VECTORS, 3 * p) * (solver == "krylov")
    return _PROCESS_BYTES + max(reading, solving)
