from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Self

import numpy as np
import polars as pl
from pydantic import Field, model_validator

from outlier_pipeline.core.changes import Change, SetCells
from outlier_pipeline.core.column import (
    KIND_PLURALS,
    MAX_EXACT_INTEGER,
    CellValues,
    Column,
    Indices,
    Mask,
)
from outlier_pipeline.core.errors import SpecError
from outlier_pipeline.core.formatting import quote_text
from outlier_pipeline.core.keys import normalize_keys
from outlier_pipeline.core.options import OptionError
from outlier_pipeline.rules.actions.base import Action, ActionInput, ActionTags, check_action_values
from outlier_pipeline.rules.actions.constants import (
    check_copied_digits,
    convert_constants,
    has_exact_digits,
    parse_constant,
)
from outlier_pipeline.rules.actions.precision import round_to_column_precision
from outlier_pipeline.rules.detectors.base import Detections, Fit, Sample
from outlier_pipeline.rules.detectors.tags import DetectorTags
from outlier_pipeline.rules.sql import Expression, Sql


class Replace(Action):
    """Writes the value that `mapping` or `expression` gives, and keeps a cell that gets none."""

    name = "replace"
    tags = ActionTags(effect="set_cells")

    mapping: dict[str, str] = Field(
        default_factory=dict, description="The new value for each old one."
    )
    expression: Sql | None = Field(
        None, description="SQL that computes the new value from the row."
    )

    @model_validator(mode="after")
    def _check_single_source(self) -> Self:
        if bool(self.mapping) == (self.expression is not None):
            raise OptionError(
                "action",
                "replace needs either mapping or expression",
                hint="to empty the cell, use set_null",
            )
        return self

    def get_auxiliary_columns(self) -> Mapping[str, Expression]:
        return {"expression": self.expression} if self.expression else {}

    def needs_exact_digits(self) -> bool:
        return any(map(has_exact_digits, (*self.mapping, *self.mapping.values())))

    def compute_fill_values(
        self, sample: Sample, detections: Detections, fit: Fit, tags: DetectorTags
    ) -> Detections:
        if (source := sample.auxiliary_columns.get("expression")) is None:
            return detections
        rows, kind = detections.flagged_rows, sample.columns[0].column_type.kind
        if kind == "text":
            return replace(detections, fill_values=source.to_text().gather(rows).cast(pl.String))
        if source.column_type.kind != kind and not source.get_missing_mask().all():
            raise SpecError(
                f"expression gives {KIND_PLURALS[source.column_type.kind]}, but the column "
                f"{quote_text(sample.columns[0].name)} holds {KIND_PLURALS[kind]}"
            )
        values = np.full(len(rows), np.nan) if source.values is None else source.values[rows]
        return replace(detections, fill_values=values)

    def apply(self, flags: ActionInput) -> Sequence[Change]:
        column, rows = flags.column, flags.detections.flagged_rows
        if not len(rows):
            return []
        if (values := flags.detections.fill_values) is None:
            has_value, values = self._map_cells(column, rows)
        else:
            has_value = (
                values.is_not_null().to_numpy()
                if isinstance(values, pl.Series)
                else ~np.isnan(values)
            )
        rows, values = rows[has_value], values[np.flatnonzero(has_value)]
        if not isinstance(values, pl.Series):
            values = round_to_column_precision(values, column.column_type)
            problem = "cannot be replaced: the column cannot hold the new value"
            check_action_values(np.isinf(values), problem, "use set_null", rows)
            if self.expression is not None:
                check_copied_digits(values, column.column_type, rows)
        return [SetCells(column.name, rows, values, self.name)]

    def _map_cells(self, column: Column, rows: Indices) -> tuple[Mask, CellValues]:
        """Return which of `rows` are in `mapping`, and the new value of each row."""
        keys = normalize_keys(pl.Series(list(self.mapping)))
        indices = {key: index for index, key in enumerate(keys)}
        old_texts = normalize_keys(column.gather_text(rows))
        matches = (
            old_texts.replace_strict(indices, default=-1, return_dtype=pl.Int64)
            .fill_null(-1)
            .to_numpy(writable=True)
        )
        if column.values is not None:
            values, is_date = column.values[rows], column.column_type.kind == "date"
            for index, text in enumerate(self.mapping):
                old_value = parse_constant(text, column.column_type)
                # Different long integers are equal as floats, so only their text is compared.
                if is_date or abs(old_value) < MAX_EXACT_INTEGER:
                    matches[values == old_value] = index
        new_values = convert_constants(list(self.mapping.values()), column, "mapping")
        return matches >= 0, new_values[np.maximum(matches, 0)]
