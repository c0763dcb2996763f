"""Numbers with something around them are read or refused, and never left out as text."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from pca_tasks.errors import InputError
from pca_tasks.sources.table import Kind
from tests.sources.formats.text.tables import long_table


def table(cells, delimiter="\t"):
    return "".join(f"{cell}{delimiter}{i or 'b'}\n" for i, cell in enumerate(["a", *cells]))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([" $(1,928.64)", " $-   ", " $5.10 ", "($3.00)", "$ -"], [-1928.64, 0, 5.1, -3, 0]),
        (["(2.50)", " -   ", "1,200.00", "(7)"], [-2.5, 0, 1200, -7]),
        (["(1.234,50 €)", "- €", "5,10 €"], [-1234.5, 0, 5.1]),
        (["(5.2%)", "3.1%", "(1.5)%"], [-5.2, 3.1, -1.5]),
        (["928.64-", "12.00", "1,000.50-"], [-928.64, 12, -1000.5]),
        (["51.3 p", ": c", "12 be", ":", "7.5"], [51.3, np.nan, 12, np.nan, 7.5]),
        (["8.4*", "9*", "152.8#", "---", "7"], [8.4, 9, 152.8, np.nan, 7]),
        (["R$ 5,10", "R$ 1.200,25", "R$ 3,00"], [5.1, 1200.25, 3]),
        (["12 m2", "80 m2", "95.5 m2"], [12, 80, 95.5]),
    ],
)
def test_dressed_numbers(read, cells, expected):
    assert_array_equal(read(table(cells)).numbers[:, 0], expected)


def test_the_first_accounting_negative_may_come_late(read, small):
    assert read(long_table("(2.50),3")).numbers[300, 0] == -2.5


@pytest.mark.parametrize(
    "cells",
    [
        ["0.7", "<0.1", "<0.1", "<0.1"],
        ["1.2K", "3.4M", "900", "2.2K"],
        ["$1.2M", "$3.4M", "$2.5B"],
        ["5.5 kg", "700 g", "2.5 kg"],
        ["5.1 ± 0.2", "4.1 ± 0.3", "3.9 ± 0.1"],
        ["2.5", "-1.5", "(3.5)"],
        ["2.5", "1.5", "(1)"],
        ["2.5", "1.5", "3 b"],
        ["$2.50", "$1.50", "-"],
    ],
)
def test_numbers_that_cannot_be_read_are_refused(read, cells):
    with pytest.raises(InputError, match=r"column 'a'.*input\.exclude"):
        read(table(cells))


@pytest.mark.parametrize(
    "cells",
    [
        ["<=50K", ">50K"] * 9,
        ["36 months", "60 months"] * 9,
        ["10 mg", "20 mg", "40 mg"] * 9,
        ["<30", ">30", "NO"] * 9,
        ["1st", "2nd", "3rd", "4th", "5th", "6th", "7th"],
        [f"{i}a" for i in range(20)],
        [f"{i}.jpg" for i in range(20)],
        [f"{i}-{i + 4}" for i in range(20)],
        [f"{i} High Street" for i in range(20)],
        [f"{i}_at" for i in range(20)],
    ],
)
def test_labels_with_digits_stay_text(look, cells):
    assert look(table(cells)).columns[0].kind is Kind.TEXT


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("answers", [["1", "1,3", "2,4", "1,2"], ["2", "3,1", "4", "1,2"]])
def test_lists_of_answers_are_no_decimals(read, delimiter, answers):
    content = table([f'"{answer}"' for answer in answers * 3], delimiter)
    with pytest.raises(InputError, match=r"list of answers.*input\.csv\.decimal.*input\.exclude"):
        read(content)
    assert read(content, decimal=",").numbers[3, 0] == 1.2


def test_a_list_of_answers_may_come_late(read, small):
    with pytest.raises(InputError, match=r"line 302.*list of answers"):
        read(long_table('"1,3",2', row="{},{}"))


def test_decimal_commas_in_other_columns_vouch_for_those_that_look_like_lists(read):
    assert read("a;b\n1;0,25\n1,3;7,5\n2;1,5\n").numbers[:, 0].tolist() == [1, 1.3, 2]
    assert read("a;b\n1;1\n1,5;7\n2;3\n").numbers[:, 0].tolist() == [1, 1.5, 2]
