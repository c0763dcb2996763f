"""Decoded blocks kept on local disk, so that slow formats are decoded only once."""

import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike

from pca_tasks.sources.arrow import serialized
from pca_tasks.sources.blocks import ROW_BITS, Block
from pca_tasks.sources.roles import Roles
from pca_tasks.sources.scratch import Extent, NoRoomError, ScratchFile


class _Stored(NamedTuple):
    file: ScratchFile
    numbers: Extent  # in column-major order
    others: Extent  # the ids, the draws, and then the carried columns
    shape: tuple[int, ...]
    dtype: DTypeLike
    first_id: int
    last_id: int
    has_holes: bool


@dataclass(frozen=True, eq=False)
class _SpilledRun:
    """The blocks of some parts that one task read. A block may span several parts."""

    blocks: list[_Stored]
    lengths: dict[int, int]


class Spill:
    """Parts go by their numbers. `lengths` are their rows before filters, as `Rows` keeps them."""

    def __init__(self, stack: ExitStack) -> None:
        self._stack = stack
        self._idle: list[ScratchFile] = []  # each writer takes its own, or they would wait in turn
        self._runs: dict[int, _SpilledRun] = {}
        self._is_full = False

    def __contains__(self, part: int) -> bool:
        return part in self._runs

    def write(
        self, parts: Sequence[int], blocks: Iterator[Block], lengths: dict[int, int]
    ) -> Iterator[Block]:
        """Pass on all the blocks of these parts, and keep them if there is room."""
        file: ScratchFile | None = None
        written = []
        for block in blocks:
            if not self._is_full:
                try:
                    file = file or self._take_file()
                    written.append(_append(block, file))
                except NoRoomError:
                    self._is_full = True  # which only means that the rest is decoded again
            yield block
        if not self._is_full:
            run = _SpilledRun(written, {part: lengths[part] for part in parts if part in lengths})
            self._runs |= dict.fromkeys(parts, run)
            self._idle += [file] if file else []

    def read(
        self,
        parts: Sequence[int],
        roles: Roles,
        locate: Callable[[int], str],
        lengths: dict[int, int],
    ) -> Iterator[Block]:
        """`locate` names a row by its id."""
        # Neighbours that were written together are one range of ids.
        for (run, _), alike in groupby(enumerate(parts), lambda p: (self._runs[p[1]], p[1] - p[0])):
            own = [part for _, part in alike]
            lengths |= {part: run.lengths[part] for part in own if part in run.lengths}
            ends = own[0] << ROW_BITS, (own[-1] + 1) << ROW_BITS
            for stored in run.blocks:
                if stored.last_id >= ends[0] and stored.first_id < ends[1]:
                    block = _read(stored, roles, locate)
                    start, stop = np.searchsorted(block.ids, ends).tolist()
                    if start < stop:
                        yield block.between(start, stop)

    def _take_file(self) -> ScratchFile:
        with suppress(IndexError):
            return self._idle.pop()
        return self._stack.enter_context(closing(ScratchFile()))


@contextmanager
def open_spill(needed_bytes: int) -> Iterator[Spill | None]:
    """None if the rows would crowd the disk."""
    has_room = 0 < needed_bytes < shutil.disk_usage(tempfile.gettempdir()).free // 4
    with ExitStack() as stack:
        yield Spill(stack) if has_room else None


def _append(block: Block, file: ScratchFile) -> _Stored:
    # Each block is a stream of its own, because its dictionaries may differ from the last.
    carried = serialized(pa.Table.from_arrays(block.carried, [""] * len(block.carried)))
    return _Stored(
        file,
        file.append(block.numbers.ravel(order="F").data),
        file.append(block.ids.data, block.chance.data, carried),
        block.numbers.shape,
        block.numbers.dtype,
        int(block.ids[0]),
        int(block.ids[-1]),
        block.has_holes,
    )


def _read(stored: _Stored, roles: Roles, locate: Callable[[int], str]) -> Block:
    numbers = np.ndarray(stored.shape, stored.dtype, stored.file.view(stored.numbers), order="F")
    # Copied, so that the few ids and cells which a pass keeps do not each hold a mapping open.
    others, n_rows = stored.file.read(stored.others), len(numbers)
    ids, chance = (
        np.frombuffer(others, np.int64, n_rows),
        np.frombuffer(others, float, n_rows, 8 * n_rows),
    )
    columns = pa.ipc.open_stream(pa.py_buffer(others)[16 * n_rows :]).read_all().columns
    carried = [column.chunk(0) if column.num_chunks == 1 else column for column in columns]
    return Block(
        roles, numbers, carried, lambda row: locate(int(ids[row])), ids, 0, stored.has_holes, chance
    )
