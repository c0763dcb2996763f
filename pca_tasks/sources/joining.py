"""Reading runs of short files as one, since each alone costs more to set up than to decode.

This is only a short cut: the rows, their ids and their draws are those of reading file by file.
If anything is amiss the files are read that way after all, and the error names the one at fault.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import groupby

import numpy as np
import pyarrow as pa

from pca_tasks.core.arrays import Ints
from pca_tasks.core.batching import pack
from pca_tasks.errors import InputError
from pca_tasks.sources.arrow import from_numpy, from_strings
from pca_tasks.sources.blocks import Block
from pca_tasks.sources.dataset import Part
from pca_tasks.sources.reader import Reader

_RUN_BYTES = 2 << 20


def drawn_blocks(parts: Sequence[Part], carry: bool, lengths: dict[int, int]) -> Iterator[Block]:
    """The parts' blocks with their ids and draws. `lengths` gets each part's rows, by number."""
    for kind, alike in groupby(parts, _kind):
        for run in pack(alike, lambda part: part.piece.size, _RUN_BYTES):
            if kind and len(run) > 1 and (blocks := _together(run, carry)):
                lengths |= {part.number: part.n_rows for part in run}
                yield from blocks
            else:
                for part in run:
                    yield from _alone(part, carry, lengths)


def _alone(part: Part, carry: bool, lengths: dict[int, int]) -> Iterator[Block]:
    random, start = np.random.default_rng(part.seed), 0
    for block in part.blocks(carry):
        # Rows that filters took out draw too, so that a row's draw is its own.
        chance = random.random(block.end - start)
        own = chance if len(chance) == len(block) else chance[block.ids - start]
        start = lengths[part.number] = block.end
        yield block.drawn(part.number, own)


def _kind(part: Part) -> object:
    """Equal for parts that can be read together, and None for one that is read alone."""
    reader = part.reader
    key_numbers = [reader.keys[key] for key in reader.binding.key_numbers]
    return part.join and (part.join, reader.binding, reader.tests, key_numbers)


def _together(run: Sequence[Part], carry: bool) -> list[Block]:
    """No blocks if the files must be read one by one."""
    counts = np.array([part.n_rows for part in run])
    owners = np.repeat(np.arange(len(run)), counts)
    blocks: list[Block] = []
    with suppress(InputError, OSError, pa.ArrowException):
        assert run[0].join
        piece = run[0].join([part.piece for part in run])
        blocks = list(_reader(run, owners).blocks(piece, carry, False))
    if not blocks or blocks[-1].end != len(owners):
        return []
    firsts = np.cumsum(counts) - counts
    places = np.arange(len(owners)) - firsts[owners]
    numbers = np.array([part.number for part in run])
    chance = np.concatenate([np.random.default_rng(part.seed).random(part.n_rows) for part in run])
    for block in blocks:
        rows, block.ids = block.ids, places[block.ids]
        block.locate = partial(_locate, run, owners[rows], block.ids)
        block.drawn(numbers[owners[rows]], chance[rows])
    return blocks


def _reader(run: Sequence[Part], owners: Ints) -> Reader:
    """With each row's own partition keys."""
    reader, rows = run[0].reader, from_numpy(owners)
    columns = {
        key: from_strings([part.reader.keys[key] for part in run]).take(rows)
        for key in reader.binding.carried
        if isinstance(key, str)
    }
    return replace(reader, key_columns=columns)


def _locate(run: Sequence[Part], owners: Ints, places: Ints, row: int) -> str:
    return run[int(owners[row])].locate(int(places[row]))
