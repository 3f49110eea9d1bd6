"""The engine's representation of a column, independent of the file or frame that it came from."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from outlier_pipeline.core.parallel import map_blocks, scan_blocks

type Floats = NDArray[np.float64]
type Mask = NDArray[np.bool_]
type Indices = NDArray[np.intp]
type Kind = Literal["number", "date", "boolean", "text"]

type CellValues = Floats | pl.Series
"""Numbers, dates or booleans with NaN for missing; or a String series with null for missing."""

ALL_KINDS: tuple[Kind, ...] = ("number", "date", "boolean", "text")
KIND_PLURALS = {"number": "numbers", "date": "dates", "boolean": "true and false", "text": "text"}
_MAX_FORMATTED_MICROSECONDS = 8e18
MAX_EXACT_INTEGER = 2**53
"""Float64 represents every integer up to this magnitude."""
MICROSECONDS_PER_SECOND = 1_000_000
MICROSECONDS_PER_DAY = 86_400 * MICROSECONDS_PER_SECOND


@dataclass(frozen=True)
class TextFormat:
    """How a text column formats its numbers or dates."""

    decimal_separator: str = "."
    thousands_separator: str = ""
    prefix: str = ""
    suffix: str = ""
    negative_style: str = "minus"
    date_format: str | None = None
    has_indian_grouping: bool = False
    """Digits before the last three are grouped in pairs, as in 12,34,567."""
    exponent: str = ""
    """In scientific notation, the text of the exponent zero, such as `E+00` or `e0`."""
    mantissa_decimals: int = 0
    """In scientific notation, the minimum number of digits after the decimal separator."""


@dataclass(frozen=True)
class ColumnType:
    """A column's kind, precision and text format: plain data, which a lock can hold."""

    kind: Kind
    decimals: int | None = None
    """Numbers: the digits after the point that a new value may have. None for typed floats."""
    is_float32: bool = False
    """Numbers: stored as 32-bit floats."""
    resolution_microseconds: int = 1
    """Dates: the microseconds between two values that the column can hold."""
    time_zone: str | None = None
    text_format: TextFormat | None = None
    """None where the column was typed, or is text."""


@dataclass(frozen=True)
class ColumnRequirement:
    """How one column must be read, so that nothing else is parsed or retained."""

    parse_as: Literal["number", "date", "inferred", "if_number"] | None = None
    """Parse as this kind; as the inferred kind; or only if the inferred kind is number."""
    keep_text: bool = False
    """Keep the cells' text too: keys and groups compare as text."""
    is_low_cardinality: bool = False
    """The text has few distinct values, and is best held as a Categorical."""
    keep_untrimmed_text: bool = False
    """Fill in `Column.untrimmed_text`."""
    counts_missing: bool = False
    """Fill in `Column.missing_count`."""


