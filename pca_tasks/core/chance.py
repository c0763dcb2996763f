"""How far chance alone can part a batch from the training rows, given how rows depend."""

from dataclasses import dataclass

import numpy as np

from pca_tasks.core.arrays import Floats
from pca_tasks.core.baseline import Baseline
from pca_tasks.core.dependence import Dependence
from pca_tasks.core.observation import Observation


@dataclass(frozen=True, eq=False)
class Excess:
    """What dependence adds to the variances of means, beyond 1 / n. Zero for independent rows."""

    batch: Floats
    training: Floats
    unseen: Floats  # variance that the training rows may have been too short to show

    @classmethod
    def of(cls, dependence: Dependence, n_batch: float, n_trained: float) -> Excess:
        worst = dependence.at_worst(n_trained)
        return cls(worst.excess(n_batch), worst.excess(n_trained), dependence.unseen(n_trained))

    @property
    def both(self) -> Floats:
        return self.batch + self.training

    def at_least(self, other: Excess) -> Excess:
        return Excess(
            np.maximum(self.batch, other.batch),
            np.maximum(self.training, other.training),
            np.maximum(self.unseen, other.unseen),
        )


def excesses(seen: Observation, baseline: Baseline, blame: Floats) -> tuple[Excess, Excess]:
    """For the features, and for T2 and SPE, whose alarms the features share by `blame`.

    The training rows say how rows depend, since a fault or a sort makes any batch look slow. The
    batch speaks only for what they could not show.
    """
    order, sizes = baseline.order, (seen.n_effective, baseline.n_samples)
    features = Excess.of(_of_batch(seen.head, order.spacing if order else np.inf), *sizes)
    alarms = _of_alarms(blame @ features.batch, blame @ features.training)
    if order:
        features = features.at_least(Excess.of(order.features, *sizes))
        alarms = alarms.at_least(Excess.of(order.alarms, *sizes))
    # Alarms prove little if they come from features whose range is not yet known.
    return features, alarms.at_least(_of_alarms(0, blame @ features.training / 4))


def _of_alarms(batch: Floats | float, training: Floats) -> Excess:
    return Excess(np.full(2, batch), np.full(2, training), np.zeros(2))


def _of_batch(head: Floats, longest_memory: float) -> Dependence:
    """The dependence that training rows would have if they moved as fast as these do."""
    if longest_memory <= 1 or not len(head):
        return Dependence.none(head.shape[1])
    present = ~np.isnan(head)
    count = np.maximum(present.sum(axis=0), 1)
    centred = np.where(present, head - np.nansum(head, axis=0) / count, 0)
    variance = np.maximum((centred**2).sum(axis=0) / count, 1e-12)
    own = Dependence.of(centred / np.sqrt(variance))
    # What is not noise in the batch, out of the training variance, must be slow.
    share = np.maximum(1 - variance * (1 - own.slow_share), 0) * (own.slow_share > 0)
    memory = own.memory * share / np.maximum(own.slow_share * variance, 1e-12)
    return Dependence(share, memory.clip(1, min(longest_memory, 1e9)), own.recurrence)
