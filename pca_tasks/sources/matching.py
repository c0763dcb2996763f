"""Finding the columns that settings ask for, by name or pattern."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from pca_tasks.errors import InputError, listing, suggestion
from pca_tasks.features.patterns import fits
from pca_tasks.features.spec import FeatureSpec
from pca_tasks.sources.names import Header


@dataclass(frozen=True)
class Matcher:
    header: Header
    where: str  # the table, for messages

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
            every = self.header.names
            fitting = [at for at in matchable if fnmatchcase(every[at].casefold(), pattern)]
            if not fitting:
                raise self._no_column(key, name)
            found += fitting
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

    def check_keys(self, key: str, names: Iterable[str]) -> None:
        """Refuse the keys of a setting by column that stand for no column."""
        header = self.header
        for name in names:
            every = (element for at in range(len(header.names)) for element in header.elements(at))
            if header.find(name) is None and not any(fits(name, element) for element in every):
                raise self._no_column(key, name)

    def _no_column(self, key: str, name: str) -> InputError:
        hint = suggestion(name, self.header.names)
        return InputError(
            f"{self.where} has no column {name!r}, which {key} asks for."
            + (hint or f" Its columns are {listing(self.header.names)}.")
        )
