"""Runs a step's action on its flags, and records the resulting changes for the audit."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import polars as pl

from outlier_pipeline.core.changes import Change, ReplaceColumn, SetCells
from outlier_pipeline.core.column import Column, ColumnType, Floats, Indices, build_null_texts
from outlier_pipeline.core.errors import DataError
from outlier_pipeline.core.formatting import format_count, format_number, quote_text
from outlier_pipeline.engine.grouping import join_key_columns
from outlier_pipeline.engine.model import StepFit
from outlier_pipeline.engine.results import StepResult
from outlier_pipeline.engine.selection import StepSelection
from outlier_pipeline.engine.table import Table, derive_float_type
from outlier_pipeline.rules.actions.base import Action, ActionInput, ActionValueError
from outlier_pipeline.rules.detectors.base import Detections
from outlier_pipeline.spec.dependencies import get_added_column_names

# Replaces an infinite score in the cleaned data: it still sorts last, and breaks no model.
_MAX_SCORE = 1e15


@contextmanager
def attach_row_location(selection: StepSelection) -> Iterator[None]:
    """Convert an action's UnfitValueError to a DataError that names the value and its line."""
    try:
        yield
    except ActionValueError as error:
        row, column = error.first_index, selection.sample.columns[0]
        is_missing = column.values is None or np.isnan(column.values[row])
        value = "the cell" if is_missing else format_number(column.numbers[row])
        location = selection.scope.table.format_row_location(row)
        message = f"{value} in {quote_text(column.name)} on {location} {error}"
        others = (
            f" ({format_count(error.value_count, 'such value')} in all)"
            if error.value_count > 1
            else ""
        )
        raise DataError(message + others, hint=error.hint) from None


def run_action(
    selection: StepSelection,
    fit: StepFit,
    action: Action,
    detections: Detections,
    exemption_reasons: pl.Series | None,
) -> tuple[StepResult, Sequence[Change]]:
    """Return the step's result, and the changes that it records. The table is not changed yet."""
    step, sample, rows = selection.step, selection.sample, detections.flagged_rows
    groups = None
    if selection.group_keys is not None and sample.group_indices is not None:
        groups = join_key_columns(selection.group_keys).gather(sample.group_indices[rows])
    result = StepResult(
        step,
        fit,
        action.name,
        None,
        detections,
        group_labels=groups,
        exemption_reasons=exemption_reasons,
    )
    flags = ActionInput(
        detections.filter_rows(result.applied_mask),
        sample.columns,
        selection.scope.where_mask,
        fit.transform_parameters,
    )
    # `columns: numeric` selects no column of an input without rows.
    if step.rule.named_columns is None and not step.columns:
        return result, []
    with attach_row_location(selection):
        changes = action.apply(flags)
    if not step.is_cell_level:
        return result, changes
    column = sample.columns[0]
    result = replace(
        result,
        column_type=column.column_type,
        values=None if column.values is None else column.values[rows],
        texts=_get_texts(column, rows, is_exact=step.rule.needs_exact_digits),
    )
    if action.tags.effect == "set_cells":
        result = _record_cell_changes(result, [c for c in changes if isinstance(c, SetCells)])
    elif (transformed := get_transformed_values(changes)) is not None:
        result = replace(result, new_values=transformed[rows])
    return result, changes


def get_transformed_values(changes: Sequence[Change]) -> Floats | None:
    return next((change.values for change in changes if isinstance(change, ReplaceColumn)), None)


def _get_texts(column: Column, rows: Indices, *, is_exact: bool) -> pl.Series | None:
    """Return the text of the cells in `rows` that have no value, or of all with `is_exact`."""
    if column.values is None or is_exact:
        return column.gather_text(rows)
    return None if column.invalid_cells is None else column.gather_invalid_text(rows)


def _record_cell_changes(result: StepResult, changes: Sequence[SetCells]) -> StepResult:
    """Give each flag its new value and the name of the change that covers it, or `keep`."""
    flag_count = len(result.flagged_rows)
    new_values, new_texts = np.full(flag_count, np.nan), None
    action_indices = np.zeros(flag_count, dtype=np.uint8)
    for number, change in enumerate(changes, 1):
        covers_all = len(change.row_indices) == flag_count
        indices = (
            np.arange(flag_count)
            if covers_all
            else np.searchsorted(result.flagged_rows, change.row_indices)
        )
        action_indices[indices] = number
        if isinstance(change.values, pl.Series):
            new_texts = build_null_texts(flag_count) if new_texts is None else new_texts
            new_texts.scatter(indices, change.values)
        else:
            new_values[indices] = change.values
    names = ["keep", *(change.action for change in changes)]
    is_uniform = names[1:] == [result.action_name] and action_indices.all()
    actions = None if is_uniform else pl.Series(names).gather(action_indices)
    return replace(result, new_values=new_values, new_texts=new_texts, actions=actions)


def apply_step_result(result: StepResult, changes: Sequence[Change], table: Table) -> None:
    """Apply `changes` to `table`, and add the rule's flag and score columns."""
    step = result.step
    if step.rule.detector.tags.invalid_policy == "flag":
        table.ignore_invalid_cells(step.column_label, result.flagged_rows)
    for change in changes:
        table.apply_change(change)
    names = get_added_column_names(step.rule, "_".join(step.columns))
    if "flag_column" in names:
        flags = np.zeros(table.row_count)
        flags[result.applied_rows] = 1
        table.add_column(Column(names["flag_column"], ColumnType("boolean"), flags))
    if "score_column" in names:
        form = derive_float_type(
            result.column_type or next(iter(table.input_types.values()), ColumnType("number"))
        )
        scores = result.detections.all_scores
        scores = np.full(table.row_count, np.nan) if scores is None else scores
        table.add_column(
            Column(names["score_column"], form, np.clip(scores, -_MAX_SCORE, _MAX_SCORE))
        )
