"""Saving each group's artifacts as one run, with the key columns in front."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from pca_tasks.core.groups import Key
from pca_tasks.sources.arrow import from_numpy, from_strings
from pca_tasks.sources.groups import ABSENT, UNKNOWN, Grouped, key_texts
from pca_tasks.sources.names import distinct
from pca_tasks.store.artifacts import Artifacts
from pca_tasks.store.tables import Columns, Values, to_array

# These facts are the run's, and the others are a group's own.
_SHARED = ("inputs", "table_versions", "files", "kept", "notes", "solver", "ddof")
_MOST_FEATURES = 10
_VERDICTS = {UNKNOWN: "unknown", ABSENT: "absent"}


class GroupLedger:
    """Each group's facts, as the stages add to them."""

    def __init__(self) -> None:
        self._facts: dict[Key, dict[str, Any]] = {}

    def add(self, groups: Grouped[Artifacts]) -> Artifacts:
        """One stage's artifacts for the whole run, with the overview as it now stands."""
        shared: dict[str, Any] = {}
        for key, own in groups.members.items():
            facts = self._facts.setdefault(key, {"warnings": [], "omitted": {}, "lacks": {}})
            facts["omitted"] |= own.omitted
            facts["warnings"] = list(dict.fromkeys([*facts["warnings"], *own.warnings]))
            for name, value in own.facts.items():
                (shared if name in _SHARED else facts)[name] = value
        parts = groups.members
        whole = Artifacts.together(parts.values())
        tables = {
            name: _stacked(
                groups.keys, {k: a.tables[name] for k, a in parts.items() if name in a.tables}
            )
            for name in whole.tables
        }
        for name, table in tables.items():
            self._note_gaps(name, list(table)[len(groups.keys) :], parts)
        documents = {
            name: _listed({k: a.documents[name] for k, a in parts.items() if name in a.documents})
            for name in whole.documents
        }
        known = {key: self._facts[key] for key in parts}
        return Artifacts(
            tables | {"groups": _overview(groups, self._facts)},
            documents | {"groups": _listed(known)},
            shared | _totals(groups, list(known.values())),
            {
                name: why
                for name, why in whole.omitted.items()
                if name.removesuffix(".parquet") not in tables
            },
        )

    def _note_gaps(self, name: str, columns: list[str], parts: Mapping[Key, Artifacts]) -> None:
        """What only other groups have of a table, so that a group's view can leave it out."""
        for key, own in parts.items():
            facts = self._facts[key]
            if name not in own.tables:
                facts["omitted"].setdefault(f"{name}.parquet", "only other groups have one")
            elif lacking := [column for column in columns if column not in own.tables[name]]:
                facts["lacks"][name] = lacking


def _listed(documents: Mapping[Key, Mapping[str, Any]]) -> dict[str, Any]:
    return {"groups": [{"key": key, **document} for key, document in documents.items()]}


