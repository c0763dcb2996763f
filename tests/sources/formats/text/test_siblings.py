"""A small text file reads the same after a file with its header as it does alone."""

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from pca_tasks.config import CsvConfig
from pca_tasks.errors import InputError
from pca_tasks.sources.file import File
from pca_tasks.sources.formats.text import siblings
from pca_tasks.sources.formats.text.siblings import TextInspector
from pca_tasks.sources.table import Kind, Request
from tests.sources.reading import read

HEADER = "name,x,y\n"
PLAIN = "a,1.5,7\nb,2.5,3\nc,4.5,8\nd,1.25,2\n"
NUMBERS = st.sampled_from(
    ["1", "2.5", "-3e2", "1.234", "", "NA", " 4 ", '"5"'] * 4 + ['"1,5"', "x"]
)
NAMES = st.sampled_from(["a", "b", '"c,\nd"', "é"] * 3 + ["Total", "7", ' "e,f"'])
ROWS = st.lists(st.tuples(NAMES, NUMBERS, NUMBERS).map(",".join), min_size=2, max_size=6)


def outcome(inspect, path):
    try:
        table = inspect(File.at(str(path)))
        batches = [batch for piece in table.pieces for batch in piece.read(Request((1, 2), (0,)))]
    except InputError as error:
        return str(error)
    cells = [(str(batch.numbers.tolist()), batch.verbatim[0].to_pylist()) for batch in batches]
    return [c.name for c in table.columns], table.columns[0].kind is Kind.NUMBER, table.notes, cells


@settings(max_examples=300)
@given(rows=ROWS.map("\n".join), delimiter=st.sampled_from(",;\t"))
@example(rows=PLAIN + ",9.75,20", delimiter=",")
@example(rows=PLAIN + "e,9.75,20", delimiter=",")
@example(rows=PLAIN + "Mean,2.4,5\nnote,,", delimiter=",")
@example(rows="Total,9.75,20\n" + PLAIN, delimiter=",")
@example(rows="year,2020,2021\n" + PLAIN, delimiter=",")
@example(rows="unit,kg,m\n" + PLAIN, delimiter=",")
@example(rows=PLAIN + "e,1", delimiter=",")
@example(rows="a,1.234,1\nb,2.345,2", delimiter=";")
@example(rows="1,2,7\n2,5,3", delimiter=",")
def test_an_earlier_file_changes_nothing(tmp_path_factory, rows, delimiter):
    folder = tmp_path_factory.mktemp("pair")
    for name, text in {"a.csv": PLAIN, "b.csv": rows}.items():
        (folder / name).write_text((HEADER + text).replace(",", delimiter))
    after = TextInspector(CsvConfig(), ())
    after(File.at(str(folder / "a.csv")))
    assert outcome(after, folder / "b.csv") == outcome(
        TextInspector(CsvConfig(), ()), folder / "b.csv"
    )


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_files_that_are_written_alike_are_inspected_once(tmp_path, monkeypatch, end):
    calls, inspect = [], siblings.inspect
    monkeypatch.setattr(siblings, "inspect", lambda *args: calls.append(1) or inspect(*args))
    for number in range(5):
        (tmp_path / f"{number}.csv").write_text(f'{HEADER}{PLAIN}"e,f",NA,{number}\n', newline=end)
    found = read(tmp_path)
    assert (found.y[4::5].tolist(), np.isnan(found.x).sum()) == ([0, 1, 2, 3, 4], 5)
    assert len(calls) == 1
