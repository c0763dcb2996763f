"""Numbers and names as the page spells them."""

from collections.abc import Callable
from datetime import datetime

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


def percent(share: float | None) -> str:
    """Never rounds a little to none, or nearly all to all."""
    if share is None:
        return _ABSENT
    if 0 < share < 0.0005:
        return "<0.1%"
    return ">99.9%" if 0.9995 <= share < 1 - 1e-12 else f"{share:.1%}"


def number(value: float | None, form: str | None = None) -> str:
    if value is None:
        return _ABSENT
    if form is None:
        form = ",.0f" if 1000 <= abs(value) < 1e12 else ".4g"
    return format(value, form)


def size(n_bytes: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB"):
        if n_bytes < 999.5:
            return f"{n_bytes:.3g} {unit}"
        n_bytes /= 1000
    return f"{n_bytes:,.1f} TB"


def minute(moment: str) -> str:
    return f"{datetime.fromisoformat(moment):%Y-%m-%d %H:%M %Z}"


def kmo_grade(kmo: float) -> str:
    """The grade of the figure as it is printed."""
    grades = (grade for least, grade in _KMO_GRADES.items() if round(kmo, 2) >= least)
    return next(grades, "unacceptable")


FILTERS: dict[str, Callable[..., str]] = {
    function.__name__: function for function in (counted, percent, number, size, minute, kmo_grade)
}