def _totals(groups: Grouped[Any], facts: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    def of_all(name: str) -> list[Any]:
        return [own[name] for own in facts if own.get(name) is not None]

    reasons, n_read = list(groups.skipped.values()), sum(groups.sizes.values())
    n_used, n_trimmed = (
        sum(rows.get(n, 0) for rows in of_all("rows")) for n in ("used", "trimmed")
    )
    counts = {name: reasons.count(reason) for reason, name in _VERDICTS.items()}
    counts |= {"fitted": len(facts), "skipped": len(reasons) - sum(counts.values())}
    rows = {"read": n_read, "used": n_used, "dropped": n_read - n_used - n_trimmed}
    totals: dict[str, Any] = {
        "groups": {"by": groups.keys.names, **counts},
        "rows": rows | ({"trimmed": n_trimmed} if n_trimmed else {}),
    }
    if left_out := of_all("left_out"):
        everywhere = set.intersection(*map(set, left_out))
        totals["left_out"] = {name: why for name, why in left_out[0].items() if name in everywhere}
    if episodes := of_all("episodes"):
        totals["episodes"] = sum(episodes)
    if judged := [own for own in facts if own.get("alarm_rates") and "rows" in own]:
        weights = [own["rows"]["used"] for own in judged]
        totals["alarm_rates"] = {
            name: float(np.average([own["alarm_rates"][name] for own in judged], weights=weights))
            for name in judged[0]["alarm_rates"]
        }
    return totals


def _overview(groups: Grouped[Artifacts], facts: Mapping[Key, Mapping[str, Any]]) -> Columns:
    keys, skipped = list(groups.sizes), groups.skipped
    known = [{} if skipped.get(key, ABSENT) != ABSENT else facts.get(key, {}) for key in keys]
    columns: dict[str, Values] = {
        "rows": np.array([groups.sizes[key] for key in keys]),
        "rows_used": np.array([own.get("rows", {}).get("used", 0) for own in known]),
        "n_components": _whole_numbers([own.get("n_components") for own in known]),
        "explained_variance_ratio": np.array(
            [sum(own.get("explained_variance_ratio", [np.nan])) for own in known]
        ),
        "skipped": [skipped.get(key) for key in keys],
    }
    return _keyed(groups.keys, keys, [1] * len(keys), columns | _drift_overview(groups, facts))


def _drift_overview(
    groups: Grouped[Artifacts], facts: Mapping[Key, Mapping[str, Any]]
) -> dict[str, Values]:
    """Further columns, once the groups of a batch have been judged."""
    drifts = {key: own.documents.get("drift") for key, own in groups.members.items()}
    if not any(drifts.values()) and not set(groups.skipped.values()) & _VERDICTS.keys():
        return {}
    rows = [drifts.get(key) or {} for key in groups.sizes]
    unjudged = [_VERDICTS.get(groups.skipped.get(key, "")) for key in groups.sizes]
    worst = [drift.get("features", [])[:_MOST_FEATURES] for drift in rows]
    names = from_strings([entry["feature"] for entries in worst for entry in entries])
    offsets = from_numpy(np.cumsum([0, *map(len, worst)], dtype=np.int32))
    rates = [drift.get("alarm_rates") or {} for drift in rows]
    return {
        "verdict": [
            drift.get("verdict", other) for drift, other in zip(rows, unjudged, strict=True)
        ],
        "t2_alarm_rate": np.array([own.get("t2", np.nan) for own in rates]),
        "spe_alarm_rate": np.array([own.get("spe", np.nan) for own in rates]),
        "n_episodes": _whole_numbers([facts.get(key, {}).get("episodes") for key in groups.sizes]),
        "features": pa.ListArray.from_arrays(offsets, names),
        "severity": np.array([entries[0]["severity"] if entries else np.nan for entries in worst]),
    }


def _whole_numbers(values: Sequence[int | None]) -> pa.Array:
    present = np.array([value is not None for value in values])
    return from_numpy(np.array([value or 0 for value in values]), present)


def _stacked(schema: pa.Schema, tables: Mapping[Key, Columns]) -> Columns:
    """One table under another. A column that a group lacks is null there."""
    parts = sorted(tables.values(), key=len, reverse=True)
    names = dict.fromkeys(name for table in parts for name in table)
    lengths = [len(next(iter(table.values()))) for table in tables.values()]
    columns = {
        name: _concatenated([table.get(name) for table in tables.values()], lengths)
        for name in names
    }
    return _keyed(schema, list(tables), lengths, columns)


def _concatenated(pieces: Sequence[Values | None], lengths: Sequence[int]) -> Values:
    both = list(zip(pieces, lengths, strict=True))
    present = [piece for piece in pieces if piece is not None]
    if all(isinstance(piece, np.ndarray) for piece in present):
        return np.concatenate([np.full(n, np.nan) if p is None else np.asarray(p) for p, n in both])
    if all(isinstance(piece, list | tuple) for piece in present):
        return [cell for piece, n in both for cell in ([None] * n if piece is None else piece)]
    arrays = [pa.nulls(n) if piece is None else to_array(piece) for piece, n in both]
    filled = [pa.table([array], [""]) for array in arrays if len(array)]
    if not filled:
        return to_array(present[0])
    return pa.concat_tables(filled, promote_options="permissive").column(0)


def _keyed(
    schema: pa.Schema, keys: Sequence[Key], lengths: Sequence[int], columns: Columns
) -> Columns:
    """The key columns give way if names collide."""
    rows = from_numpy(np.repeat(np.arange(len(keys)), lengths))
    typed = [_typed([key[at] for key in keys], kind) for at, kind in enumerate(schema.types)]
    names = distinct(schema.names, taken=columns)
    return {**{n: values.take(rows) for n, values in zip(names, typed, strict=True)}, **columns}


def _typed(texts: list[str | None], kind: pa.DataType) -> pa.Array:
    """With the type that the input has, so that the tables join with the scores."""
    cells, kind = from_strings(texts), getattr(kind, "value_type", kind)
    with suppress(pa.ArrowException):
        if kind != pa.string_view() and key_texts(typed := cells.cast(kind)) == texts:
            return typed
    return cells
