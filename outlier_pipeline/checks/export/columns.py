"""Resolves the spec's column names and constants to the names and values in the data."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import polars as pl

from outlier_pipeline.checks.export.conditions import (
    MATCH_ALL_FILTER,
    RowFilter,
    UnsupportedExportError,
)
from outlier_pipeline.checks.export.literals import map_keys_to_values
from outlier_pipeline.checks.export.sql_translation import SqlLiteral, translate_expression
from outlier_pipeline.core.column_names import Header
from outlier_pipeline.core.error_translation import translate_io_errors
from outlier_pipeline.core.formatting import quote_text
from outlier_pipeline.engine.model import FittedModel
from outlier_pipeline.io.formats.base import Reader
from outlier_pipeline.io.parsing.numbers import parse_missing_markers
from outlier_pipeline.spec.models import Rule, Spec


class ColumnResolver:
    def __init__(self, spec: Spec, fitted_model: FittedModel, reader: Reader | None) -> None:
        self.spec, self.reader = spec, reader
        self.header = Header(reader.column_names if reader else fitted_model.column_types)
        self.column_types = {
            m: column_type
            for n, column_type in fitted_model.column_types.items()
            for m in self.header.find_matches(n)
        }
        self.missing_markers = list(parse_missing_markers(spec.settings.input.missing, "."))
        self.get_distinct_cells = cache(self._read_distinct_cells)

    def resolve_input_column(self, name: str) -> str:
        matches = [] if name in self.spec.settings.derive else self.header.find_matches(name)
        if len(matches) != 1 or matches[0] not in self.column_types:
            raise UnsupportedExportError(f"{quote_text(name)} is not a column of the input")
        return matches[0]

    def resolve_numeric_column(self, name: str) -> str:
        if self.column_types[column := self.resolve_input_column(name)].kind != "number":
            raise UnsupportedExportError(f"{quote_text(name)} is not numeric")
        return column

    def translate_where(self, rule: Rule) -> RowFilter:
        if not rule.where:
            return MATCH_ALL_FILTER
        return translate_expression(rule.where, self._resolve_literals)

    def _resolve_literals(
        self, name: str, constants: Sequence[SqlLiteral | None]
    ) -> tuple[str, list[Any]]:
        column_type = self.column_types[column := self.resolve_input_column(name)]
        if column_type.kind == "date" or column_type.is_float32:
            raise UnsupportedExportError(f"a condition cannot match {quote_text(name)}")
        if column_type.kind == "number" and str not in map(type, constants):
            if None in constants:
                return column, [*constants, *self.missing_markers]
            return column, [value for value in constants if value not in self.missing_markers]
        texts = pl.Series([constant for constant in constants if constant], dtype=pl.String)
        literals = self.get_key_values(column, texts)
        # Match null even if this input has none, because a later batch can.
        has_null = any(None in values for values in literals.values())
        nulls = [None] if None in constants and not has_null else []
        keys = (None if constant is None else str(constant) for constant in constants)
        return column, [*nulls, *(value for key in keys for value in literals.get(key, []))]

    def get_key_values(self, column: str, keys: pl.Series) -> dict[str | None, list[Any]]:
        """Return the data's values for each key. A key that the data lacks is its own value."""
        markers, observed = self.spec.settings.input.missing, {}
        if self.reader is not None:
            observed = map_keys_to_values(
                self.get_distinct_cells(column),
                is_text_input=self.reader.is_text_input,
                missing_markers=markers,
            )
        absent_keys = [key for key in keys.unique(maintain_order=True) if key not in observed]
        key_cells = pl.Series(column, absent_keys, dtype=pl.String)
        used_values = {value for values in observed.values() for value in values}
        parsed = map_keys_to_values(key_cells, is_text_input=True, missing_markers=())
        unused = {k: [v for v in parsed.get(k, []) if v not in used_values] for k in absent_keys}
        return observed | unused

    def _read_distinct_cells(self, column: str) -> pl.Series:
        assert self.reader is not None
        with translate_io_errors(f"read {self.reader.label}"):
            batches = self.reader.iter_batches([column])
            parts = (batch.read_frame([column]).to_series().unique() for batch in batches)
            return pl.concat(parts).unique().sort()
