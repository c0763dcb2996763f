"""Which columns are features, which are kept, and why the others are left out."""

import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from pca_tasks.config import ReadConfig, ReportConfig
from pca_tasks.errors import InputError
from pca_tasks.features.spec import FeatureSpec
from pca_tasks.sources.groups import count_groups
from pca_tasks.sources.identifiers import (
    IDENTIFIER,
    labels_rows,
    named_identifiers,
    numbering_columns,
)
from pca_tasks.sources.matching import Matcher
from pca_tasks.sources.shapes import Shapes
from pca_tasks.sources.table import Kind, block_rows

# A guess from a column's values never leaves a table with fewer features than this.
FEWEST_FEATURES = 2
_LABELS = (Kind.TEXT, Kind.BOOLEAN, Kind.KEY)
_ALL = "*"


@dataclass(frozen=True, eq=False)
class Roles:
    features: tuple[str, ...]
    supplementary: tuple[str, ...]
    weights: str | None
    keep: tuple[str, ...]
    carried: tuple[str, ...]  # read verbatim: the kept columns, then those that the report needs
    required: dict[str, str]  # the carried columns that each file must have, and what asks for it
    left_out: dict[str, str]  # column -> why it is not a feature
    widths: dict[str, int]  # of the list columns among the features
    group_by: tuple[str, ...]  # kept
    time: str | None  # kept
    default_weight: bool = False  # a row with no weight counts once
    categories: tuple[str, ...] = ()  # supplementary columns of labels, which are carried
    label: str | None = None  # carried
    color: str | None = None  # carried
    presumed: frozenset[str] = frozenset()  # the features that no setting asked for
    notes: tuple[str, ...] = ()
    mixed_groups: int = 1  # among the first rows, which shows how interleaved the groups are

    @cached_property
    def numbers(self) -> tuple[str, ...]:
        return self.features + self.supplementary + ((self.weights,) if self.weights else ())

    @cached_property
    def block_rows(self) -> int:
        return block_rows(len(self.numbers))


def assign_roles(
    shapes: Shapes,
    settings: ReadConfig,
    report: ReportConfig,
    carry: Sequence[str],
    model: FeatureSpec | None,
) -> Roles:
    """With a `model`, its features; and its other roles, where the input has their columns."""
    return _Assignment(shapes, settings, report, model).roles(carry)


