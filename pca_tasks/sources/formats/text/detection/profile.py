"""What a column holds and which decimal mark it uses, judged from its cells."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import filterfalse
from typing import NamedTuple

from pca_tasks.config.sections import CsvConfig
from pca_tasks.sources.formats.text.notation import SIGNS, Notation, other_mark, sign_pattern
from pca_tasks.sources.table import Kind

_DATE = re.compile(
    r"(?:9{4}[-/.]99?[-/.]99?|99?[-/.]99?[-/.](?:99){1,2}|9{4}-99|99?:99)"
    r"(?:[T :][-+:.,9 APMZUTC]*)?"
)
_SHAPES = str.maketrans("0123456789\1", "9999999999" + "0")
_LONGEST_NUMBER = 400  # the largest float64, written out


class Form(NamedTuple):
    """What one cell says about its column."""

    kind: Kind
    decimal: str = ""  # the only decimal mark with which it is a number
    doubtful: str = ""  # a mark that could be either, as in 1,234
    grouped: bool = False  # it has a thousands separator for certain
    sign: str = ""


def form(cell: str) -> Form:
    return _form(_shapes([cell])[0])


def is_number(cells: Sequence[str]) -> list[bool]:
    return [_form(shape).kind is Kind.NUMBER for shape in _shapes(cells)]


def _shapes(cells: Sequence[str]) -> list[str]:
    """Each digit becomes 9, which leaves few distinct cells to judge. A leading zero stays,
    because 0,123 cannot hold a thousands separator."""
    text = "\0".join(["", *cells])
    if text.count("\0") > len(cells):
        return _shapes([cell.replace("\0", "?") for cell in cells])
    for before in "\0-+":
        text = text.replace(before + "0", before + "\1")
    return text.translate(_SHAPES).split("\0")[1:]


def _form(shape: str) -> Form:
    # Long cells are kept out of the cache.
    return _judge(shape) if len(shape) <= _LONGEST_NUMBER else Form(Kind.TEXT)


@lru_cache(maxsize=4096)
def _judge(shape: str) -> Form:
    sign = next((sign for sign in SIGNS if sign in shape), "")
    bare = re.sub(sign_pattern(sign), r"\1", shape) if sign else shape
    marks = [mark for mark in ".," if _number_pattern(mark).match(bare)]
    if len(marks) == 2:
        doubtful = "." if "." in bare else "," if "," in bare else ""
        return Form(Kind.NUMBER, "", doubtful, bool(re.search(r"9[^9.,eE]9", bare)), sign)
    if marks:
        grouped = bool(re.search(f"9[^9eE{marks[0]}]9", bare))
        return Form(Kind.NUMBER, marks[0], "", grouped, sign)
    if shape.lower() in ("true", "false"):
        return Form(Kind.BOOLEAN)
    return Form(Kind.DATE if _DATE.fullmatch(shape.replace("0", "9")) else Kind.TEXT)


@lru_cache
def _number_pattern(decimal: str) -> re.Pattern[str]:
    return re.compile(Notation.grouped(decimal).pattern)


@dataclass
class Census:
    """A tally of the cells seen in one column."""

    count: int = 0
    kinds: dict[Kind, int] = field(default_factory=dict)
    decimals: dict[str, int] = field(default_factory=dict)
    signs: dict[str, int] = field(default_factory=dict)
    doubtful: set[str] = field(default_factory=set)
    grouped: bool = False
    digits: int = 0  # cells of digits alone
    padded: bool = False  # one of those has a zero in front

    def add(self, cells: Iterable[str], missing: frozenset[str]) -> "Census":
        values = list(filterfalse(missing.__contains__, cells))
        self.count += len(values)
        for shape, count in Counter(_shapes(values)).items():
            kind, decimal, doubtful, grouped, sign = _form(shape)
            self.kinds[kind] = self.kinds.get(kind, 0) + count
            if kind is Kind.NUMBER:
                self.signs[sign] = self.signs.get(sign, 0) + count
                self.grouped |= grouped
            if shape.isdigit():
                self.digits += count
                self.padded |= shape[0] == "0" != shape
            if decimal:
                self.decimals[decimal] = self.decimals.get(decimal, 0) + count
            if doubtful:
                self.doubtful.add(doubtful)
        return self

    @property
    def kind(self) -> Kind:
        if not self.count:
            return Kind.EMPTY
        if 2 * self.kinds.get(Kind.NUMBER, 0) >= self.count:
            return Kind.NUMBER
        return next((kind for kind, n in self.kinds.items() if 2 * n > self.count), Kind.TEXT)

    @property
    def decimal(self) -> str:
        """The mark that most of the telling cells use, if there are any."""
        return _commonest(self.decimals)


def code_columns(profiles: Sequence[Census]) -> frozenset[int]:
    """Columns such as 007. Where all numbers are padded, they are measurements of fixed width."""
    numeric = {at: p for at, p in enumerate(profiles) if p.kind is Kind.NUMBER}
    codes = frozenset(at for at, p in numeric.items() if p.padded and p.digits == p.count)
    return frozenset() if len(codes) == len(numeric) > 1 else codes


def proven_marks(profiles: Iterable[Census]) -> frozenset[str]:
    """The decimal marks that numeric columns certainly use."""
    return frozenset(p.decimal for p in profiles if p.decimals and p.kind is Kind.NUMBER)


def usual_mark(profiles: Sequence[Census], delimiter: str, csv: CsvConfig) -> str:
    """The decimal mark to assume in a column that gives no evidence of its own."""
    proven = proven_marks(profiles)
    # Semicolons come with decimal commas so often that 1.234 among them needs proof.
    suspect = delimiter == ";" and not proven and any("." in p.doubtful for p in profiles)
    return _configured_mark(csv) or ("," if proven == {","} or suspect else ".")


def decide(profile: Census, proven: frozenset[str], usual: str, csv: CsvConfig) -> Notation:
    """Settings come first, then the column's own evidence, then that of the other columns."""
    if profile.kind is Kind.BOOLEAN:
        return Notation(usual, boolean=True)
    sign = _commonest(profile.signs)
    decimal = profile.decimal
    if decimal and other_mark(decimal) in profile.doubtful & proven:
        # One mistyped 1,5 must be refused, and not turn every 1.234 beside it into 1234.
        decimal = other_mark(decimal)
    decimal = _configured_mark(csv) or decimal
    if not decimal and len(profile.doubtful) == 1:
        if csv.thousands is not None:
            (decimal,) = profile.doubtful
        elif len(proven) == 1:
            (decimal,) = proven
    if decimal:
        return Notation.grouped(decimal, csv.thousands, sign)
    assumed = Notation.grouped(usual, csv.thousands, sign)
    return assumed._replace(thousands=assumed.thousands.strip(".,"), settled=False)


def is_plain(profile: Census, notation: Notation) -> bool:
    """Whether the cells seen hold nothing but digits and the decimal mark."""
    foreign = other_mark(notation.decimal) in profile.doubtful
    return not (profile.grouped or notation.sign or foreign)


def profiles_of(rows: Sequence[list[str]], width: int, missing: frozenset[str]) -> list[Census]:
    """Rows of another width are left for the parser to refuse."""
    columns = list(zip(*(row for row in rows if len(row) == width), strict=True)) or [()] * width
    return [Census().add(cells, missing) for cells in columns]


def _configured_mark(csv: CsvConfig) -> str:
    return csv.decimal or {",": ".", ".": ","}.get(csv.thousands or "", "")


def _commonest(counts: dict[str, int]) -> str:
    return max(counts, key=counts.__getitem__) if counts else ""
