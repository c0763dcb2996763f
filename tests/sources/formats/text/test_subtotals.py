"""Rows that add up their neighbours are refused until a setting says what they are."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from pca_tasks.errors import InputError

GROUPS = np.random.default_rng(0).integers(10, 999, (4, 12, 3))


def line(*cells):
    return ",".join(map(str, cells)) + "\n"


def report(label, is_above=False, grand_total=False, only=range(4), summary=np.sum):
    text = "region,shop,a,b,c\n"
    for at, group in enumerate(GROUPS):
        rows = "".join(line(f"R{at}", f"s{i}", *row) for i, row in enumerate(group))
        subtotal = line(label.format(f"R{at}"), *summary(group, axis=0)) * (at in only)
        text += subtotal + rows if is_above else rows + subtotal
    return text + line("Grand Total", "", *GROUPS.sum(axis=(0, 1))) * grand_total


@pytest.mark.parametrize("is_long", [False, True])
@pytest.mark.parametrize(
    "content",
    [
        report("{} Total,", grand_total=True),
        report("{},Subtotal"),
        report("Total {},", is_above=True),
        report("{},", grand_total=True),
        report("{} Average,", summary=np.mean),
        report("Sub-total,", only=[2]),
        report("{} total,", only=[2]),
    ],
    ids=range(7),
)
def test_subtotals(read, request, content, is_long):
    if is_long:
        request.getfixturevalue("small")
    with pytest.raises(InputError, match=r"subtotal.*input\.csv\.totals_row"):
        read(content)
    assert_array_equal(read(content, totals_row=True).numbers, GROUPS.reshape(-1, 3))
    assert len(read(content, totals_row=False).numbers) == content.count("\n") - 1


@pytest.mark.parametrize("label", ["Total SE,x", "{},", "Mean Street,x", "{},Total"])
def test_a_label_alone_makes_no_subtotal(read, label):
    content = report(label, only=[0, 1, 2], summary=np.max)
    assert len(read(content).numbers) == 51
