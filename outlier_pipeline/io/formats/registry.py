"""The registry of file formats, and format resolution from a path."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import polars as pl

from outlier_pipeline.core.errors import DataError, SpecError
from outlier_pipeline.core.formatting import format_list
from outlier_pipeline.io.formats.base import BatchChanges, Reader
from outlier_pipeline.io.formats.limits import check_column_count
from outlier_pipeline.io.storage.compression import COMPRESSION_BY_SUFFIX
from outlier_pipeline.spec.read_options import ReadOptions


@dataclass(frozen=True, eq=False)
class FormatHandler[FormatReader: Reader]:
    """The functions that implement a format.

    Attributes:
        open_reader: Takes the path, the `input` options and the columns that the spec expects.
        write_frames: Writes one or more frames of one schema to a path.
        rewrite_input: Writes a reader's rows to the cleaned path and the dropped path with the
            given compression, preserving details of the input that a frame cannot represent.
        check_batches: Yields its argument, and raises as soon as the format cannot store it.
    """

    open_reader: Callable[[Path, ReadOptions, Sequence[str]], FormatReader]
    write_frames: Callable[[Iterator[pl.DataFrame], Path, FileFormat], None]
    rewrite_input: Callable[[FormatReader, BatchChanges, Path, Path, str | None], None] | None
    check_batches: Callable[[BatchChanges], BatchChanges] = iter


@dataclass(frozen=True, eq=False)
class FileFormat:
    """A registry entry. `resolve_format` returns a copy with the settings for one path."""

    name: str
    extensions: tuple[str, ...]
    handler_name: str
    """The `module:attribute` of the `FormatHandler`, relative to this package."""
    signatures: tuple[bytes, ...] = ()
    """The magic bytes. A format without any is text, and can be compressed."""
    is_columnar: bool = False
    separator: str | None = None
    compression: str | None = None
    is_writable: bool = True

    @property
    def is_text(self) -> bool:
        """Whether cells are untyped, as in delimited text."""
        return self.separator is not None

    def load_handler(self) -> FormatHandler[Any]:
        """Import the handler on first use, so that a run loads only the formats that it needs."""
        handler: FormatHandler[Any] = resolve_name(f"{__package__}.{self.handler_name}")
        return handler

    def is_format_of(self, reader: Reader) -> bool:
        return self.name == reader.format

    def with_separator(self, separator: str) -> FileFormat:
        return replace(self, separator=separator)

    def write_frames(self, frames: Iterator[pl.DataFrame], path: Path) -> None:
        """Write `frames`, which are one or more frames of one schema, to `path`."""
        if not self.is_writable:
            message = "the only workbook format that can be written is .xlsx"
            raise SpecError(message, hint="name an output that ends in .xlsx")
        self.load_handler().write_frames(frames, path, self)


_READ_ONLY_WORKBOOK_EXTENSIONS = (".xls", ".xlsm", ".xlsb", ".ods")
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_ARROW_EXTENSIONS = (".arrow", ".feather", ".ipc", ".arrows")
_ARROW_SIGNATURES = (b"ARROW1\0", b"\xff\xff\xff\xff")

FORMATS = (
    FileFormat("csv", (".csv", ".txt"), "delimited.writer:CSV", separator=","),
    FileFormat("tsv", (".tsv", ".tab"), "delimited.writer:TSV", separator="\t"),
    FileFormat("parquet", (".parquet", ".pq"), "parquet:PARQUET", (b"PAR1\x15",), is_columnar=True),
    FileFormat("arrow", _ARROW_EXTENSIONS, "arrow:ARROW", _ARROW_SIGNATURES, is_columnar=True),
    FileFormat("jsonl", (".jsonl", ".ndjson"), "jsonl.writer:JSON_LINES"),
    FileFormat(
        "excel",
        (".xlsx", *_READ_ONLY_WORKBOOK_EXTENSIONS),
        "excel.writer:EXCEL",
        _WORKBOOK_SIGNATURES,
    ),
    FileFormat("json", (".json",), "jsonl.writer:JSON_ARRAY"),
)

DATA_EXTENSIONS = frozenset(suffix for entry in FORMATS for suffix in entry.extensions) - {".json"}
"""The extensions that mark a file such as `_old.csv` as data. `_stats.json` is metadata."""


def get_extension(name: str) -> str:
    """Return the suffixes of `name` that determine its format, such as .parquet or .csv.gz."""
    path = Path(name)
    is_compressed = path.suffix.lower() in COMPRESSION_BY_SUFFIX
    return Path(path.stem).suffix + path.suffix if is_compressed else path.suffix


def get_output_extension(name: str) -> str:
    """Return the extension for a copy of the file `name`, which is .xlsx for any workbook."""
    extension = get_extension(name)
    return ".xlsx" if extension.lower() in _READ_ONLY_WORKBOOK_EXTENSIONS else extension


def resolve_format(path: Path, format_name: str | None = None) -> FileFormat:
    """Return the format `format_name`, or that of `path`, with the compression of `path`."""
    compression = COMPRESSION_BY_SUFFIX.get(path.suffix.lower())
    extension = Path(path.stem if compression else path.name).suffix.lower()
    for entry in FORMATS:
        if entry.name != format_name and (format_name or extension not in entry.extensions):
            continue
        if compression and entry.signatures:
            message = f"{path}: the {entry.name} format has built-in compression"
            raise SpecError(message, hint=f"use the file without {path.suffix}")
        is_read_only = entry.name == "excel" and extension in _READ_ONLY_WORKBOOK_EXTENSIONS
        return replace(entry, compression=compression, is_writable=not is_read_only)
    extensions = format_list((entry.extensions[0] for entry in FORMATS), "or")
    hint = f"use the extension {extensions}; for an input, you can also set input.format"
    raise SpecError(f"cannot determine the format of {path}", hint=hint)


def open_file_reader(path: Path, options: ReadOptions, expected_columns: Sequence[str]) -> Reader:
    """Open the local file `path`. `expected_columns` helps to locate the header and the sheet."""
    file_format = resolve_format(path, options.format)
    if path.is_file():
        _check_signature(path, file_format)
    if options.sheet is not None and file_format.name != "excel":
        raise SpecError(f"input.sheet requires a workbook, but {path} is {file_format.name}")
    reader: Reader = file_format.load_handler().open_reader(path, options, expected_columns)
    reader.options = options
    check_column_count(reader.label, len(reader.header))
    return reader


def _check_signature(path: Path, expected: FileFormat) -> None:
    """Raise `DataError` if `path` is empty or its magic bytes contradict `expected`."""
    with path.open("rb") as file:
        prefix = file.read(8)
    if not prefix:
        raise DataError(f"{path} is empty")
    actual = next((entry.name for entry in FORMATS if prefix.startswith(entry.signatures)), None)
    if actual is None:
        if expected.signatures and not (expected.name == "parquet" and prefix.startswith(b"PAR1")):
            message = f"{path} is not in the {expected.name} format"
            raise DataError(message, hint="if it is text, set input.format to csv or jsonl")
    elif actual != expected.name:
        content, hint = f"in the {actual} format", f"rename it or set input.format: {actual}"
        if actual == "excel":
            content, hint = "a workbook or a zip archive", f"{hint}; extract an archive first"
        raise DataError(f"{path} is {content}, not {expected.name}", hint=hint)
