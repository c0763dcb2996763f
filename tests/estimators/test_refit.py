"""Refits read only what changed, equal a fresh fit, and keep their signs."""

import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule
from numpy.testing import assert_allclose

from pca_tasks import fit_model
from tests.support import exact_pca, fit, low_rank, write_parts

ROWS = low_rank(3000)


def refit(data, output, k=2, **options):
    return fit(data, output, k, project__enabled=False, **options)


class Refits(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.root = Path(tempfile.mkdtemp())
        self.data = write_parts(ROWS[:200].assign(w=[1, 2] * 100), self.root / "data", 2)
        self.options = {"decompose__align": False, "missing__max_dropped": 1}
        self.patch = pytest.MonkeyPatch()

    def teardown(self):
        self.patch.undo()
        shutil.rmtree(self.root)

    @rule(name=st.integers(0, 5), seed=st.integers(0, 99), holes=st.booleans())
    def write(self, name, seed, holes):
        rows = ROWS.sample(60, random_state=seed)
        rows = rows.mask(np.random.default_rng(seed).random(rows.shape) < 0.04 * holes)
        rows.assign(w=[1, 2] * 30).to_parquet(self.data / f"{name:04d}.parquet", index=False)
        self.compare()

    @precondition(lambda self: len(os.listdir(self.data)) > 1)
    @rule(at=st.integers(0, 5))
    def remove(self, at):
        files = sorted(self.data.iterdir())
        files[at % len(files)].unlink()
        self.compare()

    @rule(
        change=st.sampled_from(
            [
                *({"missing__method": method} for method in ("drop", "mean", "pairwise")),
                *({"standardize__scale": scale} for scale in (True, False)),
                *({"input__exclude": names} for names in ([], ["x1"], ["x2"])),
                *(
                    {"input__filters": [["x0", ">", limit]]}
                    for limit in (-999, ROWS["x0"].median())
                ),
                *({"input__supplementary": names} for names in ([], ["x5"], ["x4", "x5"])),
                *({"input__weights": name} for name in (None, "w")),
                {"input__missing_values": [ROWS.loc[3, "x4"]]},
            ]
        )
    )
    def configure(self, change):
        self.options |= change
        self.compare()

    @rule(shared=st.booleans())
    def let_files_share_entries(self, shared):
        self.patch.setattr("pca_tasks.estimators.refit._SEPARATE_BYTES", 0 if shared else 2**22)

    def compare(self):
        again = refit(self.data, self.root / "out", **self.options)
        fresh = refit(self.data, tempfile.mkdtemp(dir=self.root), **self.options)
        assert again.manifest["rows"] == fresh.manifest["rows"]
        for table in ("statistics", "covariance", "loadings"):
            assert_allclose(getattr(again, table), getattr(fresh, table), rtol=1e-9, atol=1e-10)
        assert again.model.monitor.limits.t2 == pytest.approx(fresh.model.monitor.limits.t2)


TestRefits = Refits.TestCase
TestRefits.settings = settings(max_examples=8, stateful_step_count=10)


@pytest.fixture
def fitted(tmp_path, reads):
    data = write_parts(ROWS, tmp_path / "data", 5)
    assert refit(data, tmp_path / "out").manifest["files"] == {"read": 5, "reused": 0}
    reads.clear()
    return data, tmp_path / "out"


def test_a_feature_can_become_supplementary_and_back(fitted):
    for names in (["x5"], []):
        run = refit(*fitted, input__supplementary=names)
        assert_allclose(run.model.eigenvalues, exact_pca(ROWS.drop(columns=names))[0][:2])


def test_only_a_new_file_is_read(fitted, reads):
    data, output = fitted
    ROWS[:50].to_parquet(data / "new.parquet")
    (data / "0001.parquet").unlink()
    assert refit(data, output).manifest["files"] == {"read": 1, "reused": 4}
    assert reads == ["new.parquet"]
    assert len(os.listdir(output / "summaries")) == 5 + 1


def test_k_scaling_and_rotation_read_nothing(fitted, reads):
    run = refit(*fitted, k=3, standardize__scale=False, rotate__method="varimax")
    assert (run.manifest["files"], reads) == ({"read": 0, "reused": 5}, [])
    assert_allclose(run.model.eigenvalues, exact_pca(ROWS, scale=False)[0][:3])


def test_a_rewrite_with_the_same_size_and_mtime_is_noticed(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("a,b\n1,2\n2,1\n3,5\n")
    before = path.stat()
    refit(path, tmp_path / "out")
    path.write_text("a,b\n1,2\n2,1\n9,5\n")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert refit(path, tmp_path / "out").statistics.loc["a", "mean"] == 4


@pytest.mark.parametrize("which", [0, -1], ids=["entry", "index"])
@pytest.mark.parametrize("damage", [lambda b: b[:40], lambda b: b[:-9] + b"?" + b[-8:], None])
def test_a_damaged_summary_is_recomputed(which, damage, fitted):
    path = sorted((fitted[1] / "summaries").iterdir())[which]
    path.write_bytes(damage(path.read_bytes())) if damage else path.unlink()
    run = refit(*fitted)
    assert run.manifest["files"]["read"] == (1 if which == 0 else 5)
    assert_allclose(run.covariance, ROWS.cov())
    assert refit(*fitted).manifest["files"]["read"] == 0


def test_summaries_of_small_wide_files_stay_small(tmp_path, reads):
    data = write_parts(low_rank(1500, 150), tmp_path / "data", 100)
    refit(data, tmp_path / "out")
    sizes = [sum(f.stat().st_size for f in d.iterdir()) for d in (tmp_path / "out/summaries", data)]
    assert sizes[0] < sizes[1] / 4
    reads.clear()
    low_rank(15, 150).to_parquet(data / "new.parquet")
    assert refit(data, tmp_path / "out").manifest["files"] == {"read": 1, "reused": 100}
    assert reads == ["new.parquet"]


def test_limits_stay_those_of_a_fresh_fit_when_rows_are_sampled(tmp_path):
    data = write_parts(low_rank(100_000), tmp_path / "data", 5)
    refit(data, tmp_path / "out")
    (data / "0000.parquet").unlink()
    low_rank(100_000)[:9000].to_parquet(data / "new.parquet")
    again, fresh = (refit(data, tmp_path / name).model.monitor.limits for name in ("out", "fresh"))
    assert (again.t2, again.spe) == pytest.approx((fresh.t2, fresh.spe))


def test_a_window_rolls_over_partitions(tmp_path):
    for day in range(1, 7):
        (folder := tmp_path / f"data/date=2027-01-0{day}").mkdir(parents=True)
        ROWS[100 * day : 100 * day + 100].to_parquet(folder / "a.parquet", index=False)
    window = {"input__window": {"column": "date", "days": 3}}
    refit(tmp_path / "data", tmp_path / "out", as_of="2027-01-04", **window)
    run = refit(tmp_path / "data", tmp_path / "out", as_of="2027-01-05", **window)
    assert run.manifest["files"] == {"read": 1, "reused": 2}
    assert_allclose(run.covariance, ROWS[300:600].cov())


def tilted(angle, spreads=(3, 1)):
    axes = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    rows = np.random.default_rng(0).normal(size=(4000, 2)) * spreads
    return pd.DataFrame(rows @ axes, columns=["a", "b"])


@pytest.mark.parametrize("rotate", [None, "varimax"])
def test_signs_follow_the_previous_run(rotate, tmp_path):
    options = {"standardize__scale": False, "rotate__method": rotate}
    # The largest entry moves from one feature to the other, which flips the default sign.
    first = fit(tilted(0.7), tmp_path / "out", 1, **options)
    second = fit(tilted(0.9)[["b", "a"]], tmp_path / "out", 1, **options)
    alone = fit(tilted(0.9), tmp_path / "out", 1, decompose__align=False, **options)
    pinned = fit(tilted(0.9), tmp_path / "out", 1, decompose__align=first.path, **options)
    signs = [np.sign(run.loadings.loc["a", "PC1"]) for run in (first, second, alone, pinned)]
    assert signs == [1, 1, -1, 1]
    assert second.eigenvectors.loc["a", "PC1"] > 0
    alignment = second.manifest["alignment"]
    assert alignment["reference"] == first.manifest["run"]
    assert alignment["congruence"] == [pytest.approx(np.cos(0.2))]
    assert_allclose(alone.model.align(first.model).loadings, pinned.model.loadings)


def test_swapped_components_are_reported(tmp_path):
    fit(tilted(0.3), tmp_path, 2, standardize__scale=False)
    run = fit(tilted(0.3, (1, 3)), tmp_path, 2, standardize__scale=False)
    assert "PC1 was PC2" in " ".join(run.manifest["warnings"])
    assert run.manifest["alignment"]["subspace_similarity"] == pytest.approx(1)


def test_fit_model_aligns_too():
    before = fit_model(tilted(0.7), 1, scale=False)
    assert fit_model(tilted(0.9), 1, scale=False, align=before).compare(before).congruence[0] > 0.9
