"""What a word above a numeric column is: a unit, or a value that could not be measured."""

import re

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
    r"sec|min|hr?s?|(?:second|minute|hour|day|year|meter|metre|volt|degree|unit|count)s?|"
    r"deg ?[cf]?|rad|pp[mbt]|rpm|psi|db|ft|in|lbs?|oz|mph|mmhg|pct|percent|usd|eur|gbp|"
    r"int(?:eger)?|float|double|real|numeric|number|continuous",
    re.IGNORECASE,
)


def is_no_value(word: str) -> bool:
    """Whether it is a censored value, a dash or an error word, as in `<0.1`, `-` and `ERR`."""
    return bool(_NO_VALUE.fullmatch(word))


def is_unit(word: str) -> bool:
    """Whether it is a common unit, or the name of a numeric type."""
    return bool(_UNIT.fullmatch(word))
