"""Runs one expectation in Great Expectations, on only the rows and columns that it needs."""

from collections.abc import Iterator
from copy import deepcopy
from datetime import datetime
from typing import Any

import pandas as pd

from outlier_pipeline.core.column_names import Header
from outlier_pipeline.core.errors import suggest_close_match
from outlier_pipeline.core.formatting import quote_text
from outlier_pipeline.reporting.checks.views import ColumnViews, replace_na
from outlier_pipeline.spec.document import PlainScalar
from outlier_pipeline.spec.expectations import (
    COLUMN_ARGUMENTS,
    Expectation,
    coerce_argument,
    iter_nested_mappings,
)

_HEADER_EXPECTATIONS = ("expect_column_to_exist", "expect_table_column")
_CELL_ARGUMENTS = ("value_set", "min_value", "max_value")
_BOUND_EXPECTATIONS = {f"expect_column_{name}_to_be_between" for name in ("values", "min", "max")}


class _UnevaluatedError(Exception):
    pass


def get_target_columns(expectation: Expectation) -> list[str]:
    """Return the columns whose values `expectation` tests."""
    if expectation.type.startswith(_HEADER_EXPECTATIONS):
        return []
    values = (expectation.arguments.get(key, []) for key in COLUMN_ARGUMENTS)
    return [str(n) for names in values for n in (names if isinstance(names, list) else [names])]


def _iter_column_references(condition: Any) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    """Yield each `{name: ...}` of `condition`, with the comparison that contains it."""
    for node in iter_nested_mappings(condition):
        for key in ("column", "other_column"):
            if isinstance(node.get(key), dict):
                yield node[key], node


def get_referenced_columns(expectation: Expectation) -> list[str]:
    """Return the target columns of `expectation` and those of its row condition."""
    references = _iter_column_references(expectation.arguments.get("row_condition"))
    return get_target_columns(expectation) + [str(column.get("name")) for column, _ in references]


def _create_context(gx: Any) -> Any:
    """Create an ephemeral context.

    `gx.get_context` would replace the caller's context and create a directory for its docs.
    """
    settings = gx.data_context.types.base
    config = settings.DataContextConfig(
        store_backend_defaults=settings.InMemoryStoreBackendDefaults(init_temp_docs_sites=False),
        progress_bars=settings.ProgressBarsConfig(globally=False),
        analytics_enabled=False,
    )
    return gx.data_context.EphemeralDataContext(config)


