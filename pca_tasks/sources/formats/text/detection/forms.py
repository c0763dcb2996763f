"""What one cell looks like: a number, written in which way, or something else."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from pca_tasks.sources.formats.text import notation
from pca_tasks.sources.formats.text.detection.words import is_unit
from pca_tasks.sources.table import Kind

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:[a-z]{0,5}[yhlter])?\.?"
_DATE = re.compile(
    r"(?:9{4}[-/.]99?[-/.]99?|99?[-/.]99?[-/.](?:99){1,2}|9{4}-99|99?/9{4}|99?:99|"
    rf"9{{4}}[- ]?[QMWHS]99?|[QH]9[- ]9{{4}}|9{{4}}[- ]{_MONTH}(?:[- ]99?)?|"
    rf"(?:99?[- /]?)?{_MONTH}[- /](?:99?,? )?(?:99){{1,2}})"
    r"(?:[T :][-+:.,9 APMZUTC]*)?",
    re.IGNORECASE,
)
_DECORATED = re.compile(
    r"(?P<before>[<>≤≥~≈]=?|[A-Z]{0,2}[$€£]|USD|EUR|GBP|CHF|JPY|CAD|AUD|SEK|NOK|DKK|INR|Rs\.?|kr\.?)?"
    r"\s?(?P<number>[-+]?\.?\d(?:[\d.,']*\d)?)(?P<space>\s?)"
    r"(?P<after>[^\s\d.,:/+_-][^\s\d]{0,8}[23]?|(?:±|\+/-) ?[\d.,]+|[(\[][^()]{1,20}[)\]])?"
)
# Measurements in a form that is not read, as in ="2.5", ▲2.5, 2.5D+01 and 2.5 sq ft.
_UNREADABLE = re.compile(
    r"""(?:'|="|[▲▼] ?)[-+]?\d+\.\d+[%"]?|[-+]?\d*\.\d+(?:[dD][-+]\d+|(?: [a-z]{1,3}){2})"""
)
_PAIR = re.compile(r"\d\d?,\d\d?")  # a decimal, or two answers to one question
_SHAPES = str.maketrans("0123456789\1", "9999999999" + "0")
_LONGEST_NUMBER = 400  # the largest float64, written out


class Form(NamedTuple):
    """What one cell says about its column."""

    kind: Kind
    decimal: str = ""  # the only decimal mark with which it is a number
    doubtful: str = ""  # a mark that could be either, as in 1,234
    grouped: bool = False  # it has a thousands separator for certain
    sign: str = ""  # a currency sign, a percent sign or another unit
    minus: str = ""  # "-" in front, or "(" for the ways of accounts
    digits: str = ""  # of digits alone: "0" with a zero in front, else "9"
    decorated: bool = False  # text that is a number with something around it, as in 5 kg or <0.1
    flagged: bool = False  # that something is a status flag
    cell: str = ""  # the cell itself, where its digits matter


MISSING_FORM = Form(Kind.EMPTY)


def form(cell: str) -> Form:
    return forms([cell])[0]


def forms(cells: Sequence[str], missing: frozenset[str] = frozenset()) -> list[Form]:
    shapes = _shapes(cells)
    known = {shape: _of_shape(shape) for shape in set(shapes)}
    return [
        MISSING_FORM if cell in missing else known[shape] or _of_cell(cell, shape)
        for cell, shape in zip(cells, shapes, strict=True)
    ]


def is_number(cells: Sequence[str]) -> list[bool]:
    return [found.kind is Kind.NUMBER for found in forms(cells)]


def may_start_date(cell: str) -> bool:
    """Whether it could be what is left of a date such as 5 January 2020."""
    return bool(
        re.fullmatch(rf"[\d /-]*{_MONTH}[a-z]*[\d /,:-]*|[-\d:.+ ]+T.*", cell, re.IGNORECASE)
    )


def _shapes(cells: Sequence[str]) -> list[str]:
    """Each digit becomes 9, which leaves few distinct cells to judge. A leading zero stays,
    because 0,123 cannot hold a thousands separator."""
    text = "\0".join(["", *cells])
    if text.count("\0") > len(cells):
        return _shapes([cell.replace("\0", "?") for cell in cells])
    for before in "\0-+":
        text = text.replace(before + "0", before + "\1")
    return text.translate(_SHAPES).split("\0")[1:]


