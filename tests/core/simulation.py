"""Populations with a known structure, and a plain PCA of rows drawn from them."""

import json
from copy import copy
from dataclasses import replace
from functools import reduce

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from pca_tasks.core.alarms import Alarms, Flags
from pca_tasks.core.diagnostics import alarm_contributions, row_diagnostics
from pca_tasks.core.drift import judge
from pca_tasks.core.observation import Observation
from pca_tasks.core.spectrum import Spectrum
from pca_tasks.core.training import Training
from pca_tasks.model.monitor import Monitor
from tests.support import reference

TAILS = ("gaussian", "t", "lognormal")
FAULTS = {
    "shift": ("mean", lambda z: z + 1),
    "wider": ("spread", lambda z: z * 2.5),
    "narrower": ("spread", lambda z: z * 0.3),
    "other units": ("spread", lambda z: z * 1000),
    "shuffled": ("correlation", lambda z: z[::-1].copy()),
    "negated": ("correlation", lambda z: -z),
    "stuck": ("stuck", lambda z: np.zeros(len(z))),
    "holes": ("missing", lambda z: np.where(np.arange(len(z)) % 2, z, np.nan)),
}


def population(p, tails="gaussian", rank=3, noise=0.5, seed=0):
    """A function that draws n rows: `rank` factors plus noise, with the named tails."""
    rng = np.random.default_rng(seed)
    mixing = rng.normal(size=(rank, p))
    mixing /= np.linalg.norm(mixing, axis=0)

    def draw(n):
        rows = rng.normal(size=(n, rank)) @ mixing + noise * rng.normal(size=(n, p))
        if tails == "t":
            return rows / np.sqrt(rng.chisquare(4, size=(n, 1)) / 4)
        return np.exp(rows / np.hypot(1, noise)) if tails == "lognormal" else rows

    return draw


def plain_pca(rows, scale=True, ddof=1):
    """The spectrum, and a function that standardizes rows as these were."""
    mean, std = rows.mean(axis=0), rows.std(axis=0, ddof=ddof) if scale else 1
    z = (rows - mean) / std
    if len(z) > z.shape[1]:
        squares, vectors = np.linalg.eigh(z.T @ z)
        squares, components = squares[::-1], vectors.T[::-1]
    else:
        _, singular, components = np.linalg.svd(z, full_matrices=False)
        squares = singular**2
    eigenvalues = np.where(squares > squares[0] * 1e-14, squares, 0) / (len(z) - ddof)
    spectrum = Spectrum(eigenvalues, components, float(eigenvalues.sum()), complete=True)
    return spectrum, lambda new: (new - mean) / std


def spectrum_of(eigenvalues, p=None, total=None):
    """A spectrum with these eigenvalues, which is incomplete where a larger total is given."""
    eigenvalues = np.array(eigenvalues, dtype=float)
    components = np.eye(len(eigenvalues), p or len(eigenvalues))
    return Spectrum(eigenvalues, components, total or eigenvalues.sum(), complete=total is None)


def reference_pca(case):
    """A reference table's complete rows, standardized; their spectrum; R's diagnostics."""
    path, expected = reference(case)
    rows = pd.read_csv(path)[expected["features"]].dropna().to_numpy(dtype=float)
    spectrum, standardize = plain_pca(rows)
    return standardize(rows), spectrum, expected["diagnostics"]


def loadings_of(spectrum, k=None):
    return spectrum.components[:k].T * np.sqrt(spectrum.eigenvalues[:k])


def awkward(p, seed):
    """Unrelated features: rare flags, counts and Gaussian noise."""
    rng = np.random.default_rng(seed)

    def draw(n):
        rows = rng.poisson(np.geomspace(0.003, 3, p), size=(n, p)).astype(float)
        rows[:, ::3] = rng.normal(size=rows[:, ::3].shape)
        return rows

    def varied(n):
        # A fit leaves out constant features, so its first draw must vary.
        rows = draw(n)
        if not seen:
            rows[0] += rows.std(axis=0) == 0
        seen.append(n)
        return rows

    seen = []
    return varied


def wandering(p, phi, seed=0, rank=3, noise=0.0):
    """Like `population`, but each call draws a new AR(1) series, with white `noise` on top."""
    draw, rng = population(p, rank=rank, seed=seed), np.random.default_rng([seed, 1])

    def series(n):
        shocks = draw(n)
        shocks[1:] *= np.sqrt(1 - phi**2)
        return lfilter([1], [1, -phi], shocks, axis=0) + noise * rng.normal(size=(n, p))

    return series


def cycling(p, day, amplitude, seed=0, shape=np.sin):
    """A function that draws n rows from row `start` of a daily cycle, on top of `population`."""
    draw, rng = population(p, seed=seed), np.random.default_rng([seed, 1])
    phases, sizes = rng.uniform(0, 2, p), amplitude * rng.uniform(0.5, 1.5, p)

    def series(n, start=0):
        angles = 2 * np.pi * (start + np.arange(n)[:, None]) / day
        return sizes * shape(angles + phases) + draw(n)

    return series


