"""Varimax rotation."""

from collections.abc import Iterator

import numpy as np

from pca_tasks.core.arrays import Floats, Ints
from pca_tasks.core.spectrum import orientation
from pca_tasks.errors import ConfigError

_TOLERANCE = 1e-10  # of the criterion's slope, per feature
_MOST_SWEEPS = 5000
# Turning past each best angle speeds up slow cases. Below 2, every turn still gains.
_OVERSHOOT = 1.7


def varimax(loadings: Floats) -> Floats:
    """The orthogonal matrix that Kaiser-normalised varimax multiplies the loadings by.

    The rotated columns descend in variance, and each one's largest entry is positive.
    """
    length = np.linalg.norm(loadings, axis=1)
    # A feature that the components miss has no direction, only rounding.
    unit = loadings / np.where(length > 1e-12 * length.max(), length, np.inf)[:, None]
    axes = np.eye(loadings.shape[1])
    for sweep in range(_MOST_SWEEPS):
        if not _sweep(axes, unit, 1 if sweep < 10 else _OVERSHOOT):
            break
    else:
        raise ConfigError(
            f"Varimax did not converge for {len(axes):,} components. "
            "Keep fewer components, or remove rotate.method."
        )
    rotated = axes @ loadings.T
    variance = (rotated**2).sum(axis=1)
    # Rounded, so that equal variances keep their order.
    order = np.argsort(-(variance / variance.max()).round(9), kind="stable")
    rotation: Floats = (axes * orientation(rotated)[:, None])[order].T
    return rotation


def _sweep(axes: Floats, unit: Floats, overshoot: float) -> bool:
    """Turn each pair of axes to its best angle, in place, and say whether any moved.

    Unlike gradient steps, this leaves a symmetric start, where the slope is zero at a minimum.
    """
    p = len(unit)
    table = np.hstack([axes @ unit.T, axes])
    moved = False
    for first, second in _rounds(len(axes)):
        plane = table[first] + 1j * table[second]
        squares = np.square(plane[:, :p])
        # Turned by t, the pair's criterion is the real part of this times exp(-4it).
        wave = np.einsum("ij,ij->i", squares, squares) - squares.sum(axis=1) ** 2 / p
        turning = np.maximum(np.abs(wave.imag), -wave.real) > _TOLERANCE * p
        plane *= np.exp(-0.25j * overshoot * np.angle(wave) * turning)[:, None]
        table[first], table[second] = plane.real, plane.imag
        moved |= bool(turning.any())
    axes[:] = table[:, p:]
    return moved


def _rounds(k: int) -> Iterator[tuple[Ints, Ints]]:
    """Every pair once, in rounds of pairs that share no axis."""
    axis = np.arange(k)
    for total in range(k):
        partner = (total - axis) % k
        yield axis[axis < partner], partner[axis < partner]
