"""What the words in and around a table stand for."""

import re

import numpy as np

COMMENT_MARKS = ("#", "%", "!", "//")
_TOTAL = (
    r"(?:sub-?|sous-)?totals?|totale|totaal|(?:zwischen)?summe|(?:ins)?gesamt|(?:gesamt)?ergebnis"
)
_SUMMARY = f"{_TOTAL}|sum|mean|average|avg"
# A whole label, as below a table.
SUMMARY_LABEL = re.compile(
    rf"(?:(?:grand |overall )?(?:{_SUMMARY})|median|minimum|maximum|st(?:d|\.)? ?dev)\W*$", re.I
)
# These may follow such a label. Alone they say nothing: SD is also a state.
STATISTIC_LABEL = re.compile(
    r"\W*(?:r?sd|std|sem?|cv|var(?:iance)?|min|max|range|n|count)\W*$", re.I
)
# The start or end of a label, as in "North total". It means the same to Python and to Arrow.
SUBTOTAL_LABEL = rf"(?i)^\W*(?:{_SUMMARY})\b|\b(?:{_SUMMARY})\W*$"
_SUMMARY_STEMS = (b"tota", b"sum", b"gesamt", b"ergebnis", b"mean", b"average", b"avg")
_SUMMARY_WORD = re.compile(rf"\b(?:{_SUMMARY})\b".encode())
_ROW_COUNT = re.compile(
    r"(?=.*(?:\b(?:rows|records|observations|lines|count|trailer)\b|\(1 row))\D*\d[\d,.]*\D*", re.I
)
_NO_VALUE = re.compile(
    r"[<>≤≥]=? ?(?:[-+]?[.,]?\d.*|[a-z]?(?:lod|loq|dl))|[-\N{EN DASH}\N{EM DASH}_*#]+|"
    r"#?(?:err(?:or)?|fail(?:ed|ure)?|fault|bad|invalid|missing|unknown|none|nil|void|off(?:line)?|"
    r"time ?out|over(?:flow|load|range)?|ovf|trace|tr|b[dq]l|lo[dq]|tb[ad]|pending|"
    r"n[./]?[ad]\.?|no[ _-]?(?:data|value|signal)|not[ _-]\w+)[ _:-]?\d*!?",
    re.IGNORECASE,
)
_UNIT = re.compile(
    r"[(\[].*[)\]]|.*[%‰°µμ²³$€£¥].*|\w+(?:/\w+)+|"
    r"[kmcdnuhg]?(?:m[23]?|g|s|l|v|a|w|wh|j|n|pa|hz|bar|mol|b|cal)|[cfkht]|"
    r"sec|min|hr?s?|yr|(?:second|minute|hour|day|year|meter|metre|volt|degree|unit|count)s?|"
    r"deg ?[cft]?|rad|pp[mbt]|rpm|psi|db|ft|in|lbs?|oz|mph|mmhg|pct|percent|usd|eur|gbp|chf|"
    r"int(?:eger)?|float|double|real|numeric|number|continuous",
    re.IGNORECASE,
)
_RULE = re.compile(r"[-=_+|: ]*(?:--|==|__)[-=_+|: ]*|```")


def is_no_value(word: str) -> bool:
    """Whether it is a censored value, a dash or an error word, as in `<0.1`, `-` and `ERR`."""
    return bool(_NO_VALUE.fullmatch(word))


def is_unit(word: str) -> bool:
    """Whether it is a common unit, or the name of a numeric type."""
    return bool(_UNIT.fullmatch(word))


def is_rule(fields: list[str]) -> bool:
    """Whether the line underlines another, as `----+----` does."""
    return bool(_RULE.fullmatch(" ".join(fields)))


def is_row_count(fields: list[str]) -> bool:
    """Whether the line is like `(24 rows)` or `Records,24`."""
    cells = list(filter(None, fields))
    text = " ".join(cells)
    return len(cells) <= 4 and len(text) < 80 and bool(_ROW_COUNT.fullmatch(text))


def mentions_totals(data: bytes) -> bool:
    """Whether a word such as "total" occurs. Quick, because it first looks at the letters alone."""
    text = np.frombuffer(data, np.uint8)
    letters = text[text >= ord("A")].tobytes().lower()
    if not any(stem in letters for stem in _SUMMARY_STEMS):
        return False
    return bool(_SUMMARY_WORD.search(data.translate(None, b"0123456789.").lower()))
