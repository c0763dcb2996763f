"""Delta tables: the live files of one version, each seen through the table's schema."""

import hashlib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import datetime, time
from functools import partial
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from pca_tasks.core.arrays import Bools
from pca_tasks.errors import ConfigError, InputError, TransientError, redact
from pca_tasks.sources.arrow import to_mask
from pca_tasks.sources.file import File, for_each
from pca_tasks.sources.formats.parquet.inspection import ParquetInspector
from pca_tasks.sources.formats.views import StoredField, view
from pca_tasks.sources.table import Table
from pca_tasks.storage.locations import is_url, storage_errors
from pca_tasks.storage.stores import store_of

if TYPE_CHECKING:
    from deltalake import DeltaTable

# Looking for a log costs a request, which these are spared.
_FILE_OR_PATTERN = re.compile(r"^http|[*?]|\.(parquet|[ct]sv|txt|gz|zst)$")
# A table names the features that a reader must know. Any other may change what its files mean.
_KNOWN_FEATURES = {
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "typeWidening",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantType",
}


@dataclass(frozen=True, eq=False)
class Snapshot:
    """One version of a table."""

    location: str
    version: int
    fields: Sequence[StoredField]  # but the partition columns, which are the files' keys
    files: Sequence[File]  # as the log describes them, so with no identity
    live_rows: Mapping[str, pa.Array]  # by file, where a deletion vector takes some out
    notes: Sequence[str]

    def inspect(self, files: Sequence[File]) -> list[tuple[File, Table]]:
        return for_each(files, partial(self._inspect, ParquetInspector(), {}))

    def _inspect(
        self, inspector: ParquetInspector, known: dict[Any, Any], logged: File
    ) -> tuple[File, Table]:
        try:
            file = replace(File.at(logged.location), keys=logged.keys)
        except InputError as error:
            raise InputError(
                f"{error}. Version {self.version} of the Delta table needs this file. VACUUM "
                "removes the files of old versions, so an old as_of may be out of reach."
            ) from error
        with storage_errors("read", str(file)):
            table = inspector(file)
        live, digest = None, b""
        if (flags := self.live_rows.get(file.location)) is not None:
            live = _padded(to_mask(flags), table.n_rows, file)
            digest = np.packbits(live).tobytes()
        seen = view(table, self.fields, live, known)
        # A column that was added later is left out of this, so that it spoils no saved summary.
        held = {column.name for column in table.columns}
        names = repr([(field.name, field.stored) for field in self.fields if field.stored in held])
        variant = hashlib.sha256(names.encode() + digest).hexdigest()
        return file, replace(seen, format="Parquet, in a Delta table", variant=variant)


def is_delta(location: str) -> bool:
    log = f"{location.rstrip('/')}/_delta_log"
    if not is_url(location):
        return os.path.isdir(log)
    # Who may read a file need not be allowed to look below it. Listing refuses a table missed here.
    with suppress(InputError):
        return not _FILE_OR_PATTERN.search(location) and store_of(log).is_folder(log)
    return False


def open_snapshot(location: str, day_of: datetime | None) -> Snapshot:
    """The last version of that day, or the current one."""
    with _delta_errors(location):
        from deltalake import DeltaTable

        table = DeltaTable(location)
        notes = _travel(table, day_of, redact(location)) if day_of else []
        features = set(table.protocol().reader_features or ())
        if unknown := features - _KNOWN_FEATURES:
            raise _unsupported(location, f"it uses the feature {min(unknown)}")
        metadata, schema = table.metadata(), table.schema()
        is_mapped = metadata.configuration.get("delta.columnMapping.mode", "none") != "none"
        types = pa.schema(schema.to_arrow()).types
        fields = [
            StoredField(field.name, _stored_name(field) if is_mapped else field.name, kind)
            for field, kind in zip(schema.fields, types, strict=True)
            if field.name not in metadata.partition_columns
        ]
        files = _files(table, location)
        live_rows = _live_rows(table, location) if "deletionVectors" in features else {}
    if not live_rows.keys() <= {file.location for file in files}:
        raise _unsupported(location, "its deletion vectors cannot be matched to its files")
    return Snapshot(location, table.version(), fields, files, live_rows, notes)


