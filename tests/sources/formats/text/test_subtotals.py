"""Rows that add up their neighbours are refused until a setting says what they are."""

import gzip

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from pca_tasks.config import CsvConfig
from pca_tasks.errors import InputError
from pca_tasks.sources.file import File
from pca_tasks.sources.formats.text import source
from pca_tasks.sources.formats.text.detection import excerpt
from pca_tasks.sources.formats.text.inspection import inspect
from pca_tasks.sources.table import Request
from tests.sources.formats.text.tables import batches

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


SHOPS = GROUPS.reshape(-1, 3)


def shops(values):
    return "".join(line(f"s{i}", *row) for i, row in enumerate(values))


@pytest.mark.parametrize(
    "content",
    [
        report("Sous-total {},"),
        report("{},All", grand_total=True),
        report("{},NULL"),
        report("{0},{0}", is_above=True),
        report("{0},{0}", is_above=True, grand_total=True),
        "n,a,b,c\n" + line("Whole country", *SHOPS.sum(axis=0)) + shops(SHOPS),
        report("{},All") + line("All", "All", *SHOPS.sum(axis=0)),
        "n,a,b,c\n" + shops(SHOPS) + line("Avg", *SHOPS.mean(axis=0)) + line("SD", 3, 1, 2),
        "n,a,b,c\n" + shops(SHOPS) + line("Mean", *SHOPS.mean(axis=0)) + "SD,3,1,2\n%RSD,5,9,4\n",
    ],
    ids=range(9),
)
def test_totals_under_other_labels(read, content):
    with pytest.raises(InputError, match=r"input\.csv\.totals_row"):
        read(content)
    assert_array_equal(read(content, totals_row=True).numbers, SHOPS)


def test_unlabelled_subtotals_are_set_aside_beyond_the_first_rows(read, small):
    groups = np.random.default_rng(1).integers(100, 999, (40, 4, 3))
    content = "n,a,b,c\n" + "".join(line("R", *g.sum(axis=0)) + shops(g) for g in groups)
    with pytest.raises(InputError, match=r"line 2: .*subtotal"):
        read(content)
    assert_array_equal(read(content, totals_row=True).numbers, groups.reshape(-1, 3))


@pytest.mark.parametrize(
    "values",
    [
        np.outer(2 ** np.arange(20), [3, 5, 7]),
        np.outer([1, 1, 1, 3] * 5 + [1], [120, 75, 310]),  # orders of one item, or of three
        [[1, 2, 3], [2, 3, 1], [3, 1, 2], [6, 6, 6], [2, 2, 1]],
        np.outer([610, 300, 200, 110, 70], [1, 2, 3]),
    ],
    ids=["doubling", "multiples", "small counts", "proportional columns"],
)
def test_rows_that_add_up_by_chance_are_data(read, values):
    assert_array_equal(read("n,a,b,c\n" + shops(values)).numbers, values)


def test_a_statistic_alone_is_a_label(read):
    assert len(read("n,a,b,c\n" + shops(SHOPS) + "SD,3,1,2\n").numbers) == len(SHOPS) + 1