class _Assignment:
    """Columns are positions in the common header, and numbers are names, as lists have several."""

    def __init__(
        self, shapes: Shapes, settings: ReadConfig, report: ReportConfig, model: FeatureSpec | None
    ) -> None:
        self.shapes, self.settings, self.model = shapes, settings, model
        self.header = shapes.common
        self.find = find = Matcher(self.header, shapes.first.label)
        self.every = range(len(self.header.names))
        self.required: dict[str, str] = {}

        if model:
            self.keys = self._named("the model's input.group_by", model.group_by)
        else:
            self.keys = self._named("input.group_by", settings.group_by)
        self.time = self._single("input.time", settings.time, model.time if model else None)
        self.label = self._single("report.label", report.label, model.label if model else None)
        self.color = self._single("report.color", report.color, model.color if model else None)
        self.listed = self._named("input.keep", settings.keep or (), self.every)
        self.excluded = find.numbers("input.exclude", settings.exclude, self.every)
        if not model and isinstance(settings.missing_values, Mapping):
            find.check_keys("input.missing_values", settings.missing_values)

    def roles(self, carry: Sequence[str]) -> Roles:
        header, settings, find = self.header, self.settings, self.find
        names = header.names
        supplementary, categories = self._supplementary()
        weights, notes = self._weights()
        set_aside = dict.fromkeys(self.excluded, "excluded")
        set_aside |= dict.fromkeys([*supplementary, *self._names(categories)], "supplementary")
        set_aside |= dict.fromkeys(weights, "weights")
        chosen, presumed, guesses = self._features(set_aside)
        features = tuple(name for name in chosen if self.model or name not in set_aside)
        find.refuse_lookalikes({*features, *supplementary})

        used, reasons = set(features), guesses | self.other_uses | self.reasons
        unasked = "not in the model" if self.model else "not in input.features"
        left_out = {
            name: set_aside.get(header.elements(at)[0]) or reasons.get(at, unasked)
            for at, name in enumerate(names)
            if used.isdisjoint(header.elements(at))
        }
        if not features:
            why = "; ".join(f"{name!r}: {why}" for name, why in list(left_out.items())[:8])
            raise InputError(f"{find.where} has no numeric column to use as a feature ({why}).")

        keep = self.listed
        if settings.keep is None:
            inherited = find.present(self.model.keep if self.model else [])
            guessed = [at for at in guesses if names[at] in left_out]
            keep = inherited + sorted([*self.identifiers, *guessed])
        kept = self._names([*keep, *self.keys, *self.time])
        others = [*self.label, *self.color, *self._named("carry", carry), *categories]
        carried = tuple(dict.fromkeys([*kept, *self._names(others)]))
        return Roles(
            features,
            tuple(supplementary),
            weights[0] if weights else None,
            kept,
            carried,
            dict.fromkeys(self._names(categories), "input.supplementary") | self.required,
            left_out,
            {
                name: column.width
                for name, column in zip(names, header.columns, strict=True)
                if column.width and name not in left_out
            },
            self._names(self.keys),
            names[self.time[0]] if self.time else None,
            default_weight=bool(weights) and not settings.weights,
            categories=self._names(categories),
            label=names[self.label[0]] if self.label else None,
            color=names[self.color[0]] if self.color else None,
            presumed=presumed,
            notes=notes,
            mixed_groups=self._mixed_groups(),
        )

    def _mixed_groups(self) -> int:
        head, stored = self.shapes.head, [at for at in self.keys if at < self.shapes.first.n_own]
        return count_groups(list(map(head, stored)), self._names(stored)) if head and stored else 1

    @cached_property
    def guesses_keys(self) -> bool:
        """Whether the first rows are worth a look. A fit has said what its batches keep."""
        if self.model:
            return self.settings.keep is None and not self.model.keep
        return not self.settings.transpose

    @cached_property
    def identifiers(self) -> list[int]:
        columns, head = self.header.columns[: self.shapes.n_first], self.shapes.head
        if self.settings.transpose:  # a gene may be called anything
            return [0]
        found = named_identifiers(columns, head if self.guesses_keys else None)
        is_wanted = self.guesses_keys and self.settings.keep is None and found[:1] != [0]
        return [0, *found] if is_wanted and labels_rows(columns, head) else found

    @cached_property
    def reasons(self) -> dict[int, str]:
        """Why each of these columns is a feature only under its exact name."""
        header, window = self.header, self.settings.window
        found = {at: str(c.kind) for at, c in enumerate(header.columns) if c.kind != Kind.NUMBER}
        if window and (dates := header.find(window.column)) is not None:
            found.setdefault(dates, "the window's dates")
        absent = f"not in {posixpath.basename(self.shapes.first.label)}"
        found |= dict.fromkeys(self.identifiers, IDENTIFIER)
        found |= dict.fromkeys(self.every[self.shapes.n_first :], absent)
        found |= dict.fromkeys(self.keys, "the groups' key")
        return found | dict.fromkeys(self.time, "the time")

    @cached_property
    def numeric(self) -> list[int]:
        return [at for at in self.every if at not in self.reasons]

    @cached_property
    def other_uses(self) -> dict[int, str]:
        """Columns that are no features unless asked for, or a target would leak into the scores."""
        listed = [name for name in self.settings.keep or () if name != _ALL]
        found = dict.fromkeys(self.find.match("input.keep", listed, self.every), "kept")
        found |= dict.fromkeys(self.label, "the report's label")
        return found | dict.fromkeys(self.color, "the report's colour")

    def _features(
        self, set_aside: Mapping[str, str]
    ) -> tuple[list[str], frozenset[str], dict[int, str]]:
        """The features, those of them that are only presumed, and the columns that number rows."""
        header, find, written = self.header, self.find, self.settings.features or (_ALL,)
        if self.model:
            asked = find.required(self.model)
        else:
            specific = [name for name in written if name != _ALL]
            asked = find.numbers("input.features", specific, self.numeric)
        taken = {*asked, *set_aside}
        free = [at for at in self.numeric if at not in self.other_uses]
        guesses = {}
        if self.guesses_keys:
            open_ = [at for at in free if header.names[at] not in taken]
            guesses = numbering_columns(header.columns, open_, self.shapes.head)
        if self.model or _ALL not in written:
            return asked, frozenset(), guesses
        presumed = [name for at in free if at not in guesses for name in header.elements(at)]
        if len({*presumed, *asked} - set_aside.keys()) < FEWEST_FEATURES:
            presumed, guesses = [name for at in free for name in header.elements(at)], {}
        chosen = [*presumed, *asked] if written[0] == _ALL else [*asked, *presumed]
        return list(dict.fromkeys(chosen)), frozenset(presumed) - taken, guesses

    def _supplementary(self) -> tuple[list[str], list[int]]:
        """The numbers, and the columns of labels."""
        header = self.header
        if not self.settings.supplementary:
            return [], []
        labels = {at for at in range(self.shapes.n_first) if header.columns[at].kind in _LABELS}
        matchable = sorted([*self.numeric, *labels.difference(self.identifiers)])
        names = self.find.numbers("input.supplementary", self.settings.supplementary, matchable)
        categories = [at for at in self.find.present(names) if at in labels]
        return [name for name in names if header.find(name) not in labels], categories

    def _weights(self) -> tuple[list[str], tuple[str, ...]]:
        """One name or none, and a note if the model's weights cannot be had."""
        written, inherited = self.settings.weights, self.model.weights if self.model else None
        if not written and inherited and not self.shapes.all_have_numbers(inherited):
            lack = f"The model was weighted by {inherited!r}, which is absent or not numeric here"
            return [], (f"{lack}, so drift and alarm rates count each row once.",)
        name = written or inherited
        weights = self.find.numbers("input.weights", [name] if name else [], [])
        if len(weights) > 1:
            raise InputError(f"{self.find.where}, column {name!r}: input.weights cannot be lists.")
        return weights, ()

    def _named(self, key: str, names: Sequence[str], matchable: Sequence[int] = ()) -> list[int]:
        found = self.find.match(key, names, matchable)
        self.required = dict.fromkeys(self._names(found), key) | self.required
        return found

    def _single(self, key: str, written: str | None, inherited: str | None) -> list[int]:
        return self._named(key, [written]) if written else self.find.present([inherited])

    def _names(self, columns: Sequence[int]) -> tuple[str, ...]:
        return tuple(self.header.names[at] for at in dict.fromkeys(columns))
