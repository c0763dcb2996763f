"""The leading eigenpairs of a matrix known only through products: restarted block Lanczos."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pca_tasks.core.arrays import Floats
from pca_tasks.core.solvers import EPSILON, eigenpairs, numerical_rank, oriented, rounding_level
from pca_tasks.core.spectrum import Spectrum
from pca_tasks.errors import ConfigError, PcaError

Multiply = Callable[[Floats], Floats]
Wanted = Callable[[Floats], int | None]

# A pair has converged when |Av - λv| is within this share of λ, or within rounding of the largest.
_TOLERANCE = 3e-7
_ROUNDING = 100 * EPSILON
# Below this share of the largest eigenvalue, products do not hold six digits.
_RESOLVED = 1e-9
# Eigenvalues this close may act as one repeated eigenvalue.
_TIED = 1e-4
_MAX_PASSES = 500
_MAX_COMPONENTS = 1000  # that a rule may ask for
_SPARE_VECTORS = 400  # held between restarts, beyond twice those sought
_MAX_START_WIDTH = 32


def solve_krylov(
    multiply: Multiply,
    n_features: int,
    total_variance: float,
    max_rank: int,
    wanted: Wanted,
    k: int | None = None,
) -> Spectrum:
    """The converged leading pairs: `k` or more, or enough for `wanted`, or all that exist.

    `multiply` maps an (n_features, b) block to `matrix @ block`. `wanted` takes leading eigenvalues
    and says how many components are needed, or None if they do not decide it.
    """
    goal = _Goal(n_features, total_variance, min(max_rank, n_features), wanted, k)
    # BLAS multiplies 24 columns faster than 22.
    width = min(4 * math.ceil(((k or _MAX_START_WIDTH) + 2) / 4), _MAX_START_WIDTH)
    while True:
        lanczos = _Lanczos(lambda block: multiply(block) / total_variance, n_features, width)
        shares = _converge(lanczos, goal)
        needed = min(goal.needed(shares) or len(shares), len(shares))
        certain = len(shares) if goal.is_exhausted(shares) else _before_hidden_copies(shares, width)
        if certain >= needed:
            break
        width = needed

    shares = shares[:certain]
    resolved = int(np.count_nonzero(shares > _RESOLVED * shares[0]))
    if shares[resolved:needed].any():
        raise PcaError(
            f"Component {resolved + 1} has under {_RESOLVED:g} of the first one's variance, too "
            f"little for the Krylov solver to measure. Set select.k to {resolved} or less, "
            "standardize.scale to true, or decompose.solver to exact."
        )
    complete = not shares[resolved:].any() and (resolved < certain or goal.is_exhausted(shares))
    components = oriented(lanczos.ritz_vectors(resolved))
    return Spectrum(shares[:resolved] * total_variance, components, total_variance, complete)


@dataclass(frozen=True)
class _Goal:
    """When to stop, judged on leading eigenvalues given as shares of the total variance."""

    n_features: int
    total_variance: float
    max_rank: int
    wanted: Wanted
    k: int | None

    def needed(self, shares: Floats) -> int | None:
        return self.k or self.wanted(shares * self.total_variance)

    def is_exhausted(self, shares: Floats) -> bool:
        """Whether these use up the possible rank or the variance."""
        rank, unexplained = int(np.count_nonzero(shares)), 1 - float(shares.sum())
        return rank >= self.max_rank or unexplained <= rounding_level(self.n_features)

    def is_met(self, shares: Floats) -> bool:
        if shares[-1] == 0 or self.is_exhausted(shares):
            return True
        needed = self.needed(shares)
        return needed is not None and needed <= len(shares)

    def is_out_of_reach(self, shares: Floats) -> bool:
        """Whether the rule needs too many components even if the eigenvalues fall no further."""
        if self.needed(shares) is not None or self.max_rank <= _MAX_COMPONENTS:
            return False
        room = _MAX_COMPONENTS - len(shares)
        # The closing zero lets a rule that waits for a small eigenvalue decide.
        return room <= 0 or self.needed(np.r_[shares, np.full(room, shares[-1]), 0.0]) is None


class _Lanczos:
    """An orthonormal basis, as rows, that grows by one block per product."""

    def __init__(self, multiply: Multiply, n_features: int, width: int) -> None:
        self.width = width
        self._multiply = multiply
        self._random = np.random.default_rng(0)
        self._basis = np.empty((0, n_features))
        self._projected = np.empty((0, 0))  # the matrix in that basis; lower triangle only
        self._rotation = np.empty((0, 0))  # its eigenvectors
        self._outside = np.empty((0, n_features))  # where the last product left the basis
        self.values = np.empty(0)

    def step(self) -> Floats:
        """Make one pass, update the Ritz values, and return their residual norms."""
        block = self._next_block()
        image = self._multiply(block.T).T
        self._basis = np.vstack([self._basis, block])
        coupling = image @ self._basis.T
        self._projected = np.vstack([np.pad(self._projected, ((0, 0), (0, len(block)))), coupling])
        self.values, self._rotation = eigenpairs(self._projected)

        remainder = self._beyond_basis(image - coupling @ self._basis)
        directions, sizes, mixing = np.linalg.svd(remainder.T, full_matrices=False)
        self._outside = directions.T[sizes > _ROUNDING / 10 * self.values[0]]
        # Earlier blocks map into the basis, so only the last adds to a residual.
        residuals: Floats = np.linalg.norm(
            self._rotation[:, -len(block) :] @ mixing.T * sizes, axis=1
        )
        return residuals

    def ritz_vectors(self, count: int) -> Floats:
        return self._rotation[:count] @ self._basis

    def restart(self, count: int) -> None:
        """Shrink the basis to its leading Ritz vectors."""
        self._basis = self.ritz_vectors(count)
        self._projected = np.diag(self.values[:count])

    def _next_block(self) -> Floats:
        size, n_features = self._basis.shape
        width = min(self.width, n_features - size)
        known = self._outside[:width]
        # Random rows start the search, and take over where it has run out of directions.
        block = np.vstack([known, self._random.normal(size=(width - len(known), n_features))])
        for _ in range(2):
            block = np.linalg.qr(self._beyond_basis(block).T)[0].T
        return block

    def _beyond_basis(self, rows: Floats) -> Floats:
        beyond: Floats = rows - rows @ self._basis.T @ self._basis
        return beyond


def _converge(lanczos: _Lanczos, goal: _Goal) -> Floats:
    """Step until the converged leading values meet the goal. Those beyond the rank are zero."""
    for _ in range(_MAX_PASSES):
        residuals, values = lanczos.step(), lanczos.values
        converged = residuals <= np.maximum(_TOLERANCE * values, _ROUNDING * values[0])
        shares = values[np.logical_and.accumulate(converged)][: goal.max_rank]
        sought = goal.k or len(shares) + lanczos.width
        if len(shares):
            shares[numerical_rank(shares, goal.n_features) :] = 0
            if goal.is_met(shares):
                return shares
            if goal.is_out_of_reach(shares):
                raise ConfigError(
                    f"The selection rule needs more than {_MAX_COMPONENTS:,} components, too many "
                    "for the Krylov solver. Set select.k or select.max_k, lower select.threshold, "
                    "or set decompose.solver to exact."
                )
        # With a large basis the step's own arithmetic outweighs a pass, so take longer strides.
        lanczos.width = max(lanczos.width, sought // 4)
        if len(values) >= 2 * sought + _SPARE_VECTORS:
            lanczos.restart(sought + len(values) // 4)
    raise PcaError(
        f"The Krylov solver found only {len(shares):,} components in {_MAX_PASSES} passes: the "
        "next eigenvalues lie too close together. Lower select.k, or set decompose.solver to exact."
    )


def _before_hidden_copies(shares: Floats, width: int) -> int:
    """How many values are certain, given that `width` start vectors reveal only `width` copies."""
    last = shares[width - 1 :]
    full = np.flatnonzero(last > shares[: len(last)] * (1 - _TIED))
    return int(full[0]) + width if len(full) else len(shares)
