"""Each quirk of text tables on a small input, and one table in random dialects."""

import bz2
import csv
import gzip
import io
import pickle
import random
import subprocess
import sys
import tracemalloc
from contextlib import suppress

import fsspec
import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from pca_tasks.config.sections import CsvConfig
from pca_tasks.errors import InputError
from pca_tasks.sources.file import File
from pca_tasks.sources.formats.text import parser, source
from pca_tasks.sources.formats.text.detection import excerpt
from pca_tasks.sources.formats.text.inspection import inspect
from pca_tasks.sources.formats.text.recognition import is_text
from pca_tasks.sources.table import Kind, Request
from tests.sources.formats.text.tables import batches, long_table
from tests.sources.formats.text.test_downloads import DOWNLOADS

NAN = np.nan
ROWS = [[1.5, 20], [3.25, -4], [0.5, 7]]
COMPRESSORS = {"gz": gzip.compress, "bz2": bz2.compress, "zst": lambda b: pa.compress(b, "zstd")}


def test_suffixes():
    assert all(map(is_text, ["a.csv", "A.TSV", "a.b.data", "a.dat.BZ2", "a.txt.zst", "a.csv.gz"]))
    assert not any(map(is_text, ["a.parquet", "a.gz", "csv", "a.csv.crc", "a.json.gz"]))


@pytest.mark.parametrize(
    "content",
    [
        "a,b\n1.5,20\n3.25,-4\n.5,7",
        "a;b\r\n1,5;20\r\n3,25;-4\r\n0,5;7\r\n",
        "a\tb\r1.5\t20\r3.25\t-4\r0.5\t+7\r",
        "a|b\n1.5|2e1\r\n3.25|\N{MINUS SIGN}4\r0.5|7.\n",
        "   a    b\n 1.5   20  \n3.25 \t -4\n\n 0.5    7\n",
        "a b\n1,5 20\n3,25 -4\n0,5 7\n",
        "# a b\n1.5 20\n3.25 -4\n0.5 7\n",
        "\ufeffa,b\n1.5,20\n3.25,-4\n0.5,7\n",
        "sep=:\na:b\n1.5:20\n3.25:-4\n0.5:7\n",
        '"a","b"\n"1,5","20"\n"3,25","-4"\n"0,5","7"\n',
        ' a , "b" \n 1.5 , "20"\n3.25,  -4\n0.5 ,7 \n',
        "a,b,\n1.5,20\n3.25,-4\n0.5,7\n",
        "a,b\n1.5,20,\n3.25,-4,\n0.5,7,\n",
        "a,b,,\n1.5,20,,\n3.25,-4,,\n0.5,7,,\n",
        "\n\na,b\n\n1.5,20\n,\n  \n3.25,-4\n,,,\n0.5,7\n,\n\n",
        "a,b\n1.5,20\n,\n3.25,-4\n0.5,7\n,\n",
        "a,b\n$1.50,20%\n$3.25,-4%\n$0.50,7 %\n",
    ],
)
def test_dialects_read_like_their_clean_twin(read, content):
    result = read(content)
    assert [column.name for column in result.table.columns] == ["a", "b"]
    assert_array_equal(result.numbers, ROWS)


@pytest.mark.parametrize(
    ("top", "note"),
    [
        ("Survey; results, final\n\nn,a,b", "above"),
        ("Survey,,\nExported,2024-01-01,\nRows,3,\nn,a,b", "3 rows of titles"),
        ("By,Ann,Bob\n\nn,a,b", "above"),
        ("# note\n" * 9 + "n,a,b", "9 rows"),
        (",Size,\nn,a,b", "above"),
        ("Who,Size,Size\nn,a,b", "above"),
        ("n,a,b\n,cm,kg", "units"),
        ("n,a,b\n,%,", "units"),
        ("n,a,b\nname,[m/s],-", "units"),
        ("n,a,b\nString,Float,Int", "units"),
        ("n,a,b\nUnit,furlongs,stone", "units"),
        ("n,a,b\n,2020,2019", "units or names"),
        (",a,b\n,mean,mean\nn,,", "2 rows of units or names"),
    ],
)
def test_rows_around_the_header_are_set_aside_and_reported(read, top, note):
    result = read(top + "\nx,1.5,20\ny,3.25,-4\nz,0.5,7\n")
    assert result.names == ["a", "b"]
    assert_array_equal(result.numbers, ROWS)
    assert note in result.notes


