"""Finding columns by name, whatever their order, letter case and surrounding spaces."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property

from pca_tasks.sources.table import Column, Kind


def distinct(names: Iterable[str], taken: Iterable[str] = ()) -> list[str]:
    """The names, with `_2`, `_3`, ... added to those that repeat or are taken."""
    names, seen = list(names), set(taken)
    reserved, result = seen | set(names), []
    counts: Counter[str] = Counter()
    for name in names:
        unique = name
        while unique in seen or (unique != name and unique in reserved):
            counts[name] += 1
            unique = f"{name}_{counts[name] + 1}"
        seen.add(unique)
        result.append(unique)
    return result


def split_element(name: str) -> tuple[str, int | None]:
    """The column and element that a name such as `embedding[3]` would stand for."""
    stem, _, element = name.removesuffix("]").rpartition("[")
    return stem, int(element) if element.isdecimal() else None


class Header:
    """A table's columns under names that are neither empty nor repeated."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self.columns = columns
        written = [column.name or f"column_{at + 1}" for at, column in enumerate(columns)]
        self.names = distinct(written)
        self.renamed = {
            new: old for old, new in zip(written, self.names, strict=True) if old != new
        }
        self._exact = {name: at for at, name in enumerate(self.names)}

    @classmethod
    def of_names(cls, names: Sequence[str]) -> Header:
        return cls([Column(name, Kind.OTHER, None) for name in names])

    @cached_property
    def _folded(self) -> dict[str, int | None]:
        found: dict[str, int | None] = {}
        for at, name in enumerate(self.names):
            found[name.casefold()] = None if name.casefold() in found else at
        return found

    def find(self, name: str) -> int | None:
        """The position of the exact name, else of the only one that differs just in case."""
        name = name.strip()
        return self._exact[name] if name in self._exact else self._folded.get(name.casefold())

    def find_number(self, name: str) -> tuple[int, int] | None:
        """The position and the element of a name such as `x` or `embedding[3]`."""
        if (at := self.find(name)) is not None:
            return None if self.columns[at].width else (at, 0)
        stem, element = split_element(name)
        if element is not None and (at := self.find(stem)) is not None:
            return at, element
        return None

    def has_exactly(self, name: str) -> bool:
        return name in self._exact

    def element(self, at: int, element: int) -> str:
        return f"{self.names[at]}[{element}]" if self.columns[at].width else self.names[at]

    def elements(self, at: int) -> list[str]:
        """The feature names of one column."""
        name, width = self.names[at], self.columns[at].width
        return [self.element(at, element) for element in range(width)] if width else [name]
