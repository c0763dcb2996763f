"""A grouped run equals separate runs of its groups."""

import tempfile
from dataclasses import replace
from pathlib import Path
from uuid import UUID

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import pca_tasks
from pca_tasks import ConfigError, InputError, Model, fit_model, load_run
from tests.support import exact_pca, fit, low_rank, write_parts

UNITS = ["007", "7", "a/b", None]


def fleet(n_rows=150, seed=0):
    """Each unit has its own structure, and the rows are shuffled."""
    parts = [low_rank(n_rows, rank=1 + at, seed=at).assign(unit=u) for at, u in enumerate(UNITS)]
    return pd.concat(parts).sample(frac=1, random_state=seed).reset_index(drop=True)


def of_unit(frame, unit):
    return frame["unit"].isna() if unit is None else frame["unit"] == unit


def grouped(data, output, k=None, **options):
    return fit(data, output, k, **{"input__group_by": "unit", **options})


def cut_small(patch, block_rows, pool_cells):
    patch.setattr("pca_tasks.sources.formats.parquet.inspection.PIECE_BYTES", 1)
    patch.setattr("pca_tasks.compute.passes.TASK_BYTES", 300_000)
    patch.setattr("pca_tasks.compute.rows._SMALL_BYTES", 0)
    patch.setattr("pca_tasks.sources.roles.block_rows", lambda _: block_rows)
    patch.setattr("pca_tasks.sources.pools._CELLS", (pool_cells, pool_cells))


@settings(max_examples=10)
@given(
    n_files=st.integers(1, 7),
    group_rows=st.sampled_from([11, 100, 1000]),
    block_rows=st.sampled_from([17, 4000]),
    pool_cells=st.sampled_from([1, 5000, 10**6]),
    seed=st.integers(0, 99),
    method=st.sampled_from(["drop", "mean", "pairwise"]),
    weighted=st.booleans(),
    scale=st.booleans(),
)
def test_grouped_equals_separate(
    n_files, group_rows, block_rows, pool_cells, seed, method, weighted, scale
):
    frame, random = fleet(seed=seed), np.random.default_rng(seed)
    frame.iloc[:, :6] = frame.iloc[:, :6].mask(random.random((len(frame), 6)) < 0.01)
    frame["w"] = random.integers(0, 4, len(frame))
    frame.loc[of_unit(frame, "7"), "x2"] = [1.0, np.nan] * 75  # constant here alone, with holes
    options = {
        "missing__method": method,
        "input__weights": "w" if weighted else None,
        "input__filters": [["w", "<", 3]],
        "standardize__scale": scale,
        "project__diagnostics": True,
    }
    with tempfile.TemporaryDirectory() as root, pytest.MonkeyPatch.context() as patch:
        cut_small(patch, block_rows, pool_cells)
        data = write_parts(frame, Path(root, "data"), n_files, row_group_size=group_rows)
        run = grouped(data, Path(root, "all"), **options)
        passed = frame[frame["w"] < 3].reset_index(drop=True)
        assert run.scores["unit"].equals(passed["unit"].astype(run.scores["unit"].dtype))
        for at, unit in enumerate(UNITS):
            rows = frame[of_unit(frame, unit)].reset_index(drop=True)
            alone, own = fit(rows, Path(root, str(at)), **options), run.group(unit)
            assert own.manifest["rows"] == alone.manifest["rows"]
            for name in ("statistics", "correlation", "eigenvalues", "loadings"):
                assert_frame_equal(getattr(own, name), getattr(alone, name), rtol=1e-7, atol=1e-9)
            assert_frame_equal(own.scores.drop(columns="unit"), alone.scores, rtol=1e-6, atol=1e-8)
            mine, theirs = own.model.monitor, alone.model.monitor
            assert vars(mine.limits) == pytest.approx(vars(theirs.limits))
            assert_allclose(mine.baseline.kurtosis, theirs.baseline.kurtosis)
            beyond = run.model.component_names[alone.model.n_components :]
            assert run.scores.loc[of_unit(passed, unit), beyond].isna().all(axis=None)


