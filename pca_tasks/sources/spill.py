"""Decoded blocks kept on local disk, so that slow formats are decoded only once."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pyarrow as pa

from pca_tasks.arrow import from_numpy
from pca_tasks.claims import claim, is_abandoned
from pca_tasks.sources.blocks import Block
from pca_tasks.sources.roles import Roles

_PREFIX = "pca-tasks-spill-"
_CLAIM = "owner"


@contextmanager
def spill_folder(needed_bytes: int) -> Iterator[Path | None]:
    """A private temporary folder, or None if the rows would crowd the disk."""
    root = Path(tempfile.gettempdir())
    for stale in root.glob(f"{_PREFIX}*/{_CLAIM}"):
        if is_abandoned(stale):
            shutil.rmtree(stale.parent, ignore_errors=True)
    if not 0 < needed_bytes < shutil.disk_usage(root).free // 4:
        yield None
        return
    with tempfile.TemporaryDirectory(prefix=_PREFIX) as folder, claim(Path(folder, _CLAIM)):
        yield Path(folder)


def spilled(blocks: Iterator[Block], path: Path) -> Iterator[Block]:
    """Pass the blocks on, and leave them at `path` once all have been written."""
    draft = path.with_suffix(".draft")
    draft.unlink(missing_ok=True)  # from a read that was interrupted
    is_whole = True
    for block in blocks:
        is_whole = is_whole and _append(_to_batch(block), draft)
        yield block
    with suppress(FileNotFoundError):
        os.replace(draft, path) if is_whole else os.remove(draft)


def _append(batch: pa.RecordBatch, path: Path) -> bool:
    """Write one batch as a stream of its own, because its dictionaries may differ from the last."""
    try:
        with pa.OSFile(str(path), "ab") as sink, pa.ipc.new_stream(sink, batch.schema) as writer:
            writer.write_batch(batch)
    except OSError:
        return False  # a full disk only means that this piece is decoded again
    return True


def unspilled(path: Path, roles: Roles, label: str) -> Iterator[Block]:
    position, end = 0, path.stat().st_size
    while position < end:
        # Each block has a mapping of its own, so that its pages leave memory with it.
        with pa.memory_map(str(path)) as mapped:
            mapped.seek(position)
            (batch,) = pa.ipc.open_stream(mapped)
            position = mapped.tell()
        cells = np.frombuffer(batch.column(0).values.buffers()[1], count=_size(batch))
        yield Block(roles, cells.reshape(-1, len(batch)).T, batch.columns[1:], lambda _: label)


def _size(batch: pa.RecordBatch) -> int:
    return int(len(batch) * batch.schema.field(0).type.list_size)


def _to_batch(block: Block) -> pa.RecordBatch:
    # The list type only gives the column the batch's length. Its cells are in column-major order.
    cells = from_numpy(block.numbers.ravel(order="F"))
    numbers = pa.FixedSizeListArray.from_arrays(cells, block.numbers.shape[1])
    arrays = [numbers, *block.carried]
    return pa.RecordBatch.from_arrays(arrays, list(map(str, range(len(arrays)))))
