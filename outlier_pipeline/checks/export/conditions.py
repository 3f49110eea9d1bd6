"""Row filters as Great Expectations' structured conditions, in disjunctive normal form."""

from collections.abc import Sequence
from itertools import chain, product
from math import prod
from typing import Any

type Predicate = dict[str, Any]
type RowFilter = list[list[Predicate]]
"""Matches the rows that satisfy every predicate of at least one list."""

MATCH_ALL_FILTER: RowFilter = [[]]
_MAX_PREDICATES = 100


class UnsupportedExportError(Exception):
    """A rule cannot be exported. The message completes "... is not exported: "."""


def build_comparison_filter(column: str, operator: str, parameter: Any) -> RowFilter:
    """Compare `column` with `parameter`. As in pandas, null matches only `!=` and `NOT_IN`."""
    predicate = {"column": {"name": column}, "operator": operator, "parameter": parameter}
    return [[{"type": "comparison", **predicate}]]


def build_null_filter(column: str, is_missing: bool = True) -> RowFilter:
    return [[{"type": "nullity", "column": {"name": column}, "is_null": is_missing}]]


def build_in_filter(column: str, values: Sequence[Any]) -> RowFilter:
    """Match the rows whose `column` is in `values`, where None means a missing value."""
    rows = build_null_filter(column) if None in values else []
    for group in _group_by_type(values):
        operator, parameter = ("==", group[0]) if len(group) == 1 else ("IN", group)
        rows += build_comparison_filter(column, operator, parameter)
    return rows


def build_not_in_filter(column: str, values: Sequence[Any]) -> RowFilter:
    filters = [build_null_filter(column, False)] if None in values else []
    for group in _group_by_type(values):
        operator, parameter = ("!=", group[0]) if len(group) == 1 else ("NOT_IN", group)
        filters.append(build_comparison_filter(column, operator, parameter))
    return intersect_filters(*filters)


def _group_by_type(values: Sequence[Any]) -> list[list[Any]]:
    """Split `values` by type: the library accepts lists of numbers or text, but not of booleans."""
    numbers = [value for value in values if type(value) in (int, float)]
    texts = [value for value in values if isinstance(value, str)]
    booleans = [[value] for value in values if isinstance(value, bool)]
    return [group for group in (numbers, texts, *booleans) if group]


def intersect_filters(*filters: RowFilter) -> RowFilter:
    _check_predicate_count(prod(map(len, filters)))
    return [list(chain.from_iterable(terms)) for terms in product(*filters)]


def _check_predicate_count(count: int) -> None:
    if count > _MAX_PREDICATES:
        raise UnsupportedExportError(f"its row filter needs over {_MAX_PREDICATES} conditions")


def build_row_condition(rows: RowFilter) -> Predicate | None:
    """Return the `row_condition` for `rows`, or None if it matches every row."""
    if [] in rows:
        return None
    _check_predicate_count(sum(map(len, rows)))
    if any("`" in predicate["column"]["name"] for predicates in rows for predicate in predicates):
        raise UnsupportedExportError("a condition cannot name a column that contains a backtick")
    return _join_predicates("or", [_join_predicates("and", predicates) for predicates in rows])


def _join_predicates(operator: str, predicates: list[Predicate]) -> Predicate:
    return predicates[0] if len(predicates) == 1 else {"type": operator, "conditions": predicates}
