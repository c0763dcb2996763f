"""Decoded blocks kept on local disk, so that slow formats are decoded only once."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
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
    writer, is_whole = None, True
    with ExitStack() as stack:
        for block in blocks:
            if is_whole:
                batch = _to_batch(block)
                try:
                    if writer is None:
                        sink = stack.enter_context(pa.OSFile(str(draft), "wb"))
                        writer = pa.ipc.new_file(sink, batch.schema)
                    writer.write_batch(batch)
                except OSError:
                    # A full disk only means that this piece is decoded again.
                    is_whole = False
            yield block
        try:
            if writer:
                writer.close()
        except OSError:
            is_whole = False
    with suppress(FileNotFoundError):
        os.replace(draft, path) if is_whole else os.remove(draft)


def unspilled(path: Path, roles: Roles, label: str) -> Iterator[Block]:
    def mapped() -> pa.ipc.RecordBatchFileReader:
        return pa.ipc.open_file(pa.memory_map(str(path)))

    # Each block has a mapping of its own, so that its pages leave memory with it.
    for index in range(mapped().num_record_batches):
        batch = mapped().get_batch(index)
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
