"""Warnings about features that the fit uses, though their owner may not have meant it to."""

import numpy as np

from pca_tasks.errors import listing, quote
from pca_tasks.estimators.scanning import Scan
from pca_tasks.estimators.screening import are_whole
from pca_tasks.features.spec import FeatureSpec
from pca_tasks.sources.identifiers import could_be_keys, epoch_unit

_TARGETS = {form for name in ("target", "label", "class") for form in (name, name.title())}
_FEWEST_TIMES = 20  # rows, for all of them to lie among Unix times by more than chance
_SKEWNESS = 3
_SKEW_ROWS = (20, 2000)  # the fewest and the most to judge by


def advice(spec: FeatureSpec, scan: Scan, presumed: frozenset[str]) -> list[str]:
    """`presumed` are the features that no setting asked for."""
    warnings = [
        f"The features include {listing(names)}, which may be {role}. If so, list "
        "it under input.keep or input.exclude. If it is a measurement, say so with "
        f"input.features: ['*', {quote(names[0])}]."
        for role, found in ({} if spec.transpose else _doubtful(spec, scan)).items()
        if (names := [name for name in found if name in presumed])
    ]
    return warnings + _skew(spec, scan)


def _doubtful(spec: FeatureSpec, scan: Scan) -> dict[str, list[str]]:
    """By what else they may be. These signs are too weak to leave a column out on."""
    features, sample = spec.features, scan.sample.columns["values"]
    low, high = scan.tally.raw.lowest, scan.tally.raw.highest
    whole = np.flatnonzero(are_whole(scan.tally.raw)).tolist()
    return {
        "a value to predict": [name for name in features if name in _TARGETS],
        "an identifier": [
            features[at]
            for at in whole
            if features[at].lower().endswith(("id", "phone")) and could_be_keys(sample[:, at])
        ],
        "a Unix time": [
            features[at]
            for at in whole
            if len(sample) >= _FEWEST_TIMES and high[at] > 1e8 and epoch_unit(low[at], high[at])
        ],
    }


@np.errstate(all="ignore")
def _skew(spec: FeatureSpec, scan: Scan) -> list[str]:
    """A warning, if some features would be better analysed by their logarithm."""
    raw, sample = scan.tally.raw, scan.sample.columns["values"]
    fewest, most = _SKEW_ROWS
    if len(sample) < fewest or spec.transforms.rows or not scan.tally.used:
        return []
    mean = scan.tally.used.sums.mean
    is_lopsided = (raw.lowest >= 0) & (raw.highest - mean > 4 * (mean - raw.lowest))
    places = [at for at in np.flatnonzero(is_lopsided) if not spec.transforms.of(spec.features[at])]
    if not places:
        return []
    values = np.sort(sample[:: -(-len(sample) // most), places], axis=0)
    present = ~np.isnan(values)
    counts = present.sum(axis=0)
    ranks = (np.outer([0.05, 0.5, 0.95], counts - 1)).astype(np.int64)
    low, median, high = np.take_along_axis(values, ranks, axis=0)
    gaps = np.where(present, values - np.nansum(values, axis=0) / counts, 0)
    squares = gaps * gaps
    skewness = (squares * gaps).sum(axis=0) * np.sqrt(counts) / squares.sum(axis=0) ** 1.5
    # The bulk must lean too. A logarithm is no cure for one wild cell, or for a column of flags.
    leans = (low < median) & (high - median > 3 * (median - low))
    skewed = np.array(places)[(skewness > _SKEWNESS) & leans]
    if not len(skewed):
        return []
    names = [spec.features[at] for at in skewed]
    remedy = "log" if raw.lowest[skewed[0]] > 0 else "log1p"
    return [
        f"{listing(names)} {'is' if len(names) == 1 else 'are'} very skewed, so a few large values "
        "count for most. To analyse ratios instead, take logs, as in transform.columns: "
        f"{{{quote(names[0])}: {remedy}}}."
    ]
