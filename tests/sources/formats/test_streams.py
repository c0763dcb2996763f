import gc
import pickle
import tempfile

import adbc_driver_sqlite.dbapi as sqlite
import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from distributed import LocalCluster
from numpy.testing import assert_allclose, assert_array_equal

import pca_tasks
from pca_tasks.errors import InputError, PcaError
from pca_tasks.sources.formats import streams
from tests.sources.reading import fit, plan, read, refusal, scores
from tests.support import exact_pca, low_rank

FRAME = low_rank(3000)
IDS = [f"the sensor numbered {row}" for row in range(len(FRAME))]
TABLE = pa.table({"id": IDS, **FRAME})


def reader(table, rows=100):
    return pa.RecordBatchReader.from_batches(table.schema, iter(table.to_batches(rows)))


@pytest.fixture(params=["polars", "lazy polars", "duckdb", "adbc", "reader", "batch"])
def source(request, monkeypatch):
    """Makes the table anew, in one library's form."""
    monkeypatch.setattr(streams, "PIECE_BYTES", 40_000)
    chunked = pl.concat([pl.DataFrame(TABLE[:7]), pl.DataFrame(TABLE[7:])], rechunk=False)
    with sqlite.connect() as database, database.cursor() as cursor:
        cursor.adbc_ingest("t", TABLE)
        yield {
            "polars": lambda: chunked,
            "lazy polars": lambda: chunked.lazy().collect_batches(),
            "duckdb": lambda: duckdb.from_arrow(TABLE),
            "adbc": lambda: (cursor.execute("select * from t"), cursor.fetch_arrow())[1],
            "reader": lambda: reader(TABLE, 7),
            "batch": lambda: TABLE.to_batches()[0],
        }[request.param]


def test_any_arrow_data_is_fitted_and_scored(tmp_path, source):
    eigenvalues, _, expected = exact_pca(FRAME)
    assert_allclose(pca_tasks.fit_model(source(), k=3).eigenvalues[:3], eigenvalues[:3], rtol=1e-12)
    run = fit(source(), tmp_path / "fit")
    options = {"output": tmp_path / "score", "overrides": {"report.enabled": False}}
    for saved in map(scores, (run, pca_tasks.score(source(), model=run, **options))):
        assert saved["id"].to_pylist() == IDS
        assert_allclose(np.abs(saved["PC1"]), np.abs(expected[:, 0]), atol=1e-10)


def test_a_stream_is_never_held(monkeypatch):
    monkeypatch.setattr(streams, "PIECE_BYTES", 1 << 20)
    gc.collect()
    before, held = pa.total_allocated_bytes(), []

    def batches():
        for start in range(100):
            held.append(pa.total_allocated_bytes() - before)
            yield pa.record_batch({"x": pa.repeat(float(start), 40_000)})

    dataset = plan(pa.RecordBatchReader.from_batches(pa.schema({"x": pa.float64()}), batches()))
    assert max(held) < 4 << 20
    for _ in range(2):
        blocks = (block for part in dataset.parts for block in part.blocks())
        assert sum(block.values.sum() for block in blocks) == 40_000 * sum(range(100))


def test_only_a_stream_needs_the_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    for data in (TABLE, TABLE.to_batches()[0], pl.DataFrame(TABLE)):
        assert_array_equal(read(data), FRAME)
    with pytest.raises(PcaError, match=r"temporary folder .*absent.* set TMPDIR"):
        read(reader(TABLE))


def test_a_stream_that_is_spent_or_breaks_is_refused():
    spent = reader(TABLE)
    read(spent)
    assert "The stream, which can be read only once, has no rows" in refusal(spent)

    def batches():
        yield from TABLE.to_batches()
        raise ConnectionError("the line went dead")

    with pytest.raises(InputError, match="the line went dead"):
        read(pa.RecordBatchReader.from_batches(TABLE.schema, batches()))


def test_what_is_no_table_is_refused():
    assert "Expected a table of Arrow columns, found Series" in refusal(pl.Series([1.0, 2.0]))
    assert "pass frame.collect_batches()" in refusal(pl.LazyFrame({"x": [1]}))
    spans = duckdb.sql("select 1 as x, interval 1 month as span")
    assert "column 'span': Parquet cannot hold" in refusal(spans, keep="span")
    assert "has no rows" in refusal(pl.DataFrame(TABLE)[:0])


@pytest.mark.parametrize("form", [pl.DataFrame, lambda frame: reader(pa.table(frame), 1)])
def test_the_types_of_polars_are_read_filtered_and_kept(tmp_path, form):
    frame = pl.DataFrame(
        {
            "list": [None, [1.0, 2], [4, 3], [0, 9], [2, 2]],
            "array": pl.Series([[1], [2], [4], [3], [7]], dtype=pl.Array(pl.Float32, 1)),
            "kind": pl.Series(list("abcab"), dtype=pl.Categorical),
            "size": pl.Series(list("ssmml"), dtype=pl.Enum(list("sml"))),
        }
    )
    frame = frame.with_columns(tags=pl.Series([[{"word": word}] for word in "vwxyz"]))
    run = fit(form(frame), tmp_path, keep=["kind", "size", "tags"], filters=[("kind", "!=", "a")])
    assert scores(run)["tags"].to_pylist() == [[{"word": word}] for word in "wxz"]
    assert run.model.features == ("list[0]", "list[1]", "array[0]")
    assert run.scores[["kind", "size"]].to_numpy().tolist() == [["b", "s"], ["c", "m"], ["b", "l"]]


@pytest.mark.parametrize("form", [pa.table, pl.DataFrame, reader])
def test_a_piece_travels_with_its_own_rows_only(monkeypatch, form):
    monkeypatch.setattr(streams, "PIECE_BYTES", 400_000)
    table = pa.concat_tables([TABLE] * 10).combine_chunks()
    parts = [pickle.dumps(part) for part in plan(form(table)).parts]
    assert len(parts) > 3
    assert sum(map(len, parts)) < 1.2 * table.nbytes
    blocks = [block for part in parts for block in pickle.loads(part).blocks()]
    assert_array_equal(np.concatenate([block.values for block in blocks]), np.tile(FRAME, (10, 1)))


@pytest.mark.parametrize("data", [TABLE, TABLE.to_batches()[0], pl.DataFrame(TABLE)])
def test_a_result_takes_the_form_of_its_input(data):
    result = streams.like(data, pa.table({"PC1": [1.0, None]}))
    assert type(result) is type(data)
    assert pa.table(result).to_pydict() == {"PC1": [1.0, None]}


def test_a_stream_is_fitted_on_a_cluster():
    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, processes=False, silence_logs=50, **options) as cluster:
        overrides = {"compute.scheduler": cluster.scheduler_address}
        model = pca_tasks.fit_model(reader(TABLE), k=2, overrides=overrides)
    assert_allclose(model.eigenvalues[:2], exact_pca(FRAME)[0][:2], rtol=1e-12)


def test_an_empty_query_result_gets_no_scores():
    model = pca_tasks.fit_model(TABLE, k=2)
    assert model.transform(duckdb.from_arrow(TABLE).limit(0)).shape == (0, 2)
