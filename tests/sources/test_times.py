from datetime import UTC, date, datetime

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from pca_tasks.errors import InputError
from pca_tasks.sources.times import to_times
from tests.sources.reading import as_form, fit, plan, read, refusal, scores, write

MIDNIGHT, MORNING = datetime(2027, 1, 31), datetime(2027, 1, 31, 6, 0, 1, 500000)
INSTANT = MORNING.replace(tzinfo=UTC)
SECONDS = INSTANT.timestamp()


@pytest.mark.parametrize(
    ("cell", "kind", "expected"),
    [
        (MORNING, pa.timestamp("ns"), MORNING),
        (INSTANT, pa.timestamp("ms", "Asia/Tokyo"), INSTANT),
        (MIDNIGHT.date(), pa.date32(), MIDNIGHT),
        (MIDNIGHT.date(), pa.date64(), MIDNIGHT),
        (" 2027-01-31 06:00:01.500000001", pa.string_view(), MORNING),
        ("2027-01-31T07:00:01.5+01:00", pa.large_string(), INSTANT),
        ("20270131", pa.dictionary(pa.int8(), pa.string()), MIDNIGHT),
        (20270131, pa.int32(), MIDNIGHT),
        (20270131, pa.float64(), MIDNIGHT),
        (str(SECONDS), pa.string(), INSTANT),
        (SECONDS, pa.float64(), INSTANT),
        *((int(SECONDS * 1000) * finer, pa.int64(), INSTANT) for finer in (1, 10**3, 10**6)),
    ],
)
def test_every_way_to_store_a_time_is_read(cell, kind, expected):
    cells = pa.array([cell, None, cell], kind)
    assert to_times(cells[1:], "here").to_pylist() == [None, expected]
    assert to_times(pa.chunked_array([cells[:1], cells[:1]]), "here").to_pylist() == [expected] * 2


def test_blanks_and_infinity_are_no_time():
    cells = pa.array(["", "NA", "-infinity", "2027-01-31"])
    assert to_times(cells, "here").to_pylist() == [None, None, None, MIDNIGHT]


@pytest.mark.parametrize(
    "cells", [[1, 2], [20271331], [True], ["noon"], ["2027-01-31T06:00Z", "2027-01-31T06:00"]]
)
def test_what_is_no_time_is_refused(cells):
    with pytest.raises(InputError, match=r"^here: "):
        to_times(pa.array(cells), "here")


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_dates_with_the_year_last_get_advice(tmp_path, form):
    frame = pd.DataFrame({"day": ["12/31/2021", "01/01/2022"], "x": [1.5, 2], "y": [3.5, 1]})
    message = refusal(as_form(frame, form, tmp_path), window={"column": "day", "days": 3})
    assert "column 'day'" in message
    assert "cannot read '12/31/2021' as a date. Write the year first" in message


def test_spark_timestamps_reach_the_year_9999(tmp_path):
    ends = [datetime(9999, 12, 31), datetime(2020, 1, 1), datetime(1, 1, 1), MORNING]
    data = {"x": [1, 2, 3, 5], "y": [4, 1, 3, 2], "end": ends}
    path = write(tmp_path / "t.pq", data, use_deprecated_int96_timestamps=True, store_schema=False)
    assert read(path, filters=[("end", ">", "2026-01-01")]).x.tolist() == [1, 5]
    assert scores(fit(path, tmp_path / "out", keep="end"))["end"].to_pylist() == ends


@pytest.mark.parametrize("kind", ["date", "timestamp", "timestamp_ns", "timestamptz", "varchar"])
def test_infinity_is_beyond_every_date(tmp_path, kind):
    path = tmp_path / "t.parquet"
    rows = "(1, '-infinity'), (2, '2026-01-05'), (3, 'infinity')"
    duckdb.sql(f"select x, d::{kind} as d from (values {rows}) t(x, d)").write_parquet(str(path))
    for test, expected in [
        ((">", date(2026, 1, 1)), [2, 3]),
        (("<", "9999-12-31T12:00"), [1, 2]),
        (("==", "infinity"), [3]),
    ]:
        assert read(path, filters=[("d", *test)]).x.tolist() == expected
    window = {"as_of": datetime(2026, 1, 6, tzinfo=UTC), "window": {"column": "d", "days": 4}}
    assert read(path, **window).x.tolist() == [2]


@pytest.mark.parametrize("form", ["parquet", "pandas", "dask", "arrow"])
def test_a_table_shows_the_first_values_of_a_column(tmp_path, form):
    frame = pd.DataFrame({"x": np.arange(5.0), "name": list("abcde")})
    frame.index = pd.RangeIndex(10, 15, name="case")
    head = plan(as_form(frame, form, tmp_path)).inputs[0].table.head
    assert [head(at).to_pylist()[:2] for at in range(3)] == [[0, 1], ["a", "b"], [10, 11]]
