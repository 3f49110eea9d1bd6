"""Checks that multiple files have compatible columns, types and formats."""

import weakref
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from threading import Lock

import polars as pl

from outlier_pipeline.core.column import Kind
from outlier_pipeline.core.errors import DataError
from outlier_pipeline.core.formatting import format_list, quote_text
from outlier_pipeline.io.formats.base import HEAD_ROWS, Reader
from outlier_pipeline.io.formats.column_loader import build_parse_options
from outlier_pipeline.io.formats.source_info import SourceInfo
from outlier_pipeline.io.parsing.candidates import parse_sample
from outlier_pipeline.io.parsing.format_evidence import CONVENTION_ASPECTS, FormatEvidence
from outlier_pipeline.io.parsing.format_inference import FormatResolver, find_candidate_conventions
from outlier_pipeline.io.parsing.results import ParseResult
from outlier_pipeline.io.parsing.source import ParseOptions
from outlier_pipeline.io.parsing.typed_columns import get_ticks_per_second

# Matches the cells that depend on a convention. A year-first date does not.
_CONVENTION_REGEX = r"\A\s*[0-9]{1,2}[-/.][0-9]{1,2}[-/.][0-9]|\A[^0-9]*[0-9][^-/:]*[.,][0-9]"


def resolve_common_header(readers: Sequence[Reader | SourceInfo]) -> Sequence[str]:
    """Return the first header in `readers`, without the unnamed last columns that others lack.

    Such a column is a trailing separator. Raise DataError if the named columns differ.
    """
    first, column_count = readers[0], min(len(reader.header) for reader in readers)
    for other in readers[1:]:
        _check_same_columns(first, other, column_count)
    return first.header[:column_count]


def _list_required_names(reader: Reader | SourceInfo, column_count: int) -> list[str]:
    is_trailing = reader.is_text_input and not any(reader.header[column_count:])
    return reader.column_names[: column_count if is_trailing else None]


def _check_same_columns(
    first: Reader | SourceInfo, other: Reader | SourceInfo, column_count: int
) -> None:
    """Raise DataError unless both readers have the same columns and are both text or typed."""
    first_names, other_names = (_list_required_names(r, column_count) for r in (first, other))
    expected, actual = set(first_names), set(other_names)
    differences = {
        "lacks": [quote_text(name) for name in first_names if name not in actual],
        "has": [quote_text(name) for name in other_names if name not in expected],
    }
    if expected != actual:
        causes = [f"{verb} {format_list(names)}" for verb, names in differences.items() if names]
        message = f"{other.label} does not have the columns of {first.label}"
        hint = "give the files the same columns, or narrow the glob"
        raise DataError(f"{message}: it {format_list(causes)}", hint=hint)
    if first.is_text_input != other.is_text_input:
        message = f"{other.label} is {other.format} but {first.label} is {first.format}"
        raise DataError(message, hint="run them separately under one lock, or narrow the glob")


def has_common_dialect(readers: Sequence[Reader | SourceInfo]) -> bool:
    return len({reader.separator for reader in readers}) == 1


def compute_column_casts(readers: Sequence[Reader | SourceInfo]) -> list[dict[str, pl.DataType]]:
    """Return, for each of `readers`, the common type of each column that must be cast."""
    if all(reader.format in ("csv", "tsv") for reader in readers):
        return [{} for _ in readers]
    schemas = [reader.read_head().schema for reader in readers]
    common = dict(schemas[0])
    for reader, schema in zip(readers, schemas, strict=True):
        for name, dtype in schema.items():
            supertype = _find_supertype(common.setdefault(name, dtype), dtype)
            if supertype is None and not reader.is_text_input:
                message = (
                    f"{reader.label}: column {quote_text(name)} is of type {dtype}, "
                    f"but of type {common[name]} in the preceding files"
                )
                raise DataError(message, hint="give it one type in every file")
            # Mixed types become text, as in a worksheet column that has numbers and "n/a".
            common[name] = supertype or pl.String()
    return [
        {name: common[name] for name, dtype in schema.items() if dtype != common[name]}
        for schema in schemas
    ]


def _find_supertype(first: pl.DataType, second: pl.DataType) -> pl.DataType | None:
    """Return the wider numeric type, the finer time unit or the non-null type, if one applies."""
    if first == second:
        return first
    if isinstance(first, pl.Datetime) and isinstance(second, pl.Datetime):
        finest = max(first, second, key=get_ticks_per_second)
        return finest if first.time_zone == second.time_zone else None
    dtypes = first, second
    if (
        pl.Null in dtypes
        or all(dtype.is_integer() or dtype.is_float() for dtype in dtypes)
        or all(dtype.is_integer() or dtype.is_decimal() for dtype in dtypes)
        or all(dtype in (pl.String, pl.Categorical, pl.Enum) for dtype in dtypes)
    ):
        frames = [pl.DataFrame(schema={"cells": dtype}) for dtype in dtypes]
        return pl.concat(frames, how="vertical_relaxed").dtypes[0]
    return None


