"""Translates the SQL subset that compares columns with constants to a structured condition."""

from collections.abc import Callable, Sequence
from typing import Any

from outlier_pipeline.checks.export.conditions import (
    RowFilter,
    UnsupportedExportError,
    build_comparison_filter,
    build_in_filter,
    build_not_in_filter,
    intersect_filters,
)
from outlier_pipeline.core.formatting import quote_text
from outlier_pipeline.rules.sql import Expression
from outlier_pipeline.rules.sql.syntax import SyntaxNode, Token, TokenGroup

type SqlLiteral = str | float
type LiteralResolver = Callable[[str, Sequence[SqlLiteral | None]], tuple[str, list[Any]]]
"""Maps a column name and constants of the spec to the name and values in the data."""


def translate_expression(expression: Expression, resolve: LiteralResolver) -> RowFilter:
    """Return the filter for `expression`, or raise UnsupportedExportError."""

    def translate_disjunction(items: Sequence[SyntaxNode]) -> RowFilter:
        rows: RowFilter = []
        for term in _split_on_keyword(items, "or"):
            rows += intersect_filters(*map(translate_term, _split_on_keyword(term, "and")))
        return rows

    def translate_term(items: Sequence[SyntaxNode]) -> RowFilter:
        match items:
            case [TokenGroup(opening="(") as group]:
                return translate_disjunction(group.items)
            case [Token() as column, *rest] if column in expression.column_tokens:
                if (rows := _translate_predicate(column.unquoted_text, rest, resolve)) is not None:
                    return rows
        raise UnsupportedExportError(
            f"{quote_text(expression.text)} does more than compare columns with numbers or text"
        )

    return translate_disjunction(expression.tree.items)


def _split_on_keyword(items: Sequence[SyntaxNode], keyword: str) -> list[list[SyntaxNode]]:
    """Split `items` at `keyword`, except at the AND of a BETWEEN."""
    parts: list[list[SyntaxNode]] = [[]]
    for item in items:
        keywords = [earlier.keyword for earlier in parts[-1]] if item.keyword == "and" else []
        if item.keyword == keyword and not ("between" in keywords and "and" not in keywords):
            parts.append([])
        else:
            parts[-1].append(item)
    return parts


def _translate_predicate(
    name: str, items: Sequence[SyntaxNode], resolve: LiteralResolver
) -> RowFilter | None:
    keywords = [item.keyword for item in items]
    if keywords in (["is", "null"], ["is", "not", "null"]):
        build_filter = build_not_in_filter if "not" in keywords else build_in_filter
        return build_filter(*resolve(name, [None]))
    if not items:
        return None
    operator, operands = keywords[0], [list(items[1:])]
    if keywords[:-1] in (["in"], ["not", "in"]) and isinstance(items[-1], TokenGroup):
        operator = "!=" if "not" in keywords else "="
        operands = _split_on_keyword(items[-1].items, ",")
    elif operator == "between":
        operands = _split_on_keyword(items[1:], "and")
    values = [value for value in map(_parse_literal, operands) if value is not None]
    if len(values) < len(operands):
        return None
    if operator in ("=", "=="):
        return build_in_filter(*resolve(name, values))
    if operator in ("!=", "<>"):
        return build_not_in_filter(*resolve(name, [*values, None]))
    if operator not in ("<", "<=", ">", ">=", "between") or str in map(type, values):
        return None
    column, missing_values = resolve(name, [None])
    operators = (">=", "<=") if operator == "between" else (operator,)
    markers = [value for value in missing_values if value is not None]
    filters = (build_comparison_filter(column, *p) for p in zip(operators, values, strict=True))
    return intersect_filters(build_not_in_filter(column, markers), *filters)


def _parse_literal(items: Sequence[SyntaxNode]) -> SqlLiteral | None:
    match items:
        case [Token(kind="string") as text]:
            return text.unquoted_text
        case [Token(kind="number") as number]:
            return float(number.text)
        case [Token(text="-"), Token(kind="number") as number]:
            return -float(number.text)
    return None
