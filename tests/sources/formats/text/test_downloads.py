"""Made-up tables, laid out as statistics offices, banks, loggers and warehouses write theirs."""

import gzip
import io
import re
import zipfile
from datetime import date, timedelta

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from pca_tasks.errors import InputError

N_ROWS = 40
VALUES = np.random.default_rng(0).integers(100, 9999, (N_ROWS, 3)) / 100


def rows(template, values=VALUES):
    """`template` has {0}, {1} and {2} for the numbers, and may date or label the row."""
    lines = []
    for i, row in enumerate(values):
        day = date(2020, 1, 1) + timedelta(i)
        month = f"{2000 + i // 12}{i % 12 + 1:02}"
        lines.append(template.format(*(f"{v:.2f}" for v in row), i=i, day=day, month=month))
    return "\n".join(lines) + "\n"


DATED, NAMED = rows("{day},{0},{1},{2}"), rows("site {i},{0},{1},{2}")
ABC = ["a", "b", "c"]
DOWNLOADS = {
    "world bank databank": (
        "Country Name,Code,2019 [YR2019],2020 [YR2020],2021 [YR2021]\n"
        + rows('"Land {i}, Rep.",L{i},{0},{1},{2}')
        + ",,,,\n,,,,\nData from database: Made-up Indicators,,,,\nLast Updated: 12/16/2024,,,,\n",
        ["2019 [YR2019]", "2020 [YR2020]", "2021 [YR2021]"],
    ),
    "eurostat": (
        "freq,unit,geo\\TIME_PERIOD\t2019 \t2020 \t2021 \n"
        + rows("A,PC,R{i}\t{0} \t{1} b\t{2} ep"),
        ["2019", "2020", "2021"],
    ),
    "ons": (
        '"Title","Output: all","Prices: food","Jobs: men"\n"CDID","a","b","c"\n'
        '"PreUnit","£","",""\n"Unit","m","Index, base year = 100",""\n'
        '"Release Date","15-01-2025","15-01-2025","15-01-2025"\n'
        '"Next release","13 February 2025","13 February 2025","13 February 2025"\n'
        '"Important Notes","","",""\n' + rows('"20{i:02} Q1","{0}","{1}","{2}"'),
        ["Output: all", "Prices: food", "Jobs: men"],
    ),
    "statistics canada": (
        '"Prices 1 2"\n"Frequency: Monthly"\n"Table: 18-10-0004-01"\n\n"Place","a","b","c"\n'
        + NAMED
        + '\n\nFootnotes:\n1,"Prices, in short, rose 2.5%."\n2,"See above."\n\n"Cite: no"\n',
        ABC,
    ),
    "destatis": (
        "Tabelle: 12411-0001\nErfunden;;;\nStichtag;a;b;c\n;Anzahl;Anzahl;Anzahl\n"
        + re.sub(r"(;\d+)\.", r"\1,", rows("{day:%d.%m.%Y};{0};{1};{2}"))
        + "__________\n© Ein Amt, 2025\nStand: 01.02.2025 / 10:11:12\n",
        ABC,
    ),
    "fred-md": ("sasdate,a,b,c\nTransform:,5,2,6\n" + rows("{day:%m/%d/%Y},{0},{1},{2}"), ABC),
    "fred text": (
        "Title:               Made-up rates\nSeries ID:           X1\nDate Range:  2020 to 2021\n"
        "Notes:               Some words, 3 of them\n\nDATE         a    b    c\n"
        + rows("{day}  {0:>6} {1:>6} {2:>6}"),
        ABC,
    ),
    "federal reserve": (
        '"Series Description","One, two","Three","Four"\n"Unit:","Percent","Percent","Percent"\n'
        '"Multiplier:","1","1","1"\n"Currency:","NA","NA","NA"\n"Identifier: ","H/1","H/2","H/3"\n'
        '"Time Period","a","b","c"\n' + DATED,
        ABC,
    ),
    "yahoo, one ticker": ("Price,a,b,c\nTicker,X,X,X\nDate,,,\n" + DATED, ABC),
    "yahoo, two tickers": (
        "Price,Close,Close,Open\nTicker,X,Y,X\nDate,,,\n" + DATED,
        ["Close_X", "Close_Y", "Open_X"],
    ),
    "merged cells": (
        ",2020,,2021\nsite,low,high,low\n" + NAMED,
        ["2020_low", "2020_high", "2021_low"],
    ),
    "factor library": (
        "This file was created using the 202412 database.\nThe bill rate is from A and B, Inc.\n\n"
        ",a,b,c\n" + rows("{month},{0:>8},{1:>8},{2:>8}") + "\nCopyright 2025 Someone\n",
        ABC,
    ),
    "buoy": (
        "#YY  MM DD  a  b  c\n#yr  mo dy degT m/s  m/s\n" + rows("{day:%Y %m %d} {0} {1} {2}"),
        ABC,
    ),
    "observatory": (
        '# -----\n# Use of data, "as is\n#\n# five words go in here\n#\nyear,a,b,c\n'
        + rows("19{i:02},{0},{1},{2}"),
        ABC,
    ),
    "station": (
        "Hilltop\nLocation 5078E 1767N, Lat 51.479 Lon -0.449\nStars mark the estimates.\n"
        "Missing data (more than 2 days missing in month) is marked by  ---.\n"
        "   yyyy  a    b      c\n         degC    days      mm\n"
        + rows("   19{i:02}  {0}*   {1}   {2}#")
        + "Site closed\n",
        ABC,
    ),
    "river gauge": (
        "# Made-up survey\n#\n" * 30
        + "agency\tday\ta\tb\tc\n5s\t20d\t14n\t14n\t14n\n"
        + rows("US\t{day}\t{0}\t{1}\t{2}"),
        ABC,
    ),
    "series matrix": (
        '!Series_title\t"A study"\n\n'
        + '!Sample_note\t"long words"\t"more words"\t"yet more"\n' * 50
        + '!Sample_count\t"1"\t"1"\t"1"\n!series_matrix_table_begin\n"ID_REF"\t"a"\t"b"\t"c"\n'
        + rows('"{i}_at"\t{0}\t{1}\t{2}')
        + "!series_matrix_table_end\n",
        ABC,
    ),
    "survey": (
        'StartDate,ResponseId,a,b,c\nStart Date,Response ID,"How,\nin all?",Why?,How often?\n'
        + ",".join(f'"{{""ImportId"":""{name}""}}"' for name in ("start", "id", "Q1", "Q2", "Q3"))
        + "\n"
        + rows("{day} 10:00:00,R_{i}x,{0},{1},{2}"),
        ABC,
    ),
    "logger": (
        '"TOA5","Hill","CR1000","1234","Std.32","CPU:a.CR1","5678","Hourly"\n'
        '"TIMESTAMP","RECORD","a","b","c"\n"TS","RN","Volts","Deg C","%"\n"","","Min","Avg","Smp"\n'
        + rows('"{day} 10:00:00",{i},{0},{1},{2}'),
        ABC,
    ),
    "logger of eight columns": (
        '"TOA5","Hill","CR1000","1234","Std.32","CPU:a.CR1","5678","Hourly"\n'
        '"TIMESTAMP","RECORD","x","y","z","a","b","c"\n"TS","RN","V","V","V","V","Deg C","%"\n'
        '"","","Min","Avg","Smp","Min","Avg","Smp"\n'
        + rows('"{day} 10:00:00",{i},1,2,3,{0},{1},{2}'),
        ABC,
    ),
    "psql": (
        " n | a | b | c\n---+---+---+---\n" + rows(" x{i} | {0} | {1} | {2}") + "(40 rows)\n\n",
        ABC,
    ),
    "sqlcmd": ("n,a,b,c\n----,--,---,-\n" + NAMED + "\n(40 rows affected)\n", ABC),
    "trailer": ("n,a,b,c\n" + NAMED + "Rows,40,,\n", ABC),
    "count": ("n,a,b,c\n" + NAMED + "Total rows: 40", ABC),
    "source": ("n,a,b,c\n" + NAMED + "Source: a made-up office\n* provisional\n", ABC),
    "credit": ("n,a,b,c\n" + NAMED + "\nMade-up Office, 2025\n", ABC),
    "end mark": ("day,a,b,c\n" + DATED + "EOF\n", ABC),
    "maturities": ("day,0.25,1,10\n" + DATED, ["0.25", "1", "10"]),
    "maturities by day": ("day,1,2,10\n" + rows("{day:%Y%m%d},{0},{1},{2}"), ["1", "2", "10"]),
    "numbered columns": ("n,a,b,c\n(1),(2),(3),(4)\n" + NAMED, ABC),
    "hive": (rows("{day}\1{0}\1{1}\1{2}"), ["column_2", "column_3", "column_4"]),
    "appended": (
        "".join(
            "\ufeffMade-up log\nn,a,b,c\n,kg,m,s\n" + rows("x{i},{0},{1},{2}", part)
            for part in np.split(VALUES, 4)
        ),
        ABC,
    ),
    "appended years": (
        "".join("n,2019,2020,2021\n" + rows("x{i},{0},{1},{2}", v) for v in np.split(VALUES, 2)),
        ["2019", "2020", "2021"],
    ),
    "wavelengths": ("variety,1100,1102,1104\n" + NAMED, ["1100", "1102", "1104"]),
    "units in cells": ("n,a,b,c\n" + rows("x{i},{0} kg,{1}°C,CHF {2}"), ABC),
    "lined up with tabs": (
        "n\ta\tb\tc\n" + rows("x{i}\t\t{0}\t{1}\t\t{2}").replace("x7\t\t", "a long label\t"),
        ABC,
    ),
}