LABELLED = "Bob,850,920,300\nCy,640,710,500\nDi,400,430,120\nEd,300,770,700\n"
DATED = "".join(f"2027-01-02T00:{i % 60:02},{i},{i * i},{i % 3}\n" for i in range(200))
PLACED = {"header": True, "skip_rows": 0}


@pytest.mark.parametrize("settings", [{}, PLACED])
@pytest.mark.parametrize(
    "rows",
    [
        "2027-01-01T00:00,ERR,ERR,ERR\n" * 40 + DATED,
        "2027-01-01T00:00,warming,up,now\n" + DATED,
        "Al,<0.1,<0.1,<0.5\n" + LABELLED,
        "Al,-,-,-\n" + LABELLED,
        ",n.d.,ERR,>9\n" + LABELLED,
    ],
    ids=lambda rows: rows[:24],
)
def test_leading_rows_without_numbers_are_data(read, rows, settings):
    with pytest.raises(InputError, match="line 2, column 'a': expected a number"):
        read("n,a,b,c\n" + rows, **settings)
    markers = tuple(rows.partition("\n")[0].split(",")[1:])
    assert len(read("n,a,b,c\n" + rows, markers=markers, **settings).numbers) == rows.count("\n")


def test_a_row_without_numbers_is_not_taken_for_the_header(read):
    with pytest.raises(InputError, match="line 3, column 'a': expected a number"):
        read("n,a,b,c\n\nAl,<1,<2,<3\n" + LABELLED)
    with pytest.raises(InputError, match=r"line 1: .*input\.csv\.header"):
        read("2027-01-01T00:00,ERR,ERR,ERR\n" + DATED)
    assert read("n,error,trace,fault\n" + LABELLED).names == ["error", "trace", "fault"]


@pytest.mark.parametrize(
    ("top", "line"),
    [("Al,1999,2005,2010\n", 2), ("Al,lost,lost,spilt\n", 2), (",cm,kg,s\n" * 4, 5)],
)
def test_a_row_that_may_be_data_or_names_is_refused_until_settled(read, top, line):
    content = "n,a,b,c\n" + top + LABELLED * 3
    with pytest.raises(InputError, match=rf"line {line}: .*input\.csv\.units_rows"):
        read(content)
    assert len(read(content, units_rows=line - 1).numbers) == 12
    assert len(read(content, units_rows=line).numbers) == 11


@pytest.mark.parametrize("settings", [{"units_rows": 0}, PLACED])
def test_settings_keep_a_first_row_of_years(read, settings):
    result = read("n,a,b,c\nAl,1999,2005,2010\n" + LABELLED, **settings)
    assert result.numbers[0].tolist() == [1999, 2005, 2010]


def test_an_empty_row_below_the_units_is_data(read):
    assert read("n,a,b,c\n,cm,kg,s\nAl,,,\n" + LABELLED).text["n"][0] == "Al"


def test_settings_overrule_detection(read):
    result = read("9,9,9\n1:2\n1.5:20\n3.25:-4\n0.5:7\n", skip_rows=1, header=True, delimiter=":")
    assert result.names == ["1", "2"]
    assert_array_equal(result.numbers, ROWS)
    assert read("1990,2000\n1,2\n3,5\n", header=False).numbers[0].tolist() == [1990, 2000]


@pytest.mark.parametrize("first", ["1.5,20", "NA,NA", "NA,3", "1990,3"])
def test_no_header_keeps_the_first_row(read, first):
    result = read(first + "\n3.25,-4\n0.5,7\n")
    assert result.names == ["column_1", "column_2"]
    assert len(result.numbers) == 3
    assert "input.csv.header" in result.notes


