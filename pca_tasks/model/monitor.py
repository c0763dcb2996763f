"""What new rows and batches are judged against, and its stored form."""

from dataclasses import dataclass
from typing import Any

from pca_tasks.core.baseline import QUANTILES, Baseline, Order, fit_baseline
from pca_tasks.core.dependence import Dependence
from pca_tasks.core.left_out import left_out
from pca_tasks.core.limits import Limits, fit_limits
from pca_tasks.core.training import Training
from pca_tasks.model.stored_arrays import loaded_array, stored_shape, with_stored_arrays

_NUMBERS = ("n_samples", "unusable_share", "n_sampled", "n_correlated")


@dataclass(frozen=True, eq=False)
class Monitor:
    limits: Limits
    training_limits: Limits  # for the rows of the fit itself, which flatter it
    baseline: Baseline
    consecutive: int  # alarms in a row that open an episode

    @classmethod
    def fit(cls, training: Training, alpha: float, consecutive: int) -> Monitor:
        as_new = left_out(training)
        limits = fit_limits(alpha, training, as_new)
        return cls(*limits, fit_baseline(training, as_new), consecutive)

    def to_document(self) -> dict[str, Any]:
        """These keys stand beside the model's own."""
        return vars(self) | {"baseline": with_stored_arrays(vars(self.baseline))}

    @classmethod
    def from_document(cls, document: dict[str, Any], n_features: int) -> Monitor:
        """Raises KeyError, TypeError or ValueError for one that is damaged."""
        return cls(
            _limits(document["limits"]),
            # Format 1 has one set of limits, and no episodes.
            _limits(document.get("training_limits", document["limits"])),
            _baseline(dict(document["baseline"]), n_features),
            int(document.get("consecutive", 6)),
        )


def _limits(stored: dict[str, Any]) -> Limits:
    alpha, t2, spe = (float(stored[name]) for name in ("alpha", "t2", "spe"))
    return Limits(alpha, t2, spe, stored["method"])


def _baseline(stored: dict[str, Any], p: int) -> Baseline:
    order = stored.pop("order", None)
    fields: dict[str, Any] = {name: float(stored.pop(name)) for name in _NUMBERS}
    shapes = {"factors": (p, stored_shape(stored["factors"])[-1]), "quantiles": (p, len(QUANTILES))}
    for name, value in stored.items():
        if value is not None:
            fields[name] = loaded_array(value, name, shapes.get(name, (p,)))
    return Baseline(**fields, order=order and _order(order, p))


def _order(stored: dict[str, Any], p: int) -> Order:
    def dependence(key: str, size: int) -> Dependence:
        return Dependence(
            **{name: loaded_array(of, name, (size,)) for name, of in stored[key].items()}
        )

    vectors = (loaded_array(stored[name], name, (p,)) for name in ("longest_tie", "swing"))
    features, alarms = dependence("features", p), dependence("alarms", 2)
    return Order(float(stored["spacing"]), features, alarms, *vectors)
