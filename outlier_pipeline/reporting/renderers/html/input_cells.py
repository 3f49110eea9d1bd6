"""Selects the input columns to show beside a rule's flags, and attaches their cells."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from outlier_pipeline.core.formatting import format_count
from outlier_pipeline.engine.selection import StepSelection
from outlier_pipeline.reporting.renderers.html.cells import truncate_middle
from outlier_pipeline.reporting.renderers.html.sampling import TopRows
from outlier_pipeline.spec.dependencies import iter_rule_references

MAX_INPUT_COLUMNS = 12
MAX_INPUT_CELL_LENGTH = 40


@dataclass(frozen=True)
class InputColumns:
    names: list[str]
    """In the input's order."""
    omitted_count: int

    def describe_omission(self) -> str:
        omitted = format_count(self.omitted_count, "more column")
        return f"Not shown: {omitted} of the input." if self.omitted_count else ""


@dataclass(frozen=True)
class ColumnPreference:
    """Which of the input's columns to show for one rule, by resolved name."""

    referenced: frozenset[str]
    excluded: frozenset[str]
    """The columns that the audit entry already shows."""

    @classmethod
    def from_selection(cls, selection: StepSelection) -> ColumnPreference:
        step, table = selection.step, selection.scope.table
        referenced = [reference.name for reference in iter_rule_references(step.rule)]
        excluded = [*table.spec.settings.key, *step.rule.group_by]
        if (
            step.is_cell_level
            and not step.rule.is_joint
            and step.rule.named_columns == step.columns
        ):
            excluded += step.columns
        return cls(*(frozenset(map(table.resolve_column_name, x)) for x in (referenced, excluded)))

    def select_columns(self, column_names: Sequence[str], required: set[str]) -> InputColumns:
        """Return `required`, then up to the limit the referenced columns and the first others."""
        names = [name for name in column_names if name in required or name not in self.excluded]
        ranked = sorted(names, key=lambda name: (name not in required, name not in self.referenced))
        selected = {*ranked[:MAX_INPUT_COLUMNS], *required.intersection(names)}
        return InputColumns([n for n in names if n in selected], len(names) - len(selected))


def list_row_indices(rows: TopRows, limit: int) -> list[int]:
    return rows.frame["index"].head(limit).to_list() if rows.total_count else []


def attach_cells(rows: TopRows, limit: int, cells: dict[int, list[str | None]]) -> TopRows:
    """Add the column `cells` to `rows`: by row index for the first `limit`, and then null."""
    lists = [
        [cell and truncate_middle(cell, MAX_INPUT_CELL_LENGTH) for cell in cells[index]]
        for index in list_row_indices(rows, limit)
    ]
    column = pl.Series(lists, dtype=pl.List(pl.String))
    column = column.extend_constant(None, rows.frame.height - len(lists))
    return replace(rows, frame=rows.frame.with_columns(cells=column))
