import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn import decomposition
from sklearn.base import clone
from sklearn.datasets import load_digits, load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

import pca_tasks
from pca_tasks.sklearn import PCA
from tests.support import assert_columns_match_up_to_sign, low_rank


@estimator_checks.parametrize_with_checks([PCA(), PCA(missing="mean", whiten=True)])
def test_the_checks_of_scikit_learn(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_dataframe_column_names_consistency,
        estimator_checks.check_get_feature_names_out_error,
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_set_output_transform_polars,
    ],
)
# The checks fit on a frame and then transform an array on purpose, which scikit-learn warns of.
@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
def test_its_checks_of_names_and_output(check):
    check("PCA", PCA())


@pytest.mark.parametrize("n_components", [10, 0.8])
def test_it_matches_a_scaler_and_pca_though_some_columns_are_constant(n_components):
    pixels = load_digits().data + 1
    theirs = make_pipeline(StandardScaler(), decomposition.PCA(n_components, svd_solver="full"))
    ours, scores = PCA(n_components, ddof=0).fit(pixels), theirs.fit_transform(pixels)

    assert len(ours.model_.features) < 64
    assert_columns_match_up_to_sign(ours.transform(pixels), scores, 1e-9)
    assert_columns_match_up_to_sign(ours.components_.T, theirs[1].components_.T, 1e-9)
    assert_allclose(ours.explained_variance_ratio_, theirs[1].explained_variance_ratio_)
    assert_allclose(ours.explained_variance_, scores.var(axis=0))
    assert_allclose([ours.mean_, ours.scale_], [theirs[0].mean_, theirs[0].scale_])
    restored = ours.inverse_transform(ours.transform(pixels))
    assert_allclose(restored, theirs.inverse_transform(scores), atol=1e-9)


def test_a_grid_search_reaches_every_parameter():
    wine, kinds = load_wine(return_X_y=True, as_frame=True)
    logs = {"columns": {"proline": "log"}}
    grid = {"pca__n_components": np.array([1, 3]), "pca__transform": [logs]}
    pipeline = make_pipeline(PCA(), LogisticRegression())
    search = GridSearchCV(pipeline, grid, cv=3, error_score="raise").fit(wine, kinds)
    best = search.best_estimator_[0]

    assert search.best_score_ > 0.9
    assert clone(best).get_params()["transform"] == logs
    expected = pca_tasks.fit_model(wine.assign(proline=np.log(wine.proline)), 3)
    assert_allclose(best.explained_variance_, expected.eigenvalues)


def test_columns_that_look_like_identifiers_are_used():
    frame = low_rank().assign(
        CustomerID=np.arange(200) + 1000, id=np.arange(200), flag=lambda f: f.x0 > f.x0.median()
    )
    assert PCA(2).fit(frame).model_.features == tuple(frame.columns)


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame])
def test_text_is_refused_unless_it_is_set_aside(kind):
    frame = kind(low_rank().assign(site=["a", "b"] * 100, name="x"))
    with pytest.raises(ValueError, match="'site'"):
        PCA(2).fit(frame)
    scores = PCA(2, exclude=["name"], group_by=["site"]).fit_transform(frame)
    assert_allclose(scores[::2], PCA(2).fit_transform(low_rank()[::2]), atol=1e-9)


def test_holes_are_refused_until_a_method_is_chosen():
    frame = low_rank()
    frame.loc[3, "x1"] = np.nan
    with pytest.raises(ValueError, match="column 'x1': the value is missing"):
        PCA(2).fit(frame)
    expected = PCA(2).fit_transform(frame.fillna(frame.mean()))
    assert_allclose(PCA(2, missing="mean").fit_transform(frame), expected, atol=1e-9)


def test_a_fill_value_is_refused_until_it_is_settled():
    values = low_rank().to_numpy(copy=True)
    values[3, 1] = -9999
    with pytest.raises(ValueError, match="missing_values"):
        PCA(2).fit(values)
    assert_allclose(PCA(2, missing_values={"*": []}).fit(values).mean_, values.mean(axis=0))
    marked = PCA(2, missing_values=[-9999], missing="mean").fit(values)
    assert_allclose(marked.mean_[1], np.delete(values[:, 1], 3).mean())