@pytest.mark.parametrize("names", ["1990,2000,2005", "id,1990,1991", "2021,2019,2020", "0,1,2"])
def test_numbers_as_names(read, names):
    result = read(names + "\n1.5,9.5,2.5\n4.5,1.5,3.5\n")
    assert result.names == names.split(",")
    assert len(result.numbers) == 2


@pytest.mark.parametrize(
    "top", ["4,5,6", "400.5,401.7,403.1", "-,-,-", "1.5,oops,7", "Title\n1.5,9,2", "a,b\n1.5,9,2"]
)
def test_doubtful_header_is_refused(read, top):
    with pytest.raises(InputError, match=r"line 1: .*input\.csv\.(header|delimiter)"):
        read(top + "\n1.5,9.5,2.5\n4.5,1.5,3.5\n")


@pytest.mark.parametrize(
    "content", ["country,2020\nx,1.5\ny,2.5\n", "1610,1873,2044\n3100,12,950\n77,2900,1204\n"]
)
def test_a_few_years_could_be_names_or_values(read, content):
    with pytest.raises(InputError, match=r"line 1: .*input\.csv\.header"):
        read(content)


def test_a_first_row_in_the_range_of_years_is_data_among_its_like(read):
    assert len(read("a,b\n1900,2100\n2400,1200\n300,40\n7,90\n").numbers) == 4
    assert len(read("1900,2100\n2400,1200\n300,40\n7,90\n").numbers) == 4


def test_decimal_commas_between_spaces_are_not_separators(read):
    result = read("x 1,52345 2,52345\ny 3,52345 1,52345\n")
    assert result.numbers.tolist() == [[1.52345, 2.52345], [3.52345, 1.52345]]


def test_row_names_from_r(read):
    result = read('"a" "b"\n"1" 1.5 20\n"2" 3.25 -4\n"3" 0.5 7\n')
    assert [(c.name, c.is_index) for c in result.table.columns] == [
        ("", True),
        ("a", False),
        ("b", False),
    ]
    assert_array_equal(result.numbers[:, 1:], ROWS)
    assert read('"","a","b"\n"x",1,2\n"y",3,5\n').text == {"": ["x", "y"]}


def test_kinds(look):
    table = look("n,t,d,f,e,m\n1,x,2024-01-31,true,,1\n2,y,2024-02-01T10:00Z,FALSE,NA,x\n3,4,,,,2")
    kinds = [Kind.NUMBER, Kind.TEXT, Kind.DATE, Kind.BOOLEAN, Kind.EMPTY, Kind.NUMBER]
    assert [column.kind for column in table.columns] == kinds


def test_units_and_codes(look):
    table = look("a,b,c,d,e,f\n$1,5%,007,0,0.5,012.5\n$2,6%,120,10,1.5,101.0\n")
    assert [column.unit for column in table.columns] == ["$", "%", "", "", "", ""]
    assert [column.name for column in table.columns if column.is_code] == ["c"]
    assert not any(column.is_code for column in look("a,b\n007,031\n120,005\n").columns)


def test_the_first_values_of_a_column_are_read_on_demand(look):
    table = look("Title\n\na,b\n007,1\n,2\n" + "9,3\n" * 5000)
    values = pickle.loads(pickle.dumps(table.head))(0).to_pylist()
    assert values == ["007", None] + ["9"] * 998


@pytest.mark.parametrize("first", [[], [1]])
def test_a_series_that_doubles_has_no_totals_row(read, first):
    series = first + [2**i for i in range(12)]
    result = read("a,b,c\n" + "".join(f"{v},{3 * v},{v / 4}\n" for v in series))
    assert result.numbers[:, 0].tolist() == series


def test_verbatim_values_skip_type_guesses(look):
    table = look("a,b\n007,1\nNA,2\n,3\n 9007199254740993 ,4\n")
    (batch,) = batches(table, Request((1, 0), (0,)))
    assert batch.verbatim[0].to_pylist() == ["007", "NA", None, "9007199254740993"]
    assert_array_equal(batch.numbers, [[1, 7], [2, NAN], [3, NAN], [4, 2.0**53]])