class CrossFileFormatChecker:
    """Rejects files that need different conventions, because a column is parsed under only one."""

    def __init__(self, dataset: Reader, readers: Sequence[Reader]) -> None:
        # `dataset` owns this object, and a cycle would delay the removal of downloaded files.
        self._dataset: Reader = weakref.proxy(dataset)
        self._readers, self._options = readers, dataset.options
        self._has_common_dialect = has_common_dialect(readers)
        self._resolved_columns: set[tuple[int, str]] = set()
        self._observed_batches: set[tuple[int, int, str]] = set()
        self._evidence = FormatEvidence()
        self._conventions: defaultdict[Kind, set[str]] = defaultdict(set)
        self._ambiguous_columns: dict[Kind, tuple[Reader, str]] = {}
        self._mutex = Lock()

    def observe_frame(self, file_index: int, first_row: int, frame: pl.DataFrame) -> None:
        """Record the conventions in one batch of a file. Raise DataError on a conflict."""
        if len(self._readers) == 1:
            return
        for column in frame:
            column_key, batch_key = (file_index, column.name), (file_index, first_row, column.name)
            is_known = column_key in self._resolved_columns or batch_key in self._observed_batches
            if is_known or column.dtype != pl.String:
                continue
            cells, reader = column.alias("text"), self._readers[file_index]
            for sample in [cells.head(HEAD_ROWS), cells] if len(cells) > HEAD_ROWS else [cells]:
                matches = sample.filter(sample.str.contains(_CONVENTION_REGEX)).alias(column.name)
                if len(matches) and self._observe_cells(reader, matches, sample is cells):
                    self._resolved_columns.add(column_key)
                    break
            else:
                self._observed_batches.add(batch_key)

    def _observe_cells(self, reader: Reader, cells: pl.Series, is_whole_batch: bool) -> bool:
        """Record the convention of `cells`, and return whether their column is resolved."""
        options = build_parse_options(reader, self._options, {})
        for kind in CONVENTION_ASPECTS:
            result = parse_sample(cells, kind, ParseOptions(missing_markers=self._options.missing))
            if result.is_majority_kind(kind):
                break
        else:
            return True
        if options.declared_kinds.get(cells.name, kind) != kind:
            return True
        if len(candidates := find_candidate_conventions(result, kind, options)) == 1:
            self._record_convention(reader, cells.name, kind, candidates[0])
            return True
        if is_whole_batch and result.ambiguous_cells:
            self._check_ambiguous(reader, cells.name, kind, result)
        return False

    def _check_ambiguous(self, reader: Reader, name: str, kind: Kind, result: ParseResult) -> None:
        """Require that the file resolves to the same convention alone as in the dataset."""

        def resolve_convention(scope: Reader, head: pl.DataFrame) -> str | None:
            options = build_parse_options(scope, self._options, {})
            resolver = FormatResolver(
                scope.format_row_location, head, options, {name: (kind, result)}
            )
            with suppress(DataError):
                return resolver.resolve_convention(name)
            return None

        convention = resolve_convention(reader, reader.read_head())
        if convention is None:
            # Files with a common dialect may resolve each other's ambiguous cells.
            if self._has_common_dialect:
                return
            raise _build_ambiguity_error(reader, name)
        self._ambiguous_columns.setdefault(kind, (reader, name))
        self._record_convention(reader, name, kind, convention)
        if resolve_convention(self._dataset, self._dataset_head) not in (None, convention):
            raise _build_ambiguity_error(reader, name)

    @cached_property
    def _dataset_head(self) -> pl.DataFrame:
        return self._dataset.read_head()

    def _record_convention(self, reader: Reader, name: str, kind: Kind, convention: str) -> None:
        with self._mutex:
            self._conventions[kind].add(convention)
            self._evidence.record_format(name, CONVENTION_ASPECTS[kind], convention, reader.label)
        if kind in self._ambiguous_columns and len(self._conventions[kind]) > 1:
            raise _build_ambiguity_error(*self._ambiguous_columns[kind])


def _build_ambiguity_error(reader: Reader, name: str) -> DataError:
    message = (
        f"{reader.label}, column {quote_text(name)}: the decimal mark or date order is ambiguous, "
        "and the input files use different formats"
    )
    hint = "set input.decimal or input.date_format, or run the files separately"
    return DataError(message, hint=hint)
