"""Folders that a warehouse or a cluster has written in parts."""

import gzip
import zipfile

import pytest

from tests.sources.reading import plan, read, refusal

PARTS = ["2025-01-01,1.5,7\n2025-01-02,2.5,3\n", "2025-01-03,4.5,8\n2025-01-04,1.25,2\n"]
HEADER = "day,x,y\n"
X = [1.5, 2.5, 4.5, 1.25]


@pytest.mark.parametrize("name", ["export00000000000{}", "000{}_part_00.gz", "00000{}_0"])
def test_shards_need_no_suffix(tmp_path, name):
    pack = gzip.compress if name.endswith(".gz") else bytes
    for number, part in enumerate(PARTS):
        (tmp_path / name.format(number)).write_bytes(pack((HEADER + part).encode()))
    (tmp_path / "2025_manifest").write_text('{"entries": [1, 2]}')
    (tmp_path / "notes").write_text("Hello, reader.\nThis is no table.\n")
    assert read(tmp_path).x.tolist() == X


def test_the_header_of_the_first_part_names_the_others(tmp_path):
    (tmp_path / "part-0.csv").write_text(HEADER + PARTS[0])
    (tmp_path / "part-1.csv").write_text(PARTS[1])
    assert read(tmp_path).x.tolist() == X
    assert plan(tmp_path).notes == ["Files with no header took the names in part-0.csv."]
    (tmp_path / "part-2.csv").write_text("1.5,3\n2.5,1\n")
    assert "part-2.csv has no header" in refusal(tmp_path)


def test_the_first_part_may_hold_the_header_alone(tmp_path):
    for number, part in enumerate([HEADER, *PARTS]):
        (tmp_path / f"part-{number}.csv").write_text(part)
    assert read(tmp_path).x.tolist() == X


def test_a_zip_is_passed_over_once_it_is_unpacked(tmp_path):
    for number, part in enumerate(PARTS):
        with zipfile.ZipFile(tmp_path / f"{number}.csv.zip", "w") as archive:
            archive.writestr(f"{number}.csv", HEADER + part)
    (tmp_path / "1.csv").write_text(HEADER + PARTS[1])
    assert read(tmp_path).x.tolist() == X
