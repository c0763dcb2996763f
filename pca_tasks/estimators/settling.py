"""From the first read to scans of just the features that each group uses.

Leaving a column out gives the result of never having had it. Where it had already shaped the scan,
through its holes or a row transform, the rows are read again.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from pca_tasks.compute.reductions import ByGroup
from pca_tasks.core.groups import Key
from pca_tasks.core.sample import Sampler
from pca_tasks.core.tally import Holes
from pca_tasks.estimators.scanning import Scan, Scanner, Scanners, scan
from pca_tasks.estimators.screening import Reasons, screen, screen_group
from pca_tasks.features.spec import FeatureSpec, Preparation
from pca_tasks.sources.dataset import Dataset


@dataclass(frozen=True, eq=False)
class Settled:
    spec: FeatureSpec  # it has no features if none is left
    scan: Scan
    left_out: Reasons
    is_stale: bool = False  # the scan is of more features, which shaped it


def settle(
    dataset: Dataset, scanners: Scanners, scans: dict[Key, Scan], threads: int
) -> tuple[dict[Key, Settled], bool]:
    """Also says whether the rows were read again."""
    groups = {key: Settled(dataset.spec, own, {}) for key, own in scans.items()}
    reasons = dict.fromkeys(scans, screen(dataset, scans))
    return leave_out(dataset, scanners, groups, reasons, threads)


def leave_out(
    dataset: Dataset,
    scanners: Scanners,
    groups: Mapping[Key, Settled],
    reasons: Mapping[Key, Reasons],
    threads: int,
) -> tuple[dict[Key, Settled], bool]:
    """Settle the groups that have `reasons`, and say whether the rows were read again."""
    size, was_read = scanners.size(group.scan for group in groups.values()), False
    groups = {key: _narrowed(dataset, scanners, groups[key], own) for key, own in reasons.items()}
    while stale := {key: group for key, group in groups.items() if group.is_stale}:
        again = {
            key: Scanner(
                Preparation.among(dataset.features, group.spec),
                scanners.policy,
                scanners.products,
                Sampler(size),
            )
            for key, group in stale.items()
        }
        was_read = True
        for key, own in scan(dataset, ByGroup(again.get), threads).items():
            fresh = replace(stale[key], scan=again[key].finalize(own, size), is_stale=False)
            groups[key] = _narrowed(dataset, scanners, fresh, {})
    return groups, was_read


def _narrowed(dataset: Dataset, scanners: Scanners, group: Settled, known: Reasons) -> Settled:
    """Leave features out until there are no more to leave out, or the scan is stale."""
    while reasons := screen_group(dataset, group.spec, group.scan) | known:
        spec, tally, known = group.spec, group.scan.tally, {}
        narrow = spec.only([name for name in spec.features if name not in reasons])
        left_out = group.left_out | reasons
        if not narrow.features:
            return Settled(narrow, group.scan, left_out)
        columns = Preparation.among(spec.features, narrow).columns
        assert columns is not None
        dropping = tally.n_missing * ~tally.spared * (scanners.policy.tallies is Holes.DROP)
        if spec.transforms.rows or dropping.sum() > dropping[columns].sum():
            return Settled(narrow, group.scan, left_out, is_stale=True)
        group = Settled(narrow, group.scan.take(columns), left_out)
    return group
