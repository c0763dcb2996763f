"""Keeping components recognisable from one fit to the next."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pca_tasks.core.arrays import Floats
from pca_tasks.errors import listing

_RELATED = 0.3  # a weaker congruence is no match
_SAME_MEANING = 0.85


@dataclass(frozen=True)
class Comparison:
    congruence: list[float | None]  # Tucker's, with the reference component of the same number
    matches: list[int | None]  # the number of the most congruent reference component
    subspace_similarity: float  # 1 where the smaller subspace lies within the other
    warnings: list[str]


def follow(
    components: Floats,
    features: Sequence[str],
    reference_components: Floats,
    reference_features: Sequence[str],
) -> Floats:
    """The sign that points each row the way of its best match in the reference."""
    ours, theirs = _shared(components, features, reference_components, reference_features)
    cosines = ours @ theirs.T
    best = cosines[np.arange(len(cosines)), np.abs(cosines).argmax(axis=1)]
    signs: Floats = np.where(best <= -_RELATED, -1.0, 1.0)
    return signs


def compare(
    components: Floats,
    features: Sequence[str],
    reference_components: Floats,
    reference_features: Sequence[str],
) -> Comparison:
    """How the kept components differ from the reference's, over the features that both have."""
    ours, theirs = _shared(components, features, reference_components, reference_features)
    warnings = _feature_changes(features, reference_features)
    if len(ours) != len(theirs):
        warnings.append(f"The number of components changed from {len(theirs)} to {len(ours)}.")
    if not ours.shape[1]:
        warnings.append("No feature is shared with the reference, so no component matches.")
        return Comparison([None] * len(ours), [None] * len(ours), 0.0, warnings)

    cosines = np.clip(ours @ theirs.T, -1, 1)
    size = np.abs(cosines)
    return Comparison(
        congruence=cosines.diagonal().tolist() + [None] * (len(ours) - len(theirs)),
        matches=[int(row.argmax()) + 1 if row.max() >= _RELATED else None for row in size],
        subspace_similarity=_subspace_similarity(ours, theirs),
        warnings=warnings + _component_changes(size),
    )


def _shared(
    components: Floats,
    features: Sequence[str],
    reference_components: Floats,
    reference_features: Sequence[str],
) -> tuple[Floats, Floats]:
    position = {name: j for j, name in enumerate(reference_features)}
    ours = [j for j, name in enumerate(features) if name in position]
    theirs = [position[features[j]] for j in ours]
    return _directions(components, ours), _directions(reference_components, theirs)


def _directions(rows: Floats, columns: list[int]) -> Floats:
    """Unit rows over these columns; zero for a row that lies almost wholly in the others."""
    part = rows[:, columns]
    length = np.linalg.norm(part, axis=1)
    present = length > 0.1 * np.linalg.norm(rows, axis=1)
    return part / np.where(present, length, np.inf)[:, None]


def _subspace_similarity(ours: Floats, theirs: Floats) -> float:
    """Krzanowski's measure: the mean squared cosine of the principal angles."""
    overlap = _basis(ours) @ _basis(theirs).T
    return min(1.0, float((overlap**2).sum()) / max(1, min(overlap.shape)))


def _basis(rows: Floats) -> Floats:
    squares, mixes = np.linalg.eigh(rows @ rows.T)
    independent = squares > 1e-10
    basis: Floats = (mixes[:, independent] / np.sqrt(squares[independent])).T @ rows
    return basis


def _feature_changes(features: Sequence[str], reference_features: Sequence[str]) -> list[str]:
    now, before = set(features), set(reference_features)
    changes = {
        "added": [name for name in features if name not in before],
        "removed": [name for name in reference_features if name not in now],
    }
    return [
        f"Features {change} since the reference: {listing(names)}."
        for change, names in changes.items()
        if names
    ]


def _component_changes(size: Floats) -> list[str]:
    swapped, changed = [], []
    for i, row in enumerate(size):
        best = int(row.argmax())
        if best != i and row[best] >= _SAME_MEANING:
            swapped.append(f"PC{i + 1} was PC{best + 1}")
        elif i < len(row) and row[i] < _SAME_MEANING:
            changed.append(f"PC{i + 1} (congruence {row[i]:.2f})")
    changes = {"swapped places": swapped, "changed meaning": changed}
    return [
        f"Components have {change} since the reference: {', '.join(items[:8])}"
        + (f" and {len(items) - 8:,} more." if len(items) > 8 else ".")
        for change, items in changes.items()
        if items
    ]
