"""What the first read shows about the features: which are none, and which hold fill values."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial, reduce

import numpy as np
import pyarrow as pa

from pca_tasks.core.arrays import Bools, Floats
from pca_tasks.core.groups import Key
from pca_tasks.core.tally import Extremes
from pca_tasks.estimators.scanning import Scan
from pca_tasks.features.fill_values import Look, fill_refusal, fill_values
from pca_tasks.features.spec import FeatureSpec
from pca_tasks.sources.blocks import ROW_BITS
from pca_tasks.sources.dataset import Dataset
from pca_tasks.sources.identifiers import WIDEST_PEEK, hints_at_numbering, numbering
from pca_tasks.sources.roles import FEWEST_FEATURES

Reasons = dict[str, str]  # why each of these columns is left out

# A few operations leave this much relative error.
_ROUNDING = 32 * float(np.finfo(np.float64).eps)
_ROUNDING_32 = 2 * float(np.finfo(np.float32).eps)
_SMALLEST_STAMP = 180_000  # January 1800, written 180001


def screen(dataset: Dataset, scans: Mapping[Key, Scan]) -> Reasons:
    """The features that no group should have. It is asked once, after the first read."""
    every = list(scans.values())
    extremes = reduce(Extremes.merge, (scan.tally.raw for scan in every))
    reasons = {} if dataset.spec.transpose else _numbering(dataset, every, extremes)
    found = list(_fill_values(dataset.spec, every, extremes, Look.FAINT))
    # A group's own fill value may lie among the values of the others.
    for scan in every if len(every) > 1 else ():
        found += _fill_values(dataset.spec, [scan], scan.tally.raw, Look.STRONG)
    if fills := [(name, value) for name, value in dict.fromkeys(found) if name not in reasons]:
        raise fill_refusal(dataset.name, fills)
    return reasons


def screen_group(dataset: Dataset, spec: FeatureSpec, scan: Scan) -> Reasons:
    """The features of `spec` that a group's rows cannot support. It is asked until none is."""
    raw, used = scan.tally.raw, scan.tally.used
    flat = _is_flat(dataset, spec, raw)
    # Leaving those out may bring rows back, over which the others then vary.
    if not flat.any() and used and used.n_rows > 1:
        flat = _is_flat(dataset, spec, used.extremes)
    return {
        spec.features[at]: "no values" if np.isnan(raw.lowest[at]) else "constant"
        for at in np.flatnonzero(flat)
    }


def no_features(dataset: Dataset, scans: Mapping[Key, Scan]) -> set[str]:
    """The columns that every group leaves out, whatever the transforms."""
    flat = (_is_flat(dataset, dataset.spec, scan.tally.raw) for scan in scans.values())
    places = np.flatnonzero(reduce(np.logical_and, flat))
    return {*screen(dataset, scans), *(dataset.features[at] for at in places)}


def are_whole(extremes: Extremes) -> Bools:
    """The columns that start and end on whole numbers."""
    low, high = extremes.lowest, extremes.highest
    whole: Bools = (np.floor(low) == low) & (np.floor(high) == high)
    return whole


@np.errstate(over="ignore")
def _is_flat(dataset: Dataset, spec: FeatureSpec, extremes: Extremes) -> Bools:
    """Constant but for rounding, or empty."""
    low, high = extremes.lowest, extremes.highest
    span, size = high - low, np.maximum(np.abs(low), np.abs(high))
    flat: Bools = ~(span > 0)
    # Whole numbers are exact, however large.
    are_exact = are_whole(extremes) & (size < 2**53)
    if (close := (span <= _ROUNDING_32 * size) & ~flat & ~are_exact).any():
        columns = (column for source in dataset.inputs for column in source.table.columns)
        narrow = {column.name for column in columns if column.type == pa.float32()}
        for at in np.flatnonzero(close):
            flat[at] = spec.features[at] in narrow or span[at] <= _ROUNDING * size[at]
    return flat


def _sampled(scans: Sequence[Scan], at: int) -> Floats:
    columns = [scan.sample.columns["values"][:, at] for scan in scans]
    return columns[0] if len(columns) == 1 else np.concatenate(columns)


@np.errstate(over="ignore", invalid="ignore")
def _numbering(dataset: Dataset, scans: Sequence[Scan], extremes: Extremes) -> Reasons:
    """The counters and times that planning did not look at, or could not."""
    features, low, high = dataset.features, extremes.lowest, extremes.highest
    presumed = dataset.roles.presumed
    if not presumed:
        return {}
    # Few columns rise from the start, or are all as large as a date is.
    rises = (np.diff(scans[0].sample.columns["values"][:8], axis=0) > 0).all(axis=0)
    is_large, n_rows = low > _SMALLEST_STAMP, sum(scan.tally.n_rows for scan in scans)
    whole = are_whole(extremes)
    needs_no_hint = whole & (is_large | (rises & (high - low + 1 >= n_rows)))
    places = [
        at
        for at in np.flatnonzero(
            rises | is_large | (whole & (len(features) <= WIDEST_PEEK))
        ).tolist()
        if features[at] in presumed and (needs_no_hint[at] or hints_at_numbering(features[at]))
    ]
    if not places:
        return {}
    ids = np.concatenate([scan.sample.columns["ids"] for scan in scans])
    order = np.argsort(ids)
    # Ids say how far apart two rows are, but only within one part.
    are_near, distances = np.diff(ids[order] >> ROW_BITS) == 0, np.diff(ids[order])
    first, reasons = dataset.inputs[0].table.columns[0].name, {}
    for at in places:
        name, values = features[at], _sampled(scans, at)[order]
        steps = np.diff(values)[are_near] / distances[are_near]
        if reason := numbering(name, values, steps, is_first=name == first):
            reasons[name] = reason
    return reasons if len(features) - len(reasons) >= FEWEST_FEATURES else {}


def _fill_values(
    spec: FeatureSpec, scans: Sequence[Scan], extremes: Extremes, least: Look
) -> Iterator[tuple[str, float]]:
    return fill_values(spec.features, spec.markers, extremes, partial(_sampled, scans), least)