class ExpectationValidator:
    def __init__(self, gx: Any, views: ColumnViews, all_names: list[str]) -> None:
        self._gx, self._views, self._header = gx, views, Header(all_names)
        projects = gx.data_context.data_context.context_factory.project_manager
        try:
            projects.get_current_project()
        except gx.exceptions.DataContextRequiredError:
            # The library requires a current context, even for batches of another context.
            projects.set_project(_create_context(gx))
        self._context = _create_context(gx)
        asset = self._context.data_sources.add_pandas("cleaned").add_dataframe_asset("cleaned")
        self._batches = asset.add_batch_definition_whole_dataframe("cleaned")

    def validate_expectation(self, expectation: Expectation) -> Any:
        """Return the library's result, or raise if `expectation` cannot be evaluated."""
        if expectation.type.startswith(_HEADER_EXPECTATIONS):
            rows, overrides = pd.DataFrame(columns=self._header.names), {}
        else:
            rows, overrides = self._select_rows(expectation), self._convert_arguments(expectation)
        batch = self._batches.get_batch({"dataframe": rows})
        result = batch.validate(expectation.build_gx_expectation(**overrides))
        for failure in iter_nested_mappings(result.to_json_dict()["exception_info"]):
            if failure.get("raised_exception"):
                raise _UnevaluatedError(failure["exception_message"])
        return result

    def _get_column(self, name: str, expectation_type: str = "") -> pd.Series:
        matches = self._header.find_matches(name)
        if len(matches) != 1:
            hint = suggest_close_match(name, self._header.names)
            raise _UnevaluatedError(f"no column {quote_text(name)}" + (f"; {hint}" if hint else ""))
        return self._views.get_column(matches[0], expectation_type)

    def _select_rows(self, expectation: Expectation) -> pd.DataFrame:
        names = get_target_columns(expectation)
        columns = {name: self._get_column(name, expectation.type) for name in names}
        if "column" not in expectation.arguments:
            columns = {name: replace_na(column) for name, column in columns.items()}
        rows = pd.DataFrame(columns or {"row": range(self._views.row_count)}, copy=False)
        if condition := expectation.arguments.get("row_condition"):
            rows = rows.loc[self._find_matching_rows(condition)]
        if columns and rows.empty:
            raise _UnevaluatedError("no row meets its condition" if condition else "no rows")
        if "null" not in expectation.type:
            for name in columns:
                if rows[name].isna().all():
                    raise _UnevaluatedError(f"every value of {quote_text(name)} is missing")
        return rows

    def _find_matching_rows(self, condition: Any) -> pd.Index:
        """Evaluate `condition` on aliased columns, because the library interpolates column names
        into a pandas query.
        """
        condition, columns = deepcopy(condition), dict[str, pd.Series]()
        # Read all names first, because a YAML alias can share one reference between nodes.
        references = [(r, p, str(r["name"])) for r, p in _iter_column_references(condition)]
        for reference, node, name in references:
            reference["name"] = alias = f"c{len(columns)}"
            columns[alias] = cells = replace_na(self._get_column(name))
            if "parameter" in node:
                node["parameter"] = _convert_literal(cells, node["parameter"])
            if cells.dtype.kind == "M":
                # A pandas query has no date literal.
                columns[alias] = _to_epoch_seconds(cells)
                if "parameter" in node:
                    timestamps = node["parameter"]
                    seconds = _to_epoch_seconds(pd.Series(timestamps)).tolist()
                    node["parameter"] = seconds if isinstance(timestamps, list) else seconds[0]
        row_conditions = self._gx.expectations.row_conditions
        parsed = row_conditions.deserialize_row_condition(coerce_argument(condition))
        query = self._gx.execution_engine.PandasExecutionEngine().condition_to_filter_clause(parsed)
        return pd.DataFrame(columns, copy=False).query(query).index

    def _convert_arguments(self, expectation: Expectation) -> dict[str, Any]:
        arguments = expectation.arguments
        overrides: dict[str, Any] = {"row_condition": None} if "row_condition" in arguments else {}
        if "column" in arguments:
            cells = self._get_column(str(arguments["column"]))
            has_date_bounds = cells.dtype.kind == "M" and expectation.type in _BOUND_EXPECTATIONS
            for key in _CELL_ARGUMENTS if has_date_bounds else _CELL_ARGUMENTS[:1]:
                if key in arguments:
                    overrides[key] = _convert_literal(cells, arguments[key])
        return overrides


def _convert_literal(cells: pd.Series, value: Any) -> Any:
    """Convert `value` to the type of `cells`.

    A value of another type would match no cell, and the expectation could pass wrongly.
    """
    if isinstance(value, list):
        return [_convert_literal(cells, item) for item in value]
    if coerce_argument(value) is None:
        return None
    if cells.dtype.kind == "M":
        timestamp = datetime.fromisoformat(str(value))
        return timestamp if timestamp.tzinfo else timestamp.replace(tzinfo=cells.dt.tz)
    values = cells.cat.categories if cells.dtype == "category" else cells
    if pd.api.types.infer_dtype(values, skipna=True) == "string":
        return str(value)
    return coerce_argument(PlainScalar(value)) if isinstance(value, str) else value


def _to_epoch_seconds(timestamps: pd.Series) -> pd.Series:
    return (pd.to_datetime(timestamps, utc=True) - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
