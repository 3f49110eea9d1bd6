"""Indexes the records in a block of JSON Lines."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from outlier_pipeline.core.column import Indices
from outlier_pipeline.io.formats.delimited.records import CR, LF
from outlier_pipeline.io.formats.delimited.segments import BytesLike, join_spans

_OPEN_BRACE, _CLOSE_BRACE = b"{}"
WHITESPACE = b" \t\r\n"


@dataclass(frozen=True, eq=False)
class LineIndex:
    """The byte spans of the nonblank lines of `data`, including their terminators."""

    data: bytes
    line_end: int
    starts: Indices
    stops: Indices

    def __len__(self) -> int:
        return len(self.starts)

    def find_first_malformed(self) -> int | None:
        """Return the index of the first line that is not enclosed in braces, if there is one."""
        byte_array, last = np.frombuffer(self.data, np.uint8), self.stops - 1
        for terminator in (LF, CR):
            last = last - (byte_array[last] == terminator)
        for index in np.flatnonzero(
            (byte_array[self.starts] != _OPEN_BRACE) | (byte_array[last] != _CLOSE_BRACE)
        ):
            content = self.data[self.starts[index] : self.stops[index]].strip(WHITESPACE)
            if (content[0], content[-1]) != (_OPEN_BRACE, _CLOSE_BRACE):
                return int(index)
        return None

    def join_lines(self, records: Indices) -> BytesLike:
        return join_spans(self.data, self.starts[records], self.stops[records])

    def decode_lines(self, records: Indices) -> pl.Series:
        text = pl.Series("line", [str(self.join_lines(records), "utf-8")])
        return text.str.split(chr(self.line_end), inclusive=True).explode().head(len(records))


def index_lines(data: bytes) -> LineIndex:
    """Index `data`, whose lines end in LF, or in CR if it contains no LF."""
    byte_array, line_end = np.frombuffer(data, np.uint8), LF if LF in data else CR
    stops = np.append(np.flatnonzero(byte_array[:-1] == line_end) + 1, len(data))
    starts = np.append(0, stops[:-1])
    candidates = np.flatnonzero(byte_array[starts] != _OPEN_BRACE).tolist()
    blank = [i for i in candidates if not data[starts[i] : stops[i]].strip(WHITESPACE)]
    return LineIndex(data, line_end, np.delete(starts, blank), np.delete(stops, blank))
