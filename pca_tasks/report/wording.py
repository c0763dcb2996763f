"""Numbers and names as the page spells them."""

import math
import re
from collections.abc import Callable
from datetime import datetime

from markupsafe import Markup

from pca_tasks.errors import counted

RULES = {
    "variance": "Variance",
    "kaiser": "Kaiser",
    "broken_stick": "Broken stick",
    "elbow": "Elbow",
    "parallel": "Parallel analysis",
    "mle": "Minka's MLE",
    "gavish_donoho": "Gavish-Donoho",
}
_ABSENT = "\N{EN DASH}"
# The usual grades, by their lower bounds.
_KMO_GRADES = {0.9: "excellent", 0.8: "good", 0.7: "middling", 0.6: "mediocre", 0.5: "poor"}
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
_QUOTED = re.compile(r"""(?<!\w)('.*?'|".*?")(?!\w)""")


def percent(share: float | None) -> str:
    """Never rounds a little to none, or nearly all to all."""
    if share is None:
        return _ABSENT
    if 0 < share < 0.0005:
        return "<0.1%"
    return ">99.9%" if 0.9995 <= share < 1 - 1e-12 else f"{share:z.1%}"


def number(value: float | None, digits: int = 4) -> str:
    """To so many significant digits, or to the unit. Only the huge and tiny get a power of ten."""
    if value is None:
        return _ABSENT
    if not value or not math.isfinite(value):
        return f"{value:zg}"
    lead, power = f"{value:.{digits - 1}e}".split("e")
    if not -5 <= int(power) < max(12, digits):
        exponent = str(int(power)).translate(_SUPERSCRIPTS)
        return f"{_without_zeros(lead)}\N{MULTIPLICATION SIGN}10{exponent}"
    return _without_zeros(f"{value:,.{max(digits - 1 - int(power), 0)}f}")


def _without_zeros(text: str) -> str:
    return text.rstrip("0").rstrip(".") if "." in text else text


def measured(value: float | None, spread: float | None) -> str:
    """With the digits to tell apart values that lie `spread` apart, as a city's latitudes do."""
    if not value or not spread:
        return number(value)
    shared_digits = math.floor(math.log10(abs(value))) - math.floor(math.log10(spread))
    return number(value, min(max(4, shared_digits + 2), 16))


def fixed(value: float | None, decimals: int = 2) -> str:
    if value is None or abs(value) >= 1000:
        return number(value, 3)
    return f"{value:z.{decimals}f}"


def signed(value: float | None, decimals: int = 2) -> str:
    """What rounds to zero has no sign."""
    return ("+" if round(value or 0, decimals) > 0 else "") + fixed(value, decimals)


def name(text: object) -> Markup:
    """The user's text, isolated so that Arabic or Hebrew cannot reorder what stands beside it."""
    return Markup("<bdi>{}</bdi>").format(text)


def prose(sentence: str) -> Markup:
    """A sentence of ours, with the user's text between quotes."""
    pieces = _QUOTED.split(sentence)
    return Markup().join(name(text) if at % 2 else text for at, text in enumerate(pieces))


def size(n_bytes: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB"):
        if n_bytes < 999.5:
            return f"{n_bytes:.3g} {unit}"
        n_bytes /= 1000
    return f"{n_bytes:,.1f} TB"


def place(value: str | float) -> str:
    """Where an episode starts or ends: a time's text, or a number with all its digits."""
    return value if isinstance(value, str) else number(value, 15)


def minute(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M %Z}"


def kmo_grade(kmo: float) -> str:
    """The grade of the figure as it is printed."""
    grades = (grade for least, grade in _KMO_GRADES.items() if round(kmo, 2) >= least)
    return next(grades, "unacceptable")


FILTERS: dict[str, Callable[..., str]] = {
    function.__name__: function
    for function in (
        *(counted, percent, number, measured, fixed, signed, size, place, minute, kmo_grade),
        *(name, prose),
    )
}