def test_a_large_group_among_tiny_ones_samples_as_its_own_fit_does(tmp_path, monkeypatch):
    monkeypatch.setattr("pca_tasks.core.sample_size._CELLS_OF_ALL_GROUPS", 6 * 21_000)
    frame = low_rank(45_000).assign(unit="large")
    frame.loc[::50, "unit"] = [f"tiny {at % 30}" for at in range(900)]
    data, options = write_parts(frame, tmp_path / "data", 3), {"project__enabled": False}
    mine = grouped(data, tmp_path / "all", 2, **options).model.group("large").monitor
    only = [["unit", "==", "large"]]
    theirs = fit(data, tmp_path / "one", 2, input__filters=only, **options).model.monitor
    assert mine.baseline.n_sampled == pytest.approx(20_000)
    assert vars(mine.limits) == pytest.approx(vars(theirs.limits))
    assert_allclose(mine.baseline.quantiles, theirs.baseline.quantiles)


def test_large_groups_share_the_sampled_rows_that_small_ones_leave(monkeypatch):
    monkeypatch.setattr("pca_tasks.core.sample_size._CELLS_OF_ALL_GROUPS", 6 * 1000)
    units = np.random.default_rng(0).permutation(np.repeat([*"abcd"], [30, 70, 900, 3000]))
    model = fit_model(low_rank(4000).assign(unit=units), 2, group_by="unit")
    sampled = [model.group(unit).monitor.baseline.n_sampled for unit in "abcd"]
    assert sampled == pytest.approx([30, 70, 450, 450])


def test_a_batch_in_many_pools_is_judged_as_each_group_alone_is(tmp_path, monkeypatch):
    frame = fleet(400)
    model = grouped(frame, tmp_path / "fit", 2).model
    frame.loc[600:900, "x1"] += 8 * frame["x1"].std()
    frame["time"] = np.arange(len(frame))
    options = {"overrides": {"input.time": "time"}}
    cut_small(monkeypatch, block_rows=23, pool_cells=9000)
    data = write_parts(frame, tmp_path / "batch", 2)
    run = pca_tasks.score(data, model=tmp_path / "fit", output=tmp_path / "all", **options)
    monkeypatch.undo()
    for at, unit in enumerate(UNITS):
        model.group(unit).save(path := tmp_path / f"{at}.json")
        rows = frame[of_unit(frame, unit)].drop(columns="unit").reset_index(drop=True)
        own = run.group(unit)
        alone = pca_tasks.score(rows, model=path, output=tmp_path / str(at), **options)
        assert_frame_equal(own.scores.drop(columns="unit"), alone.scores, rtol=1e-9)
        same = ["start", "end", "n_rows", "n_alarms", "peak_spe"]
        assert len(alone.episodes)
        assert_frame_equal(own.episodes[same], alone.episodes[same], rtol=1e-9)
        assert own.drift["alarm_rates"] == pytest.approx(alone.drift["alarm_rates"])


def test_small_files_of_many_groups_share_their_saved_summaries(tmp_path):
    frame = low_rank(12_000, 30).assign(unit=np.arange(12_000) % 60)
    data = write_parts(frame, tmp_path / "data", 40)
    grouped(data, tmp_path / "out", 2, project__enabled=False)
    tallies = [path for path in (tmp_path / "out/summaries").iterdir() if path.name != "index"]
    assert sum(path.stat().st_size for path in tallies) < frame.memory_usage().sum() / 4


def test_signs_never_follow_a_model_of_other_groups(tmp_path):
    frame = fleet()
    first = grouped(frame, tmp_path / "out", 2)
    with pytest.raises(ConfigError, match="grouped by 'unit'"):
        fit_model(frame, 2, align=first)
    with pytest.raises(ConfigError, match="grouped by 'unit'"):
        fit(frame, tmp_path / "pinned", 2, decompose__align=tmp_path / "out")
    run = fit(frame, tmp_path / "out", 2)
    assert run.manifest["alignment"] is None
    assert any("cannot follow" in text for text in run.manifest["warnings"])


def test_each_group_agrees_with_numpy_under_a_transform():
    frame = fleet().assign(x0=lambda rows: np.exp(rows["x0"] / 50))
    model = fit_model(frame, 2, group_by="unit", transform={"columns": {"x0": "log"}})
    for unit in UNITS:
        rows = frame[of_unit(frame, unit)].drop(columns="unit")
        expected = exact_pca(rows.assign(x0=np.log(rows["x0"])))[0][:2]
        assert_allclose(model.group(unit).eigenvalues, expected, rtol=1e-9)


