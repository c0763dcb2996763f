"""The table of watchers. A new one is one more row."""

from collections.abc import Callable
from typing import Any

from pca_tasks.watchers.counts import CountsWatcher
from pca_tasks.watchers.dominance import DominanceWatcher
from pca_tasks.watchers.drift import DriftWatcher
from pca_tasks.watchers.levels import LevelsWatcher
from pca_tasks.watchers.points import PointsWatcher
from pca_tasks.watchers.supplementary import SupplementaryWatcher
from pca_tasks.watchers.timeline import TimelineWatcher
from pca_tasks.watchers.watcher import Scene, Watcher

# Each gives None where it has nothing to watch.
WATCHERS: dict[str, Callable[[Scene], Watcher[Any] | None]] = {
    "counts": CountsWatcher.of,
    "drift": DriftWatcher.of,
    "timeline": TimelineWatcher.of,
    "points": PointsWatcher.of,
    "supplementary": SupplementaryWatcher.of,
    "levels": LevelsWatcher.of,
    "dominance": DominanceWatcher.of,
}
