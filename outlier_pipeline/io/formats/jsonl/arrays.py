"""A JSON array of objects as an input, read through a JSON Lines view of the same length.

In the view, each line feed is a carriage return, and the `,` or `]` after each element is a line
feed. An offset therefore means the same in the view and in the file.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from outlier_pipeline.core.errors import DataError
from outlier_pipeline.io.formats.delimited.records import CR, LF
from outlier_pipeline.io.formats.delimited.text import WriteFunction
from outlier_pipeline.io.formats.jsonl.lines import WHITESPACE
from outlier_pipeline.io.formats.jsonl.reader import BLOCK_BYTES, JsonLinesReader
from outlier_pipeline.io.storage.spool import SpilledBytes

_QUOTE, _COMMA, _ARRAY_END = b'",]'
_IS_TOKEN = np.isin(np.arange(256), list(b'",[]{}'))
_DEPTH_CHANGE = np.zeros(256, np.int8)
_DEPTH_CHANGE[list(b"[{")], _DEPTH_CHANGE[list(b"]}")] = 1, -1


class JsonArrayReader(JsonLinesReader):
    format = "json"
    allows_cr_line_ends = False
    hint = (
        "a .json file must be one array of objects; for an object per line, set input.format: jsonl"
    )

    def _prepare_records(self) -> None:
        self.text.resolve_encoding()
        start = self._skip_whitespace(self.body_start)
        if start == self.text.size:
            raise DataError(f"{self.label} is empty")
        if self.text.read_bytes(start, start + 1) != b"[":
            raise self.text.build_error(start, "expected [ at the start of the file", self.hint)
        self.body_start, self.uses_crlf = start + 1, False
        self._element_count = 0
        self._view = SpilledBytes(self._convert_to_lines())
        self.closing_offset = self.body_start + self._view.size - 1
        """The offset of the array's `]`."""
        if (trailing_offset := self._skip_whitespace(self.closing_offset + 1)) < self.text.size:
            raise self.text.build_error(
                trailing_offset, "unexpected content after the array", self.hint
            )

    def _validate_row_count(self, row_count: int) -> None:
        if row_count and row_count != self._element_count:
            raise DataError(f"{self.label} is not JSON: the array has a comma without an element")

    def read_records(self, start: int, stop: int) -> bytes:
        return self._view.read_bytes(start - self.body_start, stop - self.body_start)

    @contextmanager
    def open_record_writer(self, path: Path, compression: str | None) -> Iterator[WriteFunction]:
        """Yield a function that writes lines of the view to `path` as array elements."""
        separator, line_end = b"", (b"\r\r", b"\r\n") if self.uses_crlf else (b"\r", b"\n")

        def write_elements(lines: bytes | memoryview) -> None:
            nonlocal separator
            if len(lines):
                elements = bytes(lines).removesuffix(b"\n").replace(b"\n", b",")
                write(separator + elements.replace(*line_end))
                separator = b","

        with super().open_record_writer(path, compression) as write:
            yield write_elements
            write(self.text.read_bytes(self.closing_offset, self.text.size))

    def _skip_whitespace(self, offset: int) -> int:
        while block := self.text.read_bytes(offset, offset + 4096):
            content = block.lstrip(WHITESPACE)
            offset += len(block) - len(content)
            if content:
                break
        return offset

    def _convert_to_lines(self) -> Iterator[bytes]:
        offset, depth, in_string, pending_escape = self.body_start, 1, 0, b""
        while block := self.text.read_bytes(offset, offset + BLOCK_BYTES):
            unescaped = (pending_escape + block).replace(b"\\\\", b"__").replace(b'\\"', b"__")
            byte_array = np.frombuffer(unescaped, np.uint8)[len(pending_escape) :]
            pending_escape = b"\\" * unescaped.endswith(b"\\")
            offsets = np.flatnonzero(_IS_TOKEN[byte_array])
            is_quote = byte_array[offsets] == _QUOTE
            offsets = offsets[(np.cumsum(is_quote) + in_string) % 2 == 0]
            in_string = (in_string + int(is_quote.sum())) % 2
            changes = _DEPTH_CHANGE[byte_array[offsets]]
            depths = depth + np.cumsum(changes)
            depth += int(changes.sum())
            ends = offsets[depths == 0][:1]
            length = int(ends[0]) + 1 if len(ends) else len(block)
            commas = offsets[(depths == 1) & (byte_array[offsets] == _COMMA) & (offsets < length)]
            view = np.frombuffer(block, np.uint8, length).copy()
            view[view == LF] = CR
            view[commas] = view[ends] = LF
            self._element_count += len(commas) + len(ends)
            self.uses_crlf = self.uses_crlf or b"\r" in block
            yield view.tobytes()
            if len(ends):
                if block[length - 1] != _ARRAY_END:
                    raise self.text.build_error(offset + length - 1, "unmatched }", self.hint)
                return
            offset += len(block)
        raise self.text.build_error(offset, "the file ends before the array's ]", self.hint)
