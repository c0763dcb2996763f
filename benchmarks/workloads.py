"""The tables that are fitted, and who runs on each."""

from dataclasses import dataclass, replace
from typing import Literal, Self

_FEWEST_ROWS = 150


@dataclass(frozen=True)
class Table:
    """A rank-12 signal plus unit noise, each column with its own scale and offset, and an `id`."""

    name: str
    rows: int
    columns: int
    files: int = 1
    suffix: Literal["parquet", "csv", "csv.gz"] = "parquet"
    row_group: int = 131_072
    compression: str = "snappy"
    dtype: str = "float64"
    harmonic: bool = False  # eigenvalues fall as 1/i instead
    missing: float = 0.0
    embedding: bool = False  # the numbers are one list column
    quoted_text: bool = False
    string_ids: bool = False
    groups: int = 0  # the values of a column `unit`, each of which gets its own model

    def scaled(self, scale: float) -> Self:
        rows = max(round(self.rows * scale), _FEWEST_ROWS)
        return replace(self, rows=rows, files=min(self.files, rows // 100))


@dataclass(frozen=True)
class Workload:
    table: Table
    contenders: tuple[str, ...] = ("ours", "sklearn", "polars")
    k: int = 10
    n_features: int | None = None  # use only this many of the columns
    refit: bool = False  # write no scores, and ours has seen all files but the last
    tolerance: float = 1e-6  # between the contenders' first eigenvalues, relatively


def column_names(count: int) -> list[str]:
    return [f"x{j}" for j in range(count)]


TALL = Table("tall", 4_000_000, 100, files=16)
NAMED = ("tall", "csv", "wide")
_EVERYONE = ("ours", "flow", "polars", "dask", "sklearn", "incremental", "dask-ml")
_VERY_WIDE = ("ours", "sklearn-default")
_BY_GROUP = ("ours", "sklearn-by-group")
_FLOAT32 = 1e-4  # the peers compute in the stored type

_BY_TABLE = (
    Workload(TALL, _EVERYONE),
    Workload(Table("csv", 1_500_000, 60, suffix="csv"), _EVERYONE),
    Workload(Table("wide", 200_000, 1000, files=8), _EVERYONE),
    Workload(Table("genes", 300, 30_000, harmonic=True), _VERY_WIDE, k=20),
    Workload(Table("large", 20_000, 8000, files=8, harmonic=True), _VERY_WIDE, k=20),
    # Holes leave an estimate of the complete table's eigenvalue.
    Workload(replace(TALL, name="holes", missing=0.05), ("ours", "ours-complete"), tolerance=1e-2),
    Workload(Table("small", 150, 4, suffix="csv"), ("ours", "flow", "sklearn", "polars"), k=2),
    Workload(Table("huge-groups", 2_000_000, 24, row_group=1_000_000)),
    Workload(Table("tiny-files", 1_000_000, 40, files=4000)),
    Workload(Table("tiny-csv", 1_000_000, 40, files=4000, suffix="csv")),
    Workload(Table("float32", 1_000_000, 96, files=4, dtype="float32"), tolerance=_FLOAT32),
    Workload(
        Table("wide-float32", 1_000_000, 300, files=4, dtype="float32"),
        ("ours", "sklearn", "polars", "dask"),
        tolerance=_FLOAT32,
    ),
    Workload(
        Table("embeddings", 250_000, 384, files=4, dtype="float32", embedding=True),
        tolerance=_FLOAT32,
    ),
    Workload(Table("narrow-csv", 8_000_000, 5, suffix="csv"), k=3),
    Workload(Table("quoted-csv", 1_000_000, 40, suffix="csv", quoted_text=True)),
    Workload(Table("gzip-csv", 1_000_000, 40, suffix="csv.gz")),
    Workload(Table("zstd", 800_000, 60, files=4, compression="zstd")),
    Workload(Table("string-ids", 2_000_000, 20, files=4, string_ids=True)),
    Workload(Table("groups-200", 4_000_000, 50, files=16, groups=200), _BY_GROUP),
    Workload(Table("groups-2000", 4_000_000, 50, files=16, groups=2000), _BY_GROUP),
    Workload(Table("few-of-many", 250_000, 200, files=2), k=5, n_features=12),
)
WORKLOADS = {workload.table.name: workload for workload in _BY_TABLE} | {
    "refit": Workload(TALL, ("ours", "sklearn"), refit=True)
}
