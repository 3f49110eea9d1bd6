"""Reads a text file as UTF-8 bytes, and writes output in the file's original encoding."""

import codecs
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import RLock

import numpy as np

from outlier_pipeline.core.errors import DataError
from outlier_pipeline.core.text_encoding import detect_encoding, find_utf8_sequence
from outlier_pipeline.io.formats.delimited.records import count_lines
from outlier_pipeline.io.formats.limits import RECORD_TOO_LONG_MESSAGE
from outlier_pipeline.io.storage.compression import (
    detect_compression,
    iter_decompressed_blocks,
    open_compressed_writer,
)
from outlier_pipeline.io.storage.spool import SpilledBytes

type WriteFunction = Callable[[bytes | memoryview], object]

BOM = codecs.BOM_UTF8
ENCODING_HINT = "save the file as UTF-8, or set input.encoding"
_MIXED_ENCODING_HINT = (
    "save the whole file as UTF-8; if it has one other encoding, set input.encoding, such as cp1252"
)
_BLOCK_BYTES = 1 << 20
_SAMPLE_BYTES = 1 << 16
_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))


class TextFile:
    """Random access to a decompressed text file, transcoded to UTF-8.

    To avoid an extra pass, the encoding is detected only when `read_bytes` reaches the first
    non-ASCII byte. Reads must therefore be sequential from offset 0 or follow `resolve_encoding`,
    and `size` can grow. Offsets before that byte are the same in either encoding.
    """

    def __init__(self, path: Path, encoding: str | None) -> None:
        self.label = format(path)
        self.encoding = "utf-8"
        self.size = path.stat().st_size
        self._path = path
        self._spilled: SpilledBytes | None = None
        self._mutex = RLock()
        self.compression = detect_compression(self._read_range(0, 4))
        if self.compression:
            self._replace_content(iter_decompressed_blocks(path, self.compression, _BLOCK_BYTES))
        self._is_resolved, self._ascii_length = False, 0
        if encoding:
            self._set_encoding(codecs.lookup(encoding).name)
        elif not (start := self._read_range(0, _SAMPLE_BYTES)).isascii() or b"\0" in start:
            self._detect_encoding(0)

    def read_bytes(self, start: int, stop: int) -> bytes:
        if self._is_resolved:
            return self._read_range(start, stop)
        with self._mutex:
            data = self._read_range(start, stop)
            if self._is_resolved:
                return data
            if data.isascii():
                if start <= self._ascii_length:
                    self._ascii_length = max(self._ascii_length, start + len(data))
                self._is_resolved = self._ascii_length >= self.size
                return data
            self._detect_encoding(start + int((np.frombuffer(data, np.uint8) > 127).argmax()))
            return data if self.encoding == "utf-8" else self._read_range(start, stop)

    def resolve_encoding(self) -> None:
        """Read ahead until the encoding and `size` are final."""
        while not self._is_resolved and self.read_bytes(
            self._ascii_length, self._ascii_length + _BLOCK_BYTES
        ):
            pass

    def _read_range(self, start: int, stop: int) -> bytes:
        if self._spilled is None:
            with self._path.open("rb") as file:
                file.seek(start)
                return file.read(max(stop - start, 0))
        return self._spilled.read_bytes(start, stop)

    def _detect_encoding(self, start: int) -> None:
        sample = self._read_range(start, start + _SAMPLE_BYTES)
        if b"\0" not in sample:
            # Complete the last character, in case it is a multibyte UTF-8 sequence.
            lookahead = self._read_range(start + _SAMPLE_BYTES, start + _SAMPLE_BYTES + 3)
            sample += lookahead[: len(lookahead) - len(lookahead.lstrip(_CONTINUATION_BYTES))]
        # The preceding ASCII bytes prevent a short sample from being detected as UTF-16.
        encoding = detect_encoding(self._read_range(max(start - 256, 0), start) + sample)
        if encoding in ("cp1252", None) and b"\0" not in sample:
            self._check_single_encoding(start, sample)
        if encoding is None:
            message = f"{self.label} is not UTF-8, UTF-16 or Windows-1252 text"
            raise DataError(message, hint=ENCODING_HINT)
        self._set_encoding(encoding)

    def _check_single_encoding(self, start: int, sample: bytes) -> None:
        """Raise DataError if the file has UTF-8 text but `sample`, at `start`, is not UTF-8."""
        for block_start in range(start, self.size, _BLOCK_BYTES):
            # Blocks overlap, so that each character is complete in one of them.
            block = self._read_range(block_start, block_start + _BLOCK_BYTES + 3)
            if (offset := find_utf8_sequence(block)) is None:
                continue
            try:
                sample.decode()
            except UnicodeDecodeError as error:
                line_number = self.get_line_number(block_start + offset)
                message = f"invalid UTF-8, although line {line_number} has UTF-8 text"
                raise self.build_error(start + error.start, message, _MIXED_ENCODING_HINT) from None

    def _set_encoding(self, encoding: str) -> None:
        if encoding in ("utf-16", "utf-32", "utf-8-sig"):
            # These codecs strip the byte-order mark. The endian-specific codecs preserve it.
            byte_order = "-be" if b"\xfe\xff" in self._read_range(0, 4) else "-le"
            encoding = "utf-8" if encoding == "utf-8-sig" else encoding + byte_order
        if encoding != "utf-8":
            self._replace_content(self._iter_transcoded(encoding))
        self.encoding, self._is_resolved = encoding, True

    def _replace_content(self, content: Iterator[bytes]) -> None:
        self._spilled = SpilledBytes(content)
        self.size = self._spilled.size

    def _iter_transcoded(self, encoding: str) -> Iterator[bytes]:
        decoder, line_number = codecs.getincrementaldecoder(encoding)(), 1
        try:
            for start in range(0, self.size, _BLOCK_BYTES):
                text = decoder.decode(self._read_range(start, start + _BLOCK_BYTES)).encode()
                line_number += count_lines(text)
                yield text
            decoder.decode(b"", final=True)
        except UnicodeDecodeError as error:
            line_number += count_lines(
                error.object[: error.start].decode(encoding, "ignore").encode()
            )
            message = f"{self.label}, line {line_number}: invalid {encoding} text"
            raise DataError(message, hint=ENCODING_HINT) from None

    def check_utf8(self, data: bytes, length: int, offset: int) -> None:
        """Validate `data[:length]`, which was read at `offset`."""
        if offset + length > self._ascii_length and not data.isascii():
            try:
                str(memoryview(data)[:length], "utf-8")
            except UnicodeDecodeError as error:
                message = "invalid UTF-8, although the preceding lines are UTF-8"
                raise self.build_error(offset + error.start, message, ENCODING_HINT) from None

    def get_line_number(self, offset: int) -> int:
        line_number, ends_in_return = 1, False
        for start in range(0, offset, _BLOCK_BYTES):
            block = self._read_range(start, min(start + _BLOCK_BYTES, offset))
            line_number += count_lines(block) - (ends_in_return and block.startswith(b"\n"))
            ends_in_return = block.endswith(b"\r")
        return line_number

    def build_error(self, offset: int, message: str, hint: str | None = None) -> DataError:
        return DataError(f"{self.label}, line {self.get_line_number(offset)}: {message}", hint=hint)

    def build_unterminated_record_error(self, offset: int, *, at_eof: bool) -> DataError:
        """Return the error for a record that reaches the end of the file or the size limit."""
        hint = 'close the quote; a quote within a quoted cell is written twice ("")'
        if at_eof:
            return self.build_error(
                offset, "a quote opens in this record and is never closed", hint
            )
        return self.build_error(offset, RECORD_TOO_LONG_MESSAGE, "look for an unclosed quote")

    @contextmanager
    def open_writer(self, path: Path, compression: str | None) -> Iterator[WriteFunction]:
        """Yield a function that writes complete UTF-8 characters to `path` in `self.encoding`."""
        with open_compressed_writer(path, compression) as file:
            yield lambda data: file.write(self._encode_output(data))

    def _encode_output(self, data: bytes | memoryview) -> bytes | memoryview:
        if self.encoding == "utf-8":
            return data
        try:
            return str(data, "utf-8").encode(self.encoding)
        except UnicodeEncodeError as error:
            character = error.object[error.start]
            message = (
                f"the output has the input's encoding, {self.encoding}, which lacks {character!r}"
            )
            raise DataError(message, hint="save the input as UTF-8") from None
