"""How numbers are written, and how such text becomes floats."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pca_tasks.core.arrays import Bools, Floats
from pca_tasks.sources.arrow import from_strings, to_column, to_mask

MISSING = (
    *("", "?", ".", "***", "NA", "na", "N/A", "n/a", "N/a", "<NA>", "NaN", "nan", "NAN", "-nan"),
    *("null", "NULL", "Null", "None", "\\N", "#N/A", "#NA", "#DIV/0!", "#VALUE!", "#REF!"),
    *("#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!", "#ERROR!"),
)
TOTAL_LABEL = re.compile(
    r"(?:(?:grand |overall )?totals?|sum|summe|gesamt|totale|totaal|mean|average)\W*$",
    re.IGNORECASE,
)
SIGNS = "%$€£¥₹"
MINUS = "\N{MINUS SIGN}"
_SPACES = " \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}"
_APOSTROPHES = "'\N{RIGHT SINGLE QUOTATION MARK}"


class Notation(NamedTuple):
    """Its patterns mean the same to Python and to Arrow."""

    decimal: str = "."
    thousands: str = ""  # each character that may separate groups of digits
    sign: str = ""  # a currency or percent sign
    settled: bool = True  # false while the sample leaves the decimal mark open
    boolean: bool = False  # true and false stand for 1 and 0

    @classmethod
    def grouped(cls, decimal: str, thousands: str | None = None, sign: str = "") -> "Notation":
        """With the given thousands separator, or else any that goes with this decimal mark."""
        known = {None: other_mark(decimal) + _SPACES + _APOSTROPHES, " ": _SPACES}
        return cls(decimal, known.get(thousands, thousands or ""), sign)

    @property
    def pattern(self) -> str:
        """Matches a number once its currency or percent sign is gone."""
        whole = "[0-9]+"
        for mark in self.thousands:
            whole += f"|[1-9][0-9]{{0,2}}(?:[{mark}][0-9]{{3}})+"
        if "," in self.thousands:
            whole += "|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}"  # lakhs and crores
        digits = f"(?:(?:{whole})(?:[{self.decimal}][0-9]*)?|[{self.decimal}][0-9]+)"
        return f"^[-+{MINUS}]?(?:{digits}(?:[eE][-+]?[0-9]+)?|(?i:inf|infinity|nan))$"

    def convert(self, cells: pa.Array, missing: Sequence[str]) -> tuple[Floats, Bools]:
        """The values, with NaN where missing or unreadable, and which are unreadable."""
        cells = blank_to_null(cells, missing)
        bad = np.zeros(len(cells), bool)
        for word, digit in (("true", "1"), ("false", "0")) if self.boolean else ():
            cells = pc.replace_substring_regex(cells, f"(?i)^{word}$", digit)
        if self.decimal == "." and not self.sign:
            try:
                return _floats(cells), bad
            except pa.ArrowInvalid:
                pass
        if self.sign == "%":
            # Among percentages, a bare 0.5 might be 0.5% or 50%.
            bad = to_mask(pc.invert(pc.match_substring_regex(cells, "%|^0$")))
        if self.sign:
            cells = pc.replace_substring_regex(cells, sign_pattern(self.sign), r"\1")
        readable = pc.match_substring_regex(cells, self.pattern)
        cells = pc.if_else(readable, cells, pa.nulls(len(cells), pa.string()))
        present = cells.buffers()[2].to_pybytes() if cells.null_count < len(cells) else b""
        for old, new in (*((mark, "") for mark in self.thousands), (",", "."), (MINUS, "-")):
            if old.encode() in present:
                cells = pc.replace_substring(cells, old, new)
        return _floats(cells), bad | to_mask(pc.invert(readable))


def other_mark(mark: str) -> str:
    return "," if mark == "." else "."


def sign_pattern(sign: str) -> str:
    """Matches the sign before or after a number; group 1 is a plus or minus in front of it."""
    return f"^([-+{MINUS}]?){re.escape(sign)}[{_SPACES}]*|[{_SPACES}]*{re.escape(sign)}$"


def blank_to_null(cells: pa.Array, missing: Sequence[str] = ("",)) -> pa.Array:
    """Trimmed text, null where it is one of the markers."""
    cells = pc.utf8_trim_whitespace(cells)
    absent = pc.is_in(cells, value_set=from_strings(missing))
    return pc.if_else(absent, pa.nulls(len(cells), pa.string()), cells)


def _floats(cells: pa.Array) -> Floats:
    return to_column(cells.cast(pa.float64()))[:, 0]