def long_report(label, mean=500, is_above=False):
    """Groups that are longer than what is inspected, and then rows of no group."""
    groups = np.random.default_rng(2).normal(mean, 150, (5, 300, 3)).round(2)
    text = "region,shop,a,b,c\n"
    for at, group in enumerate(groups):
        rows = "".join(line(f"R{at}", f"s{i}", *row) for i, row in enumerate(group))
        subtotal = line(label.format(f"R{at}"), *group.sum(axis=0).round(2)) * (0 < at < 4)
        text += subtotal + rows if is_above else rows + subtotal
    return text, groups.reshape(-1, 3)


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz"])
@pytest.mark.parametrize(
    ("label", "options", "size"),
    [
        ("{},Subtotal", {}, 3000),
        ("{},Subtotal", {"mean": 0}, 3000),
        ("{} total,x", {"is_above": True}, 2**20),
        ("{},", {"is_above": True}, 3000),
        ("{},NULL", {"is_above": True}, 3000),
        ("{0},{0}", {"is_above": True}, 2**20),
    ],
)
def test_subtotals_that_only_the_read_meets(tmp_path, monkeypatch, name, label, options, size):
    monkeypatch.setattr(excerpt, "SAMPLE_BYTES", 256)
    monkeypatch.setattr(source, "PIECE_BYTES", size)
    content, values = long_report(label, **options)
    if not options.get("is_above"):  # the first group then needs a subtotal too
        first = line(label.format("R0"), *values[:300].sum(axis=0).round(2))
        content = content.replace("R1,s0,", f"{first}R1,s0,")
    with (gzip.open if name.endswith(".gz") else open)(tmp_path / name, "wt") as file:
        file.write(content)

    def numbers(**settings):
        table = inspect(File.at(str(tmp_path / name)), CsvConfig(**settings), (), search=False)
        return np.vstack([batch.numbers for batch in batches(table, Request((2, 3, 4)))])

    with pytest.raises(InputError, match=r"line 302: .*subtotal.*input\.csv\.totals_row"):
        numbers()
    assert_array_equal(numbers(totals_row=True), values)
    assert len(numbers(totals_row=False)) == content.count("\n") - 1


def test_giants_among_skewed_rows_are_data(read, small):
    rng = np.random.default_rng(3)
    values = (rng.lognormal(3, 2.5, (3000, 1)) * rng.lognormal(0, 0.3, (3000, 3))).round()
    labels = rng.choice(["Total SE", "", "Acme", "Apex", "Orbit"], len(values))
    rows = (line(f"s{i}", labels[i], *row) for i, row in enumerate(values))
    assert_array_equal(read("n,firm,a,b,c\n" + "".join(rows)).numbers, values)


def test_rows_that_add_up_by_chance_do_not_hide_a_subtotal(read):
    groups = np.random.default_rng(4).integers(100, 999, (4, 30, 3))
    groups[:, 9] = groups[:, 7] + groups[:, 8]
    content = "n,a,b,c\n" + "".join(shops(g) + line("R", *g.sum(axis=0)) for g in groups)
    assert_array_equal(read(content, totals_row=True).numbers, groups.reshape(-1, 3))


def test_blank_subtotals_are_set_aside_beyond_the_first_rows(read, small):
    groups = np.random.default_rng(1).integers(100, 999, (40, 3, 3))
    content = "n,a,b,c\n" + "".join(shops(g) + line("", *g.sum(axis=0)) for g in groups)
    assert_array_equal(read(content, totals_row=True).numbers, groups.reshape(-1, 3))


@pytest.mark.parametrize(("label", "n_rows"), [("", 6), ("", 700), ("All", 700)])
def test_subtotals_that_average_most_columns(read, label, n_rows):
    groups = np.random.default_rng(5).uniform(100, 999, (6, n_rows, 5)).round(1)
    summaries = np.hstack([groups.sum(axis=1)[:, :2], groups.mean(axis=1)[:, 2:]]).round(2)
    parts = zip(groups, summaries, strict=True)
    content = "n,a,b,c,d,e\n" + "".join(shops(group) + line(label, *own) for group, own in parts)
    with pytest.raises(InputError, match="subtotal"):
        read(content)
    assert_array_equal(read(content, totals_row=True).numbers, groups.reshape(-1, 5))


@pytest.mark.parametrize("n_rows", [30, 300])
@pytest.mark.parametrize("spreads", [(0, 0, 100, 100), (2, 2, 2, 2)], ids=["constant", "steady"])
def test_a_grade_called_average_is_data(read, n_rows, spreads):
    rng = np.random.default_rng(6)
    values = rng.normal(1000, spreads, (n_rows, 4)).round(1)
    grades = rng.choice(["Poor", "Fair", "Average", "Good", "Excellent"], n_rows)
    rows = (line(grade, *row) for grade, row in zip(grades, values, strict=True))
    assert_array_equal(read("grade,a,b,c,d\n" + "".join(rows)).numbers, values)