def classes(p, n_classes, seed=0):
    """A function that draws n rows sorted by class, or with one class by the first feature."""
    draw, rng = population(p, seed=seed), np.random.default_rng([seed, 1])
    centres = rng.normal(size=(n_classes, p))

    def table(n):
        labels = rng.integers(n_classes, size=n)
        rows = draw(n) + centres[labels]
        return rows[np.argsort(labels if n_classes > 1 else rows[:, 0], kind="stable")]

    return table


class Fitted:
    """A plain PCA of some rows with its monitor, which judges batches as a scoring run does."""

    def __init__(self, rows, k=None, alpha=0.01, sample=2000, weights=None, **facts):
        """`k` defaults to the components that explain 90%. `facts` replace those of the fit."""
        n, p = rows.shape
        weights = np.ones(n, dtype=int) if weights is None else weights
        repeated = rows.repeat(weights, axis=0)
        scaled, ddof = facts.pop("scaled", True), facts.pop("ddof", 1)
        spectrum, self.analysed = plain_pca(repeated, scaled, ddof)
        if known := facts.pop("known", None):  # as from a solver for wide tables
            spectrum = replace(spectrum, eigenvalues=spectrum.eigenvalues[:known], complete=False)
        k = k or int(np.searchsorted(np.cumsum(spectrum.explained_variance_ratio), 0.9)) + 1
        self.mean, self.std = repeated.mean(axis=0), repeated.std(axis=0, ddof=ddof)
        self.components, self.eigenvalues = spectrum.components[:k], spectrum.eigenvalues[:k]
        self.features = [f"x{j}" for j in range(p)]
        used = np.flatnonzero(weights)
        drawn = np.sort(np.random.default_rng(0).permutation(used)[:sample])
        training = Training(
            spectrum=spectrum,
            n_components=k,
            ddof=ddof,
            scaled=scaled,
            is_dated=False,
            std=self.std,
            n_rows=len(used),
            n_samples=len(repeated),
            reach=np.abs(repeated - self.mean).max(axis=0) / self.std,
            missing_share=np.zeros(p),
            unusable_share=0,
            centred=rows[drawn] - self.mean,
            weights=weights[drawn].astype(float),
        )
        self.training = replace(training, **facts)
        self.monitor = Monitor.fit(self.training, alpha, 6)

    def flags(self, rows, limits=None):
        limits, z = limits or self.monitor.limits, self.analysed(rows)
        with np.errstate(over="ignore", invalid="ignore"):
            found = row_diagnostics(z, self.components, self.eigenvalues)
            alarms = found.t2 > limits.t2, found.spe > limits.spe
            shares = alarm_contributions(z, found, self.components, self.eigenvalues, *alarms)
        return Flags(found.t2, found.spe, *alarms, shares)

    def alarm_rates(self, rows, limits=None):
        flags = self.flags(rows, limits)
        return np.array([flags.t2_alarm.mean(), flags.spe_alarm.mean()])

    def judge(self, rows, weights=None, cuts=1, fills=False, n_groups=1):
        """The verdict on the rows, read in blocks. A model that `fills` scores rows with holes."""
        weights = np.ones(len(rows)) if weights is None else weights
        seen, alarms, scored = [], [], 0
        for block, counts in zip(np.split(rows, cuts), np.split(weights, cuts), strict=True):
            z = (block - self.mean) / self.std
            seen.append(Observation.of(z, counts, self.monitor.baseline))
            flags = self.flags(np.where(np.isnan(block) & fills, self.mean, block))
            alarms.append(Alarms.of(flags, counts))
            scored += counts @ ~np.isnan(flags.t2)
        seen, alarms = reduce(Observation.merge, seen), reduce(Alarms.merge, alarms)
        alpha, baseline = self.monitor.limits.alpha, self.monitor.baseline
        found = judge(seen, scored, alarms, alpha, baseline, self.features, n_groups)
        return json.loads(json.dumps(found, allow_nan=False))

    def in_format_1(self):
        """This fit with only what the first release stored of its baseline."""
        old = copy(self)
        baseline = replace(self.monitor.baseline, reach=None, quantiles=None, order=None)
        old.monitor = replace(self.monitor, baseline=baseline)
        return old

    def damaged(self, rows, at, fault):
        """The rows with one of `FAULTS` in one feature."""
        rows, mean, std = rows.copy(), self.mean[at], self.std[at]
        rows[:, at] = mean + std * FAULTS[fault][1]((rows[:, at] - mean) / std)
        return rows

    def blamed(self, rows, **options):
        return [entry["feature"] for entry in self.judge(rows, **options)["features"]]
