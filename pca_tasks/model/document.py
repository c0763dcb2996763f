"""A model as one portable JSON file."""

from dataclasses import fields
from typing import Any, get_args

import numpy as np

from pca_tasks.config.sections import MissingMethod
from pca_tasks.core.arrays import Floats
from pca_tasks.core.drift import Baseline
from pca_tasks.core.limits import Limits
from pca_tasks.model.model import Model, Monitor
from pca_tasks.storage.documents import FORMAT_VERSION, damaged, read_document, to_json
from pca_tasks.storage.locations import absolute, storage_errors, write_bytes


def save(model: Model, location: str) -> None:
    document = {"format_version": FORMAT_VERSION, **_fields(model)}
    del document["monitoring"]
    # JSON has no infinity, which is a possible marker.
    document["missing_values"] = [str(marker) for marker in model.missing_values]
    document["limits"] = _fields(model.monitor.limits)
    document["baseline"] = _fields(model.monitor.baseline)
    with storage_errors("write", location):
        write_bytes(absolute(location), to_json(document, indent=None))


def load(location: str) -> Model:
    document = read_document(absolute(location), versioned=True)
    try:
        return _model(document)
    except KeyError as error:
        raise damaged(location, f"it has no {error}") from None
    except (TypeError, ValueError, AttributeError) as error:
        raise damaged(location, error) from None


def _fields(value: Any) -> dict[str, Any]:
    return {field.name: getattr(value, field.name) for field in fields(value)}


def _model(document: dict[str, Any]) -> Model:
    p, k = len(document["features"]), len(document["eigenvalues"])
    if document["missing"] not in get_args(MissingMethod):
        raise ValueError("the missing method is unknown")

    def array(name: str, *shape: int) -> Floats:
        return _array(name, document[name], shape)

    if min(array("std", p).min(), array("eigenvalues", k).min()) <= 0:
        raise ValueError("std and eigenvalues must be positive")
    limits = document["limits"]
    baseline: dict[str, Any] = {
        name: _array(name, value, (p, *np.shape(value)[1:]))
        if isinstance(value, list)
        else float(value)
        for name, value in document["baseline"].items()
    }
    return Model(
        features=tuple(map(str, document["features"])),
        mean=array("mean", p),
        std=array("std", p),
        scaled=bool(document["scaled"]),
        components=array("components", k, p),
        eigenvalues=array("eigenvalues", k),
        total_variance=float(document["total_variance"]),
        n_samples=float(document["n_samples"]),
        rotation=None if document["rotation"] is None else array("rotation", k, k),
        whiten=bool(document["whiten"]),
        missing=document["missing"],
        covariance=None if document["covariance"] is None else array("covariance", p, p),
        missing_values=tuple(map(str, document["missing_values"])),
        widths=dict(document["widths"]),
        weights=str(document["weights"]) if document.get("weights") else None,
        monitoring=Monitor(
            Limits(
                float(limits["alpha"]), float(limits["t2"]), float(limits["spe"]), limits["method"]
            ),
            Baseline(**baseline),
        ),
    )


def _array(name: str, value: Any, shape: tuple[int, ...]) -> Floats:
    array = np.array(value, dtype=np.float64)
    if array.shape != shape or not np.isfinite(array).all():
        raise ValueError(f"{name} should hold {' x '.join(map(str, shape))} finite numbers")
    return array
