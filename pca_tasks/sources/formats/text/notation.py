"""How numbers are written, and how such text becomes floats."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pca_tasks.core.arrays import Bools, Floats
from pca_tasks.sources.arrow import from_strings, to_floats, to_mask

MISSING = (
    *("", "?", ".", "***", "NA", "na", "N/A", "n/a", "N/a", "<NA>", "NaN", "nan", "NAN", "-nan"),
    *("null", "NULL", "Null", "None", "\\N", "#N/A", "#NA", "#DIV/0!", "#VALUE!", "#REF!"),
    *("#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!", "#ERROR!", "..", "...", ":", "---"),
)
CURRENCIES = "$€£¥₹₩₽₺₪"
MINUS = "\N{MINUS SIGN}"
FOOTNOTE = r"(?:\*{1,3}|#|†)"
STATUS_FLAGS = " [bcdefnprsuz]{1,3}"  # as statistics offices mark a value as provisional, say
FLAGGED_GAP = ": [a-zA-Z@]{1,4}"
BRACKETED = r"^\(([0-9.,][^()]*)\)$"
MINUS_BEHIND = "^([0-9].*[.,][0-9]+)-$"
_DASH = "[-\N{EN DASH}\N{EM DASH}]"
_SPACES = " \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}"
_APOSTROPHES = "'\N{RIGHT SINGLE QUOTATION MARK}"


class Notation(NamedTuple):
    """Its patterns mean the same to Python and to Arrow."""

    decimal: str = "."
    thousands: str = ""  # each character that may separate groups of digits
    sign: str = ""  # a currency sign, a percent sign or another unit
    settled: bool = True  # false while the sample leaves the decimal mark open
    boolean: bool = False  # true and false stand for 1 and 0
    brackets: bool = False  # (2.5) and 2.5- are negative
    accounts: bool = False  # so is (1), which elsewhere refers to a footnote
    flags: bool = False  # numbers may have status flags

    @classmethod
    def grouped(cls, decimal: str, thousands: str | None = None, sign: str = "") -> Notation:
        """With the given thousands separator, or else any that goes with this decimal mark."""
        known = {None: other_mark(decimal) + _SPACES + _APOSTROPHES, " ": _SPACES}
        return cls(decimal, known.get(thousands, thousands or ""), sign)

    @property
    def pattern(self) -> str:
        """Matches a number once its sign, brackets and flags are gone."""
        whole = "[0-9]+"
        for mark in self.thousands:
            whole += f"|[1-9][0-9]{{0,2}}(?:[{mark}][0-9]{{3}})+"
        if "," in self.thousands:
            whole += "|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}"  # lakhs and crores
        digits = f"(?:(?:{whole})(?:[{self.decimal}][0-9]*)?|[{self.decimal}][0-9]+)"
        return f"^[-+{MINUS}]?(?:{digits}(?:[eE][-+]?[0-9]+)?|(?i:inf|infinity|nan))$"

    def convert(self, cells: pa.Array, missing: Sequence[str]) -> tuple[Floats, Bools]:
        """The values, with NaN where missing or unreadable, and which are unreadable."""
        if self.decimal == "." and not self.sign and _are_bare(cells):
            with suppress(pa.ArrowInvalid):
                return _floats(cells), np.zeros(len(cells), bool)
        written, cells = cells, blank_to_null(cells, missing)
        for word, digit in (("true", "1"), ("false", "0")) if self.boolean else ():
            cells = pc.replace_substring_regex(cells, f"(?i)^{word}$", digit)
        bad = np.zeros(len(cells), bool)
        if self.decimal == "." and not self.sign:
            with suppress(pa.ArrowInvalid):
                return _floats(cells), bad
        if self.sign and self.sign not in CURRENCIES:
            # Among percentages, a bare 0.5 might be 0.5% or 50%.
            bad = to_mask(pc.invert(pc.match_substring_regex(cells, f"{re.escape(self.sign)}|^0$")))
        if self.accounts:
            # A spreadsheet pads the dash that it shows for zero.
            is_zero = pc.and_(pc.match_substring_regex(written, "^ +- +$"), cells.is_valid())
            cells = pc.if_else(is_zero, from_strings(["0"])[0], cells)
        cells = self._undressed(cells)
        readable = pc.match_substring_regex(cells, self.pattern)
        cells = pc.if_else(readable, cells, pa.nulls(len(cells), pa.string()))
        present = _characters(cells)
        for old, new in (*((mark, "") for mark in self.thousands), (",", "."), (MINUS, "-")):
            if old.encode() in present:
                cells = pc.replace_substring(cells, old, new)
        return _floats(cells), bad | to_mask(pc.invert(readable))

    def _undressed(self, cells: pa.Array) -> pa.Array:
        present = _characters(cells)
        for clues, pattern, replacement in self._dressings():
            if any(clue.encode() in present for clue in clues):
                cells = pc.replace_substring_regex(cells, pattern, replacement)
        return cells

    def _dressings(self) -> Iterator[tuple[str, str, str]]:
        """Characters that show the need for a replacement, its pattern and its result."""
        yield "*#†", rf"([0-9]){FOOTNOTE}$", r"\1"
        if self.flags:
            yield ":", f"^{FLAGGED_GAP}$", "nan"
            yield " ", f"([0-9]){STATUS_FLAGS}$", r"\1"
        if self.sign:
            yield self.sign, zero_pattern(self.sign), "0"
            yield self.sign, sign_pattern(self.sign), r"\1\2"
        if self.brackets:
            yield "(", BRACKETED if self.accounts else BRACKETED.replace("*", "+"), r"-\1"
            yield "-", MINUS_BEHIND, r"-\1"


def other_mark(mark: str) -> str:
    return "," if mark == "." else "."


def sign_pattern(sign: str) -> str:
    """Matches the sign before or after a number. Its two groups are to be kept."""
    sign, space = re.escape(sign), f"[{_SPACES}]*"
    return rf"^([-+({MINUS}]?){sign}{space}|{space}{sign}(\)?)$"


def zero_pattern(sign: str) -> str:
    """Matches the dash that accounts have for zero, as in `$-`."""
    sign, space = re.escape(sign), f"[{_SPACES}]*"
    return f"^(?:{sign}{space}{_DASH}|{_DASH}{space}{sign})$"


def blank_to_null(cells: pa.Array, missing: Sequence[str] = ("",)) -> pa.Array:
    """Trimmed text, null where it is one of the markers."""
    if tuple(missing) == ("",) and _are_solid(cells):
        return cells
    cells = pc.utf8_trim_whitespace(cells)
    absent = pc.is_in(cells, options=_lookup(tuple(missing)))
    if not absent.true_count:
        return cells
    return pc.if_else(absent, pa.nulls(len(cells), pa.string()), cells)


def _are_solid(cells: pa.Array) -> bool:
    """Whether all are filled with visible ASCII, as identifiers are. This is quick to see."""
    if cells.type != pa.string() or not len(cells):
        return False
    _, offsets, text = cells.buffers()
    ends = np.frombuffer(offsets, np.int32, len(cells) + 1, 4 * cells.offset)
    if not (ends[1:] > ends[:-1]).all():
        return False
    return bool(np.frombuffer(text, np.int8)[ends[0] : ends[-1]].min() > ord(" "))


@lru_cache(maxsize=16)
def _lookup(markers: tuple[str, ...]) -> pc.SetLookupOptions:
    return pc.SetLookupOptions(from_strings(markers))


def _are_bare(cells: pa.Array) -> bool:
    """Whether the first cells are all numbers, so that the others are likely to be."""
    return bool(to_mask(pc.match_substring_regex(cells[:500], "^[-.0-9]+$")).all())


def _characters(cells: pa.Array) -> bytes:
    return cells.buffers()[2].to_pybytes() if cells.null_count < len(cells) else b""


def _floats(cells: pa.Array) -> Floats:
    return to_floats(cells.cast(pa.float64()))
