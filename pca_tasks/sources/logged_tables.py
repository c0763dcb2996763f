"""Refusing files of a table that keeps a log: only the log says which of their rows are current."""

import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

from pca_tasks.errors import InputError
from pca_tasks.storage.locations import join
from pca_tasks.storage.store import Listing, Store

_ICEBERG_METADATA = re.compile(r"v?\d+.*\.metadata\.json(\.gz)?")
_DELETED = "Its files also hold deleted rows, and so may its current files."
_STALE = "It may also hold files of failed or overwritten writes."
_NAME_THEM = (
    "List the current files in input.path (Spark's `spark.read.parquet(path).inputFiles()` gives "
    "them), or have Spark write the rows to a new folder with no such log."
)


class _Log(NamedTuple):
    folder: str
    table: str
    advice: str


_LOGS = (
    _Log(
        "_delta_log",
        "a Delta table",
        f"{_DELETED} Set input.path to that folder, and choose partitions with input.filters.",
    ),
    _Log(
        "metadata",
        "an Iceberg table",
        f"{_DELETED} Pass a scan of it as an Arrow stream, in place of the path. With PyIceberg: "
        "`pca_tasks.fit(table.scan().to_arrow_batch_reader())`.",
    ),
    _Log(
        ".hoodie",
        "a Hudi table",
        f"{_DELETED} Pass a snapshot of it in place of the path: read it with a Hudi library, "
        "and give its record batches as an Arrow stream, "
        "`pca_tasks.fit(pyarrow.RecordBatchReader.from_batches(schema, batches))`.",
    ),
)
# Spark's own logs only choose among whole files, so a file that the user names is safe.
_STREAM_LOG = _Log("_spark_metadata", "the output of a Spark stream", f"{_STALE} {_NAME_THEM}")
_COMMIT_PREFIX = "_committed_"


def refuse_logged_tables(
    store: Store, folders: Collection[str], listings: Mapping[str, Listing]
) -> None:
    """Look in and above the folders that hold input files. Named files come with no listings."""

    def has(candidate: tuple[str, _Log]) -> bool:
        folder, log = candidate
        try:
            if not store.is_folder(inner := join(folder, log.folder)):
                return False
            is_iceberg = log.folder == "metadata"
            return not is_iceberg or any(map(_ICEBERG_METADATA.fullmatch, store.names(inner)))
        except InputError:
            return False  # leave to read a folder often stops short of those around it

    around: dict[str, None] = {}
    for start in folders:
        folder: str | None = start
        while folder and folder not in around:
            around[folder], folder = None, store.parent(folder)
    logs = (*_LOGS, _STREAM_LOG) if listings else _LOGS
    candidates = [
        (folder, log)
        for folder in around
        for log in logs
        if folder not in listings or log.folder in listings[folder]
    ]
    for (root, log), is_there in zip(candidates, store.each(has, candidates), strict=True):
        if is_there:
            raise InputError(f"The input has files of {root}, which is {log.table}. {log.advice}")
    for root in folders:
        if any(name.startswith(_COMMIT_PREFIX) for name in listings.get(root, ())):
            raise InputError(f"{root} has Spark's {_COMMIT_PREFIX}* files. {_STALE} {_NAME_THEM}")
