"""The table of file formats. A new format is one more row."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from pca_tasks.config import ReadConfig
from pca_tasks.features.markers import split_markers
from pca_tasks.sources.file import File, for_each
from pca_tasks.sources.formats.parquet.inspection import ParquetInspector, is_parquet
from pca_tasks.sources.formats.text import recognition
from pca_tasks.sources.table import Table

# These take longer to import than a small Parquet file takes to fit.
lazy from pca_tasks.sources.formats.text.parts import share_headers
lazy from pca_tasks.sources.formats.text.siblings import TextInspector


class Format(NamedTuple):
    is_listed: Callable[[File], bool]  # whether a file that lies in a folder is such a table
    reads: Callable[[File], bool]  # whether it reads a file that is known to be a table
    inspect: Callable[[Sequence[File], ReadConfig, int], list[Table]]  # on up to so many threads


def _inspect_text(files: Sequence[File], settings: ReadConfig, _threads: int) -> list[Table]:
    inspector = TextInspector(settings.csv, split_markers(settings.missing_values)[1])
    return share_headers(for_each(files, inspector))


_EMPTY = Format(
    lambda _: False,
    lambda file: not file.size,
    lambda files, *_: [Table((), (), 0, "empty")] * len(files),
)
_PARQUET = Format(
    is_parquet,
    lambda file: not recognition.is_text(file.name) and is_parquet(file, named=True),
    lambda files, _, threads: for_each(files, ParquetInspector(), threads),
)
_TEXT = Format(recognition.is_listed, lambda _: True, _inspect_text)

# The first that reads a file gets it.
FORMATS = (_EMPTY, _PARQUET, _TEXT)


def is_table(file: File) -> bool:
    return any(form.is_listed(file) for form in FORMATS)


def inspect_files(files: Sequence[File], settings: ReadConfig, threads: int = 1) -> list[Table]:
    formats = for_each(files, lambda file: next(form for form in FORMATS if form.reads(file)))
    tables = {}
    for form in dict.fromkeys(formats):
        own = [file for file, found in zip(files, formats, strict=True) if found is form]
        tables[form] = iter(form.inspect(own, settings, threads))
    return [next(tables[form]) for form in formats]
