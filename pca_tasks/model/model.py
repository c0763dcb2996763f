"""The fitted model as users see it: one for all rows, or one for each group."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, cast

import numpy as np
import pyarrow as pa

from pca_tasks.config import SelectConfig
from pca_tasks.core import alignment
from pca_tasks.core.groups import EVERYONE, Key, spelled
from pca_tasks.errors import ConfigError, InputError
from pca_tasks.features.spec import FeatureSpec
from pca_tasks.model import document
from pca_tasks.model.parameters import Parameters, ScoresForm, component_names
from pca_tasks.model.routing import Router
from pca_tasks.sources.formats.frames import Frame
from pca_tasks.sources.groups import Grouped, find_key
from pca_tasks.storage.documents import read_document
from pca_tasks.storage.locations import absolute
lazy from pca_tasks.model.exports import to_sklearn, to_sql
lazy from pca_tasks.model.frames import Scoring, inverse_transform
lazy from pca_tasks.model.notebook import summary_html


@dataclass(frozen=True)
class Choice:
    """How a fresh model came about. A run saves it beside the model."""

    settings: SelectConfig
    comparison: alignment.Comparison | None
    warnings: tuple[str, ...]


class _AnyModel:
    """What both kinds of model do with rows."""

    spec: FeatureSpec
    members: Mapping[Key, Model]

    def transform(self, data: Frame, diagnostics: bool = False) -> Frame:
        """The scores of a frame, as the same kind of frame with the same index.

        `diagnostics` adds the columns that `project.diagnostics` adds.
        """
        return self._scorings[bool(diagnostics)].transform(data)

    def contributions(self, data: Frame) -> Frame:
        """Rows by features: each feature's squared residual. A row sums to its SPE."""
        return self._scorings[False].contributions(data)

    def _repr_html_(self) -> str:
        return summary_html(cast(Parameters, self))

    @cached_property
    def _scorings(self) -> list[Scoring]:
        routers = (Router(self.spec.features, self.members, asked) for asked in (False, True))
        return [Scoring(self.spec, router) for router in routers]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_scorings"}


@dataclass(frozen=True, eq=False, repr=False)
class Model(Parameters, _AnyModel):
    choice: Choice | None = field(default=None, kw_only=True)

    def __repr__(self) -> str:
        return (
            f"<Model: {self.n_components:,} components of {len(self.features):,} features, "
            f"{self.explained_variance_ratio.sum():.1%} of the variance>"
        )

    @property
    def members(self) -> Mapping[Key, Model]:  # type: ignore[override]
        return {EVERYONE: self}

    @property
    def warnings(self) -> tuple[str, ...]:
        return self.choice.warnings if self.choice else ()

    def inverse_transform(self, scores: Frame) -> Frame:
        """The rows, in original units, that a frame of scores stands for.

        A row transform is not undone: the scores do not hold a row's mean, spread or length.
        """
        return inverse_transform(self, scores)

    def align(self, reference: Parameters) -> Model:
        """This model with each component pointing the way of its match in `reference`."""
        signs = alignment.follow(
            self.components, self.features, reference.components, reference.features
        )
        model = replace(self, components=self.components * signs[:, None])
        if self.rotation is None:
            return model
        turned = alignment.follow(
            self.loadings.T, self.features, reference.loadings.T, reference.features
        )
        return replace(model, rotation=self.rotation * np.outer(signs, turned))

    def compare(self, reference: Parameters) -> alignment.Comparison:
        """How the components differ from those of `reference`."""
        return alignment.compare(
            self.loadings.T, self.features, reference.loadings.T, reference.features
        )

    def giving(self, form: ScoresForm) -> Model:
        return self if form == self.form else replace(self, form=form)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as one JSON file, which `Model.load` and `--model` accept."""
        document.write_document(os.fspath(path), document.to_document(self))

    @staticmethod
    def load(path: str | os.PathLike[str]) -> Model:
        """A saved model. That of a grouped fit is a `GroupedModel`."""
        location = os.fspath(path)
        stored = read_document(absolute(location), versioned=True)
        with document.checking(location):
            return _grouped(stored) if "groups" in stored else _single(stored)  # type: ignore[return-value]

    def to_sklearn(self) -> Any:
        """A fitted scikit-learn transformer that gives the same scores."""
        return to_sklearn(self)

    def to_sql(self, table: str) -> str:
        """A SELECT that computes the scores of a table's rows."""
        return to_sql(self, table)


@dataclass(frozen=True, eq=False, repr=False)
class GroupedModel(Grouped[Model], _AnyModel):
    """A model for each group. A row is scored by its group's, and gets nulls if there is none."""

    def __repr__(self) -> str:
        return f"<GroupedModel: {len(self.members):,} models, by {', '.join(self.keys.names)}>"

    @cached_property
    def spec(self) -> FeatureSpec:  # type: ignore[override]
        """With the features that any group uses."""
        return FeatureSpec.union([model.spec for model in self.members.values()])

    @property
    def features(self) -> tuple[str, ...]:
        return self.spec.features

    @property
    def groups(self) -> list[Any]:
        """The keys of the groups that have a model, as text. Several key columns give tuples."""
        return [key[0] if len(key) == 1 else key for key in self.members]

    @property
    def n_components(self) -> int:
        """The most that any group keeps."""
        return max(model.n_components for model in self.members.values())

    @property
    def component_names(self) -> list[str]:
        return component_names(self.n_components)

    @property
    def form(self) -> ScoresForm:
        return next(iter(self.members.values())).form

    def group(self, value: Any) -> Model:
        """One group's model, which scores any row that it is given."""
        key = find_key(value, [*self.members, *self.skipped], self.keys.names)
        if key not in self.members:
            raise InputError(f"The group {spelled(key)} has no model: {self.skipped[key]}")
        model = self.members[key]
        return replace(model, spec=replace(model.spec, group_by=()))

    def giving(self, form: ScoresForm) -> GroupedModel:
        return replace(self, members={key: own.giving(form) for key, own in self.members.items()})

    def save(self, path: str | os.PathLike[str]) -> None:
        groups = [
            {"key": key, "n_rows": self.sizes[key], "model": document.to_document(model)}
            for key, model in self.members.items()
        ]
        skipped = [
            {"key": key, "n_rows": self.sizes[key], "reason": reason}
            for key, reason in self.skipped.items()
        ]
        stored = {"group_by": self.keys.names, "groups": groups, "skipped": skipped}
        document.write_document(os.fspath(path), stored)

    def to_sklearn(self) -> Any:
        raise self._needs_one_group()

    def to_sql(self, table: str) -> str:
        raise self._needs_one_group()

    def inverse_transform(self, scores: Frame) -> Frame:
        raise self._needs_one_group()

    def _needs_one_group(self) -> ConfigError:
        return ConfigError(
            "Each group has its own model. Choose one, with --group VALUE or .group(value), such "
            f"as {spelled(next(iter(self.members)))}."
        )


def _single(stored: dict[str, Any]) -> Model:
    return Model(**document.ModelDocument.model_validate(stored).parameters())


def _grouped(stored: dict[str, Any]) -> GroupedModel:
    groups, skipped = stored["groups"], stored["skipped"]
    if not groups:
        raise ValueError("it has no groups")
    return GroupedModel(
        pa.schema([(name, pa.string()) for name in stored["group_by"]]),
        {tuple(group["key"]): _single(group["model"]) for group in groups},
        {tuple(group["key"]): str(group["reason"]) for group in skipped},
        {tuple(group["key"]): int(group["n_rows"]) for group in (*groups, *skipped)},
    )
