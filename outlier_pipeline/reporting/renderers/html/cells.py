"""Table cells that hold users' values, in which irregular whitespace must be visible."""

import re
from typing import Self

from outlier_pipeline.core.formatting import escape_control_characters

MAX_CELL_LENGTH = 200
_IRREGULAR_WHITESPACE = re.compile(r"(^\s+|\s+\Z|\s{2,}|[^\S ])")


class ValueCell(str):
    """The displayed text, in which an irregular space is "·" and other whitespace is escaped."""

    segments: list[str]
    """The parts of the text. Those at odd indices are irregular whitespace."""

    def __new__(cls, value: str | None, max_length: int = MAX_CELL_LENGTH) -> Self:
        segments = _IRREGULAR_WHITESPACE.split(truncate_middle(value or "", max_length))
        segments[1::2] = [segment.replace(" ", "·") for segment in segments[1::2]]
        segments = list(map(escape_control_characters, segments))
        cell = super().__new__(cls, "".join(segments))
        cell.segments = segments
        return cell


def truncate_middle(text: str, max_length: int) -> str:
    """Shorten `text` to `max_length` characters, keeping its end, which may be whitespace."""
    if len(text) <= max_length:
        return text
    tail_length = max_length // 4
    return text[: max_length - tail_length - 1] + "…" + text[-tail_length:]
