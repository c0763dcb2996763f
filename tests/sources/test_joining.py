"""Short files that are read as one give what each of them holds."""

import gzip

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from pca_tasks.compute.rows import Rows
from pca_tasks.errors import InputError
from pca_tasks.sources import joining
from pca_tasks.sources.blocks import ROW_BITS
from tests.sources.reading import fit, plan, scores, write

FORMS = ["parquet", "csv", "csv.gz"]
COUNTS = [9, 12, 7, 30, 8, 11]


@pytest.fixture
def read_alone(monkeypatch):
    """The names of the files that were not joined."""
    names, alone = [], joining._alone

    def noting(part, *rest):
        names.append(part.reader.label.rpartition("/")[2].partition(".")[0])
        return alone(part, *rest)

    monkeypatch.setattr(joining, "_alone", noting)
    return names


def frames():
    random = np.random.default_rng(0)
    return [
        pd.DataFrame(
            {
                "name": [f"row {number}.{row}" for row in range(count)],
                "x": random.normal(size=count).round(3),
                "y": random.integers(-50, 50, count),
                "z": random.normal(size=count).round(3),
            }
        )
        for number, count in enumerate(COUNTS)
    ]


def save(tables, folder, form):
    for number, frame in enumerate(tables):
        path = folder / f"site={'abc'[number // 2]}" / f"{number}.{form}"
        path.parent.mkdir(parents=True, exist_ok=True)
        frame.to_parquet(path) if form == "parquet" else frame.to_csv(path, index=False)
    return folder


