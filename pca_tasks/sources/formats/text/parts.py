"""An export in parts, of which only the first has the header."""

from collections.abc import Sequence
from dataclasses import replace

from pca_tasks.errors import InputError
from pca_tasks.sources.formats.text.detection.above import NO_HEADER
from pca_tasks.sources.formats.text.inspection import TextTable
from pca_tasks.sources.table import Kind, Table


def share_headers(tables: Sequence[Table]) -> list[Table]:
    """Give text tables with no header the names of the last table before them that has one."""
    shared, named = [], None
    for table in tables:
        if isinstance(table, TextTable) and table.decoder.parser.strays.has_header:
            named = table
        elif isinstance(table, TextTable) and named:
            table = _with_names(table, named)
        shared.append(table)
    return shared


def _with_names(table: TextTable, named: TextTable) -> TextTable:
    pairs = list(zip(table.columns, named.columns, strict=False))
    kinds = ({own.kind, other.kind} - {Kind.EMPTY} for own, other in pairs)
    lender = named.decoder.parser
    if len(table.columns) != len(named.columns) or any(
        Kind.NUMBER in k and len(k) > 1 for k in kinds
    ):
        raise InputError(
            f"{table.decoder.parser.source} has no header, and its columns are not those of "
            f"{lender.source}, which has one. Give each file a header. If its first row "
            "is one, set input.csv.header to true."
        )
    note = f"Files with no header took the names in {lender.source.file.name}."
    return replace(
        table,
        columns=tuple(
            own._replace(name=other.name, is_index=other.is_index) for own, other in pairs
        ),
        notes=tuple(note if old == NO_HEADER else old for old in table.notes),
        variant=repr(lender.names),
    )
