"""The columns as the rules so far have changed them, and the record of those changes."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace

import numpy as np
import polars as pl

from outlier_pipeline.core.changes import (
    CellUpdates,
    Change,
    ChangeSet,
    DropRows,
    ReplaceColumn,
    SetCells,
)
from outlier_pipeline.core.column import (
    CellValues,
    Column,
    ColumnType,
    Floats,
    Indices,
    Mask,
    TextFormat,
    build_null_texts,
)
from outlier_pipeline.core.errors import DataError, SpecError
from outlier_pipeline.core.formatting import format_count, quote_text
from outlier_pipeline.engine.grouping import GroupIndex, build_group_index
from outlier_pipeline.engine.plan import Plan
from outlier_pipeline.rules.sql import Expression
from outlier_pipeline.spec.document import SpecPath, SpecProblem
from outlier_pipeline.spec.models import Spec

_MAX_EXAMPLES = 3
_DATES_HINT = (
    "these look like dates; use range or sentinel on dates, or derive a number from them, "
    "such as the days between two columns"
)
_INVALID_CELL_HINTS = {
    "number": "correct the data, list such cells under input.missing, or put a not_numeric rule "
    "first; if the column is not numeric, set its type under input.types",
    "date": "correct the data, list such cells under input.missing, set input.date_format, "
    "or put a not_date rule first",
    "boolean": "correct the data, or read the column as text under input.types",
}


type RowLocator = Callable[[pl.DataFrame], pl.DataFrame]
"""Converts `row`, counted through the whole input, to a row within its `file`."""


def describe_located_rows(located: pl.DataFrame) -> pl.Series:
    text = "row " + located["row"].cast(pl.String)
    return text + " of " + located["file"] if "file" in located.columns else text


class Table:
    """Rows keep their indices: a dropped row is only cleared in `active_mask`."""

    def __init__(
        self,
        spec: Spec,
        plan: Plan,
        columns: Mapping[str, Column],
        row_count: int,
        format_row_location: Callable[[int], str],
        first_row: int = 0,
        *,
        owns_columns: bool = False,
        locate: RowLocator | None = None,
    ) -> None:
        """Create the table of a whole input, or of the partition that starts at `first_row`.

        `format_row_location` formats a row index for a message, such as "line 4". With
        `owns_columns`, writable arrays are edited in place.
        """
        self.first_row = first_row
        self.spec = spec
        self.plan = plan
        self.row_count = row_count
        self.format_row_location = format_row_location
        self.locate = locate
        self.active_mask: Mask = np.ones(row_count, dtype=bool)
        self.input_types = {name: column.column_type for name, column in columns.items()}
        self.untransformed_columns: dict[str, Column] = {}
        """Each transformed column before its transform, and the columns derived from it."""
        self._columns = dict(columns)
        self._owns_columns = owns_columns
        self._added_names: list[str] = []
        self._edited_masks: dict[str, Mask] = {}
        self._new_texts: dict[str, pl.Series] = {}
        self._ignored_invalid_rows: dict[str, Indices] = {}
        self._derived_cache: dict[str, Column] = {}
        self._group_index_cache: dict[tuple[str, ...], GroupIndex] = {}

    def fork(self) -> Table:
        """Return an independent table on the same data. No rule may have run yet."""
        location = self.format_row_location, self.first_row
        return Table(
            self.spec, self.plan, self._columns, self.row_count, *location, locate=self.locate
        )

    def describe_rows(self, rows: Indices) -> pl.Series:
        """Name `rows` as the audit numbers them."""
        numbers = pl.Series("row", rows + (self.first_row + 1), dtype=pl.Int64).to_frame()
        return describe_located_rows(numbers if self.locate is None else self.locate(numbers))

    def resolve_column_name(self, name: str) -> str:
        return self.plan.column_names.get(name, name)

    def get_column(self, name: str) -> Column:
        resolved_name = self.resolve_column_name(name)
        derive = self.spec.settings.derive
        if resolved_name not in derive:
            if resolved_name not in self._columns:
                raise SpecError(f"no rule has added the column {quote_text(name)}")
            return replace(self._columns[resolved_name], name=name)
        for source in (
            [] if resolved_name in self._derived_cache else self._find_unevaluated(resolved_name)
        ):
            self._derived_cache[source] = self.evaluate_expression(
                derive[source], ("derive", source)
            )
        return replace(self._derived_cache[resolved_name], name=name)

    def list_sources(self, derived_name: str) -> list[str]:
        """Return the resolved names of the columns that a derived column's expression uses."""
        requirements = self.spec.settings.derive[derived_name].get_column_requirements()
        return [self.resolve_column_name(name) for name, _ in requirements]

    def _find_unevaluated(self, resolved_name: str) -> list[str]:
        """Return the derived columns to evaluate for `resolved_name`, in dependency order."""
        required, ordered = {resolved_name}, []
        for name in reversed(self.spec.settings.derive):
            if name in required and name not in self._derived_cache:
                ordered.append(name)
                required.update(self.list_sources(name))
        return ordered[::-1]

    def get_untransformed_column(self, name: str) -> Column:
        resolved_name = self.resolve_column_name(name)
        column = self.untransformed_columns.get(resolved_name)
        return self.get_column(name) if column is None else column

    def evaluate_expression(self, expression: Expression, spec_path: SpecPath) -> Column:
        with self.attach_spec_location(spec_path):
            return expression.evaluate(
                str(spec_path[-1]), self.get_column, self.row_count, self.spec.today
            )

    def evaluate_valid(self, expression: Expression, spec_path: SpecPath, row_mask: Mask) -> Column:
        """Evaluate `expression`, after checking that `row_mask` has no invalid cell."""
        for name, requirement in expression.get_column_requirements():
            if requirement.parse_as:
                self.check_invalid_cells(name, row_mask)
        return self.evaluate_expression(expression, spec_path)

    def evaluate_condition(
        self, expression: Expression, spec_path: SpecPath, row_mask: Mask
    ) -> Column:
        column = self.evaluate_valid(expression, spec_path, row_mask)
        # A column without any value is parsed as numbers, whatever its intended kind.
        if column.column_type.kind == "number" and column.get_missing_mask().all():
            return replace(column, column_type=ColumnType("boolean"))
        if column.column_type.kind != "boolean":
            message = (
                f"expected a condition that is true or false, found {quote_text(expression.text)}"
            )
            raise self.spec.document.build_error(SpecProblem(spec_path, message))
        return column

    def attach_spec_location(self, spec_path: SpecPath) -> AbstractContextManager[None]:
        return self.spec.document.attach_spec_location(spec_path)

    def get_group_index(self, names: Sequence[str]) -> GroupIndex:
        key = tuple(map(self.resolve_column_name, names))
        if key not in self._group_index_cache:
            # Only the last index is cached, since each takes 4 bytes a row.
            self._group_index_cache = {
                key: build_group_index([self.get_column(name).to_text() for name in names])
            }
        return self._group_index_cache[key]

    def check_invalid_cells(self, name: str, row_mask: Mask) -> None:
        """Raise DataError if `name` has an invalid cell in `row_mask` that no rule has handled."""
        pending, visited = [name], set[str]()
        while pending:
            if (resolved_name := self.resolve_column_name(source := pending.pop())) in visited:
                continue
            visited.add(resolved_name)
            if (expression := self.spec.settings.derive.get(resolved_name)) is None:
                self._check_cells(source, row_mask)
            else:
                pending += [
                    source
                    for source, requirement in expression.get_column_requirements()
                    if requirement.parse_as
                ][::-1]

    def _check_cells(self, name: str, row_mask: Mask) -> None:
        resolved_name = self.resolve_column_name(name)
        column = self.get_column(name)
        if column.invalid_cells is None:
            return
        rows = column.invalid_cells["row"].to_numpy()
        invalid_cells = column.invalid_cells.filter(
            row_mask[rows] & ~np.isin(rows, self._ignored_invalid_rows.get(resolved_name, []))
        )
        if invalid_cells.height:
            first_cells = invalid_cells.head(_MAX_EXAMPLES).select("row", "text").iter_rows()
            examples = ", ".join(
                f"{quote_text(text)} on {self.format_row_location(row)}"
                for row, text in first_cells
            )
            kind = column.column_type.kind
            cells = format_count(
                invalid_cells.height, f"cell that is not a {kind}", f"cells that are not {kind}s"
            )
            message = f"the column {quote_text(name)} has {cells}: {examples}"
            hint = (
                _DATES_HINT
                if column.is_other_kind and kind == "number"
                else _INVALID_CELL_HINTS[kind]
            )
            raise DataError(message, hint=hint)

    def ignore_invalid_cells(self, name: str, rows: Indices) -> None:
        """Make later rules treat the invalid cells in `rows` as missing."""
        resolved_name = self.resolve_column_name(name)
        self._ignored_invalid_rows[resolved_name] = np.union1d(
            self._ignored_invalid_rows.get(resolved_name, rows), rows
        )

    def is_possibly_edited(self, resolved_name: str) -> bool:
        return resolved_name in self._edited_masks or resolved_name in self.spec.settings.derive

    def apply_change(self, change: Change) -> None:
        match change:
            case DropRows(row_indices=rows):
                self.active_mask[rows] = False
            case SetCells(column=name, row_indices=rows, values=values) if len(rows):
                self._set_cells(self.resolve_column_name(name), rows, values)
            case ReplaceColumn(column=name, values=values, target=None):
                self._replace_column(self.resolve_column_name(name), values)
            case ReplaceColumn(column=name, values=values, target=str(target)):
                self.add_column(
                    Column(target, derive_float_type(self.get_column(name).column_type), values)
                )

    def _set_cells(self, resolved_name: str, rows: Indices, new_values: CellValues) -> None:
        column = self._columns[resolved_name]
        texts = new_values if isinstance(new_values, pl.Series) else None
        self._columns[resolved_name] = column.set_cells(
            rows, new_values, may_mutate=self._owns_columns or resolved_name in self._edited_masks
        )
        if texts is not None or resolved_name in self._new_texts:
            new_texts = self._new_texts.setdefault(resolved_name, build_null_texts(self.row_count))
            new_texts.scatter(rows, build_null_texts(len(rows)) if texts is None else texts)
        self._edited_masks.setdefault(resolved_name, np.zeros(self.row_count, dtype=bool))[rows] = (
            True
        )
        self._invalidate_caches(resolved_name)
        for derived in (
            []
            if resolved_name in self.untransformed_columns
            else self._list_dependents(resolved_name)
        ):
            if derived in self.untransformed_columns:
                with self.attach_spec_location(("derive", derived)):
                    self.untransformed_columns[derived] = self.spec.settings.derive[
                        derived
                    ].evaluate(
                        derived, self.get_untransformed_column, self.row_count, self.spec.today
                    )

    def _replace_column(self, resolved_name: str, values: Floats) -> None:
        column = self._columns[resolved_name]
        for affected in [resolved_name, *self._list_dependents(resolved_name)]:
            self.untransformed_columns.setdefault(affected, self.get_column(affected))
        self._columns[resolved_name] = Column(
            resolved_name, derive_float_type(column.column_type), values, None, column.invalid_cells
        )
        self._new_texts.pop(resolved_name, None)
        self._edited_masks[resolved_name] = self._edited_masks.get(
            resolved_name, False
        ) | ~np.isnan(values)
        self._invalidate_caches(resolved_name)

    def add_column(self, column: Column) -> None:
        self._columns[column.name] = column
        self._added_names.append(column.name)

    def _list_dependents(self, resolved_name: str) -> list[str]:
        changed = {resolved_name: None}
        for name in self.spec.settings.derive:
            if any(source in changed for source in self.list_sources(name)):
                changed[name] = None
        return list(changed)[1:]

    def _invalidate_caches(self, resolved_name: str) -> None:
        stale_names = {resolved_name, *self._list_dependents(resolved_name)}
        self._derived_cache = {
            name: column for name, column in self._derived_cache.items() if name not in stale_names
        }
        self._group_index_cache = {
            key: group_index
            for key, group_index in self._group_index_cache.items()
            if stale_names.isdisjoint(key)
        }

    def build_change_set(self) -> ChangeSet:
        cell_updates = {}
        for name, edited_mask in self._edited_masks.items():
            if name not in self._added_names:
                column, rows = self._columns[name], np.flatnonzero(edited_mask & self.active_mask)
                values = np.full(self.row_count, np.nan) if column.values is None else column.values
                values = values if len(rows) == self.row_count else values[rows]
                texts = self._new_texts[name].gather(rows) if name in self._new_texts else None
                cell_updates[name] = CellUpdates(
                    rows, values, column.column_type, name in self.untransformed_columns, texts
                )
        added = [replace(self._columns[name], text=None) for name in self._added_names]
        return ChangeSet(np.flatnonzero(~self.active_mask), cell_updates, added)


def derive_float_type(source: ColumnType) -> ColumnType:
    """Return the type for unrounded numbers computed from `source`: no currency or grouping."""
    return ColumnType(
        "number",
        text_format=source.text_format and TextFormat(source.text_format.decimal_separator),
    )