@pytest.mark.parametrize("marker", ["", "NA", "N/A", "NaN", "null", "?", ".", "***", " #DIV/0! "])
def test_missing_markers(read, small, marker):
    assert_array_equal(read(long_table(f"{marker},3")).numbers[300], [NAN, 3])


@pytest.mark.parametrize("marker", ["none given", "-99,9"])
def test_markers_of_the_user(read, small, marker):
    result = read(long_table(f"{marker};3", "a;b", "{},5;{}"), markers=(marker,))
    assert_array_equal(result.numbers[300], [NAN, 3])


@pytest.mark.parametrize(
    ("cells", "settings", "expected"),
    [
        (["1,234.5", "1,234", "12,34,567"], {}, [1234.5, 1234, 1234567]),
        (["1.234,5", "1.234", "7"], {}, [1234.5, 1234, 7]),
        (["1,234,567", "1,234"], {}, [1234567, 1234]),
        (["0,123", "1,234"], {}, [0.123, 1.234]),
        (["1 234,5", "1\N{NO-BREAK SPACE}000"], {}, [1234.5, 1000]),
        (["1'234.5", "2"], {}, [1234.5, 2]),
        (["1.234", "2.345"], {}, [1.234, 2.345]),
        (["-$1,200.50", "$3"], {}, [-1200.5, 3]),
        (["1,234", "5"], {"decimal": ","}, [1.234, 5]),
        (["1,234", "5"], {"thousands": ","}, [1234, 5]),
        (["1,234", "5"], {"thousands": ""}, [1.234, 5]),
        (["1.234", "5"], {"thousands": "."}, [1234, 5]),
    ],
)
def test_decimal_and_thousands_marks(read, cells, settings, expected):
    result = read("a\tb\n" + "".join(f"{cell}\t1\n" for cell in cells), **settings)
    assert result.numbers[:, 0].tolist() == expected


def test_other_columns_settle_a_mark(read):
    result = read("a;b\n1.234;0,5\n12;1,5\n")
    assert result.numbers[:, 0].tolist() == [1234, 12]
    assert "thousands" in result.notes


@pytest.mark.parametrize(
    "content",
    [
        'a,b\n5,1\n"1,234",2\n',
        "a;b\n5;1\n1,234;2\n",
        "a;b\n5;1\n1.234;2\n",
        "a;b\n1.5;1\n1,5;2\n2.5;3\n",
        "a;b\n1.234;0.5\n1,5;0.5\n2.345;0.5\n",
    ],
)
def test_ambiguous_marks_name_the_setting(read, content):
    with pytest.raises(InputError, match=r"line 3, column 'a'.*input\.csv\.decimal"):
        read(content)


@pytest.mark.parametrize(("later", "expected"), [("0,5", 1.234), ("1,234,567", 1234)])
def test_a_late_mark_is_decided_for_all_pieces(read, small, later, expected):
    filler = "1;2\n" * 400
    result = read(f"a;b\n{filler}1,234;2\n{filler}{later};2\n{filler}")
    assert len(result.table.pieces) > 3
    assert result.numbers[400, 0] == expected


def test_a_late_mark_never_contradicts_an_earlier_piece(read, small):
    filler = "1\t2\n" * 400
    with pytest.raises(InputError, match=r"input\.csv\.decimal"):
        read(f"a\tb\n{filler}1.234\t2\n{filler}0,5\t2\n{filler}")


