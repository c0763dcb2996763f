"""What a reader holds follows the bytes of the cells, whatever they are."""

import errno
import gc
import io
import tempfile
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from pca_tasks.errors import PcaError
from pca_tasks.sources.formats.parquet import row_groups
from pca_tasks.sources.table import BATCH_BYTES, Request
from tests.sources.reading import as_form, fit, plan, read, scores, write
from tests.support import low_rank


def batches(data, numbers, verbatim):
    request = Request(tuple(numbers), tuple(verbatim))
    return (batch for part in plan(data).parts for batch in part.piece.read(request))


@pytest.mark.parametrize("form", ["parquet", "pandas", "arrow"])
@pytest.mark.parametrize("n_distinct", [3, 6000], ids=["repeated", "distinct"])
@pytest.mark.parametrize("width", [2, 130], ids=["narrow", "wide"])
def test_long_text_comes_a_few_rows_at_a_time(tmp_path, form, n_distinct, width):
    texts = [f"{row % n_distinct:5000}" for row in range(6000)]
    frame = low_rank(6000, width).assign(text=pd.Series(texts, dtype=object))
    found = list(batches(as_whole(frame, form, tmp_path), range(width), [width]))
    assert max(batch.verbatim[0].nbytes for batch in found) < 1.5 * BATCH_BYTES
    assert len(found) < 20
    assert [text for batch in found for text in batch.verbatim[0].to_pylist()] == texts
    assert_array_equal(np.concatenate([batch.numbers for batch in found]), frame.iloc[:, :width])


def as_whole(frame, form, folder):
    if form == "parquet":
        return write(folder / "t.parquet", frame)
    return pl.DataFrame(pa.table(frame)) if form == "polars" else as_form(frame, form, folder)


@pytest.mark.parametrize("form", ["parquet", "pandas", "arrow", "polars"])
def test_a_category_for_each_row_is_kept_as_text(tmp_path, form):
    ids = [None, *(f"customer number {row * 7919:012}" for row in range(70_000))]
    frame = low_rank(len(ids), 2).assign(
        customer_id=pd.Categorical(ids),
        kind=pd.Categorical(["a", "b"], ordered=True).take(np.arange(len(ids)) % 2),
        at=pd.Timestamp("2027-01-31", tz="Asia/Tokyo"),
    )
    data = as_whole(frame, form, tmp_path)
    saved = scores(fit(data, tmp_path / "out", keep=["customer_id", "kind", "at"]))
    assert saved["customer_id"].to_pylist() == ids
    assert not pa.types.is_dictionary(saved["customer_id"].type)
    assert saved["kind"].type.ordered == (form != "polars")  # whose categories have no order
    assert saved["at"].type.tz == "Asia/Tokyo"


def test_a_full_temporary_folder_is_not_blamed_on_the_input(tmp_path, monkeypatch):
    class Full(io.BytesIO):
        def write(self, _):
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(row_groups, "HELD_BYTES", 0)
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: Full())
    table = pa.table(low_rank(50, 130))
    for data in (write(tmp_path / "t.parquet", table), table.to_reader()):
        with pytest.raises(PcaError, match=r"^Cannot keep rows .* No space left .* set TMPDIR"):
            read(data)


@pytest.mark.parametrize(
    ("width", "kind", "held_bytes"),
    [(40, "f8", 0), (40, "f8", 1 << 30), (140, "f4", 1 << 30), (140, "f8", 0)],
    ids=["streamed", "held", "held as float32", "spooled"],
)
def test_the_estimate_is_near_what_a_read_holds(tmp_path, monkeypatch, width, kind, held_bytes):
    monkeypatch.setattr(row_groups, "HELD_BYTES", held_bytes)
    values = np.random.default_rng(0).normal(size=(width, 60_000)).astype(kind)
    path = write(tmp_path / "t.parquet", {f"x{at}": column for at, column in enumerate(values)})
    (part,) = plan(path).parts
    gc.collect()  # or what earlier tests left could be freed during the read
    request, before, peak = Request(tuple(range(width))), pa.total_allocated_bytes(), 0
    tracemalloc.start()
    for batch in part.piece.read(request):
        held = pa.total_allocated_bytes() - before + tracemalloc.get_traced_memory()[0]
        peak = max(peak, held - 2 * batch.numbers.nbytes)
    tracemalloc.stop()
    assert peak < part.piece.memory(request) < peak + (32 << 20)
