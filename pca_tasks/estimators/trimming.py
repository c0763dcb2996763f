"""Fitting without the extreme rows: a fence from the first read's sample, then one more read."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from pca_tasks.compute.machine import blas_threads
from pca_tasks.compute.reductions import ByGroup
from pca_tasks.core.groups import Key
from pca_tasks.core.robust import FEWEST_ROWS, Fence, fit_fence
from pca_tasks.core.sample import Sampler
from pca_tasks.errors import InputError, counted
from pca_tasks.estimators.scanning import Scan, Scanner, Scanners, scan
from pca_tasks.estimators.screening import screen_group
from pca_tasks.estimators.settling import Settled, leave_out
from pca_tasks.estimators.training_rows import sampled_rows
from pca_tasks.features.missing import Policy
from pca_tasks.features.spec import Preparation
from pca_tasks.sources.blocks import Block
from pca_tasks.sources.dataset import Dataset

_WARN_TRIMMED = 0.1
_FLATTENED = "constant but for the trimmed rows"


@dataclass(frozen=True, eq=False)
class Trimming:
    fence: Fence
    kept: Scan  # of the rows that it does not trim


@dataclass(frozen=True, eq=False)
class _FencedScanner(Scanner):
    fence: Fence

    def chunk(self, block: Block) -> Scan:
        values = self.preparation(block.values, block.locate)
        features = self.preparation.spec.features
        usable = self.policy.usable(values, features, block.locate) if block.has_holes else None
        trimmed = self.fence.outside(values, among=usable)
        return super().chunk(block.take(np.flatnonzero(~trimmed)) if trimmed.any() else block)


def trim(
    dataset: Dataset, scanners: Scanners, groups: Mapping[Key, Settled], threads: int
) -> tuple[dict[Key, Settled], dict[Key, Trimming]]:
    """The groups, less the features that only extreme rows vary in, and each one's trimming.

    A group with too few rows to judge has none.
    """
    policy, size = scanners.policy, scanners.size(group.scan for group in groups.values())
    groups, pending, trimmings = dict(groups), dict(groups), {}
    while pending:
        with blas_threads(threads, len(dataset.features)):
            fenced = {
                key: _FencedScanner(
                    Preparation.among(dataset.features, group.spec),
                    policy,
                    scanners.products,
                    Sampler(size),
                    fence,
                )
                for key, group in pending.items()
                if (fence := _fence(group, policy))
            }
        scans = scan(dataset, ByGroup(fenced.get), threads, "trim") if fenced else {}
        flattened = {}
        for key, own in scans.items():
            kept = fenced[key].finalize(own, size)
            if flat := screen_group(dataset, groups[key].spec, kept):
                flattened[key] = dict.fromkeys(flat, _FLATTENED)
            else:
                trimmings[key] = Trimming(fenced[key].fence, kept)
        pending = leave_out(dataset, scanners, groups, flattened, threads)[0]
        groups |= pending
    return groups, trimmings


def _fence(group: Settled, policy: Policy) -> Fence | None:
    if not group.spec.features:
        return None
    values, weights = sampled_rows(group.spec, policy, group.scan)
    return fit_fence(values, weights) if len(values) >= FEWEST_ROWS else None


def too_few_to_trim(dataset: Dataset) -> InputError:
    return InputError(
        f"{dataset.name} has too few usable rows to tell which are extreme: outliers.method trim "
        f"needs {FEWEST_ROWS}. Set it to keep."
    )


def trimming_warnings(n_trimmed: int, n_used: int) -> list[str]:
    if (share := n_trimmed / (n_trimmed + n_used)) <= _WARN_TRIMMED:
        return []
    return [
        f"outliers.method trim left out {counted(n_trimmed, 'row')} ({share:.1%}), which the "
        "scores mark as trimmed. If they are a population of their own, consider input.group_by. "
        "If they are the tail of skewed columns, consider a log under transform.columns."
    ]
