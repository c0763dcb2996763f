"""The rates in docs/statistics.md: `python -m benchmarks.monitoring [PLANT_FOLDER]`.

The folder holds Tennessee Eastman files: train.parquet, normal.parquet and faultNN.parquet. Without
one, the few files in this repository are used. The rest is seeded simulation, and takes minutes.
"""

import logging
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import pca_tasks
from tests.core import simulation
from tests.core.simulation import FAULTS, TAILS, Fitted
from tests.support import ROOT

_HEALTHY_ROWS = 160  # at the start of each fault's file
_DAY = 2880


def _share(outcomes: list[bool]) -> str:
    return f"{sum(outcomes)} of {len(outcomes):,} ({np.mean(outcomes):.1%})"


def _percent(rates: list[np.ndarray]) -> str:
    return "{:.2f} / {:.2f}".format(*100 * np.mean(rates, axis=0))


def limits() -> Iterator[str]:
    """The percentage of healthy rows over the T2 / SPE limit, at an alpha of 1%."""
    for n, p, k, fits in [(5000, 10, 3, 40), (200, 10, 3, 200), (60, 100, 20, 60), (20, 5, 3, 300)]:
        for tails in TAILS:
            new, own = [], []
            for seed in range(fits):
                draw = simulation.population(p, tails, seed=seed)
                fitted = Fitted(rows := draw(n), k, sample=n)
                new.append(fitted.alarm_rates(draw(2000)))
                own.append(fitted.alarm_rates(rows, fitted.monitor.training_limits))
            yield f"{n} x {p}, k={k}, {tails}: new {_percent(new)}, training {_percent(own)}"


def independent() -> Iterator[str]:
    """False verdicts on independent rows."""
    for tails in (*TAILS, "awkward"):
        verdicts = []
        for p, n, fits in [
            (10, 20, 60),
            (10, 200, 60),
            (10, 5000, 60),
            (100, 2000, 15),
            (500, 50, 5),
        ]:
            for seed in range(1000, 1000 + fits):
                is_awkward = tails == "awkward"
                draw = (
                    simulation.awkward(p, seed)
                    if is_awkward
                    else simulation.population(p, tails, seed=seed)
                )
                fitted = Fitted(draw(n))
                verdicts += [fitted.judge(draw(size))["drifted"] for size in (12, 50, 300, 2000)]
        yield f"{tails}: {_share(verdicts)}"


def series() -> Iterator[str]:
    """False verdicts, alarm rates, and shifts caught in 1,000 rows, on AR(1) series."""
    for phi in (0.9, 0.99):
        for n, fits in [(200, 150), (1000, 90), (10_000, 45)]:
            verdicts, old, rates, caught = [], [], [], Counter[int]()
            for seed in range(1000, 1000 + fits):
                p = (5, 10, 20)[seed % 3]
                draw = simulation.wandering(p, phi, seed, rank=p)
                fitted = Fitted(draw(n), sample=n)
                batches = [draw(size) for size in (200, 1000, 10_000)]
                verdicts += [fitted.judge(rows)["drifted"] for rows in batches]
                old += [fitted.in_format_1().judge(rows)["drifted"] for rows in batches]
                rates.append(fitted.alarm_rates(batches[-1]))
                for shift in (1, 3, 10):
                    shifted = batches[1] + shift * np.eye(p)[0] * np.hypot(1, 0.5)
                    caught[shift] += "x0" in fitted.blamed(shifted)
            found = ", ".join(f"{shift} sd {count / fits:.0%}" for shift, count in caught.items())
            yield (
                f"{phi}, {n} training rows: {_share(verdicts)}, in format 1 {_share(old)}; "
                f"alarms {_percent(rates)}; caught {found}"
            )


def cycles() -> Iterator[str]:
    """False verdicts on the hours of a daily cycle: smooth, in two shifts, or one burst."""
    shapes = [np.sin, lambda angle: np.sign(np.sin(angle)), lambda angle: np.sin(angle) > 0.99]
    verdicts = []
    for seed, days in enumerate([2, 3, 7, 14]):
        for shape in shapes:
            for amplitude in (0.5, 2, 8):
                draw = simulation.cycling(8, _DAY, amplitude, seed, shape)
                fitted = Fitted(draw(days * _DAY), sample=20_000)
                verdicts += [fitted.judge(hour)["drifted"] for hour in np.split(draw(_DAY), 24)]
    yield _share(verdicts)


def power() -> Iterator[str]:
    """How often the one faulty feature of 5,000 independent rows is named first."""
    for tails in TAILS:
        hits = []
        for seed, p in enumerate([10] * 18 + [100, 500]):
            draw = simulation.population(p, tails, seed=seed)
            fitted, rows = Fitted(draw(5000), 3), draw(5000)
            hits += [fitted.blamed(fitted.damaged(rows, 3, of))[:1] == ["x3"] for of in FAULTS]
        yield f"{tails}: {_share(hits)}"


def sorted_tables() -> Iterator[str]:
    """Shifts of 0.5 sd caught in 1,000 rows, and false verdicts, on sorted and shuffled tables."""
    shuffle = np.random.default_rng(0).permutation
    for name, arrange in (("sorted", np.asarray), ("shuffled", shuffle)):
        hits, verdicts = [], []
        for seed in range(200):
            draw = simulation.classes(8, (1, 2, 3, 10)[seed % 4], seed)
            fitted, rows = Fitted(arrange(draw(2000))), arrange(draw(1000))
            verdicts.append(fitted.judge(rows)["drifted"])
            hits.append("x0" in fitted.blamed(rows + 0.5 * fitted.std * np.eye(8)[0]))
        yield f"{name}: caught {_share(hits)}, false {_share(verdicts)}"


def plant() -> Iterator[str]:
    """Whole jobs with default settings on the Tennessee Eastman process."""
    folders = [*map(Path, sys.argv[1:])] or [ROOT / "configs/data/plant", ROOT / "tests/plant"]
    files = {path.stem: path for folder in folders for path in folder.glob("*.parquet")}
    with tempfile.TemporaryDirectory() as output:
        quiet = {"report.enabled": False}
        model = pca_tasks.fit(files["train"], output=f"{output}/model", overrides=quiet)

        def score(rows: Path | pd.DataFrame) -> pca_tasks.Run:
            return pca_tasks.score(rows, model=model, output=f"{output}/scores", overrides=quiet)

        healthy = [score(files[name]).drift for name in ("normal", "train")]
        yield f"normal: alarm rates {healthy[0]['alarm_rates']}"
        for name in sorted(name for name in files if name.startswith("fault")):
            rows = pd.read_parquet(files[name])
            healthy.append(score(rows[:_HEALTHY_ROWS]).drift)
            verdict, episodes = score(rows[_HEALTHY_ROWS:]).drift["verdict"], score(rows).episodes
            yield f"{name}: {verdict}, episodes from rows {episodes['first_row'].tolist()[:3]}"
        yield f"healthy and called drifted: {_share([drift['drifted'] for drift in healthy])}"
        yield f"their episodes: {[drift['n_episodes'] for drift in healthy]}"


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    for measure in (plant, series, cycles, independent, sorted_tables, power, limits):
        print(f"\n{measure.__doc__}")
        for line in measure():
            print(f"  {line}", flush=True)
