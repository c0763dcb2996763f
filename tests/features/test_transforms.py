"""Transforms against pandas and NumPy on the prepared table."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pca_tasks
from pca_tasks import Model, fit_model
from pca_tasks.errors import InputError
from tests.features.tables import COLUMNS, TRANSFORMS, prepared, skewed
from tests.support import (
    assert_columns_match_up_to_sign,
    exact_pca,
    fit,
    low_rank,
    with_holes,
    write_parts,
)

CLOSE = {"rtol": 0, "atol": 1e-9}


@pytest.mark.parametrize("transform", TRANSFORMS, ids=str)
@pytest.mark.parametrize("solver", ["exact", "gram", "krylov"])
def test_a_fit_is_that_of_the_prepared_table(transform, solver):
    frame = skewed()
    model = fit_model(frame, 3, transform=transform, overrides={"decompose.solver": solver})
    eigenvalues, _, scores = exact_pca(prepared(frame, transform))
    assert_allclose(model.eigenvalues, eigenvalues[:3], **CLOSE)
    assert_columns_match_up_to_sign(model.transform(frame), scores[:, :3], 1e-9)
    pd.testing.assert_frame_equal(frame, skewed())


@pytest.mark.parametrize("rows", [None, "snv", "l2"])
@pytest.mark.parametrize("method", ["drop", "mean", "pairwise", "em"])
def test_holes_stay_holes_and_the_rest_of_a_row_is_transformed(method, rows):
    frame, transform = with_holes(skewed()), {"columns": COLUMNS, "rows": rows}
    frame.iloc[7, 1:] = np.nan  # too little for snv
    model = fit_model(frame, 2, transform=transform, missing=method)
    table = prepared(frame, transform)
    expected = fit_model(table, 2, missing=method)
    assert_allclose(model.eigenvalues, expected.eigenvalues, **CLOSE)
    assert_allclose(model.transform(frame), expected.transform(table), **CLOSE)


def test_a_saved_model_transforms_its_batches_and_refits_reuse_summaries(tmp_path):
    frame, transform = skewed(), {"columns": COLUMNS, "rows": "l2"}
    data = write_parts(frame, tmp_path / "in", 4)
    fit(data, tmp_path / "out", 2, transform=transform)
    run = fit(data, tmp_path / "out", 2, transform=transform)
    assert run.manifest["files"] == {"read": 0, "reused": 4}
    assert_columns_match_up_to_sign(
        run.scores, exact_pca(prepared(frame, transform))[2][:, :2], 1e-9
    )
    batch = frame.iloc[:, ::-1].rename(columns=str.upper)
    scored = pca_tasks.score(batch, model=run, output=tmp_path / "scored")
    assert_allclose(scored.scores[["PC1", "PC2"]], run.scores, **CLOSE)
    assert_allclose(Model.load(run.path / "model.json").transform(frame), run.scores, **CLOSE)
    plain = fit(data, tmp_path / "out", 2)
    assert_allclose(plain.model.eigenvalues, exact_pca(frame)[0][:2], **CLOSE)


def test_the_inverse_gives_original_units():
    frame = skewed()
    model = fit_model(frame, 6, transform={"columns": COLUMNS})
    assert_allclose(model.inverse_transform(model.transform(frame)), frame, rtol=1e-9)


def test_the_inverse_cannot_restore_the_size_of_a_row():
    frame = skewed()
    model = fit_model(frame, 6, transform={"columns": {"*": "sqrt"}, "rows": "l2"})
    shares = frame.div(frame.sum(axis=1), axis=0)
    assert_allclose(model.inverse_transform(model.transform(frame)), shares, **CLOSE)


@pytest.mark.parametrize(("name", "value"), [("log", 0), ("log1p", -1), ("sqrt", -0.5)])
def test_a_value_outside_the_domain_is_refused_with_its_place(tmp_path, name, value):
    frame, transform = skewed(), {"columns": {"x2": name}}
    model = fit_model(frame, 2, transform=transform)
    frame.loc[10, "x2"] = value
    frame.to_csv(tmp_path / "t.csv", index=False)
    with pytest.raises(InputError, match=f"line 12, column 'x2': {name} needs .* found {value}"):
        fit_model(tmp_path / "t.csv", 2, transform=transform)
    with pytest.raises(InputError, match="row 11, column 'x2'"):
        model.transform(frame)
    marked = fit_model(frame, 2, transform=transform, missing_values={"x2": [value]})
    assert marked.n_samples == len(frame) - 1


@pytest.mark.parametrize(("rows", "value"), [("snv", 0.1), ("l2", 0)])
def test_a_row_with_no_size_is_refused(rows, value):
    frame = skewed()
    frame.loc[4] = value
    with pytest.raises(InputError, match=f"row 5: {rows} under transform.rows needs"):
        fit_model(frame, 2, transform={"rows": rows})


@pytest.mark.parametrize("rows", [None, "snv"])
def test_columns_left_out_need_not_be_in_the_domain(tmp_path, rows):
    frame, transform = skewed().abs() + 1, {"columns": {"*": "log"}, "rows": rows}
    wider = frame.assign(off=0.0, tally=np.arange(len(frame)))
    wider.to_parquet(tmp_path / "t.parquet")
    expected = fit_model(frame, 2, transform=transform)
    run = fit(tmp_path / "t.parquet", tmp_path / "out", 2, transform=transform)
    assert_allclose(run.scores[["PC1", "PC2"]], expected.transform(frame), atol=1e-9)
    wider.loc[7, "x1"] = 0
    with pytest.raises(InputError, match="row 8, column 'x1': log needs"):
        fit_model(wider, 2, transform=transform)


def test_columns_left_out_take_no_part_in_a_row_transform():
    frame, transform = skewed(), {"rows": "snv"}
    wider = frame.assign(same=5.0, none=np.nan, tally=np.arange(len(frame)))
    model = fit_model(wider, 2, transform=transform)
    assert_allclose(model.eigenvalues, exact_pca(prepared(frame, transform))[0][:2], **CLOSE)


@pytest.mark.parametrize("order", [1, -1])
def test_the_most_specific_key_wins(order):
    frame = skewed().set_axis(["a1", "a2", "b", "c", "d", "e"], axis=1)
    frame["list"] = frame.pop("d").map(lambda value: [value, value**2])
    keys = [("*", "log"), ("a*", "sqrt"), ("A2", "asinh"), ("list", "log1p"), ("list[1]", "sqrt")]
    model = fit_model(frame, 2, transform={"columns": dict(keys[::order])})
    assert model.spec.transforms.columns == dict.fromkeys("bce", "log") | {
        "a1": "sqrt",
        "a2": "asinh",
        "list[0]": "log1p",
        "list[1]": "sqrt",
    }


@pytest.mark.parametrize(("key", "hint"), [("x11", "Did you mean 'x1'"), ("x0", "out: excluded")])
def test_a_key_that_fits_no_feature_is_refused(key, hint):
    with pytest.raises(InputError, match=f"transform.columns asks for.*{hint}"):
        fit_model(skewed(), 2, exclude=["x0"], transform={"columns": {key: "log"}})


def test_a_log_is_suggested_only_where_it_would_help(tmp_path):
    rng = np.random.default_rng(0)
    frame = low_rank(500, 3).assign(
        spend=rng.lognormal(0, 1.5, 500),
        flag=(rng.random(500) < 0.02) * 1,
        wild=np.append(rng.uniform(10, 11, 499), 500),
    )

    def advice(**settings):
        warnings = fit(frame, tmp_path, 2, **settings).manifest["warnings"]
        return [text for text in warnings if "skewed" in text]

    (text,) = advice()
    assert text.startswith("'spend' is very skewed")
    assert "{'spend': log}" in text
    assert not advice(transform__columns={"spend": "log"})
