"""How many groups a fit has room for."""

from dataclasses import dataclass

from pca_tasks.compute.budget import GROUP_BYTES, Budget, out_of_memory, tallies_held
from pca_tasks.compute.machine import allowed_memory
from pca_tasks.config import ComputeConfig
from pca_tasks.core.sample_size import sampled_cells
from pca_tasks.errors import ConfigError
from pca_tasks.features.missing import Policy
from pca_tasks.sources.dataset import Dataset
from pca_tasks.sources.groups import MAX_GROUPS, too_many_groups

_RESULT_MATRICES = 12  # a group's matrices, eigenvectors and model, and the tables of them
_SAMPLE_COPIES = 4


@dataclass(frozen=True)
class GroupCost:
    """The bytes that a number of groups add to a fit."""

    n_features: int
    n_rows: int  # 0 where unknown
    matrices: int  # of each group, at the peak

    @classmethod
    def of(cls, dataset: Dataset, policy: Policy, threads: int) -> GroupCost:
        held = policy.matrices_per_tally * tallies_held(dataset, threads)
        return cls(len(dataset.features), dataset.expected_rows, max(held, _RESULT_MATRICES))

    def __call__(self, n_groups: int) -> int:
        if n_groups == 1:
            return 0
        p = self.n_features
        sampled = _SAMPLE_COPIES * sampled_cells(p, self.n_rows, n_groups)
        return 8 * (self.matrices * p * p * n_groups + sampled) + n_groups * GROUP_BYTES


@dataclass(frozen=True)
class GroupCheck:
    """Refuses a number of groups. They are discovered by reading, so it is asked as they grow."""

    by: tuple[str, ...]
    cost: GroupCost
    other_bytes: int
    compute: ComputeConfig
    limit: int  # where the job began, not on a worker
    threads: int

    @classmethod
    def of(cls, dataset: Dataset, policy: Policy, budget: Budget) -> GroupCheck:
        roles, cost = dataset.roles, GroupCost.of(dataset, policy, budget.threads)
        other = budget.memory - cost(roles.mixed_groups)
        limit = allowed_memory(dataset.compute)
        return cls(roles.group_by, cost, other, dataset.compute, limit, budget.threads)

    def __call__(self, n_groups: int) -> None:
        if n_groups > MAX_GROUPS:
            raise too_many_groups(self.by)
        if (needed := self.other_bytes + self.cost(n_groups)) > self.limit:
            cause = f"the first {n_groups:,} groups of {self.cost.n_features:,} features"
            # The threads were chosen before these groups turned up.
            advice = " A lower compute.threads also helps." * (self.threads > 1)
            raise ConfigError(f"{out_of_memory(self.compute, needed, cause)}{advice}")