@pytest.mark.parametrize("column", ["5%\n0.5\n7%", "$5\n€6\n$7"])
def test_mixed_units_are_refused(read, column):
    with pytest.raises(InputError, match=r"line 3, column 'a'.*one unit"):
        read("a\n" + column)


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1.5,oops", "line 302, column 'b': expected a number, found 'oops'"),
        ("\n,\n1.5,oops", "line 304, column 'b'"),
        ("1.5", "line 302: too few fields.*'1.5' in column 'a'"),
        ("1.5,2,9", "line 302: too many fields: '9'"),
        ("1.5,2,", "line 302: too many fields"),
        ('1.5,"2', "line 302: a quote opens"),
    ],
)
def test_bad_rows_name_their_line(read, small, name, line_end, row, message):
    content = long_table(row).replace("\n", line_end).encode()
    with pytest.raises(InputError, match=f"{name}, {message}"):
        read(gzip.compress(content) if name.endswith("gz") else content, name=name)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b,c\n1,2,3\n4,5,7\n7,8", "line 4: too few"),
        ("n,a\nx,oops\ny,1\nz,2\n", "line 2, column 'a'"),
        ('n,a\nw,5\n"x,1\n"y",2\nz,4\n', "line 3: a quote opens"),
        ('n,"a\nx,1\ny,2\n', "line 1: "),
        ('"n,a\nw,5\n"x",1\ny,2\nz,4\nv,7\n', "line 1: a quote opens"),
        ('n,a\n"x\ny",1\nz,2\nw,oops\nv,3\n', "line 5, column 'a'"),
        (long_table("1,2,9", "a,b,", "{},{},"), "line 302: too many fields: '9'"),
    ],
)
def test_more_bad_rows(read, small, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_only_requested_columns_must_be_numbers_but_every_row_must_fit(look, small):
    assert sum(len(b.numbers) for b in batches(look(long_table("1,oops")), Request((0,)))) == 601
    with pytest.raises(InputError, match="line 302"):
        batches(look(long_table("1")), Request((0,)))


def test_a_batch_locates_its_rows(look):
    (batch,) = batches(look('Title\n\nn,a\n"x\ny",1\n\n,\nz,2\n'), Request((1,)))
    assert batch.locate(1).endswith("t.csv, line 8")


@pytest.mark.parametrize(
    ("value", "kind"), [("7", Kind.NUMBER), ("x", Kind.TEXT), ("", Kind.EMPTY)]
)
def test_a_column_that_starts_empty_is_judged_by_later_rows(look, small, value, kind):
    assert look(long_table(f"1,{value},1", "a,b,c", "{},,{}")).columns[1].kind is kind


@pytest.mark.parametrize("piece_bytes", range(1, 60, 3))
def test_first_quoted_line_break_may_come_late(read, small, monkeypatch, piece_bytes):
    monkeypatch.setattr(source, "PIECE_BYTES", piece_bytes + 40)
    result = read("n,a\n" + '5" nail,1\n' * 60 + '"y,2\nz,3\n""w"",4\n",5\n' * 5)
    assert result.text["n"] == ['5" nail'] * 60 + ['y,2\nz,3\n"w",4'] * 5
    assert result.numbers[:, 0].tolist() == [1] * 60 + [5] * 5


def test_a_lookback_may_start_on_a_closing_quote(read, small, monkeypatch):
    monkeypatch.setattr(source, "MAX_ROW_BYTES", 1000)
    monkeypatch.setattr(source, "_LOOKAHEAD_BYTES", 50)
    content = "n,a\n" + "x,1\n" * 160 + '"y",2\n' + "x,1\n" * 900
    monkeypatch.setattr(source, "LOOKBACK_BYTES", 4 + source.PIECE_BYTES - content.rindex('"'))
    assert len(read(content).numbers) == 1061


def test_a_quoted_field_past_the_lookback_is_refused(read, small, monkeypatch):
    monkeypatch.setattr(source, "LOOKBACK_BYTES", 100)
    with pytest.raises(InputError, match="line 302: a quote opens"):
        read(long_table('"' + "x,1\n" * 400 + '",1', "n,a", "x{},{}"))


def with_totals(n_rows, label):
    rows = np.random.default_rng(0).integers(1, 99, (n_rows, 3))
    lines = ["x," + ",".join(map(str, row)) for row in rows]
    return "\n".join(["n,a,b,c", *lines, ",".join([label, *map(str, rows.sum(axis=0))])]), rows


@pytest.mark.parametrize("label", ["Total", "", "x"])
@pytest.mark.parametrize("n_rows", [10, 500])
def test_totals_row(read, small, n_rows, label):
    content, rows = with_totals(n_rows, label)
    result = read(content)
    assert_array_equal(result.numbers, rows)
    assert "totals" in result.notes
    assert len(read(content, totals_row=False).numbers) == n_rows + 1


@pytest.mark.parametrize("footer", ["\nMean,50,50,50", "\nSource: ours,,,", "\n\nSource: ours\n"])
@pytest.mark.parametrize("n_rows", [10, 500])
@pytest.mark.parametrize("totals_row", [None, True])
def test_totals_row_above_a_footer(read, small, n_rows, footer, totals_row):
    content, rows = with_totals(n_rows, "Total")
    result = read(content + footer, totals_row=totals_row)
    assert_array_equal(result.numbers, rows)
    assert "totals" in result.notes


def test_totals_row_at_the_top_is_refused(read):
    content = "n,a,b\nTotal,5.25,23\nx,1.5,20\ny,3.25,-4\nz,0.5,7\n"
    with pytest.raises(InputError, match=r"line 2: .*input\.csv\.totals_row"):
        read(content)
    assert len(read(content, totals_row=False).numbers) == 4


def test_totals_row_in_a_stream_is_refused_until_settled(read, small):
    content, rows = with_totals(500, "")
    packed = gzip.compress(content.encode())
    with pytest.raises(InputError, match=r"line 502: .*input\.csv\.totals_row"):
        read(packed, name="t.csv.gz")
    assert_array_equal(read(packed, name="t.csv.gz", totals_row=True).numbers, rows)


def test_an_outlier_is_data_but_a_row_labelled_as_a_summary_is_not(read, small):
    content = long_table("x,1,1", "n,a,b", "x,{},{}")
    assert len(read(content + "x,900,900").numbers) == 602
    with pytest.raises(InputError, match="totals_row"):
        read(content + "Average,3,5")


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_damaged_compressed_files(read, small, suffix):
    packed = bytes(COMPRESSORS[suffix](long_table("1,2").encode()))
    for content in (packed[:-9], b"a,b\n1,2\n" * 9):
        with pytest.raises(InputError, match="cut off, corrupt"):
            read(content, name=f"t.csv.{suffix}")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_encodings(read, small, encoding):
    content = long_table("café,1", "n,a", "x{},{}").encode(encoding)
    assert read(content, encoding=encoding).text["n"][300] == "café"
    with pytest.raises(InputError, match=r"input\.csv\.encoding"):
        read(content)


def test_binary_files_are_refused(look):
    with pytest.raises(InputError, match="export the table"):
        look(b"PK\x03\x04\x14\x00\x06\x00\x08\x00\x00\x00!\x00", name="book.xlsx")


@pytest.mark.parametrize(("content", "names"), [("", []), ("\n \n", []), ("a,b\n", ["a", "b"])])
def test_files_without_rows(look, content, names):
    table = look(content)
    assert ([column.name for column in table.columns], table.pieces) == (names, ())


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz"])
@pytest.mark.parametrize("late", [False, True])
def test_row_length_limit(read, small, monkeypatch, name, late):
    monkeypatch.setattr(source, "MAX_ROW_BYTES", 50_000)
    content = (long_table("x" * 200_000) if late else "x" * 200_000).encode()
    with pytest.raises(InputError, match=f"line {302 if late else 1}: the row is longer"):
        read(gzip.compress(content) if name.endswith("gz") else content, name=name)


@pytest.mark.parametrize("delimiter", ", ")
def test_column_limit(look, delimiter):
    with pytest.raises(InputError, match="1,000,000 columns"):
        look(f"1{delimiter}" * 1_000_001)


@pytest.mark.parametrize("row", ["{}.5,{}", '"{},5","{}"', "{}.5,NA"])
def test_clean_pieces_skip_the_tolerant_path(look, small, monkeypatch, row):
    table = look("a,b\n1,2\n" + "".join(row.format(i % 7, i % 5) + "\n" for i in range(500)))
    monkeypatch.delattr(parser.Parser, "text")
    assert sum(len(batch.numbers) for batch in batches(table, Request((0, 1)))) == 501


def test_a_remote_piece_is_one_request(small, monkeypatch):
    fs = fsspec.filesystem("memory")
    fs.pipe("/text/t.csv", long_table("1,2").encode())
    table = inspect(File.at("memory://text/t.csv"), CsvConfig(), ())
    stored, reads = fs.cat("/text/t.csv"), []
    fs.rm("/text/t.csv")

    class Counting(io.BytesIO):
        def read(self, size):
            reads.append(size)
            return super().read(size)

    monkeypatch.setattr(File, "open", lambda _: pa.PythonFile(Counting(stored), mode="r"))
    assert sum(len(batch.numbers) for batch in batches(table, Request((0, 1)))) == 601
    assert len(reads) == len(table.pieces) > 1


def test_pandas_is_not_imported(tmp_path):
    (tmp_path / "t.csv").write_text("a;b;c\n1.234,5; NA;x\n;;\n2;3;y\n")
    script = """
import sys
from pca_tasks.config.sections import CsvConfig
from pca_tasks.sources import file, table
from pca_tasks.sources.formats.text import inspection
(piece,) = inspection.inspect(file.File.at(sys.argv[1]), CsvConfig(), ()).pieces
assert len(next(piece.read(table.Request((0, 1), (2,)))).numbers) == 2
assert "pandas" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script, tmp_path / "t.csv"], check=True)


def random_dialect(rng, values, labels):
    """The table as Python's csv module writes it, with a random choice of quirks."""
    delimiter, line_end = rng.choice(",;\t| "), rng.choice(["\n", "\r\n", "\r"])
    decimal, thousands = rng.choice([(".", ""), (".", ","), (",", ""), (",", "."), (",", " ")])
    marks = str.maketrans({".": decimal, ",": thousands})
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    gap = delimiter + " " * rng.choice([0, 0, 2])
    ends = [rng.choice(["", delimiter]) for _ in range(2)]

    def line(cells, end):
        fields = []
        for cell in cells:
            out = io.StringIO()
            # Among spaces a tab is a separator too, which the csv module does not know.
            style = csv.QUOTE_ALL if delimiter == " " and "\t" in cell else quoting
            csv.writer(out, delimiter=delimiter, quoting=style).writerow([cell])
            fields.append(out.getvalue().removesuffix("\r\n"))
        return gap.join(fields) + end + line_end

    text = rng.choice(["", "\ufeff"]) + rng.choice(["", "", f"Exported today{line_end * 2}"])
    text += line(["label", *(f"x{i}" for i in range(values.shape[1]))], ends[0])
    for label, row in zip(labels, values, strict=True):
        gaps = rng.choice(["NA", "", "?", "#N/A"])
        cells = [gaps if np.isnan(v) else f"{v:,.2f}".translate(marks) for v in row]
        text += line([label, *cells], ends[1])
        if rng.random() < 0.05:
            text += rng.choice(["", " ", delimiter * values.shape[1]]) + line_end
    return text.removesuffix(rng.choice(["", line_end])).encode()


@pytest.mark.parametrize("seed", range(80))
def test_random_dialects_at_random_piece_sizes(read, monkeypatch, seed):
    rng, numbers = random.Random(seed), np.random.default_rng(seed)
    shape = rng.randint(8, 80), rng.randint(3, 6)
    values = numbers.integers(-(10**6), 10**6, shape) // 10 ** numbers.integers(0, 5, shape) / 100
    values[numbers.random(shape) < rng.choice([0, 0.1])] = NAN
    awkward = ["a b", "a,b;c|d", 'say "hi"', "two\nlines", "x\n1,2,3\r\n4;5", "é\t釜", '"q"']
    labels = [rng.choice(awkward) if rng.random() < 0.3 else f"r{i}" for i in range(len(values))]
    content = random_dialect(rng, values, labels)
    suffix = rng.choice(["csv", "csv", "csv", *COMPRESSORS])
    monkeypatch.setattr(source, "PIECE_BYTES", rng.randint(20, 2000))
    monkeypatch.setattr(source, "LOOKBACK_BYTES", rng.choice([100, 10_000]))
    monkeypatch.setattr(excerpt, "SAMPLE_BYTES", rng.choice([300, 2**16]))

    packed = bytes(COMPRESSORS.get(suffix, bytes)(content))
    result = read(packed, name=f"t.{suffix}", threads=rng.random() < 0.5)

    assert result.names == [f"x{i}" for i in range(shape[1])]
    assert result.text == {"label": labels}
    assert_array_equal(result.numbers, values)


@pytest.mark.parametrize("seed", range(20))
def test_damaged_tables_are_refused_or_read_alike_at_any_piece_size(read, monkeypatch, seed):
    def outcome(content, piece_bytes):
        monkeypatch.setattr(source, "PIECE_BYTES", piece_bytes)
        try:
            result = read(content)
        except InputError:
            return None
        return result.names, result.numbers.tobytes(), result.text

    rng = random.Random(seed)
    values = np.random.default_rng(seed).integers(-999, 999, (12, 3)) / 100
    for _ in range(10):
        content = bytearray(random_dialect(rng, values, ["a", "b c", "d,\ne", 'f"'] * 3))
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(content))
            content[at : at + rng.randint(0, 3)] = rng.choices(b'",;\t \n\r.-e19\0\xff', k=1)
        assert outcome(content, rng.randint(30, 200)) == outcome(content, 2**20)