def zipped(**members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return content.getvalue()


PACKINGS = {"t.csv": bytes, "t.csv.gz": gzip.compress, "t.zip": lambda data: zipped(t=data)}


@pytest.mark.parametrize(("is_long", "name"), [(False, "t.csv"), (True, "t.csv"), (True, "t.zip")])
@pytest.mark.parametrize("kind", DOWNLOADS)
def test_downloads_need_no_settings(read, request, kind, is_long, name):
    if is_long:
        request.getfixturevalue("small")
    content, names = DOWNLOADS[kind]
    content = content.replace("\n", "\r\n" if is_long else "\n")
    result = read(PACKINGS[name](content.encode()), name=name)
    assert result.names[-3:] == names
    assert_array_equal(result.numbers[:, -3:], VALUES)


def advice(error):
    """The first value that the message offers for each setting."""
    found = re.findall(r"input\.csv\.(\w+) to ('.'|\d+|true)", str(error))
    words = {"true": True}
    return {
        key: int(value) if value.isdigit() else words.get(value, value.strip("'"))
        for key, value in reversed(found)
    }


OTHER = rows("{month},{0},{1},{2}", VALUES[:5] + 1)
MONTHS = ",a,b,c\n" + rows("{month},{0},{1},{2}")
HALVES = [rows("site {i},{0},{1},{2}", part) for part in np.split(VALUES, 2)]
QUESTIONS = {
    "second table": (MONTHS + "\n Yearly\n,a,b,c\n" + OTHER + "\nCopyright\n\n", "skip_footer"),
    "second table, saved again": (MONTHS + ",,,\nYearly,,,\n,a,b,c\n" + OTHER, "skip_footer"),
    "second table of labels": (
        "n,a,b,c\n" + NAMED + ",,,\nMore,,,\nn,a,b,c\n" + OTHER,
        "skip_footer",
    ),
    "second table, no title": (MONTHS + "\n,d,e,f\n" + OTHER, "skip_footer"),
    "second table of years": (
        "n,a,b,c\n" + NAMED + "\nn,2019,2020,2021\n" + HALVES[0],
        "skip_footer",
    ),
    "narrower second table": (MONTHS + "\nk,v,w\n1,2,3\n4,5,6\n", "skip_footer"),
    "larger second table": (
        MONTHS + "\nk,v,w,x,y\n" + rows("{i},{0},{1},{2},7") * 3,
        "skip_footer",
    ),
    "smaller first table": ("k,v,w\n1,2,3\n4,5,6\n7,8,8\n\n" + MONTHS, "skip_rows"),
    "details with numbers": (
        "Name,p,q,r\nGain,1,1,2\nOffset,0,3,0\nn,a,b,c\n" + NAMED,
        "skip_rows",
    ),
    "details as wide as the table": (
        "lat,lon,zone,height\n52.5,13.4,GMT,38\n\nday,a,b,c\n" + DATED,
        "skip_rows",
    ),
    "details above a marker": (
        "TITLE,p,q\nFIRST,800,2\nLAST,200,7\nXYDATA\n" + rows("{0},{1},{2}"),
        "skip_rows",
    ),
    "codes": ("day,a,b,c\nfactors,0,1,1\ntransform,5,2,6\n" + DATED, "units_rows"),
    "codes above months": (MONTHS.replace("\n", "\ncode,5,2,6\n", 1), "units_rows"),
    "dashes": ("n,a,b,c\n-,-,-,-\n" + NAMED, "units_rows"),
    "second scale": ("nm,1000,1050,1100\ncm-1,9000,8000,7000\n" + NAMED, "units_rows"),
    "comment among the rows": ("n,a,b,c\n" + "# a new probe\n".join(HALVES), "comment"),
    "remarks on the last rows": (
        "n a b c\n" + rows("x{i} {0} {1} {2}") + "y 1 2 3 moved\n",
        "skip_footer",
    ),
    "statistics below dates": ("day,a,b,c\n" + DATED + "Max,99,99,98\nMin,1,1,2\n", "totals_row"),
}


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz"])
@pytest.mark.parametrize("kind", QUESTIONS)
def test_the_advice_of_a_refusal_reads_the_table(read, kind, name):
    content, key = QUESTIONS[kind]
    packed = PACKINGS[name](content.encode())
    with pytest.raises(InputError) as caught:
        read(packed, name=name)
    result = read(packed, name=name, **{key: advice(caught.value)[key]})
    assert_array_equal(result.numbers[:, -3:], VALUES)


@pytest.mark.parametrize("label", ["site {i}", "{day}", "{day:%B %Y}", "{i}", '"a, b {i}"'])
def test_a_last_line_that_is_cut_off_is_an_error(read, label):
    content = "n,a,b,c\n" + rows(label + ",{0},{1},{2}")
    start = content.rindex("\n", 0, -1) + 1
    for end in range(start + 1 + label.startswith('"'), content.rindex(",") + 1):
        for line_end in ("", "\n"):
            with pytest.raises(InputError, match="line 41"):
                read(content[:end] + line_end)


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz"])
@pytest.mark.parametrize("n_final", [39, 28])
def test_a_status_after_the_last_column_is_dropped(read, name, n_final):
    lines = rows("  2020 {i}   {0}  {1}  {2}#").splitlines()
    lines[n_final:] = [f"{line}  Provisional" for line in lines[n_final:]]
    content = "A made-up station\n yyyy mm a b c\n   degC mm hours\n" + "\r\n".join(lines)
    result = read(PACKINGS[name](content.encode()), name=name)
    assert_array_equal(result.numbers[:, -3:], VALUES)


def test_a_status_in_a_column_of_its_own_stays(read):
    result = read("a b c state\n" + rows("{0} {1} {2} Provisional"))
    assert result.text == {"state": ["Provisional"] * N_ROWS}


def test_a_word_for_an_unknown_date_is_data(read):
    content = "n,day,a,b,c\nx,unknown,1,5,2\n" + rows("x,{day},{0},{1},{2}") + "y,ongoing,4,2,3\n"
    assert len(read(content).numbers) == N_ROWS + 2


def test_a_zip_must_hold_one_table(read):
    extras = {"__MACOSX/._t.csv": b"\0", "README.txt": b"Hello", "folder/": b""}
    assert len(read(zipped(t=MONTHS, **extras), name="t.zip").numbers) == N_ROWS
    with pytest.raises(InputError, match="one table in the archive, found 'a', 'b'"):
        read(zipped(a=MONTHS, b=MONTHS), name="t.zip")
    with pytest.raises(InputError, match="cut off, corrupt"):
        read(zipped(t=MONTHS)[:-30], name="t.zip")


COUNTS = (VALUES * 100).round()


@pytest.mark.parametrize(
    ("heading", "names"),
    [
        ("n,a,a,b\n,2010,2020,2010\n", ["a_2010", "a_2020", "b_2010"]),
        (",a,,b\nn,2010,2020,2010\n", ["a_2010", "a_2020", "b_2010"]),
        ("n,a,b,c\n1,2,3,4\n", ABC),
    ],
)
def test_a_second_row_of_names_may_look_like_the_counts_below(read, heading, names):
    result = read(heading + "".join(f"site,{a:.0f},{b:.0f},{c:.0f}\n" for a, b, c in COUNTS))
    assert result.names == names
    assert_array_equal(result.numbers, COUNTS)


@pytest.mark.parametrize("cell", ['="{2}"', "'{2}", "▲{2}", "{2}D+01", "{2} sq ft"])
def test_measurements_that_cannot_be_read_are_not_left_out_as_text(read, cell):
    with pytest.raises(InputError, match="line 2, column 'c': expected a number"):
        read("a,b,c\n" + rows("{0},{1}," + cell))


def test_a_row_with_no_date_is_data_unless_it_holds_codes(read):
    assert_array_equal(read("day,a,b,c\n,101,205,309\n" + DATED).numbers, VALUES)
    for row in (",10.1,20.5,30.9\n", ",0,0,0\n"):
        assert len(read("day,a,b,c\n" + row + DATED).numbers) == N_ROWS + 1


def test_whole_numbers_above_decimals_may_be_names(read):
    content = "12,7,30,4\n" + "".join(f"{i}.5,1{i}.25,3.{i}1,9.5\n" for i in range(20))
    with pytest.raises(InputError, match=r"line 1: .*input\.csv\.header"):
        read(content)
    assert read(content, header=True).names == ["12", "7", "30", "4"]
    assert len(read(content.replace("12,7,30,4", "0,0,0,0")).numbers) == 21


def test_one_column_of_decimal_commas_is_not_taken_for_two(read):
    content = "".join(f"{40 + i},{i * 7 % 100:02}\n" for i in range(30))
    with pytest.raises(InputError, match=r"input\.csv\.delimiter"):
        read(content)
    assert read(content, delimiter=";").numbers[1].tolist() == [41.07]
    assert read(content, delimiter=",").numbers[1].tolist() == [41, 7]