def test_groups_that_cannot_be_fitted_are_listed_and_fail_nothing(tmp_path):
    extra = pd.DataFrame(1.0, range(4), list(low_rank())).assign(unit=["flat"] * 3 + ["one"])
    short = low_rank(2).assign(unit="two")
    run = grouped(pd.concat([fleet(), extra, short], ignore_index=True), tmp_path, 2)
    overview = run.groups.set_index("unit")
    assert list(overview.index[:6]) == ["007", "7", "a/b", "flat", "one", "two"]
    assert overview["rows"].tolist() == [150, 150, 150, 3, 1, 2, 150]
    assert "no feature that varies" in overview.loc["flat", "skipped"]
    assert "at least 2" in overview.loc["one", "skipped"]
    assert "rank 1" in overview.loc["two", "skipped"]
    assert overview["n_components"].isna().sum() == 3
    assert run.manifest["rows"] == {"read": 606, "used": 600, "dropped": 6}
    assert run.scores["PC1"].isna().tolist() == [False] * 600 + [True] * 6
    with pytest.raises(InputError, match="was skipped"):
        run.group("flat")
    with pytest.raises(InputError, match="no group 'other'"):
        run.group("other")
    with pytest.raises(InputError, match="No group can be fitted"):
        grouped(extra, tmp_path / "none")


@pytest.mark.parametrize(
    ("method", "share", "advice"),
    [("drop", 0.05, "to mean or pairwise."), ("pairwise", 0.6, "mean avoids this.")],
)
def test_groups_are_not_advised_to_use_em_which_refuses_them(method, share, advice, tmp_path):
    frame = fleet()
    frame.iloc[:, :6] = frame.iloc[:, :6].mask(np.random.default_rng(0).random((600, 6)) < share)
    warnings = grouped(frame, tmp_path, missing__method=method).manifest["warnings"]
    assert any(warning.endswith(advice) for warning in warnings)


def test_a_warning_that_groups_share_is_given_once(tmp_path):
    grouped(fleet(), tmp_path / "fit", 2)
    run = pca_tasks.score(fleet()[:80], model=tmp_path / "fit", output=tmp_path / "batch")
    (shared,) = [text for text in run.manifest["warnings"] if "batch is too small" in text]
    assert shared.startswith('The groups "007"; "7"; "a/b"; null:')


def test_a_refit_reads_only_new_files_and_keeps_each_groups_signs(tmp_path, reads):
    frame, options = fleet(), {"project__enabled": False}
    model = fit_model(frame, 2, group_by="unit")
    members = {key: replace(own, components=-own.components) for key, own in model.members.items()}
    (before := replace(model, members=members)).save(tmp_path / "mirrored.json")
    data = write_parts(frame[:500], tmp_path / "data", 3)
    grouped(data, tmp_path / "out", 2, decompose__align=tmp_path / "mirrored.json", **options)
    frame[500:].assign(unit="new").to_parquet(data / "new.parquet", index=False)
    reads.clear()
    run = grouped(data, tmp_path / "out", 2, **options)
    assert (reads, run.manifest["files"]) == (["new.parquet"], {"read": 1, "reused": 3})
    fresh = grouped(data, tmp_path / "fresh", 2, **options).model
    flipped = 0
    for unit in UNITS:
        own, expected = run.model.group(unit), fresh.group(unit).align(before.group(unit))
        assert_allclose(own.components, expected.components, atol=1e-9)
        assert own.monitor.limits.t2 == pytest.approx(expected.monitor.limits.t2)
        flipped += not np.allclose(own.components, fresh.group(unit).components)
    assert flipped == len(UNITS)
    assert run.group("new").manifest["rows"]["read"] == 100


