"""Opening a Parquet file, and what its footer says about the size of its text."""

import base64
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from pca_tasks.errors import InputError
from pca_tasks.sources.file import File
from pca_tasks.sources.formats.parquet.layout import first_leaves
from pca_tasks.sources.table import CATEGORY_BYTES

_TINY_BYTES = 256 << 10
# Spark's timestamps reach 9999-12-31, which nanoseconds would turn into 1816.
_INT96_UNIT = "us"


@dataclass(frozen=True)
class ParquetFile:
    file: File
    reading: int  # unique to one inspection, so that a cached footer is never another version's

    @property
    def is_tiny(self) -> bool:
        """Whether one read of it all is quicker than seeking."""
        return self.file.size < _TINY_BYTES and not self.file.is_remote

    @contextmanager
    def reader(self) -> Iterator[pq.ParquetReader]:
        try:
            with self.file.open() as stream:
                is_tiny, is_remote, reader = self.is_tiny, self.file.is_remote, pq.ParquetReader()
                reader.open(
                    pa.BufferReader(stream.read_buffer(self.file.size)) if is_tiny else stream,
                    metadata=None if is_tiny else footer_of(self),
                    # Remote reads are gathered into few requests; local ones go page by page.
                    pre_buffer=is_remote,
                    buffer_size=0 if is_remote or is_tiny else 1 << 16,
                    page_checksum_verification=True,
                    coerce_int96_timestamp_unit=_INT96_UNIT,
                )
                yield reader
        except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
            # Arrow reports a damaged page as a bare OSError; the system's own have an errno.
            if isinstance(error, OSError) and (type(error) is not OSError or error.errno):
                raise
            raise unreadable(self.file, error) from error


@lru_cache(maxsize=4)
def footer_of(source: ParquetFile) -> pq.FileMetaData:
    with source.file.open() as stream:
        reader = pq.ParquetReader()
        reader.open(stream, coerce_int96_timestamp_unit=_INT96_UNIT)
        return _without_long_categories(reader.metadata, reader.schema_arrow)


def unreadable(file: File, reason: object) -> InputError:
    return InputError(f"{file} is not a readable Parquet file: {' '.join(str(reason).split())}")


class ChunkSize(NamedTuple):
    """The most that one column has in any row group, in bytes before compression."""

    whole: int
    per_row: int  # less than decoded, where values repeat
    dictionary: int


def chunk_size(footer: pq.FileMetaData, leaves: Sequence[int]) -> ChunkSize:
    sizes = [ChunkSize(0, 0, 0)]
    for group in map(footer.row_group, range(footer.num_row_groups)):
        whole = dictionary = 0
        for chunk in map(group.column, leaves):
            whole += chunk.total_uncompressed_size
            if chunk.has_dictionary_page:
                stored = chunk.data_page_offset - chunk.dictionary_page_offset
                # Indices hardly compress, so a dictionary has most of what compression saved.
                saved = chunk.total_uncompressed_size - chunk.total_compressed_size
                dictionary += stored + saved * (2 * stored > chunk.total_compressed_size)
        sizes.append(ChunkSize(whole, whole // max(group.num_rows, 1), dictionary))
    return ChunkSize(*map(max, zip(*sizes, strict=True)))


def _without_long_categories(footer: pq.FileMetaData, schema: pa.Schema) -> pq.FileMetaData:
    """Arrow would give each batch a copy of all the categories, such as a million identifiers.

    It has no option to read them as plain text, so the schema in its copy of the footer is changed.
    """
    types = schema.types
    if not any(map(pa.types.is_dictionary, types)):
        return footer
    first, plain = first_leaves(types), schema.remove_metadata()
    for at, kind in enumerate(types):
        if pa.types.is_dictionary(kind):
            size = chunk_size(footer, [first[at]])
            if max(size.dictionary, size.whole - 4 * footer.num_rows) > CATEGORY_BYTES:
                plain = plain.set(at, pa.field(schema[at].name, kind.value_type))
    stored = footer.metadata[b"ARROW:schema"]
    # At the same length, the rest of the footer stays valid.
    written = plain.serialize().to_pybytes().ljust(len(base64.b64decode(stored)), b"\0")
    if plain.equals(schema) or len(changed := base64.b64encode(written)) != len(stored):
        return footer
    sink = pa.BufferOutputStream()
    footer.write_metadata_file(sink)
    return pq.read_metadata(pa.BufferReader(sink.getvalue().to_pybytes().replace(stored, changed)))
