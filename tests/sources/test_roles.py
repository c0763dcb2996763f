"""Columns that must not become features, and the roles that a batch takes from its model."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pca_tasks
from pca_tasks import fit_model
from tests.sources.reading import FORMS, as_form, plan
from tests.support import exact_pca, fit, low_rank

N = 40
FRAME = low_rank(N, 3)
FEATURES = tuple(FRAME)
RNG = np.random.default_rng(0)
ROWS = np.arange(N)
WHOLE = RNG.permutation(N) * 7 + 300
DAYS = pd.date_range("2026-12-10", periods=N)
CITIES = [f"Port {row}" for row in ROWS]


def first(name, values):
    return pd.concat([pd.DataFrame({name: values}), FRAME], axis=1)


@pytest.mark.parametrize(
    "name",
    [
        *("CustomerID", "customerId", "Sample ID", "ID_client", "userid", "InvoiceNo", "ZIP Code"),
        *("FlightNum", "flight_number", "Phone Number", "SKU", "county_fips", "objid"),
        *("index", "level_0", "RowNumber"),
    ],
)
def test_identifiers_as_people_name_them_are_kept(name):
    roles = plan(FRAME.assign(**{name: WHOLE})).roles
    assert (roles.features, roles.keep) == (FEATURES, (name,))


@pytest.mark.parametrize(
    ("name", "values"),
    [
        *((name, WHOLE) for name in ("acid", "HUMID", "Lipid", "malicAcid", "idle", "ID1", "time")),
        ("Pipe ID", WHOLE / 16),
        *((name, WHOLE) for name in ("ID fan speed", "price index", "order_num")),
        ("index", ROWS % 7),
        ("population", 1_000_000_000 + ROWS * 17_000_000),
        ("response_time", RNG.integers(8 * 10**8, 2 * 10**9, N)),
        ("sales_to_date", RNG.integers(44_000, 45_000, N)),
        ("score", RNG.permutation(N) + 1),
        ("age", ROWS + 1),
        ("height", ROWS + 150),
        ("day", ROWS % 31 + 1),
        ("time", np.sort(RNG.exponential(100, N).round())),
        ("population", (1.2e9 + np.cumsum(RNG.uniform(1e6, 9e6, N))).round()),
        ("price", RNG.integers(190_000, 210_000, N)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_measurements_that_resemble_them_stay(name, values):
    assert name in fit_model(first(name, values), 1).features


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("k", ROWS + 1, "counts the rows"),
        ("No.", ROWS + 501, "counts the rows"),
        ("Time (s)", ROWS * 0.25, "a time stored as a number"),
        ("Year", ROWS + 1980, "a time stored as a number"),
        ("on", DAYS.strftime("%Y%m%d").astype(int), "a time stored as a number"),
        ("order_date", RNG.integers(44_000, 45_000, N), "a time stored as a number"),
        ("last_login", 1.7e9 + RNG.integers(0, 10**7, N), "a time stored as a number"),
        ("wheels_off", 1_700_000_000 + np.sort(WHOLE**2 // 9000), "a time stored as a number"),
        ("event_time", 1.8e12 + RNG.integers(0, 10**9, N), "a time stored as a number"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_counters_and_times_are_left_out_unless_named(tmp_path, form, name, values, reason):
    data = as_form(first(name, values), form, tmp_path)
    assert fit_model(data, 1).features == FEATURES
    assert name in fit_model(data, 1, features=[name, "x*"]).features
    if form in ("csv", "pandas", "arrow"):  # the others show few first rows here
        roles = plan(data).roles
        assert (roles.left_out, roles.keep) == ({name: reason}, (name,))


def test_the_read_finds_a_counter_anywhere_and_the_result_is_as_without_it(tmp_path):
    frame = low_rank(50_000, 3)
    run = fit(frame.assign(k=np.arange(50_000.0)), tmp_path, 2, project__enabled=False)
    assert run.manifest["left_out"] == {"k": "counts the rows"}
    assert_allclose(run.model.eigenvalues, exact_pca(frame)[0][:2], rtol=1e-12)


@pytest.mark.parametrize(
    ("name", "values", "doubt"),
    [
        ("target", WHOLE / 3, "a value to predict"),
        ("hhid", WHOLE, "an identifier"),
        ("phone", WHOLE + 5_550_000, "an identifier"),
        ("wheels_off", 1.7e12 + RNG.integers(0, 10**9, N), "a Unix time"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_doubtful_column_stays_with_a_warning_until_it_is_named(tmp_path, name, values, doubt):
    def doubts(**settings):
        run = fit(FRAME.assign(**{name: values}), tmp_path, 1, **settings)
        assert name in run.model.features
        return [text for text in run.manifest["warnings"] if f"may be {doubt}" in text]

    (warning,) = doubts()
    assert repr(name) in warning
    assert not doubts(input__features=["*", name])


def test_a_guess_never_leaves_fewer_than_two_features():
    assert fit_model(first("x", ROWS + 1)[["x", "x0"]], 1).features == ("x", "x0")


def test_zero_padded_codes_are_kept_as_written(tmp_path):
    codes = [f"{code:05}" for code in WHOLE]
    run = fit(as_form(FRAME.assign(zip=codes), "csv", tmp_path), tmp_path / "out", 1)
    assert (run.model.features, run.scores.zip.tolist()) == (FEATURES, codes)


@pytest.mark.parametrize("key", ["input__keep", "input__time", "report__label", "report__color"])
def test_a_column_with_another_use_is_a_feature_only_if_named(tmp_path, key):
    assert fit(FRAME, tmp_path, 1, **{key: "x0"}).model.features == FEATURES[1:]
    assert (
        fit(FRAME, tmp_path, 1, input__features=FEATURES, **{key: "x0"}).model.features == FEATURES
    )


def test_keeping_everything_takes_no_feature_away():
    assert plan(FRAME, keep="*").features == FEATURES
    assert plan(FRAME, keep=["*", "x1"], features="*").features == ("x0", "x2")


@pytest.mark.parametrize("form", FORMS)
def test_fractions_show_a_measurement_in_every_form(tmp_path, form):
    assert "Pipe ID" in plan(as_form(first("Pipe ID", WHOLE / 16), form, tmp_path)).features


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("values", "is_kept"),
    [
        (CITIES, True),
        (DAYS, True),
        (["red", "white"] * (N // 2), False),
        ([f"I rang {row} times and no one came" for row in ROWS], False),
    ],
    ids=["names", "dates", "categories", "sentences"],
)
def test_the_first_column_is_kept_if_it_names_the_rows(tmp_path, form, values, is_kept):
    data = as_form(first("what", values).assign(other=CITIES), form, tmp_path)
    assert plan(data).roles.keep == (("what",) if is_kept else ())


@pytest.mark.parametrize(
    "values", [[0.3, 0.1 + 0.2], np.float32([0.3, np.nextafter(np.float32(0.3), 1)])], ids=str
)
def test_a_column_that_differs_only_by_rounding_is_constant(values):
    frame = FRAME.assign(same=np.resize(values, N), exact=1e15 + ROWS % 2, tiny=FRAME.x0 * 1e-30)
    frame.loc[:9, "same"] = np.nan
    model = fit_model(frame, 1)
    assert (model.features, model.n_samples) == ((*FEATURES, "exact", "tiny"), N)


def test_supplementary_labels_are_carried_and_not_kept():
    frame = FRAME.assign(kind=["a", "b"] * (N // 2), flag=ROWS > 9)
    roles = plan(frame, supplementary=["kind", "flag", "x0"]).roles
    assert (roles.categories, roles.supplementary, roles.keep) == (("kind", "flag"), ("x0",), ())


def test_a_batch_inherits_the_roles_that_it_has_columns_for(tmp_path):
    frame = FRAME.assign(target=WHOLE, city=CITIES, kind=ROWS % 2, when=DAYS)
    roles = {"input__time": "when", "report__label": "city", "report__color": "kind"}
    fitted = fit(frame, tmp_path / "fit", 1, input__keep="target", **roles)
    own = pca_tasks.stages.ingest(frame, model=fitted.model).roles
    assert (own.time, own.label, own.color) == ("when", "city", "kind")

    def kept(batch, **overrides):
        run = pca_tasks.score(batch, model=fitted, output=tmp_path / "out", overrides=overrides)
        return list(run.scores.loc[:, :"PC1"])[:-1]

    assert kept(frame) == ["target", "when"]
    assert kept(FRAME) == []
    assert kept(frame, **{"input.keep": ["city"]}) == ["city", "when"]