def test_scoring_routes_rows_and_judges_each_group(tmp_path):
    frame = fleet(400)
    run = grouped(frame, tmp_path / "fit", 2)
    batch = frame[frame["unit"] != "a/b"].reset_index(drop=True)
    batch.loc[batch["unit"] == "7", "x1"] += 5 * frame.loc[frame["unit"] == "7", "x1"].std()
    batch.loc[:9, "unit"] = "stranger"
    scored = pca_tasks.score(batch, model=tmp_path / "fit", output=tmp_path / "scored")
    overview = scored.groups.fillna({"unit": "null"}).set_index("unit")
    assert overview["verdict"].to_dict() == {
        "007": "stable",
        "7": "drifted",
        "a/b": "absent",
        "stranger": "unknown",
        "null": "stable",
    }
    assert scored.drift["drifted"]
    assert scored.group("7").drift["features"][0]["feature"] == "x1"
    assert "stranger" in scored.drift["summary"]
    assert scored.scores["PC1"][:10].isna().all()
    routed = run.model.transform(batch, diagnostics=True)
    assert_frame_equal(routed, scored.scores.drop(columns="unit"))
    rows = batch[batch["unit"] == "7"]
    assert_allclose(routed.loc[rows.index, ["PC1", "PC2"]], run.model.group("7").transform(rows))
    lazy = run.model.transform(dd.from_pandas(batch, npartitions=3)).compute()
    assert_allclose(lazy, routed[["PC1", "PC2"]])
    assert_allclose(run.model.contributions(batch).sum(axis=1, min_count=1), routed["spe"])


def test_a_batch_of_strangers_is_never_stable(tmp_path):
    frame = fleet()
    batch = pd.concat([frame, *[frame.assign(unit="stranger")] * 2], ignore_index=True)
    model = grouped(frame, tmp_path / "fit", 2)
    assert pca_tasks.score(batch, model=model, output=tmp_path / "a").drift["drifted"]
    run = pca_tasks.score(frame.assign(unit="stranger"), model=model, output=tmp_path / "b")
    assert (run.drift["drifted"], run.drift["unusable_share"]) == (True, 1)


def test_partition_keys_and_numbers_make_the_same_keys_in_any_format(tmp_path):
    frame = low_rank(240).assign(site=["01", "02"] * 120, line=[1, 1, 2, 2, 10, 10] * 40)
    for site, rows in frame.groupby("site"):
        (tmp_path / "data" / f"site={site}").mkdir(parents=True)
        rows.drop(columns="site").to_parquet(tmp_path / f"data/site={site}/a.parquet", index=False)
    run = fit(tmp_path / "data", tmp_path / "fit", 2, input__group_by=["site", "line"])
    assert run.groups[["site", "line"]].values.tolist()[:3] == [["01", 1], ["01", 2], ["01", 10]]
    assert run.loadings.index.names == ["site", "line", "feature"]
    assert run.model.features == tuple(low_rank())
    frame.to_csv(tmp_path / "batch.csv", index=False)
    scored = pca_tasks.score(tmp_path / "batch.csv", model=run, output=tmp_path / "scored")
    assert_allclose(scored.scores[["PC1", "PC2"]], run.model.transform(frame), atol=1e-9)
    assert scored.scores["PC1"].notna().all()
    for value in (("02", 10), "02,10", {"line": 10, "site": "02"}):
        assert load_run(tmp_path / "fit").group(value).key == ("02", "10")


def test_a_grouped_model_is_saved_and_exported_a_group_at_a_time(tmp_path):
    frame = fleet()
    model = fit_model(frame, group_by="unit")
    model.save(tmp_path / "model.json")
    assert Model.load(tmp_path / "model.json").transform(frame).equals(model.transform(frame))
    rows, own = frame[frame["unit"] == "007"].drop(columns="unit"), model.group("007")
    assert_allclose(own.to_sklearn().transform(rows), own.transform(rows), atol=1e-9)
    with pytest.raises(ConfigError, match="Choose one"):
        model.to_sql("data")
    with pytest.raises(InputError, match="unit"):
        model.transform(rows)


@pytest.mark.parametrize(
    "options", [{"missing__method": "em"}, {"decompose__solver": "krylov"}], ids=["em", "krylov"]
)
def test_what_cannot_be_grouped_is_refused_unread(options, tmp_path, reads):
    with pytest.raises(ConfigError, match="group_by"):
        grouped(fleet(), tmp_path, **options)
    assert not reads


def test_too_many_groups_are_refused_in_the_first_block(tmp_path, reads):
    frame = low_rank(90_000).assign(unit=np.arange(90_000))
    data = write_parts(frame, tmp_path / "data", 3)
    with pytest.raises(ConfigError, match="limit of 20,000 groups"):
        grouped(data, tmp_path / "a", compute__threads=1)
    assert len(reads) < 3
    wide = low_rank(4000, 200).assign(unit=np.arange(4000) % 1000)
    with pytest.raises(ConfigError, match="groups of 200 features"):
        grouped(wide, tmp_path / "b", compute__memory="500MB")


