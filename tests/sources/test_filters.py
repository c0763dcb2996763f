from datetime import UTC, date, datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from tests.sources.reading import FORMS, as_form, fit, plan, read, refusal, write

FRAME = pd.DataFrame(
    {
        "row": range(6),
        "n": pd.array([1, 9, 10, None, -200, 2], "Int64"),
        "f": [0.1, np.nan, 0.3, 1.5, -200, 2],
        "single": np.array([0.1, 0.2, 0.3, 0.1, 0.5, np.nan], np.float32),
        "big": pd.array([2**53, 2**53 + 1, None, 0, 0, 0], "Int64"),
        "site": ["01", "1", "NA", None, "b", "b"],
        "kind": pd.Categorical(["a", "b", None, "a", "b", "a"]),
        "flag": pd.array([True, False, None, True, False, True], "boolean"),
        "at": pd.to_datetime(
            ["2026-01-01", "2026-01-02T23:59", "2026-01-03", None, "2026-01-02", "2026-02-01"],
            format="ISO8601",
        ),
    }
)
CASES = [
    (("n", ">", 2), [1, 2]),
    (("n", ">=", "9"), [1, 2]),
    (("n", "<", 1.5), [0]),
    (("n", "!=", 1), [1, 2, 5]),
    (("n", "in", [1, 2.0, 2.5]), [0, 5]),
    (("n", "not in", [1, 2]), [1, 2]),
    (("n", "in", []), []),
    (("n", "not in", []), [0, 1, 2, 5]),
    (("n", "==", "1.0"), [0]),
    (("n", "not in", ["01", 2]), [1, 2]),
    (("f", "!=", "2"), [0, 2, 3]),
    (("f", "in", ["2", "1.50"]), [3, 5]),
    (("f", ">", "2e-1"), [2, 3, 5]),
    (("single", "==", "0.1"), [0, 3]),
    (("big", "==", str(2**53 + 1)), [1]),
    (("f", "!=", 0.1), [2, 3, 5]),
    (("f", "<", 1e20), [0, 2, 3, 5]),
    (("single", "==", 0.1), [0, 3]),
    (("single", "<=", 0.3), [0, 1, 2, 3]),
    (("big", "==", 2**53 + 1), [1]),
    (("site", "==", "01"), [0]),
    (("site", "!=", "b"), [0, 1, 2]),
    (("SITE", "in", ["01", 1]), [0, 1]),
    (("kind", "not in", ["a"]), [1, 4]),
    (("flag", "=", True), [0, 3, 5]),
    (("at", "<=", date(2026, 1, 2)), [0, 1, 4]),
    (("at", "<=", "2026-01-02"), [0, 1, 4]),
    (("at", "==", "2026-01-02"), [1, 4]),
    (("at", "in", [date(2026, 1, 1), date(2026, 2, 1)]), [0, 5]),
    (("at", ">", "2026-01-02T12:00"), [1, 2, 5]),
    (("at", "<", datetime(2026, 1, 2, 12)), [0, 4]),
]


def passing(data, *filters, **settings):
    return read(data, features="row", filters=filters, **settings).row.tolist()


@pytest.mark.parametrize("form", FORMS)
def test_a_filter_passes_the_same_rows_in_every_form_and_never_a_missing_cell(tmp_path, form):
    data = as_form(FRAME, form, tmp_path)
    found = [(test, passing(data, test, missing_values=-200)) for test, _ in CASES]
    assert found == CASES
    assert passing(data, ("n", ">", 1), ("row", "<", 5)) == [1, 2]


