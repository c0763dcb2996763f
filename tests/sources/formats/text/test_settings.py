"""A setting is obeyed, whatever the file looks like."""

import gzip

import pytest

from pca_tasks.errors import InputError
from tests.sources.formats.text.tables import long_table


@pytest.fixture(params=["t.csv", "t.csv.gz"])
def read_either(request, read, small):
    def read_either(content, **settings):
        pack = gzip.compress if request.param.endswith("gz") else bytes
        return read(pack(content.encode()), name=request.param, **settings)

    return read_either


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("n_lines", [1, 2, 400, 599])
def test_skip_footer_counts_lines(read_either, n_lines, line_end):
    content = long_table("1,2").replace("\n", line_end)
    for text in (content, content.rstrip()):
        assert len(read_either(text, skip_footer=n_lines).numbers) == 601 - n_lines
    assert len(read_either(content + line_end, skip_footer=n_lines).numbers) == 602 - n_lines


def test_with_skip_footer_nothing_else_is_taken_for_a_note(read_either):
    with pytest.raises(InputError, match=r"line 603: .*skip_footer to 1"):
        read_either(long_table("1,2") + "Source: us\n", skip_footer=0)
    with pytest.raises(InputError, match=r"no table.*skip_footer"):
        read_either(long_table("1,2"), skip_footer=700)


def test_comments_are_skipped_anywhere_but_inside_quotes(read_either):
    middle = '// a lone quote,"\n"x\n// kept",5\n//y,6'
    content = "//p,q\n" + long_table(middle, "n,a", "x{},{}") + "// end"
    result = read_either(content, comment="//")
    assert (result.names, len(result.numbers)) == (["a"], 601)
    assert result.text["n"][300] == "x\n// kept"
    with pytest.raises(InputError, match="line 308"):
        read_either(content.replace("//y,6", "//\nz,oops").replace("//p,q", "//\n//"), comment="//")


def test_units_rows_may_hold_numbers_or_nothing(read):
    rows = "1.5,2\n3.5,7\n4.5,1\n"
    assert read("a,b\n5,5\n" + rows, units_rows=1).numbers[0].tolist() == [1.5, 2]
    assert read("a,b\n,\n" + rows, units_rows=1).numbers[0].tolist() == [1.5, 2]
    assert len(read("x,x\np,q\n" + rows, units_rows=1).numbers) == 3


def test_skip_rows_places_the_header(read):
    content = "title\nday,a,a\nday,b,c\n2020-01-01,1,5\n2020-01-02,2,3\n"
    assert read(content, skip_rows=2).names == ["b", "c"]
    assert read(content, skip_rows=1).names == ["a_b", "a_c"]


@pytest.mark.parametrize("first", ["#1,5,7", "#N/A,5,7", "%,5,7"])
def test_a_row_may_start_like_a_comment(read, first):
    assert len(read(f"{first}\n#2,3,9\nx,4,1\ny,6,2\n").numbers) == 4
    assert len(read(f"#,a,b\n{first}\n#2,3,9\n#3,4,1\n").numbers) == 3


def test_a_row_that_equals_a_header_of_small_numbers_is_data(read):
    assert len(read("1,2,3\n2,1,3\n1,2,3\n3,2,1\n", header=True).numbers) == 3


def test_a_doubled_tab_is_dropped_only_where_no_value_is_missing(read, small):
    content = long_table("1\t\t2\t3", "a\tb\tc", "{}\t\t{}")
    assert read(content.replace("0\t\t", "0\t5\t")).numbers[300].tolist() == [1, 2, 3]
    with pytest.raises(InputError, match="line 302: too many fields"):
        read(long_table("1\t\t\t3", "a\tb\tc", "{}\t1\t{}"))