def test_groups_that_turn_up_late_are_refused_once_they_outgrow_the_memory(tmp_path):
    wide = low_rank(4000, 200).assign(unit=np.maximum(np.arange(4000) - 3000, 0))
    with pytest.raises(ConfigError, match=r"the first \d+ groups of 200 features.*threads"):
        grouped(wide, tmp_path, compute__memory="500MB", compute__threads=2)


@pytest.mark.parametrize("name", ["PC1", "t2", "verdict", "features", "severity", "rows"])
def test_a_key_may_be_named_like_a_result(name, tmp_path):
    frame = fleet().rename(columns={"unit": name})
    run = fit(frame, tmp_path / "fit", 2, input__group_by=name)
    scored = pca_tasks.score(frame, model=run, output=tmp_path / "scored")
    expected = run.model.group("7").transform(frame[frame[name] == "7"])
    for each in (run, scored):
        assert each.groups.iloc[:3, 0].tolist() == UNITS[:3]
        assert_allclose(each.group("7").scores[["PC1", "PC2"]], expected)
    assert scored.groups["verdict"].tolist() == ["stable"] * 4
    assert "groups_drifted" not in pca_tasks.history(tmp_path / "fit")


@pytest.mark.parametrize("vector", [None, "v"])
def test_a_groups_view_has_only_its_own_components_and_features(vector, tmp_path):
    frame = fleet()
    frame.loc[of_unit(frame, "007"), "x2"] = 1.0
    rows = frame[of_unit(frame, "007")].drop(columns="unit").reset_index(drop=True)
    options = {"standardize__write": True, "project__vector": vector, "select__rule": "kaiser"}
    run = grouped(frame, tmp_path / "all", **options)
    view, alone = run.group("007"), fit(rows, tmp_path / "one", **options)
    assert view.model.n_components < run.model.n_components
    for folder in ("scores", "standardized"):
        own, expected = (each.scores_part(each.parts(folder)[0]) for each in (view, alone))
        assert own.drop_columns("unit").schema == expected.schema
    assert_frame_equal(view.row_contributions, alone.row_contributions)


def test_a_groups_empty_table_keeps_a_column_named_like_a_feature(tmp_path):
    frame = fleet().rename(columns={"x1": "start"})
    run = grouped(frame, tmp_path / "fit", 2)
    scored = pca_tasks.score(frame, model=run, output=tmp_path / "scored")
    assert ["unit", *scored.group("7").episodes] == list(scored.episodes)


@pytest.mark.parametrize(
    ("fitted", "scored"),
    [
        (lambda days: days.as_unit("ns"), lambda days: days.as_unit("ms")),
        (lambda days: days, lambda days: days.date),
        (
            lambda days: days.tz_localize("UTC"),
            lambda days: days.tz_localize("UTC").tz_convert("CET"),
        ),
        (
            lambda days: (days + pd.Timedelta("10.5s")).as_unit("ns"),
            lambda days: days + pd.Timedelta("10.5s"),
        ),
        (lambda days: days.day - 1.0, lambda days: -(1.0 - days.day)),
    ],
    ids=["unit", "date", "zone", "fraction", "zero"],
)
def test_equal_values_make_one_key_however_they_are_stored(fitted, scored, tmp_path):
    rows, days = low_rank(60), pd.DatetimeIndex(["2026-01-01", "2026-01-10"] * 30)
    run = grouped(rows.assign(unit=fitted(days)), tmp_path, 2)
    assert_allclose(run.model.transform(rows.assign(unit=scored(days))), run.scores[["PC1", "PC2"]])
    assert run.groups["unit"].tolist() == list(fitted(days)[:2])
    assert len(run.group(scored(days)[0]).scores) == 30


def test_a_refit_survives_a_file_that_widens_the_keys_type(tmp_path):
    rows = low_rank(60).assign(unit=np.float32([0.1, 0.2] * 30))
    data = write_parts(rows, tmp_path / "data", 1)
    grouped(data, tmp_path / "out", 2)
    rows.astype({"unit": "float64"}).to_parquet(data / "wide.parquet", index=False)
    assert grouped(data, tmp_path / "out", 2).groups["rows"].tolist() == [60, 60]


