from typing import NamedTuple

import numpy as np
import pytest

from pca_tasks.config.sections import CsvConfig
from pca_tasks.sources.file import File
from pca_tasks.sources.formats.text import source
from pca_tasks.sources.formats.text.detection import excerpt
from pca_tasks.sources.formats.text.inspection import inspect
from pca_tasks.sources.table import Kind, Request, Table
from tests.sources.formats.text.tables import batches


class Result(NamedTuple):
    table: Table
    names: list  # of the numeric columns
    numbers: np.ndarray
    text: dict

    @property
    def notes(self):
        return " ".join(self.table.notes)


@pytest.fixture
def look(tmp_path):
    def look(content, name="t.csv", markers=(), **settings):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return inspect(File.at(str(path)), CsvConfig(**settings), markers)

    return look


@pytest.fixture
def read(look):
    def read(content, threads=False, **settings):
        table = look(content, **settings)
        numeric = tuple(i for i, c in enumerate(table.columns) if c.kind is Kind.NUMBER)
        others = tuple(i for i, c in enumerate(table.columns) if c.kind is not Kind.NUMBER)
        parts = batches(table, Request(numeric, others, threads))
        text = {
            table.columns[column].name: [v for b in parts for v in b.verbatim[i].to_pylist()]
            for i, column in enumerate(others)
        }
        numbers = np.vstack([np.empty((0, len(numeric))), *(b.numbers for b in parts)])
        return Result(table, [table.columns[i].name for i in numeric], numbers, text)

    return read


@pytest.fixture
def small(monkeypatch):
    """A few hundred rows then reach past the sample and fill several pieces."""
    monkeypatch.setattr(excerpt, "SAMPLE_BYTES", 256)
    monkeypatch.setattr(source, "PIECE_BYTES", 700)
