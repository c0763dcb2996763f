"""How many groups a fit has room for."""

from dataclasses import dataclass

from pca_tasks.compute.budget import Budget, out_of_memory
from pca_tasks.compute.machine import allowed_memory
from pca_tasks.config import ComputeConfig
from pca_tasks.core.sample_size import sampled_cells
from pca_tasks.estimators.solvers import tallies_held
from pca_tasks.features.missing import Policy
from pca_tasks.sources.dataset import Dataset
from pca_tasks.sources.groups import MAX_GROUPS, too_many_groups

_RESULT_MATRICES = 12  # a group's matrices, eigenvectors and model, and the tables of them
_SAMPLE_COPIES = 4
_OBJECT_BYTES = 64 << 10


@dataclass(frozen=True)
class GroupCheck:
    """Refuses a number of groups. They are discovered by reading, so it is asked as they grow."""

    by: tuple[str, ...]
    n_features: int
    matrices: int  # of each group, at the peak
    other_bytes: int
    compute: ComputeConfig
    limit: int

    def __call__(self, n_groups: int) -> None:
        if n_groups > MAX_GROUPS:
            raise too_many_groups(self.by)
        if n_groups > 1 and (needed := self.other_bytes + self.memory(n_groups)) > self.limit:
            cause = f"the first {n_groups:,} groups of {self.n_features:,} features"
            raise out_of_memory(self.compute, needed, cause)

    def memory(self, n_groups: int) -> int:
        p = self.n_features
        cells = self.matrices * p * p * n_groups + _SAMPLE_COPIES * sampled_cells(p, 0, n_groups)
        return 8 * cells + n_groups * _OBJECT_BYTES


def group_check(dataset: Dataset, policy: Policy, budget: Budget) -> GroupCheck:
    held = policy.matrices_per_tally * tallies_held(dataset, budget.threads)
    matrices, compute = max(held, _RESULT_MATRICES), dataset.compute
    by, p = dataset.roles.group_by, len(dataset.features)
    return GroupCheck(by, p, matrices, budget.memory, compute, allowed_memory(compute))
