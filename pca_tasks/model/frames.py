"""Scoring data in memory: frames of any kind, and arrays. Each comes back as its own kind."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from pca_tasks.config import ReadConfig
from pca_tasks.core.arrays import Floats
from pca_tasks.core.groups import EVERYONE, Key, named
from pca_tasks.errors import ConfigError, InputError
from pca_tasks.features.markers import blank_markers, marker_rows
from pca_tasks.features.spec import FeatureSpec
from pca_tasks.model.parameters import Parameters, ScoresForm, component_names
from pca_tasks.model.routing import Router
from pca_tasks.model.scorer import Scores
from pca_tasks.model.scores_table import ScoresTable
from pca_tasks.model.sheet import Measure
from pca_tasks.progress import listener
from pca_tasks.sources.arrow import to_pandas
from pca_tasks.sources.blocks import Block, check_finite
from pca_tasks.sources.dataset import Dataset
from pca_tasks.sources.formats import frames, streams
from pca_tasks.sources.formats.frames import Frame
from pca_tasks.sources.planning import NoRowsError, ReadRequest, plan
from pca_tasks.sources.pools import pooled

_PLAIN = ScoresForm()
_FEW_ROWS = 64
_SAFE_SQUARES = float(np.finfo(np.float32).max) ** 2  # no score then overflows, in any type


@dataclass(frozen=True, eq=False)
class _Task:
    """What to make of the rows."""

    spec: FeatureSpec  # of the columns that it takes
    table: ScoresTable  # of those that it gives
    of_blocks: Callable[[Iterable[Block]], list[Scores]]
    # Spares a plan, which costs more than a few rows do.
    of_matrix: Callable[[Floats], Scores] | None = None

    @cached_property
    def columns(self) -> pd.Index:
        return pd.Index(self.table.names)


class Scoring:
    """A model's ways with rows in memory. It is made once, which costs more than a row does."""

    def __init__(self, spec: FeatureSpec, router: Router) -> None:
        self.router = router
        features = spec.features if router.diagnoses else None
        table = ScoresTable(component_names(router.n_components), _PLAIN, features)
        scores = partial(self._routed, router.scores)
        self._scores = _Task(spec, table, scores, None if spec.group_by else self._matrix)
        shares = partial(self._routed, router.by_feature(attrgetter("spe_contributions")))
        self._shares = _Task(spec, ScoresTable(router.used_features, _PLAIN), shares)
        self._is_linear = not (router.diagnoses or spec.transforms or router.form.normalize)

    def transform(self, data: Frame) -> Frame:
        return _apply(data, self._scores)

    def contributions(self, data: Frame) -> Frame:
        return _apply(data, self._shares)

    def _matrix(self, values: Floats) -> Scores:
        scorer = self.router.scorers[EVERYONE]
        if self._is_linear and len(values) <= _FEW_ROWS:
            # The checks cost more than a few rows do, and whatever they look for shows here.
            with np.errstate(all="ignore"):
                scores = scorer.model.scores(values)
                if np.vdot(scores, scores) < _SAFE_SQUARES:
                    return Scores(scores, None, {})
        has_holes = check_finite(values, self.router.features, _locate)
        return scorer.score(values, has_holes, _locate).given_out()

    def _routed(self, measure: Measure, blocks: Iterable[Block]) -> list[Scores]:
        router, parts, sizes = self.router, list[Scores](), Counter[Key]()
        for pool in pooled(blocks, router.known):
            parts += (scores for scores, _ in router.sheet(pool, measure).pages())
            sizes.update(pool.sizes)
        if unknown := [key for key in sizes if key not in router.models]:
            listener().warn(
                f"{sum(sizes[key] for key in unknown):,} rows have no scores, since the model has "
                f"no such group: {named(unknown)}. It has {named(list(router.models))}."
            )
        return parts


def inverse_transform(model: Parameters, scores: Frame) -> Frame:
    if model.form.normalize:
        raise ConfigError("project.normalize discards the rows' lengths, so it cannot be undone.")
    rebuilding, table = _Rebuilding(model), ScoresTable(model.features, _PLAIN)
    spec, vector, k = (
        FeatureSpec(tuple(model.component_names)),
        model.form.vector,
        model.n_components,
    )
    # A run writes the vector, and `transform` gives columns.
    if vector and vector in getattr(scores, "column_names", getattr(scores, "columns", ())):
        spec = FeatureSpec(tuple(f"{vector}[{at}]" for at in range(k)), {vector: k})
    return _apply(scores, _Task(spec, table, rebuilding.blocks, rebuilding.matrix))


@dataclass(frozen=True)
class _Rebuilding:
    model: Parameters

    def blocks(self, blocks: Iterable[Block]) -> list[Scores]:
        return [self.matrix(block.values) for block in blocks]

    def matrix(self, scores: Floats) -> Scores:
        model = self.model
        rows = scores @ (np.linalg.solve(model.mixing, model.components) * model.scale)
        rows += model.mean
        return Scores(model.spec.transforms.invert(rows, model.features), None, {})


