"""The results of single stages become the run that a job would have made."""

import pytest
from pandas.testing import assert_frame_equal

import pca_tasks
from pca_tasks import ConfigError, load_run, stages
from pca_tasks.config import ProjectionConfig, ReadConfig, SelectConfig, StandardizeConfig
from tests.support import low_rank

TABLE = low_rank(300).assign(unit=["a", "b"] * 150)


def chain(**settings):
    dataset = stages.ingest(TABLE, ReadConfig(**settings))
    summary = stages.summarize(dataset)
    decomposition = stages.decompose(stages.covariance(summary, stages.standardize(summary)))
    model = stages.select(decomposition, SelectConfig(k=2))
    return decomposition, model, stages.project(dataset, model, summary=summary)


@pytest.mark.parametrize("settings", [{}, {"group_by": ["unit"]}])
def test_a_saved_chain_equals_the_job(settings, tmp_path):
    saved = stages.save(tmp_path / "chain", *chain(**settings))
    job = pca_tasks.fit(TABLE, k=2, output=tmp_path / "job", overrides={"input": settings})
    assert load_run(tmp_path / "chain").path == saved.path
    assert sorted(saved.manifest["artifacts"]) == sorted(job.manifest["artifacts"])
    for name in ("rows", "features", "left_out", "n_components", "warnings"):
        assert saved.manifest[name] == job.manifest[name]
    for name in ("scores", "loadings", "statistics", "correlation", "contributions"):
        assert_frame_equal(getattr(saved, name), getattr(job, name))
    assert (saved.selection, saved.manifest["job"]) == (job.selection, "chain")


def test_a_restored_decomposition_is_saved_with_another_k(tmp_path):
    stages.save(tmp_path, *chain()[:2])
    decomposition = stages.restore(tmp_path)
    run = stages.save(tmp_path, decomposition, stages.select(decomposition, SelectConfig(k=4)))
    assert load_run(tmp_path).loadings.shape == (6, 4)
    assert run.has("report.html")


def test_a_batch_alone_is_a_scoring_run(tmp_path):
    model, batch = chain()[1], TABLE.assign(x0=TABLE["x0"] + 500)
    run = stages.save(tmp_path, projection=stages.project(stages.ingest(batch), model))
    assert (run.manifest["kind"], run.drift["features"][0]["feature"]) == ("score", "x0")
    assert_frame_equal(run.scores, model.transform(batch))


def test_results_that_make_no_run_are_refused_with_the_usage(tmp_path):
    decomposition, model, projection = chain()
    other = pca_tasks.fit_model(TABLE[:100])
    for results in [(), (model,), (None, model), (decomposition, other), (None, None, projection)]:
        with pytest.raises(ConfigError, match="To save a fit"):
            stages.save(tmp_path / "out", *results)
    assert not (tmp_path / "out").exists()


def test_results_of_different_fits_are_refused(tmp_path):
    decomposition, model, projection = chain()
    summary = projection.summary
    unscaled = stages.standardize(summary, StandardizeConfig(scale=False))
    for results in [
        (decomposition, stages.select(decomposition, SelectConfig(k=3)), projection),
        (decomposition, stages.select(decomposition, SelectConfig(k=2), whiten=True), projection),
        (stages.decompose(stages.covariance(summary, unscaled)), model),
    ]:
        with pytest.raises(ConfigError, match="To save a fit"):
            stages.save(tmp_path, *results)


def test_the_saved_model_has_the_form_of_the_saved_scores(tmp_path):
    decomposition, model, plain = chain()
    settings = ProjectionConfig(vector="v")
    projection = stages.project(plain.dataset, model, settings, summary=plain.summary)
    stages.save(tmp_path, decomposition, model, projection)
    assert load_run(tmp_path).row_contributions.sum().tolist() == pytest.approx([100, 100])


def test_a_grouped_fit_without_scores_records_its_keys(tmp_path):
    run = stages.save(tmp_path, *chain(group_by=["unit"])[:2])
    assert run.manifest["settings"]["input"]["group_by"] == ["unit"]