def read_block(dataset):
    (block,) = Rows(dataset.parts).blocks(carry=True)
    return block


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("least", [-99, 0])
def test_rows_keep_their_values_keys_places_and_draws(tmp_path, read_alone, form, least):
    tables = frames()
    dataset = plan(save(tables, tmp_path, form), keep=["name", "site"], filters=[("x", ">", least)])
    block = read_block(dataset)
    assert read_alone == ([] if form == "parquet" else ["0"])

    expected = pd.concat(tables, keys=range(len(tables)), names=["file", "row"]).reset_index()
    draws = [
        np.random.default_rng(p.seed).random(n) for p, n in zip(dataset.parts, COUNTS, strict=True)
    ]
    expected = expected.assign(chance=np.concatenate(draws))[expected.x > least]
    assert_array_equal(block.values, expected[["x", "y", "z"]])
    assert block.column("name").to_pylist() == expected.name.tolist()
    assert block.column("site").to_pylist() == ["abc"[file // 2] for file in expected.file]
    assert_array_equal(block.ids, (expected.file.to_numpy() << ROW_BITS) + expected.row)
    assert_array_equal(block.chance, expected.chance)
    row = expected.row.iloc[-2]
    place = f"row {row + 1}" if form == "parquet" else f"line {row + 2}"
    assert block.locate(len(block) - 2).endswith(f"5.{form}, {place}")


@pytest.mark.parametrize("form", FORMS)
def test_a_bad_cell_is_laid_on_its_own_file(tmp_path, form):
    tables = frames()
    tables[3].loc[14, "z"] = np.inf
    save(tables, tmp_path, form)
    if form != "parquet":  # written in digits, so that nothing shows before it is read
        path, opener = tmp_path / "site=b" / f"3.{form}", gzip.open if "gz" in form else open
        with opener(path, "wt") as file:
            file.write(tables[3].to_csv(index=False).replace("inf", "1e999"))
    place = "row 15" if form == "parquet" else "line 16"
    with pytest.raises(InputError, match=f"3.{form}, {place}, column 'z': the value is infinite"):
        read_block(plan(tmp_path))


@pytest.mark.parametrize("end", ["", "\n\n", "\r\n"])
def test_the_last_line_of_one_file_stays_apart_from_the_next(tmp_path, read_alone, end):
    for number in range(4):
        (tmp_path / f"{number}.csv").write_text(f"x,y\n8.5,7.5\n4.5,-3.5\n1.5,{number}.5{end}")
    assert read_block(plan(tmp_path)).values[2::3].tolist() == [[1.5, n + 0.5] for n in range(4)]
    assert read_alone == ["0"]


def test_a_numeric_partition_key_is_each_files_own(tmp_path):
    for number in range(4):
        write(tmp_path / f"dose={number // 2}" / f"{number}.parquet", {"x": [1.5, number]})
    values = read_block(plan(tmp_path, features=["x", "dose"])).values
    assert values[1::2].tolist() == [[0, 0], [1, 0], [2, 1], [3, 1]]


def test_a_range_index_and_categories_reach_the_scores(tmp_path, read_alone):
    (tmp_path / "in").mkdir()
    random, tables = np.random.default_rng(1), []
    for number in range(4):
        frame = pd.DataFrame(random.normal(size=(100, 2)), columns=["x", "y"])
        # Together they are more than the files' own index type can count.
        frame["kind"] = pd.Categorical([f"{number}-{row}" for row in range(100)])
        frame.index = pd.RangeIndex(1000 * number, 1000 * number + 200, 2, name="tick")
        frame.to_parquet(tmp_path / "in" / f"{number}.parquet")
        tables.append(frame)
    block = read_block(plan(tmp_path / "in", keep=["tick"]))
    assert block.column("tick").to_pylist() == pd.concat(tables).index.tolist()
    assert not read_alone
    found = scores(fit(tmp_path / "in", tmp_path / "out", keep=["kind"]))
    assert found["kind"].to_pylist() == pd.concat(tables).kind.tolist()


def test_long_text_that_repeats_is_not_gathered(tmp_path, read_alone):
    for number in range(4):
        write(
            tmp_path / f"{number}.parquet",
            {"x": np.arange(1000.0), "y": np.ones(1000), "text": ["a" * 5000] * 1000},
        )
    blocks = Rows(plan(tmp_path, features=["x", "y"], keep=["text"]).parts).blocks(carry=True)
    assert max(pa.table([block.column("text")], ["text"]).nbytes for block in blocks) < 6 << 20
    assert len(read_alone) == 4


@pytest.mark.parametrize("n_regions", [6, 30])
def test_subtotals_are_found_among_files_that_are_alike(tmp_path, n_regions):
    random = np.random.default_rng(2)
    for number in range(4):
        rows = []
        for region in range(n_regions):
            sales = random.integers(100, 999, (150, 3))
            rows += [[f"shop {region}.{shop}", *cells] for shop, cells in enumerate(sales)]
            if number == 2 and region < n_regions - 1:
                rows.append([f"region {region}", *sales.sum(axis=0)])
        frame = pd.DataFrame(rows, columns=["name", "x", "y", "z"])
        frame.to_csv(tmp_path / f"{number}.csv", index=False)
    with pytest.raises(InputError, match=r"2.csv, line .*totals_row"):
        list(Rows(plan(tmp_path).parts).blocks())


@pytest.mark.parametrize("ending", ["", "\n", "\n\n"])
def test_a_subtotal_is_not_hidden_by_files_of_larger_numbers(tmp_path, ending):
    random = np.random.default_rng(3)
    for number in range(6):
        sales = random.integers(100, 999, (60, 3)) * (1 if number == 3 else 100)
        rows = [[f"shop {shop}", *cells] for shop, cells in enumerate(sales)]
        if number == 3:
            rows.insert(40, ["north", *sales[:40].sum(axis=0)])
        text = pd.DataFrame(rows, columns=["name", "x", "y", "z"]).to_csv(index=False)
        (tmp_path / f"{number}.csv").write_bytes((text.rstrip() + ending).encode())
    with pytest.raises(InputError, match=r"3.csv, line 42: .*totals_row"):
        list(Rows(plan(tmp_path).parts).blocks())
