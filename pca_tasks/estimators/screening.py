"""Which features the first read shows to be none."""

from collections.abc import Mapping

import numpy as np

from pca_tasks.core.groups import Key
from pca_tasks.estimators.scanning import Scan
from pca_tasks.features.spec import FeatureSpec
from pca_tasks.sources.dataset import Dataset

Reasons = dict[str, str]  # why each of these columns is left out


def screen(dataset: Dataset, scans: Mapping[Key, Scan]) -> Reasons:
    """The features that no group should have. It is asked once, after the first read."""
    return {}


def screen_group(dataset: Dataset, spec: FeatureSpec, scan: Scan) -> Reasons:
    """The features of `spec` that a group's rows cannot support. It is asked until none is."""
    raw, used = scan.tally.raw, scan.tally.used
    flat = ~(raw.lowest < raw.highest)
    # Leaving those out may bring rows back, over which the others then vary.
    if not flat.any() and used and used.n_rows > 1:
        flat = ~(used.extremes.lowest < used.extremes.highest)
    return {
        spec.features[at]: "no values" if np.isnan(raw.lowest[at]) else "constant"
        for at in np.flatnonzero(flat)
    }
