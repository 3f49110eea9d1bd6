"""Decides whether a text column that no rule parses can be converted without losing meaning."""

from collections.abc import Iterable
from dataclasses import dataclass

import polars as pl

from outlier_pipeline.io.formats.precision import MAX_SAFE_DIGITS, has_inexact_literal
from outlier_pipeline.io.parsing import ParseOptions
from outlier_pipeline.io.parsing.candidates import ParseCandidate
from outlier_pipeline.io.parsing.results import ParseResult

_CANONICAL_NUMBER = r"^(?:0|-?[1-9][0-9]*|-?(?:0|[1-9][0-9]*)\.[0-9]*[1-9])$"
# A code such as 1E5, or a telephone number in E.164 notation.
_IDENTIFIER_LIKE_NUMBER = r"^(?:[0-9]+[eE][0-9]+|\+[0-9]{7,15})$"
# A version (1.10.12) or a sort code (12-03-45) also parses as a date with a two-digit year.
_IDENTIFIER_LIKE_DATE = r"^\s*[0-9]{1,2}[.-][0-9]{1,2}[.-][0-9]{1,2}\s*$"


@dataclass(frozen=True)
class Notation:
    """How the cells of a column are written. `|` combines the notations of two batches."""

    is_ambiguous: bool = False
    """A cell may be an identifier, or has more digits than a float preserves."""
    is_irregular: bool = False
    """A cell has a plus sign, an exponent or grouping, so another may have the same value."""
    scales: frozenset[int] = frozenset()
    """The distinct numbers of digits after the decimal mark."""
    padded_scales: frozenset[int] = frozenset()
    """The scales of the cells whose fraction ends in 0."""

    def __or__(self, other: Notation) -> Notation:
        return Notation(
            self.is_ambiguous or other.is_ambiguous,
            self.is_irregular or other.is_irregular,
            self.scales | other.scales,
            self.padded_scales | other.padded_scales,
        )


def scan_notation(cells: pl.Series, candidate: ParseCandidate, options: ParseOptions) -> Notation:
    """Return the notation of one batch of `cells` under `candidate`."""
    cells = cells.alias("text")
    if candidate.kind == "date" and not options.date_format:
        return Notation(is_ambiguous=cells.str.contains(_IDENTIFIER_LIKE_DATE).any())
    if candidate.kind != "number":
        return Notation()
    if candidate.convention == ",":
        cells = cells.str.replace_many([",", "."], [".", ","])
    noncanonical = cells.filter(~cells.str.contains(_CANONICAL_NUMBER)).str.strip_chars()
    noncanonical = noncanonical.filter(noncanonical.str.contains("[0-9]"))
    is_padded = noncanonical.str.contains(r"\.[0-9]*0$")
    is_plain = noncanonical.str.contains(r"^(?:-?[1-9][0-9]*|0)\.[0-9]*0$|^-0\.0*[1-9][0-9]*0$")
    long_cells = cells.filter(cells.str.len_bytes() > MAX_SAFE_DIGITS + 1)
    fractions = long_cells.filter(long_cells.str.contains(".", literal=True))
    return Notation(
        is_ambiguous=noncanonical.str.contains(_IDENTIFIER_LIKE_NUMBER).any()
        or has_inexact_literal(fractions.str.replace_all(r"[^-0-9.eE]", "")),
        is_irregular=not is_plain.all(),
        scales=_get_scales(cells),
        padded_scales=_get_scales(noncanonical.filter(is_padded)),
    )


def _get_scales(cells: pl.Series) -> frozenset[int]:
    cells = cells.str.strip_chars_end()
    scales = cells.str.len_bytes() - cells.str.find(".", literal=True) - 1
    return frozenset(scales.filter(cells.is_not_null()).fill_null(0).unique())


def is_ambiguous(notation: Notation, result: ParseResult, candidate: ParseCandidate) -> bool:
    """Whether the text may mean something that the converted value does not."""
    if candidate.kind != "number":
        return notation.is_ambiguous
    # 1.10 with 1.9 in one column is a version. With 2.25, the 0 is fixed-point padding.
    is_version = bool(notation.padded_scales & {2, 3}) and len(notation.scales - {0}) > 1
    has_affix = any(
        style.prefix or style.suffix or style.negative_style in ("parentheses", "trailing")
        for style in result.format_counts
    )
    return notation.is_ambiguous or is_version or has_affix


def may_collide(notation: Notation, result: ParseResult, candidate: ParseCandidate) -> bool:
    """Whether the notation allows two different cells to have one value."""
    if candidate.kind == "date":
        has_time_zone = any(style.has_time_zone for style in result.format_counts)
        return len(result.format_counts) > 1 or has_time_zone or result.has_hour_24
    # With `2.0` as the only padded form, its only equivalent is `2`.
    other_scales = notation.scales & {0, 1} if notation.padded_scales == {1} else notation.scales
    return notation.is_irregular or (bool(notation.padded_scales) and len(other_scales) > 1)


def has_collision(batches: Iterable[tuple[pl.Series, pl.Series]]) -> bool:
    """Whether two different cells have one value. Each batch is the cells and their values."""
    pairs = pl.concat(
        pl.DataFrame({"text": cells.alias("text").str.strip_chars().hash(), "value": values})
        .drop_nulls()
        .unique()
        for cells, values in batches
    )
    return pairs["text"].n_unique() > pairs["value"].n_unique()
