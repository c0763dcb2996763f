"""A model as one portable JSON file."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from pca_tasks.config.sections import MissingMethod
from pca_tasks.features.markers import Markers
from pca_tasks.features.missing import POLICIES
from pca_tasks.features.spec import FeatureSpec
from pca_tasks.model.deferred import Deferred
from pca_tasks.model.monitor import Monitor
from pca_tasks.model.parameters import Parameters, ScoresForm
from pca_tasks.model.stored_arrays import loaded_array, with_stored_arrays
from pca_tasks.storage.documents import FORMAT_VERSION, damaged, to_json
from pca_tasks.storage.locations import absolute
from pca_tasks.storage.stores import store_of


class ModelDocument(BaseModel):
    """The monitor's keys stand beside these."""

    model_config = ConfigDict(defer_build=True, extra="allow", allow_inf_nan=False)

    spec: FeatureSpec
    scaled: bool
    ddof: Literal[0, 1] | None = None
    total_variance: float
    n_samples: float
    whiten: bool
    missing: MissingMethod
    form: ScoresForm = ScoresForm()
    # NumPy checks these faster.
    mean: Any
    std: Any
    components: Any
    eigenvalues: Any
    rotation: Any
    covariance: Any

    @model_validator(mode="before")
    @classmethod
    def _from_format_1(cls, document: dict[str, Any]) -> dict[str, Any]:
        if document.get("format_version") != 1:
            return document
        spec = {name: document[name] for name in ("features", "widths")}
        markers = Markers().adding(document["missing_values"])
        return document | {"spec": spec | {"markers": markers, "weights": document.get("weights")}}

    def parameters(self) -> dict[str, Any]:
        p, k = len(self.spec.features), len(self.eigenvalues)
        shapes = {"mean": (p,), "std": (p,), "components": (k, p), "eigenvalues": (k,)}
        shapes |= {} if self.rotation is None else {"rotation": (k, k)}
        shapes |= {"covariance": (p, p)} if POLICIES[self.missing].estimates_pairs else {}
        arrays = {name: loaded_array(getattr(self, name), name, of) for name, of in shapes.items()}
        if min(arrays["std"].min(), arrays["eigenvalues"].min()) <= 0:
            raise ValueError("std and eigenvalues must be positive")
        monitor = Monitor.from_document(self.model_extra or {}, p)
        own = {name: getattr(self, name) for name in type(self).model_fields}
        return own | arrays | {"monitoring": Deferred.of(monitor)}


def to_document(model: Parameters) -> dict[str, Any]:
    own = {name: getattr(model, name) for name in ModelDocument.model_fields}
    return with_stored_arrays(own) | model.monitor.to_document()


def write_document(location: str, document: dict[str, Any]) -> None:
    content = to_json({"format_version": FORMAT_VERSION, **document}, indent=None)
    location = absolute(location)
    store_of(location).write(location, content)


@contextmanager
def checking(location: str) -> Iterator[None]:
    """Say what is wrong with a stored model."""
    try:
        yield
    except KeyError as error:
        raise damaged(location, f"it has no {error}") from None
    except ValidationError as error:
        first = error.errors()[0]
        key, is_absent = ".".join(map(str, first["loc"])), first["type"] == "missing"
        reason = f"it has no {key!r}" if is_absent else f"its {key!r} is wrong: {first['msg']}"
        raise damaged(location, reason) from None
    except (TypeError, ValueError, AttributeError) as error:
        raise damaged(location, error) from None
