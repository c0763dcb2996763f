import json
import shutil
import struct
import sys
import uuid
import zlib
from datetime import UTC, date, datetime

import fsspec
import numpy as np
import pyarrow as pa
import pytest
from deltalake import DeltaTable, WriterProperties, write_deltalake
from numpy.testing import assert_allclose, assert_array_equal

from pca_tasks.config import ReadConfig
from pca_tasks.errors import ConfigError, InputError
from pca_tasks.sources.discovery import discover
from pca_tasks.sources.formats.parquet import inspection
from tests.sources.reading import fit, plan, read, refusal, scores
from tests.support import exact_pca, low_rank

FRAME = low_rank(60, 3)
DAYS = [date(2026, 1, 1 + row // 20) for row in range(60)]
SITES = ["a b/%", None, "01"] * 20
ROWS = pa.table({"id": range(60), **FRAME, "day": DAYS, "site": SITES})
Z85 = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "the table"


def actions(path, version):
    lines = (path / "_delta_log" / f"{version:020}.json").read_text().splitlines()
    return [json.loads(line) for line in lines]


def action(path, kind, version=0):
    return next(entry[kind] for entry in actions(path, version) if kind in entry)


def commit(path, version, entries):
    (path / "_delta_log" / f"{version:020}.json").write_text("\n".join(map(json.dumps, entries)))


def delete_by_vector(path, version, rows):
    """As Spark deletes from the first file. deltalake reads such vectors, but writes none."""
    bitmap = struct.pack(f"<IIHHI{len(rows)}H", 12346, 1, 0, len(rows) - 1, 16, *rows)
    content = struct.pack("<IQI", 1681511377, 1, 0) + bitmap
    name = uuid.UUID(int=version)
    framed = struct.pack(">BI", 1, len(content)) + content + struct.pack(">I", zlib.crc32(content))
    (path / f"deletion_vector_{name}.bin").write_bytes(framed)
    words = struct.unpack(">4I", name.bytes)
    vector = {
        "storageType": "u",
        "pathOrInlineDv": "".join(Z85[w // 85**p % 85] for w in words for p in range(4, -1, -1)),
        "offset": 1,
        "sizeInBytes": len(content),
        "cardinality": len(rows),
    }
    old = action(path, "add", version - 1)
    commit(path, version, [{"remove": old}, {"add": old | {"deletionVector": vector}}])


def assert_fits(run, rows):
    assert sorted(scores(run)["id"].to_pylist()) == list(rows)
    assert_allclose(run.model.eigenvalues[0], exact_pca(FRAME.iloc[rows])[0][0], rtol=1e-12)


@pytest.mark.parametrize("mapping", ["none", "name", "id"])
def test_the_live_rows_are_read_with_their_partition_values(tmp_path, path, mapping):
    settings = {} if mapping == "none" else {"delta.columnMapping.mode": mapping}
    write_deltalake(path, ROWS, partition_by=["day", "site"], configuration=settings)
    DeltaTable(path).delete("id < 10")
    run = fit(path, tmp_path / "out", keep=["id", "day", "site"])
    assert_fits(run, range(10, 60))
    saved = scores(run).sort_by("id")
    assert saved["site"].to_pylist() == SITES[10:]
    assert saved["day"].to_pylist() == list(map(str, DAYS[10:]))
    assert len(plan(path, filters=[("day", ">", "2026-01-02"), ("site", "==", "01")]).files) == 1
    assert "No partition" in refusal(path, filters=[("site", "==", "1")])


def test_a_refit_after_an_append_reads_only_the_new_file(tmp_path, path):
    for start in range(0, 60, 20):
        write_deltalake(path, ROWS[start : start + 20], mode="append")
        run = fit(path, tmp_path / "out")
        assert run.manifest["files"]["read"] == 1
        assert_fits(run, range(start + 20))
    assert scores(run)["id"].to_pylist() == list(range(60))
    assert run.manifest["table_versions"] == {str(path): 2}


def test_deletion_vectors_take_rows_out(tmp_path, path, monkeypatch):
    monkeypatch.setattr(inspection, "PIECE_BYTES", 1)
    write_deltalake(
        path,
        ROWS.set_column(5, "site", pa.repeat("a b", 60)),
        partition_by="site",
        configuration={"delta.enableDeletionVectors": "true"},
        writer_properties=WriterProperties(max_row_group_size=11),
    )
    assert_fits(fit(path, tmp_path / "out"), range(60))
    for version, deleted in enumerate([[0, 5, *range(11, 23)], [3, 40], [4, 41]], start=1):
        delete_by_vector(path, version, deleted)
        live = sorted(set(range(60)) - set(deleted))
        assert sorted(pa.table(DeltaTable(path).scan())["id"].to_pylist()) == live
        assert_fits(fit(path, tmp_path / "out"), live)


def test_renamed_and_dropped_columns_follow_the_table(tmp_path, path):
    write_deltalake(path, ROWS, configuration={"delta.columnMapping.mode": "name"})
    fit(path, tmp_path / "out", features=["x0", "x1"])
    metadata = action(path, "metaData")
    schema = json.loads(metadata["schemaString"])
    _, x0, x1, x2, *_ = schema["fields"]
    x0["name"], x1["name"] = "x1", "x0"
    schema["fields"].remove(x2)
    commit(path, 1, [{"metaData": metadata | {"schemaString": json.dumps(schema)}}])
    found = read(path)
    assert list(found) == ["x1", "x0"]
    assert_array_equal(found, FRAME[["x0", "x1"]])
    refit = fit(path, tmp_path / "out", features=["x0", "x1"])
    assert_allclose(refit.model.mean, FRAME[["x1", "x0"]].mean(), rtol=1e-12)


def test_an_added_column_is_missing_in_older_files(path):
    write_deltalake(path, pa.table({"x": [1.0]}))
    newer = pa.table({"x": [2.0], "y": [3.0], "e": [[4.0, 5.0]], "note": ["new"]})
    write_deltalake(path, newer, mode="append", schema_mode="merge")
    assert_array_equal(read(path), [[1, np.nan, np.nan, np.nan], [2, 3, 4, 5]])
    assert_array_equal(read(path, features="y"), [[np.nan], [3]])
    assert read(path, filters=[("note", "==", "new")]).x.tolist() == [2]


def test_a_past_day_reads_the_table_as_it_was(path):
    for version, day in enumerate([2, 4, 4, 6]):
        write_deltalake(path, pa.table({"x": [version], "day": DAYS[:1]}), mode="overwrite")
        moment = {
            "timestamp": int(1000 * datetime(2026, 1, day, 9 + version, tzinfo=UTC).timestamp())
        }
        others = [entry for entry in actions(path, version) if "commitInfo" not in entry]
        commit(path, version, [{"commitInfo": moment}, *others])

    def on(day, **settings):
        return discover(path, ReadConfig(**settings), [], datetime(2026, 1, day, tzinfo=UTC))

    found = [on(day) for day in range(1, 7)]
    versions = [3, 0, 0, 2, 2, 3]
    assert [each.table_versions for each in found] == [{str(path): v} for v in versions]
    assert [each.tables[0][1].head(0)[0].as_py() for each in found] == versions
    assert "no version as old as 2026-01-01" in found[0].notes[0]
    assert "as it was on 2026-01-02: version 0 of 3" in found[1].notes[0]
    assert on(2, window={"column": "day", "days": 1}).table_versions == {str(path): 3}
    assert read(path, datetime(2026, 1, 5, tzinfo=UTC)).x.tolist() == [2]
    (path / action(path, "add")["path"]).unlink()
    with pytest.raises(InputError, match="VACUUM"):
        on(2)


def test_what_cannot_be_read_is_refused_by_name(path, monkeypatch):
    write_deltalake(path, ROWS)
    DeltaTable(path).delete()
    assert "has no rows" in refusal(path)
    features = {"readerFeatures": ["hologram"], "writerFeatures": ["hologram"]}
    commit(path, 2, [{"protocol": {"minReaderVersion": 3, "minWriterVersion": 7} | features}])
    assert "hologram" in refusal(path)
    (path / "_delta_log" / f"{2:020}.json").write_text("{")
    assert "Cannot read the Delta table" in refusal(path)
    shutil.rmtree(path / "_delta_log")
    (path / "_delta_log").mkdir()
    assert "Cannot read the Delta table" in refusal(path)
    monkeypatch.setitem(sys.modules, "deltalake.exceptions", None)
    with pytest.raises(ConfigError, match="delta extra"):
        read(path)


def test_a_table_on_s3_is_read(tmp_path, path, s3, monkeypatch):
    monkeypatch.setenv("AWS_ALLOW_HTTP", "true")
    write_deltalake(path, ROWS, partition_by="site")
    DeltaTable(path).delete("id >= 50")
    fsspec.filesystem("s3").put(str(path), f"{s3}/t", recursive=True)
    assert_fits(fit(f"{s3}/t/", tmp_path / "out"), range(50))
