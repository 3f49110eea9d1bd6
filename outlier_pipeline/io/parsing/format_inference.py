"""Resolves a column's convention: its decimal separator, or its order of day and month."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
import polars as pl

from outlier_pipeline.core.column import ColumnType, Floats, Kind
from outlier_pipeline.core.errors import DataError
from outlier_pipeline.core.formatting import format_list, quote_text
from outlier_pipeline.io.parsing.candidates import parse_sample
from outlier_pipeline.io.parsing.date_patterns import DATE_ORDERS, get_date_order
from outlier_pipeline.io.parsing.dates import NON_DOT_SEPARATED
from outlier_pipeline.io.parsing.percentages import PercentageProfile, get_percent_mask
from outlier_pipeline.io.parsing.results import AMBIGUOUS_POINT, CellExample, ParseResult
from outlier_pipeline.io.parsing.source import ParseOptions
from outlier_pipeline.io.parsing.time_zones import describe_unresolved_zone

ORDER_NAMES = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
_UNPARSED_HINT = "to leave the column unparsed, set it to `text` in `types`, under `input`"


def get_convention(column_type: ColumnType) -> str | None:
    """Return the decimal separator or date order of `column_type`, if it has a text format."""
    if column_type.text_format is None:
        return None
    if column_type.kind == "number":
        return column_type.text_format.decimal_separator
    return get_date_order(column_type.text_format.date_format)


def find_candidate_conventions(result: ParseResult, kind: Kind, options: ParseOptions) -> list[str]:
    """Return the conventions that `options` permits and that match most cells of `result`."""
    is_number = kind == "number"
    declared = options.decimal_separator if is_number else get_date_order(options.date_format)
    # A year-first `date_format` does not determine the order of another column's 03/04/2024.
    if declared and (declared != "ymd" or result.convention_counts[declared]):
        return [declared]
    counts = {key: result.convention_counts[key] for key in (".," if is_number else DATE_ORDERS)}
    if is_number and options.field_separator == "," and counts[","]:
        # Otherwise one mistyped 2,5 would multiply a column of values such as 1.234 by 1000.
        counts["."] += result.convention_counts[AMBIGUOUS_POINT]
    return [convention for convention, count in counts.items() if count == max(counts.values())]


@dataclass
class FormatResolver:
    """Resolves a convention from the column's cells, then the lock, then the other columns."""

    format_row_location: Callable[[int], str]
    head: pl.DataFrame
    options: ParseOptions
    evidence: Mapping[str, tuple[Kind, ParseResult]]
    """The kind and the parse result of each parsed column."""

    def resolve_convention(self, name: str) -> str:
        """Return the convention of column `name`, or raise DataError if it is ambiguous."""
        kind, result = self.evidence[name]
        candidates = find_candidate_conventions(result, kind, self.options)
        if len(candidates) == 1:
            return candidates[0]
        locked = self.options.locked_types.get(name)
        if locked and locked.kind == kind and (convention := get_convention(locked)) in candidates:
            return convention
        if kind == "number":
            return self._resolve_decimal_separator(name, result)
        return self._resolve_date_order(name, result, candidates)

    def _resolve_decimal_separator(self, name: str, result: ParseResult) -> str:
        delimiter = self.options.field_separator
        if delimiter == "," and not result.ambiguous_cells and not result.convention_counts[","]:
            return "."
        if len(self._file_separators) == 1:
            return next(iter(self._file_separators))
        examples = dict(result.ambiguous_cells)
        if delimiter != ";" and not self._file_separators:
            examples.pop(".", None)
        if examples:
            separator = "point" if min(examples, key=examples.__getitem__) == "." else "comma"
            cause = f"is ambiguous: its {separator} may be a decimal or a thousands separator"
            hint = 'set the decimal separator under `input`: `decimal: "."` or `decimal: ","`'
            raise self._build_error(name, min(examples.values()), cause, hint)
        return "," if delimiter == ";" else "."

    def _resolve_date_order(self, name: str, result: ParseResult, orders: list[str]) -> str:
        if not result.convention_counts[NON_DOT_SEPARATED]:
            return orders[0]
        if len(file_orders := self._file_orders.intersection(orders)) == 1:
            return file_orders.pop()
        keys = map(" ".join, combinations(orders, 2))
        examples = [result.ambiguous_cells[key] for key in keys if key in result.ambiguous_cells]
        if not examples:
            return orders[0]
        cause = f"may be {format_list((ORDER_NAMES[order] for order in orders), 'or')}"
        hint = 'set the format under `input`, such as `date_format: "%d/%m/%Y"` or `"%m/%d/%Y"`'
        raise self._build_error(name, min(examples), cause, hint)

    def check_single_unit(self, name: str, result: ParseResult) -> None:
        """Raise DataError if `result` has more than one currency or unit."""
        if len(result.unit_examples) > 1:
            first, second = sorted(result.unit_examples.values())[:2]
            cause = (
                f"is not in the currency or unit of {quote_text(first.text)} "
                f"({self.format_row_location(first.row_index)}), so they cannot be compared"
            )
            hint = (
                "convert the amounts to one currency or move the currency to a separate column; "
                f"{_UNPARSED_HINT}"
            )
            raise self._build_error(name, second, cause, hint)

    def check_time_zones(self, name: str, result: ParseResult) -> None:
        """Raise DataError if `result` has a time zone abbreviation without a single offset."""
        if result.unresolved_zones:
            cell, zone = min((cell, zone) for zone, cell in result.unresolved_zones.items())
            hint = f'set its UTC offset under `input`: `zone_offsets: {{{zone}: "+HH:MM"}}`'
            raise self._build_error(name, cell, describe_unresolved_zone(zone), hint)

    def check_percentages(self, name: str, text: pl.Series, values: Floats) -> None:
        """Raise DataError if the cells `text`, parsed as `values`, mix `%` with fractions."""
        percent_mask = get_percent_mask(text) & np.isfinite(values)
        profile = PercentageProfile.from_values(values, percent_mask)
        if not profile.has_fraction:
            return
        percent_row = int(percent_mask.argmax())
        fraction_row = int((~percent_mask & (np.abs(values) == profile.min_unitless)).argmax())
        cause = (
            f"is a percentage, but {quote_text(text[fraction_row])} "
            f"({self.format_row_location(fraction_row)}) may be a fraction, "
            "so they cannot be compared"
        )
        hint = f"write every cell with `%`, or every cell as a fraction; {_UNPARSED_HINT}"
        raise self._build_error(name, CellExample(percent_row, text[percent_row]), cause, hint)

    def _build_error(self, name: str, cell: CellExample, cause: str, hint: str) -> DataError:
        location = f"{self.format_row_location(cell.row_index)}, column {quote_text(name)}"
        return DataError(f"{location}: {quote_text(cell.text)} {cause}", hint=hint)

    @cached_property
    def _file_separators(self) -> set[str]:
        return self._find_file_conventions("number", "[0-9][.,][0-9]")

    @cached_property
    def _file_orders(self) -> set[str]:
        return self._find_file_conventions("date", "[0-9][-/.][0-9]+[-/.]")

    def _find_file_conventions(self, kind: Kind, regex: str) -> set[str]:
        """Return the conventions of the unambiguous columns of `kind`.

        A column outside `evidence` is sampled from `head`, if one of its cells matches `regex`.
        """
        results = [result for other_kind, result in self.evidence.values() if other_kind == kind]
        sample_options = ParseOptions(missing_markers=self.options.missing_markers)
        for column in self.head:
            is_unparsed = column.name not in self.evidence and column.dtype == pl.String
            if not is_unparsed or self.options.declared_kinds.get(column.name, kind) != kind:
                continue
            if column.alias("text").str.contains(regex).any():
                sample = parse_sample(column, kind, sample_options)
                results += [sample] if sample.is_majority_kind(kind) else []
        candidates = (find_candidate_conventions(result, kind, self.options) for result in results)
        return {choices[0] for choices in candidates if len(choices) == 1}
