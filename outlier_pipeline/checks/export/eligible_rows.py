"""Builds the filter for the input rows that reach a rule after the earlier rules have run."""

from itertools import cycle
from typing import NamedTuple

from outlier_pipeline.checks.export.bounds import MAX_FLOAT, build_expectation_arguments
from outlier_pipeline.checks.export.columns import ColumnResolver
from outlier_pipeline.checks.export.conditions import (
    MATCH_ALL_FILTER,
    RowFilter,
    UnsupportedExportError,
    build_comparison_filter,
    build_in_filter,
    build_not_in_filter,
    intersect_filters,
)
from outlier_pipeline.core.formatting import quote_text
from outlier_pipeline.engine.model import FittedModel, StepFit
from outlier_pipeline.rules.actions.set_null import SetNull
from outlier_pipeline.spec.models import Rule, Spec


class _RuleFilters(NamedTuple):
    """The non-missing values that a rule passes and flags."""

    passed: RowFilter
    flagged: RowFilter


class RowFilterBuilder:
    def __init__(
        self, spec: Spec, fitted_model: FittedModel, columns: ColumnResolver, *, is_locked: bool
    ) -> None:
        self.spec, self.columns = spec, columns
        self._drop_steps: list[tuple[Rule, str, StepFit]] = []
        self._edit_steps: dict[str, list[tuple[Rule, StepFit]]] = {}
        for rule in [rule for rule in spec.rules if not (is_locked and rule.on_apply)]:
            fit = fitted_model.rule_fits[rule.label]
            for name, step in zip(fit.columns or [""], cycle(fit.step_fits), strict=False):
                if rule.drops_rows:
                    self._drop_steps.append((rule, name, step))
                for column in columns.header.find_matches(name) if rule.edits_cells else ():
                    self._edit_steps.setdefault(column, []).append((rule, step))

    def build_row_filter(self, rule: Rule, column: str) -> RowFilter:
        """Return the rows in which `rule` judges `column`, after the earlier rules' changes."""
        filters = [self.columns.translate_where(rule)]
        filters.append(build_not_in_filter(column, self.columns.missing_markers))
        if rule.detector.is_logarithmic:
            filters.append(_build_log_domain_filter(column))
        where_columns = dict(rule.where.get_column_requirements()) if rule.where else {}
        for name in [*rule.group_by, *where_columns]:
            for earlier, _ in self._list_earlier_edits(
                rule, self.columns.resolve_input_column(name)
            ):
                raise _build_edit_error(earlier, name)
        # The expectation skips the missing values of its own column anyway.
        skipped_column = None if rule.detector.tags.flags_missing_cells else column
        for earlier, step in self._list_earlier_edits(rule, column):
            if earlier.action.name != SetNull.name or not skipped_column:
                raise _build_edit_error(earlier, column)
            filters.append(self._build_rule_filters(earlier, column, step).passed)
        for earlier, name, step in self._drop_steps:
            if earlier.index < rule.index:
                filters.append(self._build_retained_filter(earlier, name, step, skipped_column))
        return intersect_filters(*filters)

    def _list_earlier_edits(self, rule: Rule, column: str) -> list[tuple[Rule, StepFit]]:
        """Return the steps before `rule` that edit `column`."""
        return [edit for edit in self._edit_steps.get(column, ()) if edit[0].index < rule.index]

    def _build_retained_filter(
        self, rule: Rule, name: str, step: StepFit, skipped_column: str | None
    ) -> RowFilter:
        """Return the rows that `rule`, an earlier rule, does not drop."""
        rows = self._build_rule_filters(rule, name, step).passed
        column = self.columns.resolve_input_column(name)
        drops_missing = rule.detector.tags.flags_missing_cells
        if column == skipped_column:
            return rows
        for earlier, earlier_step in self._list_earlier_edits(rule, column):
            if earlier.action.name != SetNull.name:
                raise _build_edit_error(earlier, name)
            nulled = self._build_rule_filters(earlier, name, earlier_step)
            if drops_missing:
                rows = intersect_filters(rows, nulled.passed)
            else:
                rows = rows + nulled.flagged
        missing_rows = build_in_filter(column, [None, *self.columns.missing_markers])
        return rows if drops_missing else rows + missing_rows

    def _build_rule_filters(self, rule: Rule, name: str, step: StepFit) -> _RuleFilters:
        detector = rule.detector
        is_supported = (
            "constraint" in detector.tags.outputs
            and not (rule.group_by or rule.where)
            and not any(
                isinstance(item, str) or item.rule in (None, rule.name)
                for item in self.spec.settings.exceptions
            )
        )
        try:
            if not is_supported:
                raise UnsupportedExportError
            column = self.columns.resolve_numeric_column(name)
            if rule.fits_groups and step.overall_fit is None:
                return _RuleFilters(MATCH_ALL_FILTER, [])
            kind, arguments = build_expectation_arguments(rule, self.columns, column, step, 0)
        except UnsupportedExportError:
            raise UnsupportedExportError(
                f"{quote_text(rule.label)} first removes values that no condition can select"
            ) from None
        if kind is None:
            return _RuleFilters(MATCH_ALL_FILTER, [])
        if kind != "be_between":
            values = arguments.get("value_set", [None])
            flagged_rows = build_in_filter(column, values)
            return _RuleFilters(build_not_in_filter(column, values), flagged_rows)
        passed = MATCH_ALL_FILTER
        flagged: RowFilter = []
        for key, inside, outside in [("min_value", ">=", "<"), ("max_value", "<=", ">")]:
            if key in arguments:
                within = build_comparison_filter(column, inside, arguments[key])
                passed = intersect_filters(passed, within)
                flagged += build_comparison_filter(column, outside, arguments[key])
        if rule.detector.is_logarithmic:
            nonpositive = build_comparison_filter(column, "<=", 0)
            finite = build_comparison_filter(column, ">=", -MAX_FLOAT)
            passed = passed + intersect_filters(nonpositive, finite)
            flagged = intersect_filters(flagged, _build_log_domain_filter(column))
        return _RuleFilters(passed, flagged)


def _build_edit_error(earlier: Rule, name: str) -> UnsupportedExportError:
    return UnsupportedExportError(f"{quote_text(earlier.label)} edits {quote_text(name)} first")


def _build_log_domain_filter(column: str) -> RowFilter:
    """Match the values that `scale: log` judges: positive ones, and minus infinity."""
    positive = build_comparison_filter(column, ">", 0)
    return positive + build_comparison_filter(column, "<", -MAX_FLOAT)