@dataclass(frozen=True)
class MissingCount:
    """One column's missing cells. The counts of several partitions add up to the input's."""

    null_count: int
    marker_count: int
    """Unparsed cells such as `NA`, which are missing unless the whole column is text."""
    value_count: int
    kind_counts: Counter[str]
    """Of the `value_count` other unparsed cells, how many look like each kind but text."""

    def __add__(self, other: MissingCount) -> MissingCount:
        return MissingCount(
            self.null_count + other.null_count,
            self.marker_count + other.marker_count,
            self.value_count + other.value_count,
            self.kind_counts + other.kind_counts,
        )

    @property
    def total(self) -> int:
        parsable_count = max(self.kind_counts.values(), default=0)
        is_text = self.value_count > 0 and 2 * parsable_count <= self.value_count
        return self.null_count + (0 if is_text else self.marker_count)


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    column_type: ColumnType
    values: Floats | None = None
    """NaN where missing or invalid. Dates are microseconds since 1970, booleans 0 and 1."""
    text: pl.Series | None = None
    """String or Categorical, trimmed, null where missing. Always set for the kind `text`."""
    invalid_cells: pl.DataFrame | None = None
    """`row` (Int64, from 0) and `text` of the cells that are neither of the kind nor missing."""
    missing_count: MissingCount | None = None
    """As the column was read, if `ColumnRequirement.counts_missing`."""
    is_other_kind: bool = False
    """Its first cells show that it is not of the kind that it was parsed as."""
    untrimmed_text: pl.Series | None = None
    """`text` with the whitespace around each cell, if the requirement asks for it."""

    def __len__(self) -> int:
        return len(self.numbers if self.text is None else self.text)

    @property
    def numbers(self) -> Floats:
        assert self.values is not None, f"{self.name} was not parsed"
        return self.values

    def to_text(self) -> pl.Series:
        """Return the cells as text, formatting the values if the text was not retained."""
        return format_canonical(self.numbers, self.column_type) if self.text is None else self.text

    def gather_text(self, rows: Indices) -> pl.Series:
        """Return the text of the cells in `rows`, including invalid ones."""
        if self.text is not None:
            return self.text.gather(rows).cast(pl.String)
        text = format_canonical(self.numbers[rows], self.column_type)
        return (
            text if self.invalid_cells is None else text.fill_null(self.gather_invalid_text(rows))
        )

    def gather_invalid_text(self, rows: Indices) -> pl.Series:
        """Return the text of the invalid cells in `rows`, and null for the others."""
        assert self.invalid_cells is not None
        return pl.DataFrame({"row": rows}).join(
            self.invalid_cells, on="row", how="left", maintain_order="left"
        )["text"]

    def get_missing_mask(self) -> Mask:
        if self.values is None:
            assert self.text is not None
            return self.text.is_null().to_numpy()
        missing_mask = np.isnan(self.values)
        if self.invalid_cells is not None:
            missing_mask[self.invalid_cells["row"].to_numpy()] = False
        return missing_mask

    def set_cells(self, rows: Indices, new_values: CellValues, *, may_mutate: bool) -> Column:
        """Return the column with `new_values` in `rows`. `may_mutate` allows reusing `values`."""
        values, text, invalid_cells = self.values, self.text, self.invalid_cells
        if invalid_cells is not None:
            invalid_cells = invalid_cells.filter(~np.isin(invalid_cells["row"].to_numpy(), rows))
        if values is not None:
            numbers = (
                self._parse_texts(rows, new_values)
                if isinstance(new_values, pl.Series)
                else new_values
            )
            values = values if may_mutate and values.flags.writeable else values.copy()
            values[rows] = numbers
            if isinstance(new_values, pl.Series):
                cells = pl.DataFrame({"row": rows, "text": new_values})
                invalid = cells.filter(np.isnan(numbers)).drop_nulls()
                invalid_cells = (
                    invalid
                    if invalid_cells is None
                    else pl.concat([invalid_cells, invalid]).sort("row")
                )
        untrimmed_text = self.untrimmed_text
        if text is not None:
            new_text = (
                new_values
                if isinstance(new_values, pl.Series)
                else format_canonical(new_values, self.column_type)
            )
            text = text.cast(pl.String).clone().scatter(rows, new_text.str.strip_chars())
            if untrimmed_text is not None:
                untrimmed_text = untrimmed_text.clone().scatter(rows, new_text)
        return replace(
            self,
            values=values,
            text=text,
            invalid_cells=invalid_cells,
            untrimmed_text=untrimmed_text,
        )

    def _parse_texts(self, rows: Indices, texts: pl.Series) -> Floats:
        """A cell whose text is unchanged keeps its value. Otherwise only plain numbers parse."""
        is_unchanged = self.to_text().gather(rows).cast(pl.String) == texts.str.strip_chars()
        if (text_format := self.column_type.text_format) and text_format.decimal_separator != ".":
            texts = texts.str.replace(text_format.decimal_separator, ".", literal=True)
        parsed = (
            texts.cast(pl.Float64, strict=False).to_numpy()
            if self.column_type.kind == "number"
            else np.nan
        )
        return np.where(is_unchanged.fill_null(False).to_numpy(), self.numbers[rows], parsed)

    def filter_rows(self, keep_mask: Mask) -> Column:
        invalid_cells = self.invalid_cells
        if invalid_cells is not None:
            invalid_cells = invalid_cells.filter(keep_mask[invalid_cells["row"].to_numpy()])
            renumbered = (np.cumsum(keep_mask) - 1)[invalid_cells["row"].to_numpy()]
            invalid_cells = invalid_cells.with_columns(row=pl.Series(renumbered, dtype=pl.Int64))
        return replace(
            self,
            values=None if self.values is None else select_by_mask(self.values, keep_mask),
            text=None if self.text is None else self.text.filter(keep_mask),
            invalid_cells=invalid_cells,
            untrimmed_text=None
            if self.untrimmed_text is None
            else self.untrimmed_text.filter(keep_mask),
        )