@pytest.mark.parametrize("seed", range(10))
def test_a_title_with_total_in_it_among_tiny_counts_is_data(read, seed):
    values = np.random.default_rng(seed).poisson(1, (30, 3))
    names = ["Total War" if at == 17 else f"Game {at}" for at in range(30)]
    rows = (line(name, 2024, *row) for name, row in zip(names, values, strict=True))
    assert_array_equal(read("title,year,a,b,c\n" + "".join(rows)).numbers[:, 1:], values)


def partly_summed(values, length, n_runs, digits=2):
    """Some runs in the middle of the table are each followed by their sum."""
    first = len(values) // 2
    ends = range(first + length, first + length * n_runs + 1, length)
    sums = [values[end - length : end].sum(axis=0) for end in ends]
    return "n,a,b,c,d\n" + shops(np.insert(values, ends, sums, axis=0).round(digits))


@pytest.mark.parametrize("n_rows", [200, 8000])
@pytest.mark.parametrize(("length", "n_runs"), [(3, 9), (10, 2), (27, 1)])
def test_unlabelled_subtotals_of_a_small_part_of_the_table(read, n_rows, length, n_runs):
    values = np.random.default_rng(7).normal(100, 15, (n_rows, 4)).round(2)
    content = partly_summed(values, length, n_runs)
    with pytest.raises(InputError, match=rf"line {n_rows // 2 + length + 2}: .*subtotal"):
        read(content)
    assert_array_equal(read(content, totals_row=True).numbers, values)


def test_subtotals_taken_before_rounding_vouch_for_each_other(read):
    values = np.random.default_rng(8).normal(100, 15, (300, 4))
    content = partly_summed(values, 12, 3, digits=1)
    with pytest.raises(InputError, match="subtotal"):
        read(content)
    assert_array_equal(read(content, totals_row=True).numbers, values.round(1))


@pytest.mark.parametrize("seed", range(5))
def test_skewed_counts_that_add_up_here_and_there_are_data(read, seed):
    rng = np.random.default_rng(seed)
    counts = (rng.lognormal(3, 1, (1500, 1)) * rng.lognormal(0, 0.1, (1500, 2))).round()
    values = np.column_stack([counts, counts.sum(axis=1)])
    assert_array_equal(read("n,a,b,c\n" + shops(values)).numbers, values)


@pytest.mark.parametrize("seed", range(10))
def test_rounding_noise_is_not_precision(read, seed):
    rng = np.random.default_rng(seed)
    values = rng.geometric(0.3, (1500, 2)) * rng.choice([0.1, 0.2, 0.3, 0.5], (1500, 2))
    assert_array_equal(read("n,a,b\n" + shops(values)).numbers, values)


@pytest.mark.parametrize(("n_summed", "length", "giant"), [(2, 50, 1), (12, 30, 1000)])
def test_subtotals_among_skewed_rows(read, n_summed, length, giant):
    rng = np.random.default_rng(0)
    values = (rng.lognormal(3, 0.7, (6000, 1)) * rng.lognormal(0, 0.2, (6000, 12))).round(2)
    values[3100, :2] *= giant  # a real row, which may be taller than any subtotal
    ends = range(4000, 5000, length)
    summaries = np.array([values[end - length : end].sum(axis=0) for end in ends])
    summaries[:, n_summed:] /= length
    rows = shops(np.insert(values, ends, summaries.round(2), axis=0))
    content = line("n", *"abcdefghijkl") + rows
    with pytest.raises(InputError, match=r"line 4002: .*subtotal"):
        read(content)
    assert_array_equal(read(content, totals_row=True).numbers, values)
