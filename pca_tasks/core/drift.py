"""The verdict on a batch: whether it still looks like the training rows, and if not, why."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pca_tasks.core.alarms import Alarms, too_many
from pca_tasks.core.arrays import Floats
from pca_tasks.core.baseline import Baseline
from pca_tasks.core.chance import excesses
from pca_tasks.core.observation import Observation
from pca_tasks.core.signals import FEWEST_TO_DRIFT, Signals
from pca_tasks.errors import listing

_RISK = 0.005  # of a false verdict on independent rows
_FEWEST_TO_PASS = 100  # usable rows
_MANY_ALARMS = 0.15  # a share of the rows, beyond alpha, that even a stable verdict mentions


def judge(
    seen: Observation,
    scored: float,
    alarms: Alarms | None,
    alpha: float,
    baseline: Baseline,
    features: Sequence[str],
    n_groups: int = 1,
) -> dict[str, Any]:
    """The verdict, with the drifted features worst first. `scored` weighs the rows with scores."""
    risk = _RISK / n_groups  # or one of many groups would drift every day
    blame = alarms.shares if alarms else np.zeros(len(features))
    excess, alarm_excess = excesses(seen, baseline, blame)
    signals = Signals(seen, baseline, excess, risk)
    severities, measures = signals.severities(), signals.measures()
    usable = min(scored / seen.weight, 1) if seen.weight else 0.0
    n_usable, causes, doubt = seen.n_effective * usable, [], ""

    # These two belong to the whole batch. They name features unless those have drifted already.
    (lost,) = signals.rise(np.array([1 - usable]), np.array([baseline.unusable_share]))
    if lost > 1:
        holes = signals.missing_share - baseline.missing_share
        severities["unusable"] = _shared_out(lost, holes, severities["missing"])
        causes.append(f"{1 - usable:.1%} of the rows have no scores.")
    measures["alarm_share"] = np.where(blame.any(), blame, np.nan)
    if alarms and blame.any():
        rates = alarms.weights / scored
        severity = too_many(rates, alpha, n_usable, baseline.n_sampled, alarm_excess, risk / 10)
        name = ("T2", "SPE")[rates.argmax()]
        exceeding = f"{rates.max():.1%} of the scored rows exceed the {name} limit"
        if severity > 1 and n_usable >= FEWEST_TO_DRIFT:
            severities["alarms"] = _shared_out(severity, blame, _worst(severities))
            causes.append(f"{exceeding}.")
        elif rates.max() > alpha + _MANY_ALARMS:
            doubt = f" But {exceeding}, which the training rows are too few to tell from chance."

    drifted = _entries(features, severities, measures)
    if drifted:
        verdict, names = "drifted", listing((entry["feature"] for entry in drifted), 5)
        summary = " ".join(
            [f"{len(drifted):,} of {len(features):,} features drifted: {names}.", *causes]
        )
    elif min(n_usable, seen.n_effective * seen.present_share.max()) < _FEWEST_TO_PASS:
        verdict = "too_small"
        summary = f"The batch is too small to judge: that takes {_FEWEST_TO_PASS} usable rows."
    else:
        verdict, summary = "stable", f"No feature has drifted from the training data.{doubt}"
        if slow := [features[at] for at in np.flatnonzero(excess.training > 1).tolist()]:
            summary += (
                " Some features move too slowly for the training rows to have shown their range, "
                f"so only a large shift would be found: {listing(slow, 5)}."
            )
    return {"drifted": bool(drifted), "verdict": verdict, "summary": summary, "features": drifted}


def _shared_out(severity: float, blame: Floats, already: Floats) -> Floats:
    """A severity for the features with at least half as much blame as the worst."""
    blame = blame - min(blame.min(), 0) + 1e-300
    part = blame / blame.max()
    if (already[part > 0.9] > 1).any():
        return np.zeros(len(blame))
    return np.where(part >= 0.5, 1 + (severity - 1) * part, 0)


def _worst(severities: dict[str, Floats]) -> Floats:
    worst: Floats = np.max(list(severities.values()), axis=0)
    return worst


def _entries(
    features: Sequence[str], severities: dict[str, Floats], measures: dict[str, Floats]
) -> list[dict[str, Any]]:
    worst = _worst(severities)
    return [
        {
            "feature": features[j],
            "severity": float(worst[j]),
            "signals": [signal for signal, severity in severities.items() if severity[j] > 1],
        }
        | {name: None if np.isnan(of[j]) else float(of[j]) for name, of in measures.items()}
        for j in np.argsort(-worst, kind="stable")[: np.count_nonzero(worst > 1)]
    ]