def test_transform_names_the_groups_that_it_has_no_model_for(caplog):
    frame = fleet()
    model = fit_model(frame, 2, group_by="unit")
    caplog.clear()
    model.transform(frame)
    assert not caplog.messages
    model.transform(frame.replace({"unit": {"007": "stranger"}}))
    (warning,) = caplog.messages
    assert '150 rows have no scores, since the model has no such group: "stranger"' in warning


def test_the_history_of_a_grouped_fit_shows_the_group_that_changed_most(tmp_path):
    frame = fleet()
    changed = frame.copy()
    changed.loc[of_unit(frame, "7"), ["x0", "x1", "x2"]] *= -1
    before = grouped(frame, tmp_path, 1, as_of="2026-01-01").model.group("7")
    for _ in range(2):  # a rerun is still compared with the day before
        run = grouped(changed, tmp_path, 1, as_of="2026-01-02")
        day = pca_tasks.history(tmp_path).iloc[-1]
        congruence = abs(run.model.group("7").components[0] @ before.components[0])
        assert day["congruence"] == pytest.approx(congruence)
        assert congruence < 0.99
        shares = run.groups["explained_variance_ratio"]
        assert day["explained_variance"] == pytest.approx(shares.mean())


def test_a_group_of_a_polars_frame_has_its_scores(tmp_path):
    run = grouped(pl.from_pandas(fleet()), tmp_path, 2)
    assert run.group("007").scores["unit"].tolist() == ["007"] * 150


def test_a_scoring_job_refuses_one_groups_view_as_its_model(tmp_path):
    view = grouped(fleet(), tmp_path / "fit", 2).group("7")
    with pytest.raises(ConfigError, match="whole grouped run"):
        pca_tasks.score(fleet(), model=view, output=tmp_path / "scored")


def test_a_group_that_is_out_of_order_shows_nothing_of_the_others(tmp_path):
    frame = fleet().assign(when=pd.date_range("2026-03-01", periods=600, freq="min"))
    run = grouped(frame, tmp_path / "fit", 2, input__time="when")
    frame.loc[of_unit(frame, "7"), "x1"] += 1000
    frame.loc[of_unit(frame, "007"), "when"] = frame["when"][:150].values[::-1]
    scored = pca_tasks.score(frame, model=run, output=tmp_path / "scored")
    assert [episode["group"] for episode in scored.drift["episodes"]] == [["7"]]
    assert scored.drift["n_episodes"] == scored.group("7").facts.episodes == 1
    view = scored.group("007")
    assert view.facts.episodes is None
    assert "time" not in view.control
    assert not view.has("episodes.parquet")
    assert not view.has("distributions.parquet")


@pytest.mark.parametrize("keys", [[UUID(int=1), UUID(int=2**128 - 1)], [2**64 - 1, 2**63]], ids=str)
def test_large_ids_are_keys(keys, tmp_path):
    frame = low_rank(60).assign(unit=keys * 30)
    frame.to_parquet(tmp_path / "a.parquet")
    run = grouped(tmp_path / "a.parquet", tmp_path / "out", 2)
    assert sorted(run.model.groups) == sorted(map(str, keys))
    assert len(run.group(keys[0]).scores) == 30
    for batch in (frame, frame.astype({"unit": str})):
        assert_allclose(run.model.transform(batch), run.scores[["PC1", "PC2"]])


def test_keys_match_as_pandas_writes_them_to_csv(tmp_path):
    frame = low_rank(400).assign(unit=[1, 2, 2, None] * 100, on=[True] * 200 + [False] * 200)
    run = fit(frame, tmp_path / "fit", 2, input__group_by=["unit", "on"])
    frame.to_csv(tmp_path / "batch.csv", index=False)
    assert "1.0,True" in (tmp_path / "batch.csv").read_text()
    scored = pca_tasks.score(tmp_path / "batch.csv", model=run, output=tmp_path / "scored")
    assert scored.manifest["groups"]["unknown"] == 0
    assert_allclose(scored.scores[["PC1", "PC2"]], run.scores[["PC1", "PC2"]], atol=1e-9)
    assert len(scored.group((2, True)).scores) == 100