def _of_shape(shape: str) -> Form | None:
    """None if the shape does not tell enough."""
    # Long cells are kept out of the cache.
    return _of_short_shape(shape) if len(shape) <= _LONGEST_NUMBER else Form(Kind.TEXT)


@lru_cache(maxsize=4096)
def _of_short_shape(shape: str) -> Form | None:
    if number := _number(shape):
        return None if _PAIR.fullmatch(shape) else number
    if shape.lower() in ("true", "false"):
        return Form(Kind.BOOLEAN)
    if _DATE.fullmatch(shape.replace("0", "9")):
        return Form(Kind.DATE)
    if re.fullmatch(notation.FLAGGED_GAP, shape):
        return Form(Kind.EMPTY, flagged=True)
    if re.fullmatch(r"\(\d\)", shape):  # a number only among accounts
        return Form(Kind.TEXT, decorated=True, minus="(")
    may_be_number = _DECORATED.fullmatch(shape.replace("m9", "m2")) or _UNREADABLE.fullmatch(shape)
    return None if may_be_number else Form(Kind.TEXT)


def _of_cell(cell: str, shape: str) -> Form:
    if number := _number(shape):
        return number._replace(cell=cell)
    if _UNREADABLE.fullmatch(cell):
        return Form(Kind.TEXT, decorated=True, cell=cell)
    parts = _DECORATED.fullmatch(cell)
    if not parts or not (number := _number(_shapes([parts["number"]])[0])):
        return Form(Kind.TEXT)
    before, space, after = parts["before"] or "", parts["space"], parts["after"] or ""
    found = number._replace(kind=Kind.TEXT, digits="", decorated=True, cell=cell)
    if not before and re.fullmatch(notation.STATUS_FLAGS, space + after):
        return found._replace(flagged=True)
    if not before and re.fullmatch(notation.FOOTNOTE, space + after):
        return found
    is_remark = after.startswith(("(", "[", "±", "+"))
    is_known = is_unit(after) and not is_remark and bool(space or after[1:] or after in "K°")
    # Whole numbers with letters are mostly labels, such as 4a or 1st, and <=50K is a class.
    if after and number.digits and (before[:1] not in ("", *notation.CURRENCIES) or not is_known):
        return Form(Kind.TEXT)
    is_readable = (
        not (before and after) and not is_remark and not before.startswith(tuple("<>≤≥~≈"))
    )
    return found._replace(sign=before + after if is_readable else "")


@lru_cache(maxsize=4096)
def _number(shape: str) -> Form | None:
    sign = next((sign for sign in "%" + notation.CURRENCIES if sign in shape), "")
    if sign and sign != "%" and re.match(notation.zero_pattern(sign), shape):
        return Form(Kind.NUMBER, sign=sign)
    signless = re.sub(notation.sign_pattern(sign), r"\1\2", shape) if sign else shape
    if not sign and len(shape) == 3 and shape[0] == "(":
        return None
    bare = re.sub(notation.MINUS_BEHIND, r"-\1", re.sub(notation.BRACKETED, r"-\1", signless))
    marks = [mark for mark in ".," if _number_pattern(mark).match(bare)]
    if not marks:
        return None
    found = Form(
        Kind.NUMBER,
        sign=sign,
        minus="(" if bare != signless else "-" * bare.startswith(("-", notation.MINUS)),
        digits=("0" if shape[0] == "0" != shape else "9") * shape.isdigit(),
    )
    if len(marks) == 1:
        grouped = bool(re.search(f"9[^9eE{marks[0]}]9", bare))
        return found._replace(decimal=marks[0], grouped=grouped)
    doubtful = "." if "." in bare else "," if "," in bare else ""
    return found._replace(doubtful=doubtful, grouped=bool(re.search(r"9[^9.,eE]9", bare)))


@lru_cache
def _number_pattern(decimal: str) -> re.Pattern[str]:
    return re.compile(notation.Notation.grouped(decimal).pattern)
