"""What new rows and batches are judged against, and its stored form."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pca_tasks.core.drift import Baseline
from pca_tasks.core.limits import Limits
from pca_tasks.model.stored_arrays import to_array


@dataclass(frozen=True, eq=False)
class Monitor:
    limits: Limits
    baseline: Baseline
    consecutive: int  # alarms in a row that open an episode

    def to_document(self) -> dict[str, Any]:
        """These keys stand beside the model's own."""
        return vars(self) | {"limits": vars(self.limits), "baseline": vars(self.baseline)}

    @classmethod
    def from_document(cls, document: dict[str, Any], n_features: int) -> "Monitor":
        """Raises KeyError, TypeError or ValueError for one that is damaged."""
        limits = document["limits"]
        baseline: dict[str, Any] = {
            name: to_array(value, name, (n_features, *np.shape(value)[1:]))
            if isinstance(value, list)
            else float(value)
            for name, value in dict(document["baseline"]).items()
        }
        return cls(
            Limits(
                float(limits["alpha"]), float(limits["t2"]), float(limits["spe"]), limits["method"]
            ),
            Baseline(**baseline),
            int(document.get("consecutive", 6)),
        )