def _travel(table: DeltaTable, day_of: datetime, name: str) -> list[str]:
    """Go back to the day's last version, and say so."""
    end = datetime.combine(day_of.date(), time.max, day_of.tzinfo)
    if end > datetime.now(day_of.tzinfo):
        return []
    current, day = table.version(), day_of.date()
    for commit in table.history():  # newest first
        if commit.get("timestamp", np.inf) <= 1000 * end.timestamp():
            if commit["version"] == current:
                return []
            table.load_as_version(commit["version"])
            return [f"Read {name} as it was on {day}: version {table.version()} of {current}."]
    return [f"{name} has no version as old as {day}, so its current version was read."]


def _stored_name(field: Any) -> str:
    return str(field.metadata["delta.columnMapping.physicalName"])


def _files(table: DeltaTable, location: str) -> list[File]:
    actions = pa.table(table.get_add_actions(flatten=False))
    keys = {}
    if table.metadata().partition_columns and len(actions):
        partitions = actions.select(["partition"]).flatten()
        for name, values in zip(partitions.column_names, partitions.columns, strict=True):
            keys[name.removeprefix("partition.")] = values.cast(pa.string()).to_pylist()
    paths, sizes, times = (
        actions[name].to_pylist() for name in ("path", "size_bytes", "modification_time")
    )
    files = [
        File(_located(path, location), size, None, tuple((key, keys[key][at]) for key in keys))
        for at, (path, size) in enumerate(zip(paths, sizes, strict=True))
    ]
    # By partition as in a folder, and then in the order of writing, which random names hide.
    order = [([v or "" for _, v in f.keys], times[at], f.location) for at, f in enumerate(files)]
    return [files[at] for at in sorted(range(len(files)), key=order.__getitem__)]


def _located(path: str, location: str) -> str:
    """The log holds URIs, which are relative unless the table is a shallow clone."""
    path = unquote(path)
    if path.startswith("file:"):
        return "/" + path.removeprefix("file:").lstrip("/")
    return path if is_url(path) or path.startswith("/") else f"{location}/{path}"


def _live_rows(table: DeltaTable, location: str) -> dict[str, pa.Array]:
    root = table.table_uri.rstrip("/") + "/"
    return {
        _located(path.as_py().removeprefix(root), location): flags.values
        for batch in pa.RecordBatchReader.from_stream(table.deletion_vectors())
        for path, flags in zip(batch["filepath"], batch["selection_vector"], strict=True)
    }


def _padded(live: Bools, n_rows: int, file: File) -> Bools:
    """A mask may end at the last deleted row."""
    if len(live) > n_rows:
        raise InputError(f"{file} has fewer rows than the log of its Delta table says.")
    return np.concatenate([live, np.ones(n_rows - len(live), dtype=bool)])


def _unsupported(location: str, reason: object) -> InputError:
    return InputError(
        f"Cannot read the Delta table {location}: {reason}. Read it with a tool that can, and "
        "pass the result as an Arrow stream or write it as Parquet."
    )


@contextmanager
def _delta_errors(location: str) -> Iterator[None]:
    try:
        from deltalake.exceptions import DeltaError
    except ImportError:
        raise ConfigError(
            f"{location} is a Delta table. Install pca-tasks with its delta extra to read it."
        ) from None
    try:
        yield
    except DeltaError as error:
        raise _unsupported(location, " ".join(str(error).split()).rstrip(".")) from error
    except OSError as error:
        # The library reports every failure of a remote store alike, so each is worth a retry.
        kind = TransientError if is_url(location) and type(error) is OSError else InputError
        raise kind(f"Cannot read the Delta table {location}: {error}") from error
