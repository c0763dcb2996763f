"""Gaussian EM over the rows, one pass for each step."""

import numpy as np

from pca_tasks.core.gaussian import EmResult, Gaussian, run_em
from pca_tasks.core.moments import Moments
from pca_tasks.core.pairwise import PairMoments, repair
from pca_tasks.estimators.training_rows import TrainingRows


def maximise(pairs: PairMoments, rows: TrainingRows) -> EmResult:
    """The maximum-likelihood moments, starting from the pairwise estimate."""
    scatter, counts, correlation = pairs.pairwise()
    std = np.sqrt(np.diag(scatter) / np.diag(counts))
    start = Gaussian(pairs.mean, repair(np.nan_to_num(correlation))[0] * np.outer(std, std))
    return run_em(start, lambda gaussian: rows.reduce("EM", gaussian.expect, Moments.merge))
