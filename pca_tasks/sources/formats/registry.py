"""The table of file formats. A new format is one more row."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from pca_tasks.config import ReadConfig
from pca_tasks.features.markers import split_markers
from pca_tasks.sources.file import File, for_each
from pca_tasks.sources.formats import text
from pca_tasks.sources.formats.parquet.inspection import ParquetInspector, is_parquet
from pca_tasks.sources.table import Table
from pca_tasks.storage.locations import storage_errors


class Format(NamedTuple):
    is_listed: Callable[[File], bool]  # whether a file that lies in a folder is such a table
    reads: Callable[[File], bool]  # whether it reads a file that is known to be a table
    inspector: Callable[[ReadConfig], Callable[[File], Table]]


# The first that reads a file gets it.
FORMATS = (
    Format(
        is_parquet,
        lambda file: not text.is_text(file.name) and is_parquet(file, named=True),
        lambda _: ParquetInspector(),
    ),
    Format(
        text.is_listed,
        lambda _: True,
        lambda settings: text.TextInspector(
            settings.csv, split_markers(settings.missing_values)[1]
        ),
    ),
)


def is_table(file: File) -> bool:
    return any(form.is_listed(file) for form in FORMATS)


def inspect_files(files: Sequence[File], settings: ReadConfig) -> list[Table]:
    inspectors = [(form.reads, form.inspector(settings)) for form in FORMATS]

    def inspect(file: File) -> Table:
        if not file.size:
            return Table((), (), 0, "empty")
        with storage_errors("read", str(file)):
            return next(inspector(file) for reads, inspector in inspectors if reads(file))

    return text.share_headers(for_each(files, inspect))
