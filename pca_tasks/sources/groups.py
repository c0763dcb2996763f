"""Groups of rows, told apart by their key columns."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pca_tasks.core.arrays import Ints
from pca_tasks.core.groups import EVERYONE, Key, named, spelled, typed
from pca_tasks.errors import ConfigError, InputError, listing
from pca_tasks.sources.arrow import from_numpy

MAX_GROUPS = 20_000
# Why a scored batch has nothing for a group.
UNKNOWN = "The model has no such group, so its rows have no scores."
ABSENT = "The batch has no rows of this group."
_MOST_WARNINGS = 5
_SPELLINGS = re.compile(r"^(-?\d+)\.0+$|^(?i:true|false)$")
_UUID_BYTES = pa.binary(16)


@dataclass(frozen=True, eq=False)
class Grouped[T]:
    """What a stage returns for a grouped dataset: its usual result, once for each group."""

    keys: pa.Schema  # the key columns
    members: Mapping[Key, T]
    skipped: Mapping[Key, str]  # why each of the other groups has no result
    sizes: Mapping[Key, int]  # the rows read, of all groups
    newly_skipped: tuple[Key, ...] = ()  # by the stage that returned this

    @property
    def warnings(self) -> list[str]:
        """The first few of each kind. A run keeps them all, with their groups."""
        skips = [
            f"The group {spelled(k)} is skipped: {self.skipped[k]}" for k in self.newly_skipped
        ]
        # A warning that many groups share is said once, or it would crowd the others out.
        warned: dict[str, list[Key]] = {}
        for key, member in self.members.items():
            for text in getattr(member, "warnings", ()):
                warned.setdefault(text, []).append(key)
        own = [
            f"The group{'s' * (len(keys) > 1)} {named(keys)}: {text}"
            for text, keys in warned.items()
        ]
        return _first_few(skips, "skipped groups") + _first_few(own, "warnings about groups")


def _first_few(texts: list[str], kind: str) -> list[str]:
    if (n_more := len(texts) - _MOST_WARNINGS) < 2:
        return texts
    return [*texts[:_MOST_WARNINGS], f"There are {n_more:,} more {kind}."]


def members_of[R](result: R | Grouped[R]) -> Mapping[Key, R]:
    """A stage's result by group, whether or not the rows are grouped."""
    return result.members if isinstance(result, Grouped) else {EVERYONE: result}


class Grouping(NamedTuple):
    keys: list[Key]
    order: Ints  # of the rows: group after group, each in input order
    ends: list[int]  # of each group in that order


class KnownKeys:
    """Gives a key the spelling that a model has for it. In a CSV file, pandas writes the whole
    number 1 as 1.0 if its column has a hole, and true as True."""

    def __init__(self, keys: Iterable[Key]) -> None:
        self._keys = frozenset(keys)

    def __call__(self, key: Key) -> Key:
        if key in self._keys:
            return key
        plain = tuple(value and _SPELLINGS.sub(_plainly, value) for value in key)
        return plain if plain in self._keys else key


def _plainly(match: re.Match[str]) -> str:
    return match[1] or match[0].lower()


def group_rows(
    columns: Sequence[pa.Array | pa.ChunkedArray],
    names: Sequence[str],
    known: KnownKeys | None = None,
) -> Grouping:
    codes, keys = np.zeros(len(columns[0]), np.int64), list[Key]([()])
    for column, name in zip(columns, names, strict=True):
        own, labels = _encoded(column, name)
        codes = codes * len(labels) + own
        if len(keys) == 1:
            present = np.arange(len(labels))
        else:
            present, codes = np.unique(codes, return_inverse=True)
        if len(present) > MAX_GROUPS:
            raise too_many_groups(names)
        pairs = (divmod(code, len(labels)) for code in present.tolist())
        keys = [(*keys[before], labels[now]) for before, now in pairs]
    if known and (respelled := list(map(known, keys))) != keys:
        places = {key: at for at, key in enumerate(dict.fromkeys(respelled))}
        codes, keys = np.array([places[key] for key in respelled])[codes], list(places)
    # NumPy sorts 16-bit numbers in linear time.
    order = np.argsort(codes.astype(np.uint16), kind="stable")
    return Grouping(keys, order, np.cumsum(np.bincount(codes)).tolist())