def _locate(row: int) -> str:
    return f"{frames.LABEL}, row {row + 1}"


def _apply(data: Frame, task: _Task) -> Frame:
    if frames.is_pandas(data):
        return _to_frame(data, task)
    if frames.is_dask(data):
        # So a missing feature is reported now, and not at `compute`.
        meta = _to_frame(data._meta, task)
        return data.map_partitions(_to_frame, task=task, meta=meta)
    if streams.is_arrow(data) and not isinstance(data, pd.Series):
        return streams.like(data, _joined(_planned(data, task), task.table))
    return _of_array(data, task)


def _to_frame(frame: Frame, task: _Task) -> Frame:
    values = task.of_matrix and _plain(frame, task.spec)
    if task.of_matrix and values is not None:
        parts = [task.of_matrix(values)]
    elif len(frame):
        parts = _planned(frame, task)
    else:
        # A plan needs a row, and one with no values still shows which names are missing.
        names = [*frame.columns, *filter(None, frame.index.names)]
        _dataset(pd.DataFrame(np.nan, [0], names, dtype=object), task.spec)
        parts = []
    if task.table.features is not None or not parts:
        return to_pandas(_joined(parts, task.table)).set_axis(frame.index)
    matrix = parts[0].matrix if len(parts) == 1 else np.concatenate([p.matrix for p in parts])
    return pd.DataFrame(matrix, frame.index, task.columns.view(), copy=False)


def _of_array(data: Any, task: _Task) -> Frame:
    features = task.spec.features
    if isinstance(data, np.ndarray) and data.ndim == 2 and data.shape[1] > len(features):
        data = _fitted_columns(data, features)
    if not isinstance(data, np.ndarray) or data.shape[1:] != (len(features),):
        found = f"shape {data.shape}" if isinstance(data, np.ndarray) else type(data).__name__
        raise InputError(
            f"Expected a pandas or Dask frame, Arrow data, or an array of {len(features):,} "
            f"columns, found {found}."
        )
    is_numbers = task.table.features is None
    if is_numbers and task.of_matrix and type(data) is np.ndarray and data.dtype.kind in "fiu":
        return task.of_matrix(_blanked(data, [data.dtype] * len(features), task.spec)).matrix
    frame = _to_frame(pd.DataFrame(data, columns=list(features), copy=False), task)
    return frame.to_numpy() if is_numbers else frame


def _fitted_columns(array: NDArray[Any], features: Sequence[str]) -> NDArray[Any]:
    """A fit names an array's columns by position, and may have left some of them out."""
    places = [int(name) for name in features if name.isdecimal()]
    are_of_it = len(places) == len(features) and max(places) + 1 == array.shape[1]
    return array[:, places] if are_of_it else array


def _joined(parts: Sequence[Scores], table: ScoresTable) -> pa.Table:
    return pa.concat_tables(map(table.of, parts)) if parts else table.schema.empty_table()


def _dataset(data: Frame, spec: FeatureSpec) -> Dataset:
    bare = replace(spec, weights=None, time=None, label=None, color=None, transpose=False)
    return plan(data, ReadRequest(ReadConfig(keep=())), bare)


def _planned(data: Frame, task: _Task) -> list[Scores]:
    try:
        parts = _dataset(data, task.spec).parts
    except NoRowsError:
        return []
    return task.of_blocks(block for part in parts for block in part.blocks(carry=True))


def _plain(frame: Frame, spec: FeatureSpec) -> Floats | None:
    """The features, if they are number columns under the exact names."""
    names = tuple(map(str, frame.columns.tolist()))
    if names != spec.features:
        positions = {name: at for at, name in enumerate(names)}
        if len(positions) < len(names) or not all(name in positions for name in spec.features):
            return None
        frame = frame.take([positions[name] for name in spec.features], axis=1)
    dtypes = frame.dtypes.tolist()
    if any(dtype.kind not in "fiu" for dtype in dtypes):
        return None
    if all(isinstance(dtype, np.dtype) for dtype in dtypes):
        return _blanked(frame.to_numpy(np.float64), dtypes, spec)
    return _blanked(frame.to_numpy(np.float64, na_value=np.nan), dtypes, spec)


def _blanked(values: NDArray[Any], dtypes: Sequence[Any], spec: FeatureSpec) -> Floats:
    values = values.astype(np.float64, copy=False)
    if not spec.markers.numbers:
        return values
    narrow = {2: pa.float16(), 4: pa.float32()}
    sizes = (getattr(dtype, "itemsize", 8) if dtype.kind == "f" else 8 for dtype in dtypes)
    types = [narrow.get(size, pa.float64()) for size in sizes]
    return blank_markers(values, marker_rows(spec.markers, spec.features, types))
