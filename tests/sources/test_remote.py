import gzip
import re
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import fsspec
import numpy as np
import pytest
from fsspec.implementations.memory import MemoryFileSystem
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

from pca_tasks.errors import ConfigError, InputError
from tests.s3 import requests, s3  # noqa: F401
from tests.sources.reading import fit, plan, read, refusal
from tests.support import low_rank

# ruff: noqa: F811


def put(url, content):
    fs, path = fsspec.url_to_fs(url)
    fs.pipe_file(path, content)
    requests.clear()


def count(method, name):
    return sum(verb == method and name in path for verb, path in requests)


def test_a_partitioned_folder_on_s3_is_read_in_few_requests_and_reused(s3, tmp_path):
    frame = low_rank(600).assign(id=range(600))
    for site in range(6):
        part = frame[100 * site : 100 * site + 100]
        put(f"{s3}/my data/site=0{site}/t.parquet", part.to_parquet(row_group_size=10))
    put(f"{s3}/my data/_SUCCESS", b"")
    settings = {"filters": [("site", ">", 0)], "keep": ["id", "site"]}
    run = fit(f"{s3}/my data/", tmp_path, **settings)
    assert_allclose(run.covariance, frame[100:].drop(columns="id").cov(), rtol=1e-10)
    assert run.scores.id.tolist() == list(range(100, 600))
    assert count("GET", "00/t.parquet") + count("HEAD", "00/t.parquet") == 0
    # The footer, maybe again, and the rows; then a check for changes after each of two passes.
    assert count("GET", "01/t.parquet") <= 3
    assert count("HEAD", "01/t.parquet") == 2
    put(f"{s3}/my data/site=05/t.parquet", frame[:100].to_parquet())
    assert fit(f"{s3}/my data/", tmp_path, **settings).manifest["files"]["reused"] > 0


@pytest.mark.parametrize(("n_rows", "width", "groups"), [(40_000, 8, 20), (9000, 200, 2)])
def test_requests_do_not_grow_with_the_columns(s3, n_rows, width, groups):
    frame = low_rank(n_rows, width)
    content = frame.assign(id=range(n_rows)).to_parquet(row_group_size=n_rows // groups)
    put(f"{s3}/t.parquet", content)
    blocks = [block for part in plan(f"{s3}/t.parquet").parts for block in part.blocks(carry=True)]
    assert_array_equal(np.concatenate([block.values for block in blocks]), frame)
    assert_array_equal(np.concatenate([block.carried[0] for block in blocks]), range(n_rows))
    assert len(requests) - count("GET", "max-keys=1") <= 8
    assert count("GET", "max-keys=1") == 3  # for a Delta, Iceberg or Hudi log above the file


def test_text_and_globs_on_s3(s3):
    frame = low_rank(3000)
    put(f"{s3}/d/a.csv", frame[:1500].to_csv(index=False).encode())
    put(f"{s3}/d/b.csv.gz", gzip.compress(frame[1500:].to_csv(index=False).encode()))
    put(f"{s3}/d/other.parquet", b"not read")
    assert_frame_equal(read(f"{s3}/d/*.csv*"), frame)
    assert count("GET", "/d/a.csv") <= 4
    assert count("GET", "/d/b.csv") <= 3


def test_failures_on_s3_name_the_place(s3):
    assert f"{s3}/nothing" in refusal(f"{s3}/nothing")
    assert f"{s3}-absent" in refusal(f"{s3}-absent/data")
    put(f"{s3}/bad.parquet", b"PAR1 and no more")
    assert f"{s3}/bad.parquet is not a readable Parquet file" in refusal(s3)
    put(f"{s3}/t.parquet", low_rank().to_parquet())
    dataset = plan(f"{s3}/t.parquet")
    put(f"{s3}/t.parquet", low_rank(seed=1).to_parquet())
    with pytest.raises(InputError, match="changed while"):
        dataset.refuse_changes()
    fsspec.filesystem("s3").rm(f"{s3}/t.parquet")
    with pytest.raises(InputError, match=r"t\.parquet: it does not exist"):
        list(dataset.parts[0].blocks())


def test_a_web_server_that_ignores_ranges(tmp_path):
    frame = low_rank(5000)
    frame.to_parquet(tmp_path / "t.parquet")
    frame.to_csv(tmp_path / "t.csv", index=False)
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            base = f"http://127.0.0.1:{server.server_port}"
            assert_frame_equal(read(f"{base}/t.csv"), frame)
            assert_frame_equal(read(f"{base}/t.parquet?token=secret"), frame)
            assert_frame_equal(read(f"{base}/*.csv"), frame)
            assert "secret" not in str(plan(f"{base}/t.parquet?token=secret").describe())
            assert "secret" not in refusal(f"{base}/absent.csv?token=secret")
        finally:
            server.shutdown()


def test_other_file_systems(tmp_path):
    frame = low_rank()
    put(f"memory://{tmp_path.name}/t.parquet", frame.to_parquet())
    assert_frame_equal(read(f"memory://{tmp_path.name}"), frame)
    frame.to_csv(
        tmp_path / "t.zip", index=False, compression={"method": "zip", "archive_name": "t.csv"}
    )
    assert_frame_equal(read(f"zip://t.csv::{tmp_path}/t.zip"), frame)
    assert_frame_equal(read(f"zip://*.csv::{tmp_path}/t.zip"), frame)
    with pytest.raises(ConfigError, match="Protocol not known"):
        read("nonsense://data")


def test_folders_and_globs_in_a_container_at_an_account(tmp_path, monkeypatch):
    class Azure(MemoryFileSystem):
        """As in adlfs, a path holds the container and not the account."""

        @classmethod
        def _strip_protocol(cls, path):
            return super()._strip_protocol(re.sub(r"^abfs://(.*)@[^/]*", r"/\1", path))

    monkeypatch.setitem(sys.modules["fsspec.registry"]._registry, "abfs", Azure)
    frame, top = low_rank(), f"abfs://{tmp_path.name}@account.dfs.core.windows.net"
    put(f"{top}/d/a=1/t.parquet", frame.to_parquet())
    for path in ("d", "d/*/*.parquet"):
        assert_frame_equal(read(f"{top}/{path}"), frame)
        assert list(map(str, plan(f"{top}/{path}").files)) == [f"{top}/d/a=1/t.parquet"]
