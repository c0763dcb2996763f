"""Where rows and fields begin and end in UTF-8 bytes, by the same quoting rules as pyarrow.csv."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pca_tasks.core.arrays import Bools

Positions = NDArray[np.intp]
Span = tuple[int, int]

LINE_END = re.compile(rb"\r\n?|\n")
_TABS = re.compile(rb'("[^"]*")|\t+$|(\t)\t+')
_STATUS = re.compile(rb" (?:[Pp]rovisional|[Pp]reliminary|[Ee]stimated|[Rr]evised)(?![^\r\n])")
_NAMES = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "pipes", " ": "white space"}


def count_lines(data: bytes) -> int:
    return data.count(b"\n") + data.count(b"\r") - data.count(b"\r\n")


def line_starts(data: bytes) -> Positions:
    """Of each line but the first."""
    text = _view(data)
    return np.flatnonzero(_any_of(text[:-1], b"\r\n") & ((text[:-1] != 13) | (text[1:] != 10))) + 1


def lines_with(data: bytes, prefix: bytes) -> Iterator[Span]:
    """The lines that start with a prefix, perhaps after the BOM of an appended file."""
    found = data.find(prefix)
    while found >= 0:
        start = found - len(BOM_UTF8) * data.endswith(BOM_UTF8, 0, found)
        end = LINE_END.search(data, found + len(prefix))
        stop = end.start() if end else len(data)
        if not start or data[start - 1] in b"\r\n":
            yield start, stop
        found = data.find(prefix, stop)


def erase(data: bytes, spans: Iterable[Span], fill: bytes = b"") -> bytes:
    """Without these lines, but with their line ends. A space as `fill` keeps the offsets too."""
    parts, position = [], 0
    for start, stop in spans:
        parts += [data[position:start], fill * (stop - start)]
        position = stop
    return b"".join([*parts, data[position:]]) if parts else data


@dataclass(frozen=True)
class Dialect:
    delimiter: str  # a space stands for runs of spaces and tabs
    padded: bool = False  # spaces may come between a delimiter and an opening quote
    comment: bytes = b""  # lines that start with this are no rows

    def __str__(self) -> str:
        return _NAMES.get(self.delimiter, f"separated by {self.delimiter!r}")

    @property
    def aligned(self) -> bool:
        return self.delimiter == " "

    def tidy(self, data: bytes) -> bytes:
        """Remove the white space that the parser cannot take. Lines keep their numbers."""
        if not self.aligned and not (self.padded and b'"' in data):
            return data
        text = _view(b"\n" + data + b"\n").copy()
        spaces = _any_of(text, b" \t" if self.aligned else b" ")
        if b'"' in data:
            flips = np.zeros(len(text), bool)
            flips[self.quotes(data) + 1] = True
            spaces &= ~np.logical_xor.accumulate(flips)
        edges = np.flatnonzero(spaces[1:] != spaces[:-1]) + 1
        first, after = edges[::2], edges[1::2]
        if self.aligned:
            inner = first[~_any_of(text[first - 1], b"\r\n") & ~_any_of(text[after], b"\r\n")]
            text[inner], spaces[inner] = ord(" "), False
        else:
            leading = _any_of(text[first - 1], self._breaks)
            spaces[spaces] = np.repeat(leading, after - first)
        # One space stays on a blank line, or the line ends around it could join into one.
        spaces[first[(text[first - 1] == ord("\r")) & (text[after] == ord("\n"))]] = False
        return text[~spaces][1:-1].tobytes()

    def squeeze(self, data: bytes, width: int) -> bytes:
        """Bring long rows of tidy data down to `width`, where that loses no value.

        Doubled tabs become single ones, and a status after the last aligned column goes.
        """
        if self.delimiter == "\t" and b"\t\t" in data:
            shorten = partial(_TABS.sub, rb"\1\2")
        elif self.aligned and _STATUS.search(data):
            shorten = partial(_STATUS.sub, b"")
        else:
            return data
        starts, stops = self.rows(data)
        long = self.widths(data, starts, stops) > width
        parts, position = [], 0
        for start, stop in zip(starts[long], stops[long], strict=True):
            row = shorten(data[start:stop])
            if len(fields := self.fields(row)) == width and all(fields):
                parts += [data[position:start], row]
                position = stop
        return b"".join([*parts, data[position:]]) if parts else data

    def without_comments(self, data: bytes, fill: bytes = b"") -> bytes:
        if not self.comment:
            return data
        return erase(data, self.outside_quotes(data, lines_with(data, self.comment)), fill)

    def outside_quotes(self, data: bytes, lines: Iterable[Span]) -> Iterator[Span]:
        """Those of the lines that are no part of a quoted field. Their own quotes do not count."""
        origin = 0
        for start, stop in lines:
            quotes = self.quotes(data[origin:start])
            if len(quotes) % 2:
                origin += int(quotes[-1])
            else:
                origin = stop
                yield start, stop

    def quotes(self, data: bytes) -> Positions:
        """Where quoted fields open and close, in turn. An odd count means that one stays open."""
        if b'"' not in data:
            return np.empty(0, np.intp)
        found = np.flatnonzero(_view(data) == ord('"'))
        openings = found[2 if data.startswith(b'"') else 0 :: 2]
        if _any_of(_view(data)[openings - 1], self._breaks + b'"').all():
            return found  # as a CSV library writes them; a doubled quote closes and reopens
        text, found = _view(b"\n" + data), found + 1
        # Doubled quotes change nothing, so only runs of odd length count.
        heads = np.flatnonzero(np.diff(found, prepend=-2) > 1)
        runs = found[heads[np.diff(heads, append=len(found)) & 1 == 1]]
        before = runs - 1
        if self.padded and not self.aligned:
            solid = np.flatnonzero(text != ord(" "))
            before = solid[np.searchsorted(solid, runs) - 1]
        # At the start of a field a quote opens or closes. Elsewhere it closes or is an inch mark.
        toggles = _any_of(text[before], self._breaks)
        count = np.cumsum(toggles)
        inside = (count - np.maximum.accumulate(np.where(toggles, 0, count))) & 1
        changes: Positions = runs[np.diff(inside, prepend=0) != 0] - 1
        return changes

    def runaway_quote(self, data: bytes) -> int | None:
        """Where a quote opens that never closes, or that swallows lines up to another's start."""
        quotes = self.quotes(data)
        closing = quotes[1::2]
        following = _view(data).take(closing + 1, mode="clip")
        for index in np.flatnonzero(~_any_of(following, self._breaks + b' "')):
            if LINE_END.search(data, quotes[2 * index], closing[index]):
                return int(quotes[2 * index])
        return int(quotes[-1]) if len(quotes) % 2 else None

    def first_unquoted(self, data: bytes) -> int:
        """In bytes that may start inside quotes: an opening quote, or else the first line end."""
        data, breaks = self.without_comments(data, b" "), re.escape(self._breaks)
        opening = b'"' in data and re.search(b'(?<=[%b])"[^%b "]' % (breaks, breaks), data)
        found = opening or LINE_END.search(data)
        return found.start() if found else 0

    def row_ends(self, data: bytes) -> Positions:
        """The position after each line end character outside quotes."""
        return self._unquoted(self.without_comments(data, b" "), b"\r\n") + 1

    def last_row_end(self, data: bytes) -> int:
        """The length of the complete rows."""
        if b'"' not in data:
            return max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
        return int(self.row_ends(data).max(initial=0))

    def rows(self, data: bytes) -> tuple[Positions, Positions]:
        """The start and stop of each row that holds more than separators and white space."""
        bounds = np.concatenate([[0], self.row_ends(data), [len(data) + 1]])
        content = ~_any_of(_view(data + b"\n"), self._breaks + b' \t"')
        filled = np.logical_or.reduceat(content, bounds[:-1])
        return bounds[:-1][filled], bounds[1:][filled] - 1

    def widths(self, data: bytes, starts: Positions, stops: Positions) -> Positions:
        """The number of fields in each of these rows of tidy data."""
        delimiters = self._unquoted(data, self.delimiter.encode())
        return np.searchsorted(delimiters, stops) - np.searchsorted(delimiters, starts) + 1

    def as_one_column(self, rows: bytes) -> bytes:
        """Tidy rows that end in LF, with each field on a line of its own."""
        text = _view(rows).copy()
        text[self._unquoted(rows, self.delimiter.encode())] = ord("\n")
        return text.tobytes()

    def count_delimiters(self, data: bytes) -> int:
        """Quoted ones too, which needs little memory."""
        if not self.aligned:
            return data.count(self.delimiter.encode())
        spaces = _any_of(_view(data), b" \t")
        return int(np.count_nonzero(spaces[1:] < spaces[:-1]))

    def fields(self, row: bytes, most: int | None = None) -> list[str]:
        """The trimmed and unquoted fields of one tidy row, or the first of them."""
        text = row.decode(errors="replace")
        if '"' not in text:
            return list(map(str.strip, text.split(self.delimiter, most or -1)[:most]))
        mark = re.escape(self.delimiter)
        found = re.finditer(f'(?:"((?:[^"]++|"")*+)")?([^{mark}]*){mark}', text + self.delimiter)
        return [((m[1] or "").replace('""', '"') + m[2]).strip() for m in islice(found, most)]

    @property
    def _breaks(self) -> bytes:
        return b"\r\n" + (b" \t" if self.aligned else self.delimiter.encode())

    def _unquoted(self, data: bytes, characters: bytes) -> Positions:
        found = np.flatnonzero(_any_of(_view(data), characters))
        if b'"' not in data:
            return found
        return found.compress(np.searchsorted(self.quotes(data), found) & 1 == 0)


def _view(data: bytes) -> NDArray[np.uint8]:
    return np.frombuffer(data, np.uint8)


def _any_of(text: NDArray[Any], characters: bytes) -> Bools:
    found: Bools = text == characters[0]
    for character in characters[1:]:
        found |= text == character
    return found
