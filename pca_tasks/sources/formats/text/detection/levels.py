"""Names that take more than one row, such as a measure above each of several tickers."""

from collections.abc import Sequence

from pca_tasks.sources.formats.text.detection.body import MOST_COLUMNS


def joined_names(rows: Sequence[list[str]], header: int, numeric: Sequence[int]) -> list[str]:
    """The names in row `header`, with those of the rows around it if they tell columns apart."""
    names = rows[header]
    first = next((at for at in numeric if any(row[at : at + 1] != [""] for row in rows)), None)
    if len(rows) == 1 or first is None or first >= len(names):
        return names
    # Of a very wide table, only the first columns have been judged.
    measured = [
        *(at for at in numeric if first <= at < len(names)),
        *range(MOST_COLUMNS, len(names)),
    ]
    levels, n_distinct = [header], _n_distinct(names, measured)
    # A name or two may be repeated by accident.
    if n_distinct > 0.75 * len(measured):
        return names
    for other in [*range(header + 1, len(rows)), *reversed(range(header))]:
        trial = sorted([*levels, other])
        joined = _join([rows[level] for level in trial], len(names), first)
        if _n_distinct(joined, measured) > n_distinct:
            levels, names, n_distinct = trial, joined, _n_distinct(joined, measured)
    return names


def _n_distinct(names: list[str], positions: Sequence[int]) -> int:
    return len({names[at] for at in positions} - {""})


def _join(levels: Sequence[list[str]], width: int, first: int) -> list[str]:
    """Columns before `first` hold labels, and take the lowest name that they have."""
    *upper, lowest = [(level + [""] * width)[:width] for level in levels]
    names, groups = [], [""] * len(upper)
    for at, name in enumerate(lowest):
        above = [level[at] for level in upper]
        if at < first or not name:
            names.append(next(filter(None, [name, *reversed(above)]), ""))
        else:
            # A merged cell is saved once, above the first of its columns.
            groups = [cell or group for cell, group in zip(above, groups, strict=True)]
            names.append("_".join(filter(None, [*groups, name])))
    return names