@pytest.mark.parametrize(
    ("cells", "test"),
    [
        (pa.array([np.nan, 1.0, 2.0]), ("!=", 2)),
        (pa.array([Decimal("0.20"), Decimal("0.10"), None]), ("==", 0.1)),
        (pa.array([0.2, 0.1, 0.3]).cast(pa.float16()), ("in", [0.1])),
        (pa.array([1, 2**64 - 1, 0], pa.uint64()), (">", 1)),
        (pa.array(["a", "b", None], pa.string_view()), (">", "a")),
        (pa.array(["NA", "9999-12-31", "2020-01-01"]), (">", date(2026, 1, 1))),
        (pa.array([20251231, 20260102, None]), (">", date(2026, 1, 1))),
        (pa.array([date(2026, 1, 1), date(2026, 1, 2), None]), (">", datetime(2026, 1, 1, 1))),
    ],
)
def test_filters_on_other_types(cells, test):
    assert passing(pa.table({"row": range(3), "c": cells}), ("c", *test)) == [1]


@pytest.mark.parametrize("form", FORMS)
def test_a_filter_that_cannot_be_judged_is_refused(tmp_path, form):
    data = as_form(FRAME.assign(us="1/2/2026"), form, tmp_path)
    for test, message in {
        ("sight", "==", 1): "Did you mean 'site'?",
        ("kind", ">", 1): "column 'kind': cannot compare",
        ("us", ">", "2026-01-01"): "column 'us': cannot compare",
    }.items():
        assert message in refusal(data, features="row", filters=[test])


def test_a_fit_with_no_rows_left_is_refused(tmp_path):
    with pytest.raises(ValueError, match=r"input\.filters"):
        fit(FRAME, tmp_path, features=["row", "f"], filters=[("row", ">", 9)])


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("zone", [None, "UTC", "Asia/Tokyo"])
def test_a_window_is_whole_days_in_the_zone_of_the_job(tmp_path, form, zone):
    times = pd.Series(pd.date_range("2026-03-05", periods=60, freq="5h", tz=zone))
    data = as_form(pd.DataFrame({"row": range(60), "at": times}), form, tmp_path)
    as_of = datetime(2026, 3, 10, 22, tzinfo=ZoneInfo("America/New_York"))
    days = (times.dt.tz_convert(as_of.tzinfo) if zone else times).dt.day
    found = passing(data, as_of=as_of, window={"column": "at", "days": 3})
    assert found == np.flatnonzero(days.between(8, 10)).tolist()


@pytest.mark.parametrize("by", ["key", "date", "timestamp"])
def test_a_window_leaves_out_whole_files(tmp_path, by):
    for day in range(1, 6):
        moment = datetime(2026, 1, day, 23, tzinfo=UTC)
        column = {"key": {}, "date": {"d": [moment.date()]}, "timestamp": {"d": [moment]}}[by]
        folder = f"d={moment:%Y-%m-%d}" if by == "key" else str(day)
        write(tmp_path / folder / "t.parquet", {"row": [day], **column})
    settings = {"as_of": datetime(2026, 1, 4, tzinfo=UTC), "window": {"column": "d", "days": 2}}
    assert passing(tmp_path, **settings) == [3, 4]
    assert len(plan(tmp_path, **settings).files) == 2


def test_a_window_stops_at_the_first_day_of_the_calendar():
    table = pa.table({"row": [0, 1], "d": [date.min, date(2026, 1, 1)]})
    as_of = datetime(1, 1, 1, tzinfo=UTC)
    assert passing(table, as_of=as_of, window={"column": "d", "days": 2}) == [0]


@pytest.mark.parametrize("form", FORMS)
def test_a_window_column_of_integers_is_a_feature_only_if_named(tmp_path, form):
    data = as_form(pd.DataFrame({"x": range(4), "day": [20270101, 20270102] * 2}), form, tmp_path)
    window = {"as_of": datetime(2027, 1, 2, tzinfo=UTC), "window": {"column": "day", "days": 2}}
    assert plan(data, **window).roles.left_out == {"day": "the window's dates"}
    assert plan(data, features="*", **window).features == ("x",)
    assert plan(data, features=["x", "day"], **window).features == ("x", "day")
