"""Scoring pandas frames, Dask frames and arrays."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from pca_tasks.config import ComputeConfig, ReadConfig
from pca_tasks.core.arrays import Floats
from pca_tasks.errors import InputError
from pca_tasks.features.markers import blank_markers, marker_rows, split_markers
from pca_tasks.model.model import Model
from pca_tasks.sources.blocks import check_finite, refuse_holes
from pca_tasks.sources.formats import frames
from pca_tasks.sources.formats.frames import Frame
from pca_tasks.sources.planning import plan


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
    rows = scores @ (np.linalg.solve(model.mixing, model.components) * model.scale)
    rows += model.mean
    return rows


def _locate(row: int) -> str:
    return f"{frames.LABEL}, row {row + 1}"


def _apply(
    data: Frame, needs: _Needs, function: Callable[[Floats], Floats], names: Sequence[str]
) -> Frame:
    if frames.is_dask(data):
        _numbers(data._meta, needs)  # a missing feature is reported now, not at `compute`
        meta = pd.DataFrame(columns=list(names), index=data._meta.index, dtype=np.float64)
        return data.map_partitions(
            partial(_apply, needs=needs, function=function, names=names), meta=meta
        )
    if frames.is_pandas(data):
        return pd.DataFrame(function(_numbers(data, needs)), data.index, list(names), copy=False)
    if not isinstance(data, np.ndarray) or data.shape[1:] != (len(needs.features),):
        found = f"shape {data.shape}" if isinstance(data, np.ndarray) else type(data).__name__
        raise InputError(
            f"Expected a pandas or Dask frame, or an array of {len(needs.features):,} columns, "
            f"found {found}."
        )
    if type(data) is np.ndarray and data.dtype.kind in "fiu":
        return function(_blanked(data, [data.dtype], needs))
    return function(_numbers(pd.DataFrame(data, columns=list(needs.features)), needs))


def _numbers(frame: Frame, needs: _Needs) -> Floats:
    if (values := _plain(frame, needs)) is not None:
        return values
    if len(frame):
        return _planned(frame, needs)
    # A plan needs a row, and one with no values still shows which names are missing.
    names = [*frame.columns, *filter(None, frame.index.names)]
    return _planned(pd.DataFrame(np.nan, [0], names, dtype=object), needs)[:0]


def _plain(frame: Frame, needs: _Needs) -> Floats | None:
    """Number columns under the exact names, without a plan: that costs more than a few rows do."""
    names = tuple(map(str, frame.columns.tolist()))
    if names != needs.features:
        positions = {name: at for at, name in enumerate(names)}
        if len(positions) < len(names) or not all(name in positions for name in needs.features):
            return None
        frame = frame.take([positions[name] for name in needs.features], axis=1)
    dtypes = frame.dtypes.tolist()
    if any(dtype.kind not in "fiu" for dtype in dtypes):
        return None
    if all(isinstance(dtype, np.dtype) for dtype in dtypes):
        return _blanked(frame.to_numpy(np.float64), dtypes, needs)
    return _blanked(frame.to_numpy(np.float64, na_value=np.nan), dtypes, needs)


def _planned(frame: Frame, needs: _Needs) -> Floats:
    settings = ReadConfig(keep=(), missing_values=needs.markers)
    tables = [(None, frames.inspect(frame))]
    dataset = plan(frames.LABEL, tables, [], [], [], settings, ComputeConfig(), needs)
    return np.concatenate([block.values for part in dataset.parts for block in part.blocks()])


def _blanked(values: NDArray[Any], dtypes: Sequence[Any], needs: _Needs) -> Floats:
    values = values.astype(np.float64, copy=False)
    if not needs.markers:
        return values
    narrow = {2: pa.float16(), 4: pa.float32()}
    sizes = (getattr(dtype, "itemsize", 8) if dtype.kind == "f" else 8 for dtype in dtypes)
    types = [narrow.get(size, pa.float64()) for size in sizes]
    return blank_markers(values, marker_rows(split_markers(needs.markers)[0], types))
