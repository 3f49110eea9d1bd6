"""Parses Hive partition directories, such as `day=1/`, into column values."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from urllib.parse import unquote

import polars as pl

from outlier_pipeline.core.errors import DataError
from outlier_pipeline.core.formatting import format_list, quote_text
from outlier_pipeline.io.dataset.discovery import FileListing, ListedFile

_NULL_VALUE = "__HIVE_DEFAULT_PARTITION__"


def parse_partition_values(file: ListedFile) -> dict[str, str | None]:
    """The decoded `key=value` directories of `file.name`, outermost first."""
    values: dict[str, str | None] = {}
    for directory in file.name.split("/")[:-1]:
        key, separator, value = directory.partition("=")
        if not (key and separator):
            continue
        try:
            key, value = unquote(key, errors="strict"), unquote(value, errors="strict")
        except UnicodeDecodeError:
            message = f"{file.label}: the partition {directory} is not percent-encoded UTF-8"
            raise DataError(message, hint="rename it; write a literal % as %25") from None
        if key in values:
            message = f"{file.label}: the partition key {quote_text(key)} occurs twice in its path"
            raise DataError(message, hint="rename one of the two directories")
        values[key] = None if value == _NULL_VALUE else value
    return values


def add_partition_columns(listing: FileListing) -> FileListing:
    """Adds each file's partition values to its `constants`, with one type per key."""
    # A Delta log, not the path, is the source of its table's partition values.
    rows = [
        {
            key: value
            for key, value in parse_partition_values(file).items()
            if key not in file.schema
        }
        for file in listing.files
    ]
    first_file, keys = listing.files[0], rows[0].keys()
    for file, row in zip(listing.files, rows, strict=True):
        if row.keys() != keys:
            message = (
                f"{file.label} has {_describe_keys(row)}, "
                f"but {first_file.label} has {_describe_keys(keys)}"
            )
            hint = "give every file the same key=value directories, or narrow the input's glob"
            raise DataError(message, hint=hint)
    if not keys:
        return listing
    columns = {key: _infer_column([row[key] for row in rows]) for key in keys}
    files = (
        replace(
            file,
            constants={**file.constants, **{key: columns[key].slice(index, 1) for key in keys}},
        )
        for index, file in enumerate(listing.files)
    )
    return replace(listing, files=tuple(files))


def _describe_keys(keys: Collection[str]) -> str:
    if not keys:
        return "no partition key"
    return f"the partition key{'s' * (len(keys) > 1)} {format_list(map(quote_text, keys))}"


def _infer_column(values: Sequence[str | None]) -> pl.Series:
    """Int64 or Date if every value converts back to the same text, so that `007` stays text."""
    text = pl.Series(values, dtype=pl.String)
    candidates = text.cast(pl.Int64, strict=False), text.str.to_date("%F", strict=False)
    for column in candidates:
        if column.count() and column.cast(pl.String).equals(text):
            return column
    return text
