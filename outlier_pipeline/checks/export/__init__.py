"""Exports the fitted bounds as a Great Expectations suite for the data before cleaning.

A rule is exported only if the suite would find exactly the values that the rule flags.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from outlier_pipeline.api.pipeline import Data, Pipeline
from outlier_pipeline.checks.export import conditions
from outlier_pipeline.checks.export.bounds import build_expectation_arguments
from outlier_pipeline.checks.export.columns import ColumnResolver
from outlier_pipeline.checks.export.conditions import (
    MATCH_ALL_FILTER,
    RowFilter,
    UnsupportedExportError,
    intersect_filters,
)
from outlier_pipeline.checks.export.eligible_rows import RowFilterBuilder
from outlier_pipeline.core.errors import PipelineError
from outlier_pipeline.core.formatting import quote_text
from outlier_pipeline.engine.grouping import KEY_SEPARATOR
from outlier_pipeline.engine.model import FittedModel, StepFit
from outlier_pipeline.io.formats.base import Reader
from outlier_pipeline.spec.models import Rule, Spec


def export_suite(pipeline: Pipeline, data: Data = None) -> tuple[dict[str, Any], list[str]]:
    """Return the suite as a dict, and one message per rule that it omits.

    The bounds come from the lock of `pipeline`, or else from a new fit on `data`, which defaults to
    the spec's input.
    """
    spec, lock, reader = pipeline.spec, pipeline.fitted_model, None
    if lock is None:
        # The checks can refer to the suite that is being exported, which may not exist yet.
        settings = spec.settings.model_copy(update={"checks": None})
        run_result = Pipeline(replace(spec, settings=settings)).run_fit(data)
        fitted_model, reader = run_result.result_store.fitted_model, run_result.reader
    else:
        # With a lock the data is optional: it only adds other formats of the group keys.
        fitted_model = lock
        with suppress(*[PipelineError] if data is None else []):
            reader = pipeline.open_reader(data)
    exporter = _Exporter(spec, fitted_model, reader, is_locked=lock is not None)
    expectations, omissions = [], []
    for rule in spec.rules:
        try:
            expectations += exporter.build_expectations(rule)
        except UnsupportedExportError as cause:
            omissions.append(f"{quote_text(rule.label)} is not exported: {cause}.")
    name = spec.document.path.stem if spec.document.path else "outliers"
    return {"name": name, "expectations": expectations}, omissions


class _Exporter:
    def __init__(
        self, spec: Spec, fitted_model: FittedModel, reader: Reader | None, *, is_locked: bool
    ) -> None:
        self.fitted_model, self.columns = fitted_model, ColumnResolver(spec, fitted_model, reader)
        self.row_filters = RowFilterBuilder(spec, fitted_model, self.columns, is_locked=is_locked)

    def build_expectations(self, rule: Rule) -> list[dict[str, Any]]:
        """Return one expectation per column and group; raise if `rule` is not exportable."""
        if not rule.has_detector:
            raise UnsupportedExportError("it transforms a column, and has no bounds")
        if "constraint" not in rule.detector.tags.outputs:
            raise UnsupportedExportError(f"{rule.detector.name} sets no fixed bounds on one column")
        fit, expectations = self.fitted_model.rule_fits[rule.label], []
        for name, step in zip(fit.columns, fit.step_fits, strict=True):
            column = self.columns.resolve_numeric_column(name)
            eligible = self.row_filters.build_row_filter(rule, column)
            for group, rows, index in self._iter_groups(rule, step):
                kind, arguments = build_expectation_arguments(
                    rule, self.columns, column, step, index
                )
                if not (selected := intersect_filters(rows, eligible)) or kind is None:
                    continue
                if condition := conditions.build_row_condition(selected):
                    arguments["row_condition"] = condition
                meta = {"rule": rule.label, "reason": rule.reason, **group}
                kwargs = {"column": column, **arguments}
                type_name = f"expect_column_values_to_{kind}"
                expectations.append({"type": type_name, "kwargs": kwargs, "meta": meta})
        if not expectations:
            raise UnsupportedExportError("it has no bounds, since it could judge no rows")
        return expectations

    def _iter_groups(
        self, rule: Rule, step: StepFit
    ) -> Iterator[tuple[dict[str, Any], RowFilter, int]]:
        """Yield the `meta` entries, row filter and fit index of each group of `step`."""
        if not rule.fits_groups:
            yield {}, MATCH_ALL_FILTER, 0
            return
        others = MATCH_ALL_FILTER
        if step.group_keys is not None:
            keys = step.fit_indices_by_key.drop("fit_index")
            columns = [self.columns.resolve_input_column(name) for name in rule.group_by]
            literals = list(map(self.columns.get_key_values, columns, keys, strict=True))
            for index, key in zip(step.fit_indices_by_key["fit_index"], keys.rows(), strict=True):
                parts = zip(columns, literals, key, strict=True)
                rows = intersect_filters(
                    *(conditions.build_in_filter(c, values[part]) for c, values, part in parts)
                )
                yield {"group": KEY_SEPARATOR.join(part or "" for part in key)}, rows, index
            if step.overall_fit is not None and len(columns) > 1:
                raise UnsupportedExportError("no condition selects multi-column small groups")
            known = [value for key in keys.to_series() for value in literals[0][key]]
            others = conditions.build_not_in_filter(columns[0], known)
        if step.overall_fit is not None:
            yield {}, others, step.combined_fit.stats.height - 1
