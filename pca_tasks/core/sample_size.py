"""How many rows a fit samples for its alarm limits and drift baseline."""

from collections.abc import Collection

_CELLS_OF_ALL_GROUPS = 8_000_000
_FEWEST_OF_A_GROUP = 200  # rows


def sample_size(n_features: int, group_sizes: Collection[int] = (), spare: float = 1) -> int:
    """The most rows of any one group. Large groups share what the small ones leave.

    Where there is room, it is `spare` times as many as are needed.
    """
    needed = max(min(max(400_000 // n_features, 2000), 20_000, 2_000_000 // n_features), 20)
    alone, room = int(spare * needed), _CELLS_OF_ALL_GROUPS // n_features
    for at, size in enumerate(sorted(group_sizes)):
        if size > (share := room // (len(group_sizes) - at)):
            return min(alone, max(share, _FEWEST_OF_A_GROUP))
        room -= size
    return alone


def sampled_cells(n_features: int, n_rows: int, n_groups: int = 1) -> int:
    """At most, in the samples of all groups. `n_rows` is 0 where it is unknown."""
    largest = sample_size(n_features)
    shared = max(_CELLS_OF_ALL_GROUPS // n_features, n_groups * _FEWEST_OF_A_GROUP)
    sampled = min(n_groups * largest, shared)
    return n_features * min(sampled, n_rows or sampled)