@pytest.mark.parametrize("seed", range(15))
def test_very_wide_tables_are_parsed_as_one_column(read, monkeypatch, seed):
    monkeypatch.setattr(parser, "WIDEST_NATIVE", 2)
    monkeypatch.delattr(parser.Parser, "_by_columns")
    test_random_dialects_at_random_piece_sizes(read, monkeypatch, seed)


def test_long_text_is_not_taken_for_a_million_columns(look):
    assert len(look("t,a\n" + ("x " * 2_100_000 + ",1\n") * 2).columns) == 2


@pytest.mark.parametrize(
    ("row", "width"),
    [("1", 40), ("123.456", 40), ('"$1,234.50"', 40), ("1.5", 20_000), ("word " * 500, 2)],
    ids=["digits", "decimals", "currency", "wide", "text"],
)
def test_reading_stays_within_its_estimate_of_memory(look, monkeypatch, row, width):
    monkeypatch.setattr(source, "PIECE_BYTES", 2**18)
    line = ",".join([row] * (width - 1) + ["7.5"]) + "\n \n"  # which needs the tolerant path
    table = look(",".join(f"x{i}" for i in range(width)) + "\n" + line * (2**19 // len(line) + 3))
    kinds = np.array([column.kind is Kind.NUMBER for column in table.columns])
    request = Request(*(tuple(np.flatnonzero(flags).tolist()) for flags in (kinds, ~kinds)))
    tracemalloc.start()
    try:
        before = pa.total_allocated_bytes()
        (batch,) = table.pieces[0].read(request)
        held = tracemalloc.get_traced_memory()[1] + pa.total_allocated_bytes() - before
    finally:
        tracemalloc.stop()
    assert batch.numbers.nbytes < held < table.decoder_memory


@pytest.mark.parametrize("seed", range(10))
def test_damaged_downloads_are_read_or_refused_under_any_settings(read, seed):
    rng = random.Random(seed)
    choices = {
        "header": [True, False],
        "skip_rows": [0, 3],
        "skip_footer": [0, 2],
        "comment": ["#", "1"],
        "units_rows": [0, 2],
        "totals_row": [True, False],
    }
    damage = [*'",;\t \n\r#(-$:*²', "\n\n", "Total", "1,3", " p", "1e999", "\ufeff"]
    n_read = 0
    for content, _ in rng.sample(list(DOWNLOADS.values()), 20):
        at = rng.choice([rng.randrange(80), -rng.randrange(1, 80), rng.randrange(len(content))])
        content = content[:at] + rng.choice(damage) + content[at + rng.choice([0, 0, 5]) :]
        settings = {
            key: rng.choice(values) for key, values in choices.items() if rng.random() < 0.1
        }
        with suppress(InputError):
            n_read += bool(read(content, **settings).names)
    assert n_read > 2
