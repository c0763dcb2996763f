"""Scoring pandas frames, Dask frames and arrays."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from pca_tasks.config import ComputeConfig, ReadConfig
from pca_tasks.core.arrays import Floats
from pca_tasks.errors import InputError
from pca_tasks.model.model import Model
from pca_tasks.sources import frames
from pca_tasks.sources.blocks import blank_markers, check_finite, refuse_holes
from pca_tasks.sources.frames import Frame
from pca_tasks.sources.planning import plan, split_markers


@dataclass(frozen=True)
class _Needs:
    features: tuple[str, ...]
    widths: dict[str, int]
    markers: tuple[float | str, ...]


def transform(model: Model, data: Frame) -> Frame:
    needs = _Needs(model.features, model.widths, model.missing_values)
    return _apply(data, needs, partial(_scores, model), model.component_names)


def inverse_transform(model: Model, scores: Frame) -> Frame:
    needs = _Needs(tuple(model.component_names), {}, ())
    return _apply(scores, needs, partial(_rows, model), model.features)


def _scores(model: Model, values: Floats) -> Floats:
    if check_finite(values, model.features, _locate):
        if model.missing == "error":
            refuse_holes(values, model.features, _locate)
        values = model.filled(values)
    return model.scores(values)


def _rows(model: Model, scores: Floats) -> Floats:
    return scores @ (np.linalg.solve(model.mixing, model.components) * model.scale) + model.mean


def _locate(row: int) -> str:
    return f"{frames.LABEL}, row {row + 1}"


def _apply(
    data: Frame, needs: _Needs, function: Callable[[Floats], Floats], names: Sequence[str]
) -> Frame:
    if frames.is_dask(data):
        if not needs.widths:
            # A missing feature is reported now, not when the result is computed.
            _numbers(pd.DataFrame(0.0, [0], data.columns), needs)
        meta = pd.DataFrame(columns=list(names), index=data._meta.index, dtype=np.float64)
        return data.map_partitions(
            partial(_apply, needs=needs, function=function, names=names), meta=meta
        )
    if frames.is_pandas(data):
        return pd.DataFrame(function(_numbers(data, needs)), data.index, list(names), copy=False)
    if not isinstance(data, np.ndarray) or data.shape[1:] != (len(needs.features),):
        raise InputError(
            f"Expected a pandas or Dask frame, or an array of {len(needs.features):,} columns."
        )
    return function(_blanked(data.astype(np.float64, copy=False), needs))


def _numbers(frame: Frame, needs: _Needs) -> Floats:
    if not len(frame):
        return np.empty((0, len(needs.features)))
    # Planning a read costs more than scoring a few rows, so exact names and plain floats skip it.
    names = frame.columns.tolist()
    if tuple(names) == needs.features:
        chosen = frame
    elif frame.columns.is_unique and set(names).issuperset(needs.features):
        chosen = frame[list(needs.features)]
    else:
        chosen = None
    if chosen is not None and (values := chosen.to_numpy()).dtype.kind in "fiu":
        return _blanked(values.astype(np.float64, copy=False), needs)
    settings = ReadConfig(keep=(), missing_values=needs.markers)
    tables = [(None, frames.inspect(frame))]
    dataset = plan(frames.LABEL, tables, [], [], [], settings, ComputeConfig(), needs)
    return np.concatenate([block.values for part in dataset.parts for block in part.blocks()])


def _blanked(values: Floats, needs: _Needs) -> Floats:
    return blank_markers(values, split_markers(needs.markers)[0]) if needs.markers else values
