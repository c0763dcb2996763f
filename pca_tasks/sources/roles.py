"""Which columns are features, which are kept, and why the others are left out."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property

from pca_tasks.config import ReadConfig
from pca_tasks.errors import InputError, listing, suggestion
from pca_tasks.features.spec import FeatureSpec
from pca_tasks.sources.names import Header
from pca_tasks.sources.table import Kind, block_rows

_GROUPED_CELLS = 1 << 22  # in a block, of which each group gets only its share
_LABELS = (Kind.TEXT, Kind.BOOLEAN, Kind.KEY)
IDENTIFIER = "an identifier"
_IDENTIFIER_NAME = re.compile(r"id|.*_id|unnamed: 0(\.\d+)?|__index_level_\d+__", re.IGNORECASE)
_NO_NAME = re.compile(r"(Unnamed: \d+)?")  # as pandas reads an empty name


@dataclass(frozen=True, eq=False)
class Roles:
    features: tuple[str, ...]
    supplementary: tuple[str, ...]
    weights: str | None
    keep: tuple[str, ...]
    carried: tuple[str, ...]  # read verbatim: the kept columns, then those that the report needs
    optional: frozenset[str]  # carried by default, so a file may lack them
    left_out: dict[str, str]  # column -> why it is not a feature
    widths: dict[str, int]  # of the list columns among the features
    group_by: tuple[str, ...]  # kept
    time: str | None  # kept
    default_weight: bool = False  # a row with no weight counts once
    categories: tuple[str, ...] = ()  # supplementary columns of labels, which are carried

    @cached_property
    def numbers(self) -> tuple[str, ...]:
        return self.features + self.supplementary + ((self.weights,) if self.weights else ())

    @property
    def block_rows(self) -> int:
        width = len(self.numbers)
        return max(block_rows(width), _GROUPED_CELLS // max(width, 32) if self.group_by else 0)


def assign_roles(
    header: Header,
    settings: ReadConfig,
    carry: Sequence[str],
    model: FeatureSpec | None,
    where: str,
    extras: Mapping[int, str],
) -> Roles:
    """`extras` are columns that have a role only if they are named, each with the reason."""
    columns = _Columns(header, where)
    every = range(len(header.names))
    identifiers = [at for at in every if columns.is_identifier(at) and at not in extras]
    reasons = {at: str(c.kind) for at, c in enumerate(header.columns) if c.kind is not Kind.NUMBER}
    if settings.window and (dates := header.find(settings.window.column)) is not None:
        reasons.setdefault(dates, "the window's dates")
    reasons |= dict.fromkeys(identifiers, IDENTIFIER) | dict(extras)
    keys = columns.match("input.group_by", model.group_by if model else settings.group_by, [])
    times = columns.match("input.time", [settings.time] if settings.time else [], [])
    inherited = columns.present([model.label, model.color] if model else [])
    times = times or columns.present([model.time] if model else [])
    reasons |= dict.fromkeys(keys, "the groups' key") | dict.fromkeys(times, "the time")
    numeric = [at for at in every if at not in reasons]

    keep = columns.match("input.keep", settings.keep or (), every)
    if settings.keep is None:
        keep = columns.present(model.keep if model else []) + identifiers
    keep = list(dict.fromkeys([*keep, *keys, *times]))
    labels = [at for at in every if header.columns[at].kind in _LABELS and at not in extras]
    matchable = sorted([*numeric, *(at for at in labels if at not in identifiers)])
    related = columns.numbers("input.supplementary", settings.supplementary, matchable)
    categories = [at for name in related if (at := header.find(name)) in labels and at is not None]
    supplementary = [name for name in related if header.find(name) not in categories]
    weights = columns.numbers("input.weights", [settings.weights] if settings.weights else [], [])
    if len(weights) > 1:
        raise InputError(f"{where}, column {settings.weights!r}: input.weights cannot be lists.")
    excluded = columns.numbers("input.exclude", settings.exclude, every)
    set_aside = dict.fromkeys(excluded, "excluded")
    set_aside |= dict.fromkeys(related, "supplementary") | dict.fromkeys(weights, "weights")
    if model:
        named = columns.required(model)
    elif settings.features is None:
        named = [name for at in numeric for name in header.elements(at)]
    else:
        named = columns.numbers("input.features", settings.features, numeric)
    features = tuple(name for name in named if model or name not in set_aside)
    columns.refuse_lookalikes({*features, *supplementary})

    used, unasked = set(features), "not in the model" if model else "not in input.features"
    left_out = {
        name: set_aside.get(header.elements(at)[0]) or reasons.get(at, unasked)
        for at, name in enumerate(header.names)
        if used.isdisjoint(header.elements(at))
    }
    if not features:
        why = "; ".join(f"{name!r}: {why}" for name, why in list(left_out.items())[:8])
        raise InputError(f"{where} has no numeric column to use as a feature ({why}).")
    extra = columns.match("report.label or report.color", carry, [])
    kept = tuple(header.names[at] for at in keep)
    carried = tuple(
        header.names[at] for at in dict.fromkeys([*keep, *extra, *categories, *inherited])
    )
    asked = {*keys, *extra, *categories, *(keep if settings.keep else ())}
    asked.update(times if settings.time else ())
    return Roles(
        features,
        tuple(supplementary),
        weights[0] if weights else None,
        kept,
        carried,
        frozenset(carried) - {header.names[at] for at in asked},
        left_out,
        {
            name: column.width
            for name, column in zip(header.names, header.columns, strict=True)
            if column.width and name not in left_out
        },
        tuple(header.names[at] for at in keys),
        header.names[times[0]] if times else None,
        categories=tuple(header.names[at] for at in categories),
    )


@dataclass(frozen=True)
class _Columns:
    header: Header
    where: str

    @cached_property
    def _n_unnamed(self) -> int:
        """How many columns at the start have no name, as the levels of a written index."""
        columns = self.header.columns
        return next((at for at, c in enumerate(columns) if not _NO_NAME.fullmatch(c.name)), 1)

    def is_identifier(self, at: int) -> bool:
        column = self.header.columns[at]
        is_row_name = at < self._n_unnamed
        named = _IDENTIFIER_NAME.fullmatch(column.name) and column.kind is not Kind.KEY
        return column.is_index or is_row_name or bool(named)

    def refuse_lookalikes(self, used: set[str]) -> None:
        """Refuse a column called `x[0]` beside a list column `x`."""
        header = self.header
        lists = (at for at, column in enumerate(header.columns) if column.width)
        for name in (name for at in lists for name in header.elements(at)):
            if name in used and header.find(name) is not None:
                raise InputError(
                    f"{self.where}: {name!r} is both a column and an element of a list column. "
                    "Rename one of the two."
                )

    def match(self, key: str, names: Sequence[str], matchable: Sequence[int]) -> list[int]:
        """The positions of names, and of the `matchable` columns that fit patterns."""
        found: list[int] = []
        for name in names:
            if (at := self.header.find(name)) is not None:
                found.append(at)
                continue
            pattern = name.casefold()
            fits = [
                at for at in matchable if fnmatchcase(self.header.names[at].casefold(), pattern)
            ]
            if not fits:
                hint = suggestion(name, self.header.names)
                raise InputError(
                    f"{self.where} has no column {name!r}, which {key} asks for."
                    + (hint or f" Its columns are {listing(self.header.names)}.")
                )
            found += fits
        return list(dict.fromkeys(found))

    def present(self, names: Sequence[str | None]) -> list[int]:
        return [at for name in names if name and (at := self.header.find(name)) is not None]

    def required(self, model: FeatureSpec) -> list[str]:
        """The model's features, in its order and as this table spells them."""
        header = self.header
        slots = {name: header.find_number(name) for name in model.features}
        owners = {slot: name for name, slot in slots.items()}
        owners |= {slot: name for name, slot in slots.items() if header.has_exactly(name)}
        if absent := [name for name, slot in slots.items() if not slot or owners[slot] != name]:
            hint = suggestion(absent[0], [name for name in header.names if name not in slots])
            raise InputError(f"{self.where} lacks {listing(absent)}, which the model needs.{hint}")
        for name, width in model.widths.items():
            if (at := header.find(name)) is not None and header.columns[at].width != width:
                raise InputError(
                    f"{self.where}, column {name!r}: the model needs lists of {width} numbers, "
                    f"found {header.columns[at].width or header.columns[at].kind}."
                )
        return [header.element(*slot) for slot in slots.values() if slot]

    def numbers(self, key: str, names: Sequence[str], matchable: Sequence[int]) -> list[str]:
        """Like `match`, as names, with list columns spread into their elements."""
        found = []
        for name in names:
            slot = self.header.find_number(name)
            if slot and slot[1] < (self.header.columns[slot[0]].width or 0):
                found.append(self.header.element(*slot))
            else:
                positions = self.match(key, [name], matchable)
                found += [element for at in positions for element in self.header.elements(at)]
        return list(dict.fromkeys(found))