def count_groups(columns: Sequence[pa.Array], names: Sequence[str]) -> int:
    """In the rows that all these columns reach."""
    n_rows = min(map(len, columns))
    return len(group_rows([column[:n_rows] for column in columns], names).keys) if n_rows else 1


def keys_of(columns: Sequence[pa.Array | pa.ChunkedArray], names: Sequence[str]) -> list[Key]:
    """The key of each row."""
    encoded = [_encoded(column, name) for column, name in zip(columns, names, strict=True)]
    return list(
        zip(*([labels[c] for c in codes.tolist()] for codes, labels in encoded), strict=True)
    )


def find_key(value: object, keys: Sequence[Key], names: Sequence[str]) -> Key:
    """The key that a user means by a value, a tuple of them, or their texts joined by commas."""
    values = value if isinstance(value, tuple | list) else [value]
    if isinstance(value, Mapping):
        values = [value.get(name) for name in names]
    with suppress(pa.ArrowException, InputError, OverflowError):
        key = tuple(v if v is None or isinstance(v, str) else _text(v) for v in values)
        if key in keys:
            return key
    fitting = [key for key in keys if typed(key) == str(value)]
    if len(fitting) == 1:
        return fitting[0]
    raise InputError(f"There is no group {value!r} of {listing(names)}. There are {named(keys)}.")


def _text(value: object) -> str | None:
    return _encoded(pa.array([value], from_pandas=True), "")[1][0]


def too_many_groups(names: Sequence[str]) -> ConfigError:
    return ConfigError(
        f"input.group_by ({listing(names)}) makes more than the limit of {MAX_GROUPS:,} groups. "
        "Group by a column with fewer values, such as a site and not an id."
    )


def key_texts(values: pa.Array) -> list[str | None]:
    """Equal values get one text: a time in any unit and zone, or midnight and its date."""
    kind = values.type
    if kind == _UUID_BYTES:
        return [raw and str(UUID(bytes=raw)) for raw in values.to_pylist()]
    if getattr(kind, "tz", None):
        values = values.cast(pa.timestamp(kind.unit, "UTC"))
    texts = values.cast(pa.large_string())
    if pa.types.is_timestamp(kind) or pa.types.is_time(kind):
        texts = pc.replace_substring_regex(texts, r"(?:\.0+|(\.\d*[1-9])0+)(Z?)$", r"\1\2")
        texts = pc.replace_substring_regex(texts, " 00:00:00$", "")
    return list(texts.to_pylist())


def _encoded(column: pa.Array | pa.ChunkedArray, name: str) -> tuple[Ints, list[str | None]]:
    """A code for each cell, and each code's value as text, so that any format gives one key."""
    try:
        if pa.types.is_dictionary(column.type):
            column = column.cast(column.type.value_type)
        if column.type == pa.uuid():
            column = column.cast(_UUID_BYTES)
        if pa.types.is_floating(column.type):
            column = pc.if_else(pc.is_nan(column), pa.nulls(1, column.type)[0], column)
            column = pc.add(column, from_numpy(np.zeros(1, np.int8))[0])  # -0.0 becomes 0.0
        column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
        encoded = column.dictionary_encode(null_encoding="encode")
        labels = key_texts(encoded.dictionary)
    except pa.ArrowException:
        raise InputError(f"input.group_by: the {column.type} of {name!r} makes no keys.") from None
    codes = np.frombuffer(encoded.indices.buffers()[1], np.int32, len(encoded))
    return codes.astype(np.int64), labels
