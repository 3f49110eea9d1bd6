"""Tracks how the rules change the sum of each numeric column."""

import numpy as np

from outlier_pipeline.core.column import Floats, Mask
from outlier_pipeline.core.errors import DataError
from outlier_pipeline.core.parallel import map_blocks
from outlier_pipeline.engine.results import ColumnTotal
from outlier_pipeline.engine.table import Table

_SUM_BLOCK_ROWS = 1 << 16


class ColumnTotalsTracker:
    """Create it before the first rule runs."""

    def __init__(self, table: Table) -> None:
        settings = table.spec.settings
        checked_names = settings.checks.max_total_change if settings.checks else {}
        for name in checked_names:
            if (kind := table.get_column(name).column_type.kind) != "number":
                with table.attach_spec_location(("checks", "max_total_change", name)):
                    raise DataError(f"a total needs numbers, but this column is of the kind {kind}")
        label_names = [
            *settings.key,
            *(name for rule in table.spec.rules for name in rule.group_by),
        ]
        # The sum of an hour, a weekday or a duration is meaningless.
        for name in settings.derive:
            if any(
                table.get_column(source).column_type.kind == "date"
                for source in table.list_sources(name)
            ):
                label_names.append(name)
        resolve = table.resolve_column_name
        excluded_names = {*map(resolve, label_names)} - {*map(resolve, checked_names)}
        self._table = table
        self._initial_sums: dict[str, tuple[float, float]] = {}
        for name in [*table.input_types, *settings.derive]:
            if (
                name not in excluded_names
                and (column := table.get_column(name)).column_type.kind == "number"
            ):
                x = column.numbers
                total = sum_finite_values(x)
                is_nonnegative = np.fmin.reduce(x, initial=0) >= 0
                self._initial_sums[name] = (
                    total,
                    total if is_nonnegative else sum_finite_values(np.abs(x)),
                )

    def compute_totals(self) -> dict[str, ColumnTotal]:
        table, totals = self._table, {}
        active_mask = None if table.active_mask.all() else table.active_mask
        for name, (before, absolute_sum) in self._initial_sums.items():
            is_changed = active_mask is not None or table.is_possibly_edited(name)
            after = (
                sum_finite_values(table.get_untransformed_column(name).numbers, active_mask)
                if is_changed
                else before
            )
            totals[name] = ColumnTotal(before, after, absolute_sum)
        return totals


@np.errstate(over="ignore", invalid="ignore")
def sum_finite_values(values: Floats, row_mask: Mask | None = None) -> float:
    def sum_block(block: slice) -> float:
        x, block_mask = values[block], True if row_mask is None else row_mask[block]
        total = x.sum(where=block_mask)
        return float(total if np.isfinite(total) else x.sum(where=np.isfinite(x) & block_mask))

    return float(np.sum(map_blocks(sum_block, len(values), _SUM_BLOCK_ROWS, use_threads=False)))
