"""Where rows and fields begin and end in UTF-8 bytes, by the same quoting rules as pyarrow.csv."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pca_tasks.core.arrays import Bools

Positions = NDArray[np.intp]

LINE_END = re.compile(rb"\r\n?|\n")
_NAMES = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "pipes", " ": "white space"}


def count_lines(data: bytes) -> int:
    return data.count(b"\n") + data.count(b"\r") - data.count(b"\r\n")


@dataclass(frozen=True)
class Dialect:
    delimiter: str  # a space stands for runs of spaces and tabs
    padded: bool = False  # spaces may come between a delimiter and an opening quote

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

    def quotes(self, data: bytes) -> Positions:
        """Where quoted fields open and close, in turn. An odd count means that one stays open."""
        if b'"' not in data:
            return np.empty(0, np.intp)
        text = _view(b"\n" + data)
        found = np.flatnonzero(text == ord('"'))
        if _any_of(text[found[::2] - 1], self._breaks + b'"').all():
            return found - 1  # as a CSV library writes them; a doubled quote closes and reopens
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
        breaks = re.escape(self._breaks)
        opening = b'"' in data and re.search(b'(?<=[%b])"[^%b "]' % (breaks, breaks), data)
        found = opening or LINE_END.search(data)
        return found.start() if found else 0

    def row_ends(self, data: bytes) -> Positions:
        """The position after each line end character outside quotes."""
        return self._unquoted(data, b"\r\n") + 1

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

    def count_delimiters(self, data: bytes) -> int:
        """Quoted ones too, which needs little memory."""
        if not self.aligned:
            return data.count(self.delimiter.encode())
        spaces = _any_of(_view(data), b" \t")
        return int(np.count_nonzero(spaces[1:] < spaces[:-1]))

    def fields(self, row: bytes) -> list[str]:
        """The trimmed and unquoted fields of one tidy row."""
        text = row.decode(errors="replace")
        if '"' not in text:
            return list(map(str.strip, text.split(self.delimiter)))
        mark = re.escape(self.delimiter)
        found = re.findall(f'(?:"((?:[^"]++|"")*+)")?([^{mark}]*){mark}', text + self.delimiter)
        return [(quoted.replace('""', '"') + rest).strip() for quoted, rest in found]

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