def select_by_mask[Scalar: np.generic](values: NDArray[Scalar], keep_mask: Mask) -> NDArray[Scalar]:
    """`values[keep]`, which NumPy does three times as fast in blocks."""
    selected, length = np.empty(np.count_nonzero(keep_mask), values.dtype), 0

    def append_block(block: slice) -> None:
        nonlocal length
        block_values = values[block][keep_mask[block]]
        selected[length : length + len(block_values)] = block_values
        length += len(block_values)

    map_blocks(append_block, len(values), use_threads=False)
    return selected


def find_matching_rows(predicate: Callable[[slice], Mask], count: int) -> Indices:
    """Return the rows for which `predicate`, called on one block at a time, is true."""
    blocks = scan_blocks(lambda block: np.flatnonzero(predicate(block)) + block.start, count)
    return np.concatenate([np.empty(0, dtype=np.intp), *blocks])


@np.errstate(over="ignore", invalid="ignore")
def has_finite_sum(values: Floats) -> bool:
    """A fast test that all values are finite. It is also false if their sum overflows."""
    return bool(np.isfinite(values.sum()))


def expand_by_mask(values: Floats, mask: Mask) -> Floats:
    """Return `values` at the true elements of `mask`, and NaN elsewhere."""
    if len(values) == len(mask):
        return values
    expanded = np.full((len(mask), *values.shape[1:]), np.nan)
    expanded[mask] = values
    return expanded


def build_null_texts(count: int) -> pl.Series:
    return pl.Series(dtype=pl.String).extend_constant(None, count)


def to_typed_series(values: Floats, column_type: ColumnType) -> pl.Series:
    """Return `values` as the Polars type of their kind, with null for missing."""
    series = pl.Series(values, nan_to_null=True)
    if column_type.kind == "boolean":
        return series.cast(pl.Boolean)
    if column_type.kind == "date":
        return series.cast(pl.Int64, strict=False).cast(pl.Datetime("us", column_type.time_zone))
    return series


def format_canonical(values: Floats, column_type: ColumnType) -> pl.Series:
    """Format `values` independently of the input: no exponent, no ".0", and ISO dates."""
    series = to_typed_series(values, column_type)
    if column_type.kind == "date":
        # Polars panics when it formats a year beyond about 262,000.
        series = series.set(pl.Series(np.abs(values) > _MAX_FORMATTED_MICROSECONDS), None)
        zone = "%:z" if column_type.time_zone else ""
        return series.dt.to_string(
            "%F"
            if column_type.resolution_microseconds >= MICROSECONDS_PER_DAY
            else f"%FT%T%.f{zone}"
        )
    text = series.cast(pl.String)
    if column_type.kind == "boolean":
        return text
    if (np.rint(values) == values).any():
        text = text.str.strip_suffix(".0")
    absolute_values = np.abs(values)
    rows = np.flatnonzero(
        (absolute_values >= 1e15) | ((absolute_values < 1e-4) & (absolute_values > 0))
    )
    if len(rows) and len(rows := rows[text.gather(rows).str.contains("e").to_numpy()]):
        text.scatter(rows, [np.format_float_positional(value, trim="-") for value in values[rows]])
    return text
