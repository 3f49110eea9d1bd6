"""Converts a text column to the data type that represents all of its cells, if one exists."""

from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from outlier_pipeline.core.column import MAX_EXACT_INTEGER, MICROSECONDS_PER_DAY, Floats
from outlier_pipeline.io.parsing.candidates import ParseCandidate
from outlier_pipeline.io.parsing.dates import infer_date_type
from outlier_pipeline.io.parsing.percentages import PercentageProfile, get_percent_mask
from outlier_pipeline.io.parsing.results import ParseResult
from outlier_pipeline.io.parsing.source import ParseOptions
from outlier_pipeline.io.parsing.text import normalize_text

# A float preserves at most 17 digits, and a telephone number must keep its plus sign.
_LOSSY_AS_FLOAT_REGEX = r"^[^1-9]*[1-9](?:[^0-9eE]*[0-9]){16}[^eE]*[1-9][^eE]*$|^\s*\+[0-9 ]{8,}$"
_NANOSECONDS_REGEX = r":[0-9]{2}[.,][0-9]{6}0*[1-9]"


@dataclass
class TypeProfile:
    """The properties of cells under one `ParseCandidate`. It stores no values."""

    parse_result: ParseResult = field(default_factory=ParseResult)
    matches_kind: bool = True
    """Whether every cell is missing or is of the candidate's kind under some convention."""
    is_parsable: bool = True
    fits_float: bool = True
    fits_integer: bool = True
    percentages: PercentageProfile = field(default_factory=PercentageProfile)
    """Only for a declared kind: otherwise a rule has checked the column, or `%` keeps it text."""

    @classmethod
    def from_cells(
        cls, cells: pl.Series, candidate: ParseCandidate, options: ParseOptions
    ) -> TypeProfile:
        """Profile one batch of `cells` under `candidate`."""
        cells = cells.alias("text")
        result = candidate.parse_cells(cells, options)
        values = result.take_values()
        profile = cls(replace(result, invalid_cells=[]), is_parsable=not result.invalid_cells)
        if candidate.is_inferred:
            profile.matches_kind = result.kind_counts[candidate.kind] >= result.nonmissing_count
        if candidate.kind == "date":
            profile.is_parsable &= not cells.str.contains(_NANOSECONDS_REGEX).any()
        elif candidate.kind == "number":
            large_mask = np.abs(values) >= MAX_EXACT_INTEGER
            large_cells = cells.filter(pl.Series(large_mask))
            profile.fits_integer = (
                not result.decimals and not _parse_integers(large_cells).has_nulls()
            )
            if candidate.is_inferred:
                long_or_signed = cells.filter(
                    (cells.str.len_bytes() > 17) | cells.str.starts_with("+")
                )
                is_lossy = long_or_signed.str.contains(_LOSSY_AS_FLOAT_REGEX).any()
                profile.fits_float = not is_lossy and bool(
                    large_cells.str.contains("(?i)[0-9]e|inf").all()
                )
                profile.fits_integer &= not long_or_signed.str.contains(r"^\+.{8}").any()
            else:
                profile.percentages = PercentageProfile.from_values(values, get_percent_mask(cells))
        return profile

    def __or__(self, other: TypeProfile) -> TypeProfile:
        """Return the profile of these cells followed by those of `other`."""
        merged = ParseResult()
        merged.extend(self.parse_result)
        merged.extend(other.parse_result)
        return TypeProfile(
            merged,
            self.matches_kind and other.matches_kind,
            self.is_parsable and other.is_parsable,
            self.fits_float and other.fits_float,
            self.fits_integer and other.fits_integer,
            self.percentages | other.percentages,
        )

    def resolve_dtype(self, candidate: ParseCandidate) -> pl.DataType | None:
        """Return the data type for the cells, or None if only text represents them all."""
        has_mixed_units = len(self.parse_result.unit_examples) > 1 or self.percentages.has_fraction
        if has_mixed_units or not (self.matches_kind and self.is_parsable):
            return None
        if candidate.kind == "number":
            return pl.Int64() if self.fits_integer else pl.Float64() if self.fits_float else None
        if candidate.kind == "boolean":
            return pl.Boolean()
        column_type = infer_date_type(self.parse_result.format_counts)
        has_time = column_type.resolution_microseconds < MICROSECONDS_PER_DAY
        return pl.Datetime("us", column_type.time_zone) if has_time else pl.Date()


def convert_text_column(
    cells: pl.Series,
    candidate: ParseCandidate | None,
    dtype: pl.DataType | None,
    options: ParseOptions,
) -> pl.Series:
    """Convert `cells` to `dtype`. If `dtype` is None, only set the missing cells to null."""
    name, cells = cells.name, cells.alias("text")
    if candidate is None or dtype is None:
        if options.missing_markers:
            cells = cells.set(normalize_text(cells, options.missing_markers).is_null(), None)
        return cells.replace("", None).alias(name)
    values = replace(candidate, is_inferred=False).parse_cells(cells, options).take_values()
    return _cast_parsed_values(dtype, values, cells).alias(name)


def _cast_parsed_values(dtype: pl.DataType, values: Floats, cells: pl.Series) -> pl.Series:
    series = pl.Series(values, nan_to_null=True)
    if dtype.is_temporal():
        return series.cast(pl.Int64).cast(pl.Datetime("us")).cast(dtype)
    series = series.cast(dtype, strict=False)
    if dtype == pl.Int64 and len(
        large_indices := np.flatnonzero(np.abs(values) >= MAX_EXACT_INTEGER)
    ):
        series.scatter(large_indices, _parse_integers(cells.gather(large_indices)))
    return series


def _parse_integers(cells: pl.Series) -> pl.Series:
    return cells.str.strip_chars().cast(pl.Int64, strict=False)
