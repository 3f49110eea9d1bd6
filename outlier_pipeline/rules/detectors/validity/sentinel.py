from typing import Annotated

import numpy as np
import polars as pl
from pydantic import Field, PlainSerializer, PlainValidator

from outlier_pipeline.core.column import Column, ColumnType, Indices, Kind, Mask, TextFormat
from outlier_pipeline.core.errors import InvalidValueError
from outlier_pipeline.core.keys import match_keys, normalize_keys
from outlier_pipeline.core.options import (
    SCALAR_LIST_SCHEMA,
    DateLiteral,
    LongInteger,
    parse_number_or_date,
)
from outlier_pipeline.rules.detectors.base import Constraint, Detections, Detector, Fit, Sample
from outlier_pipeline.rules.detectors.categorical.distinct import find_rows, list_distinct_values
from outlier_pipeline.rules.detectors.tags import DetectorTags


def _parse_values(given: object) -> tuple[float | DateLiteral | str, ...]:
    """Return numbers or dates if all of `given` are of one of these kinds, and otherwise texts."""
    items = given if isinstance(given, list | tuple) else [given]
    if not items or not all(isinstance(item, str) and item.strip() for item in items):
        raise InvalidValueError(
            "expected one or more numbers, dates or texts",
            hint="for empty cells, use the detector missing",
        )
    try:
        values = tuple(map(parse_number_or_date, items))
    except ValueError:
        return tuple(map(str, items))
    if len({isinstance(value, DateLiteral) for value in values}) > 1:
        raise ValueError("expected one or more numbers, or one or more dates")
    return values


class Sentinel(Detector):
    """Flags the `values` that stand for "unknown", such as 999, 1900-01-01 or n.a.

    Numbers and dates are compared by value, whatever their format. If any of `values` is neither,
    all are compared as text.
    """

    names = ("sentinel",)
    tags = DetectorTags(
        outputs=frozenset({"constraint"}),
        category="missing_value",
        requires_fit=False,
        accepts_unfiltered_rows=True,
    )

    values: Annotated[
        tuple[float | DateLiteral | str, ...],
        PlainValidator(_parse_values),
        PlainSerializer(lambda values: list(map(str, values))),
        SCALAR_LIST_SCHEMA,
    ] = Field(description="The numbers, dates or texts to flag.")

    def get_accepted_kinds(self) -> tuple[Kind, ...]:
        if isinstance(self.values[0], str):
            return ("text",)
        return ("date",) if isinstance(self.values[0], DateLiteral) else ("number",)

    def get_constraint(self, group_fit: Fit, column_type: ColumnType) -> Constraint:
        return Constraint("excluded_values", values=tuple(self._convert_values(column_type)))

    def _convert_values(self, column_type: ColumnType) -> list[float]:
        zone = column_type.time_zone
        return [
            value.to_microseconds(zone) if isinstance(value, DateLiteral) else value
            for value in self.values
            if not isinstance(value, str)
        ]

    def needs_exact_digits(self) -> bool:
        return any(isinstance(value, LongInteger) for value in self.values)

    def detect(self, fit: Fit, sample: Sample, *, score_all: bool = False) -> Detections:
        column = sample.columns[0]
        if column.values is None:
            distinct, texts = list_distinct_values(sample), normalize_keys(pl.Series(self.values))
            matches = distinct.filter(match_keys(distinct, texts))
            return Detections(find_rows(sample, matches.to_frame())[0])
        values = self._convert_values(column.column_type)
        flagged = np.flatnonzero(np.isin(sample.values, np.array(values, dtype=np.float64)))
        if self.needs_exact_digits() and column.column_type.decimals is not None:
            flagged = flagged[self._match_digits(column, flagged)]
        return Detections(flagged)

    def _match_digits(self, column: Column, rows: Indices) -> Mask:
        """For `rows`, which equal a sentinel as floats, whether their digits equal it too."""
        decimal_mark = pl.escape_regex(
            (column.column_type.text_format or TextFormat()).decimal_separator
        )
        text = column.to_text().gather(rows).cast(pl.String)
        digits = text.str.replace(rf"{decimal_mark}0+\b", "").str.replace_all(r"^\D*0*|\D", "")
        numbers = column.numbers[rows]
        matches: Mask = text.str.contains(r"\d[eE][-+]?\d").to_numpy(writable=True)
        for value in self.values:
            if isinstance(value, LongInteger):
                matches |= (numbers == value) & (digits == value.digits.lstrip("-")).to_numpy()
            else:
                matches |= numbers == value
        return matches
