"""Finds, in a block of text, the few lines that may be something other than a row."""

from bisect import bisect_left
from collections.abc import Iterator

import numpy as np

from tocsin_detector.flows.parsing.layout import Layout


class MarkedLines:
    """Where a block's lines start, and which of them may be something other than a row."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._octets = np.frombuffer(data, np.uint8)
        self._starts = np.concatenate([[0], np.flatnonzero(self._octets == ord("\n")) + 1])
        self._marked: dict[tuple[bytes | None, ...], list[int]] = {}
        self.count = len(self._starts) - 1

    def between(self, first: int, stop: int) -> bytes:
        return self._data[self._starts[first] : self._starts[stop]]

    def next_marked(self, line: int, layout: Layout) -> int:
        marks = (layout.header_word, *layout.prefixes)
        if marks not in self._marked:
            self._marked[marks] = [*sorted(self._find(layout)), self.count]
        return self._marked[marks][bisect_left(self._marked[marks], line)]

    def _find(self, layout: Layout) -> Iterator[int]:
        for prefix in layout.prefixes:
            lines = np.arange(self.count)
            for offset, octet in enumerate(prefix):
                lines = lines[self._octets[self._starts[lines] + offset] == octet]
            yield from lines.tolist()
        position = 0
        while layout.header_word and (position := self._data.find(layout.header_word, position)) >= 0:
            line = int(self._starts.searchsorted(position, side="right")) - 1
            position = int(self._starts[line + 1])
            yield line
