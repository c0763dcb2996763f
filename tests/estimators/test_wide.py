"""The three solvers, through whole jobs."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pca_tasks
from pca_tasks import ConfigError, InputError, fit_model
from pca_tasks.config import FitConfig
from pca_tasks.config.jobs import load_job
from pca_tasks.pipeline import preview
from tests.support import assert_columns_match_up_to_sign, exact_pca, fit, low_rank, write_parts

WIDE = low_rank(90, 160, rank=6)


@pytest.mark.parametrize("offset", [0, 1e8])
@pytest.mark.parametrize("scale", [True, False])
@pytest.mark.parametrize("solver", ["exact", "gram", "krylov"])
def test_solvers_agree(solver, scale, offset, tmp_path):
    frame = WIDE + offset
    data = write_parts(frame.assign(fixed=1.0), tmp_path / "data", 3)
    run = fit(data, tmp_path / "out", decompose__solver=solver, standardize__scale=scale)
    eigenvalues, vectors, scores = exact_pca(frame, scale)
    shares = eigenvalues / eigenvalues.sum()
    k = int(np.searchsorted(shares.cumsum(), 0.9)) + 1
    assert (run.manifest["solver"], run.model.n_components) == (solver, k)
    assert_allclose(run.eigenvalues["explained_variance_ratio"][:k], shares[:k], rtol=1e-9)
    assert_columns_match_up_to_sign(run.model.components.T, vectors[:, :k], 1e-6)
    assert_columns_match_up_to_sign(run.scores, scores[:, :k], 1e-6 * np.abs(scores).max())


@pytest.mark.parametrize(
    ("shape", "memory", "solver"),
    [((30, 2500), None, "gram"), ((1300, 2100), "480MiB", "krylov"), ((50, 300), None, "exact")],
)
def test_the_solver_follows_shape_and_memory(shape, memory, solver, tmp_path):
    frame = low_rank(*shape)
    run = fit(frame, tmp_path / "fit", 2, compute__memory=memory, report__enabled=True)
    assert run.manifest["solver"] == solver
    assert (run.path / "covariance.parquet").exists() == (solver == "exact")
    scored = pca_tasks.score(frame[:5], model=run, output=tmp_path / "score")
    pd.testing.assert_frame_equal(scored.scores[["PC1", "PC2"]], run.scores[:5])


def test_what_needs_the_matrix_is_left_out_with_the_reason(tmp_path):
    run = fit(WIDE, tmp_path, 2, decompose__solver="krylov")
    assert "only the leading ones" in run.selection["skipped"]["elbow"]
    assert "correlation matrix" in run.adequacy["note"]
    with pytest.raises(InputError, match="never forms it"):
        _ = run.correlation


@pytest.mark.parametrize("asked", [{"rule": "mle"}, {"missing": "pairwise"}])
def test_it_is_refused_unread_if_asked_for(asked, reads):
    with pytest.raises(ConfigError, match="solver"):
        fit_model(WIDE, overrides={"decompose.solver": "krylov"}, **asked)
    assert not reads


def test_more_components_than_the_memory_can_keep_are_refused(tmp_path, reads):
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 8000)))
    needed = preview(load_job(FitConfig, noise, {"compute.threads": 1}))[1].memory
    with pytest.raises(ConfigError, match=r"keeping 399 components, so a lower select\.k"):
        fit(noise, tmp_path, select__threshold=1, compute__memory=needed, compute__threads=1)
    reads.clear()
    with pytest.raises(ConfigError, match="keeping 399 components"):
        fit(noise, tmp_path, 399, compute__memory=needed)
    assert not reads


def test_a_dask_frame_is_counted_before_the_gram_solver_gathers_it():
    frame = dd.from_pandas(low_rank(20_000), npartitions=2)
    with pytest.raises(ConfigError, match="MiB of memory"):
        fit_model(frame, overrides={"decompose.solver": "gram", "compute.memory": "2GB"})
