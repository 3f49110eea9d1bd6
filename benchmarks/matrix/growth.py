"""Pairs of cells, of which the second has ten times the rows, groups, rules or columns."""

from functools import partial

from benchmarks.matrix.cells import (
    CAP,
    Cell,
    build_grouped_cell,
    build_multi_rule_cell,
    build_wide_rules,
    generate_wide_table,
)


def build_pairs(row_count):
    """Return, by dimension, (size, cell, row count) for the smaller and the larger case."""
    groups = row_count // 40
    return {
        "rows": [(n, Cell(CAP), n) for n in (row_count, 10 * row_count)],
        "groups": [(n, build_grouped_cell(n), row_count) for n in (groups, 10 * groups)],
        "rules": [(n, build_multi_rule_cell(n), row_count) for n in (10, 100)],
        "columns": [
            (
                n,
                Cell(build_wide_rules(n), table=partial(generate_wide_table, column_count=n)),
                row_count,
            )
            for n in (40, 400)
        ],
    }
