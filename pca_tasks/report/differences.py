"""Which groups of a fit differ most from the median group, and in what."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from pca_tasks.core.arrays import Floats, Ints
from pca_tasks.core.groups import Key
from pca_tasks.sources.arrow import to_floats
from pca_tasks.sources.groups import group_rows
from pca_tasks.store.run import Run, open_table

_MOST_CORRELATIONS = 5_000_000  # of all groups together
_MOST_VOTERS = 101  # groups, for a median
_NOISE = 4  # standard errors, so that a small group does not stand out by chance


@dataclass(frozen=True)
class Difference:
    key: Key
    measure: str  # mean, std or correlation
    features: tuple[str, ...]
    value: float
    typical: float
    # Beyond noise, where 1 is a standard deviation of a mean, a doubled spread, or 0.5 of r.
    size: float


def compared_features(n_groups: int, n_features: int) -> int:
    """How many of the features have their correlations compared."""
    return min(n_features, _MOST_CORRELATIONS // (n_groups * n_features))


def differences(run: Run, by: Sequence[str], n_rows: dict[Key, int]) -> list[Difference]:
    """Each fitted group's greatest difference, greatest first. `n_rows` holds those groups."""
    keys, features = list(n_rows), run.facts.features
    error = np.array([max(n - 3, 1) for n in n_rows.values()])[:, None] ** -0.5
    greatest = [Difference(key, "", (), 0, 0, 0) for key in keys]
    largest = np.zeros(len(keys))
    # A feature that most groups lack has no median, and so no difference.
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        for measure, others, values, typical, sizes in _comparisons(run, by, keys, error):
            sizes = np.nan_to_num(sizes)
            for group in np.flatnonzero(sizes.max(axis=1) > largest).tolist():
                at = int(sizes[group].argmax())
                largest[group] = sizes[group, at]
                figures = values[group, at], typical[at], largest[group]
                greatest[group] = Difference(
                    keys[group], measure, (*others, features[at]), *figures
                )
    return [greatest[at] for at in np.argsort(-largest, kind="stable") if largest[at]]


def _comparisons(
    run: Run, by: Sequence[str], keys: list[Key], error: Floats
) -> Iterator[tuple[str, tuple[str, ...], Floats, Floats, Floats]]:
    """A measure, the feature that it pairs with, and its values, medians and sizes."""
    features, statistics = run.facts.features, run.table("statistics")
    places = _places(statistics, by, keys, features)

    def by_group(column: pa.ChunkedArray) -> Floats:
        matrix = np.full((len(keys) + 1, len(features) + 1), np.nan)
        matrix[places] = to_floats(column.combine_chunks())
        return matrix[:-1, :-1]

    means, stds = by_group(statistics["mean"]), by_group(statistics["std"])
    mean, std = _median(means), _median(stds)
    yield "mean", (), means, mean, (np.abs(means - mean) - _NOISE * error * stds) / std
    yield "std", (), stds, std, np.abs(np.log2(stds / std)) - _NOISE * error
    if not run.has("correlation.parquet"):
        return
    with open_table(f"{run.location}/correlation.parquet") as parquet:
        names = parquet.schema_arrow.names
        places = _places(parquet.read(names[: len(by) + 1], use_threads=False), by, keys, features)
        for name in names[len(by) + 1 :][: compared_features(len(keys), len(features))]:
            rs = by_group(parquet.read([name], use_threads=False)[name])
            r = _median(rs)
            noise = _NOISE * error * (1 - np.minimum(rs**2, r**2))
            yield "correlation", (name,), rs, r, 2 * (np.abs(rs - r) - noise)


def _median(matrix: Floats) -> Floats:
    median: Floats = np.nanmedian(matrix[:: -(-len(matrix) // _MOST_VOTERS)], axis=0)
    return median


def _places(
    table: pa.Table, by: Sequence[str], keys: list[Key], features: list[str]
) -> tuple[Ints, Ints]:
    """The group and the feature of each row of a table that starts with the keys and a feature.

    They are -1 for what only a group had that a later stage skipped.
    """
    found, order, ends = group_rows(table.columns[: len(by)], by)
    group_at = {key: at for at, key in enumerate(keys)}
    feature_at = {name: at for at, name in enumerate(features)}
    groups = np.empty(len(table), np.int64)
    groups[order] = np.repeat([group_at.get(key, -1) for key in found], np.diff([0, *ends]))
    return groups, np.array(
        [feature_at.get(name, -1) for name in table.column(len(by)).to_pylist()]
    )
