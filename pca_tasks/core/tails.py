"""The value that a given share of new values will exceed, judged from a sample.

`counts` says how many rows each value stands for.
"""

import numpy as np

from pca_tasks.core.arrays import Floats

_FEWEST_BEYOND = 10  # rows beyond a quantile that is read straight from the sample
_MARGIN = 1 + 1e-4  # above the values' own error, so that rows tied at a limit never alarm
_BENDS = np.append(-np.geomspace(0.03, 0.3, 15), np.geomspace(0.03, 30, 30))
_CANDIDATES = np.append(np.geomspace(1e-3, 100, 300), np.geomspace(110, 1e9, 60))
_STRIDE = 20  # of a first, rough search among them


def is_within_sample(counts: Floats, alpha: float) -> bool:
    """Whether enough rows lie beyond the limit for it to be read off."""
    return bool(alpha * counts.sum() >= _FEWEST_BEYOND)


def upper_limit(values: Floats, counts: Floats, alpha: float) -> float:
    estimate = _quantile if is_within_sample(counts, alpha) else _tail_quantile
    return estimate(values, counts, alpha) * _MARGIN


def _quantile(values: Floats, counts: Floats, alpha: float) -> float:
    """A new value exceeds the r-th largest of m with probability r / (m + 1)."""
    order = np.argsort(-values)
    reached = np.cumsum(counts[order])
    position = np.searchsorted(reached, round(alpha * (reached[-1] + 1)) - 1e-9)
    return float(values[order[position]])


def _tail_quantile(values: Floats, counts: Floats, alpha: float) -> float:
    """A quantile too far out to read off, from a generalized Pareto fit to the largest values.

    The fit is averaged over tails from short to heavy, each by its likelihood, so the
    limit allows for how little a small sample says.
    """
    total = counts.sum()
    share = min(0.25, 100 / total)
    start = _quantile(values, counts, max(share, alpha))
    beyond = (values > start * _MARGIN) & (counts > 0)
    excess, counts = values[beyond] - start, counts[beyond]
    r = counts.sum()
    if alpha >= share or r < 2:
        return start if alpha >= share else float(excess.max(initial=0) + start)
    # For the right bend, log(1 + bend * excess) is exponential, and its rate integrates out.
    bends = _BENDS * (r / (counts @ excess))
    bends = bends[bends * excess.max() > -1]
    sums = np.log1p(np.outer(bends, excess)) @ counts
    evidence = r * np.log(bends / sums) - sums
    belief = np.exp(evidence - evidence.max())

    def rates(candidates: Floats) -> Floats:
        # A negative bend is a tail that ends.
        exponential = np.log1p(np.maximum(bends[:, None] * candidates, -1 + 1e-15))
        survival = belief @ (1 + exponential / sums[:, None]) ** -r
        shares: Floats = survival * ((r + 1) / (total + 1) / belief.sum())
        return shares

    candidates = _CANDIDATES * excess.max()
    first = _STRIDE * int(np.count_nonzero(rates(candidates[_STRIDE::_STRIDE]) > alpha))
    near = candidates[first : first + _STRIDE + 1]
    return start + float(np.interp(-alpha, -rates(near), near))
