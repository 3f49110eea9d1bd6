"""An SQL expression of a spec: its column requirements and its evaluation."""

import re
from collections.abc import Callable, Iterator
from datetime import date
from itertools import islice, pairwise, product
from typing import Annotated, Any

import polars as pl
from pydantic import PlainValidator, WithJsonSchema

from outlier_pipeline.core.column import (
    MAX_EXACT_INTEGER,
    MICROSECONDS_PER_DAY,
    Column,
    ColumnRequirement,
    ColumnType,
    to_typed_series,
)
from outlier_pipeline.core.errors import InvalidValueError, SpecError
from outlier_pipeline.core.formatting import quote_text
from outlier_pipeline.core.options import STRING_SERIALIZER
from outlier_pipeline.rules.sql import syntax
from outlier_pipeline.rules.sql.query import (
    QueryEvaluator,
    nullify_nonfinite,
    round_float_noise,
    to_seconds,
)
from outlier_pipeline.rules.sql.syntax import (
    Clause,
    SyntaxNode,
    Token,
    TokenGroup,
    get_single_token,
    render_sql,
)

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d.*)?")
_MAX_TYPE_ASSIGNMENTS = 256
_UNIT_FUNCTIONS = ("extract", "datediff", "date_part", "date_trunc")


class Expression:
    """A row-wise SQL expression. The constructor raises InvalidValueError for any other `text`."""

    def __init__(self, text: str, today: date = date.min) -> None:
        self.text = text
        self.tree = syntax.parse_expression(text)
        self.uses_today = _substitute_today(self.tree, today)
        self.column_tokens = _find_column_tokens(self.tree)
        self.text_tokens: set[Token] = set()
        """References that read a cell as text, as `invoice LIKE 'C%'` does in a numeric column."""
        self.exact_integer_tokens: set[Token] = set()
        """References that may need more digits than a float has."""
        for group in self.tree.iter_groups():
            for index, clause in enumerate(group.split_clauses()):
                _check_trim_comparison(clause)
                tokens = filter(None, map(get_single_token, clause.flatten_operands()))
                takes_text = index == 0 or group.function.startswith("concat")
                is_text_argument = takes_text and group.function in syntax.TEXT_FUNCTIONS
                if is_text_argument or _is_text_comparison(clause):
                    self.text_tokens.update(tokens)
                elif _needs_exact_integers(clause):
                    self.exact_integer_tokens.update(tokens)
            for before, after in pairwise(group.items):
                if "||" in (before.keyword, after.keyword):
                    self.text_tokens.update(i for i in (before, after) if isinstance(i, Token))

    def __str__(self) -> str:
        return self.text

    def __reduce__(self) -> tuple[Any, ...]:
        return Expression, (self.text,)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expression) and other.text == self.text

    def __hash__(self) -> int:
        return hash(self.text)

    def get_column_requirements(self) -> list[tuple[str, ColumnRequirement]]:
        return [(token.unquoted_text, self._get_requirement(token)) for token in self.column_tokens]

    def _get_requirement(self, token: Token) -> ColumnRequirement:
        if token in self.text_tokens:
            return ColumnRequirement(keep_text=True)
        return ColumnRequirement("inferred", keep_text=token in self.exact_integer_tokens)

    def evaluate(
        self, name: str, get_column: Callable[[str], Column], row_count: int, today: date
    ) -> Column:
        """Return the value of `row_count` rows as a column `name`, reading with `get_column`."""
        expression = Expression(self.text, today) if self.uses_today else self
        return expression._evaluate(name, get_column, row_count)

    def _evaluate(self, name: str, get_column: Callable[[str], Column], row_count: int) -> Column:
        # This column sets the frame's height if the expression references no column.
        inputs = {"rows": pl.repeat(False, row_count, eager=True)}
        column_aliases: dict[SyntaxNode, str] = {}
        exact_integers: dict[SyntaxNode, pl.Series] = {}
        aliases: dict[tuple[str, bool], str] = {}
        for token in self.column_tokens:
            view = token.unquoted_text, token in self.text_tokens
            source = get_column(token.unquoted_text)
            column_aliases[token] = alias = aliases.setdefault(view, f"c{len(aliases)}")
            as_text = token in self.text_tokens or source.values is None
            if alias not in inputs and as_text:
                inputs[alias] = source.to_text().cast(pl.String)
            elif alias not in inputs:
                inputs[alias] = to_typed_series(source.numbers, source.column_type)
            needs_digits = token in self.exact_integer_tokens and not as_text
            if needs_digits and (integers := _parse_exact_integers(source)) is not None:
                exact_integers[token] = integers
        failures = []
        for frame in _iter_type_assignments(pl.DataFrame(inputs)):
            evaluator = QueryEvaluator(frame, column_aliases, exact_integers)
            try:
                return _build_column(name, evaluator.evaluate_tree(self.tree))
            except (pl.exceptions.PolarsError, ValueError) as error:
                failures.append(error)
        first = failures[0]
        cause = str(first) if isinstance(first, ValueError) else str(first).splitlines()[0]
        originals = {alias: original for (original, _), alias in aliases.items()}
        cause = re.sub(r"\bc\d+\b", lambda match: originals.get(match[0], match[0]), cause)
        raise SpecError(f"cannot evaluate {quote_text(self.text, 200)}: {cause}")


def _substitute_today(tree: TokenGroup, today: date) -> bool:
    """Replace each CURRENT_DATE in `tree` by `today`, and return whether there was one."""
    is_used = False
    for clause in (clause for group in tree.iter_groups() for clause in group.split_clauses()):
        for operand in clause.operands:
            for token in operand:
                if isinstance(token, Token) and token.keyword == "current_date":
                    is_used, token.kind, token.text = True, "constant", f"DATE '{today}'"
                    if clause.operator and len(operand) == 1:
                        # Like any compared date literal, it is then in the column's time zone.
                        token.kind, token.text = "string", f"'{today}'"
    return is_used


def _check_trim_comparison(clause: Clause) -> None:
    """Reject `c <> TRIM(c)`, which is never true, since SQL reads trimmed text."""
    if clause.operator not in ("<>", "!=") or len(clause.operands) != 2:
        return
    column, call = sorted(clause.operands, key=len)
    match call:
        case [
            Token(),
            TokenGroup(function="trim" | "ltrim" | "rtrim", items=[Token() as argument]),
        ]:
            if (
                token := get_single_token(column)
            ) and token.unquoted_text == argument.unquoted_text:
                hint = "use the detector whitespace"
                raise InvalidValueError(
                    "this is never true, since SQL reads trimmed text", hint=hint
                )


def _iter_type_assignments(frame: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """Yield `frame` with each possible type of its all-null columns, whose type is unknown."""
    null_columns = [c.name for c in frame if c.dtype == pl.Float64 and c.null_count() == len(c)]
    candidates = [pl.Float64(), pl.Datetime("us"), pl.String(), pl.Boolean()]
    for dtypes in islice(product(candidates, repeat=len(null_columns)), _MAX_TYPE_ASSIGNMENTS):
        yield frame.cast(dict(zip(null_columns, dtypes, strict=True)))


def _parse_exact_integers(column: Column) -> pl.Series | None:
    """Return an integer `column` as Int128, or None if it is not one or does not fit."""
    if column.column_type.kind != "number" or column.column_type.decimals != 0:
        return None
    values = to_typed_series(column.numbers, column.column_type)
    parsed = column.to_text().cast(pl.String).cast(pl.Int128, strict=False)
    integers = parsed.fill_null(values.cast(pl.Int128, strict=False)).set(values.is_null(), None)
    return integers if integers.null_count() == values.null_count() else None


def _needs_exact_integers(clause: Clause) -> bool:
    operands = clause.flatten_operands()
    if clause.operator in syntax.EQUALITY_OPERATORS | syntax.ORDERING_OPERATORS:
        literals = [syntax.parse_integer_literal(operand) for operand in operands]
        if any(value is not None and abs(value) >= MAX_EXACT_INTEGER for value in literals):
            return True
    tokens = map(get_single_token, operands)
    return clause.operator in syntax.EQUALITY_OPERATORS and all(
        token and token.kind in ("word", "name") for token in tokens
    )


def _is_text_comparison(clause: Clause) -> bool:
    literals = filter(None, map(get_single_token, clause.flatten_operands()))
    return clause.operator in syntax.PATTERN_OPERATORS or (
        clause.operator in syntax.EQUALITY_OPERATORS
        and any(t.kind == "string" and not _ISO_DATE.fullmatch(t.unquoted_text) for t in literals)
    )


def _find_column_tokens(tree: TokenGroup) -> list[Token]:
    """Return the tokens that name columns. Adjacent tokens distinguish `hour` from `hour(t)`."""
    candidates: list[Token] = []
    for group in tree.iter_groups():
        padded: list[SyntaxNode | None] = [None, *group.items, None]
        for before, item, after in zip(padded, group.items, padded[2:], strict=False):
            if not isinstance(item, Token) or item.kind not in ("word", "name"):
                continue
            is_function = isinstance(after, TokenGroup) and after.function != ""
            is_type = (before is not None and before.keyword in ("as", "::")) or (
                isinstance(after, Token) and after.kind == "string"
            )
            is_unit = before is None and group.function in _UNIT_FUNCTIONS
            if not (is_function or is_type or is_unit):
                candidates.append(item)
    names: dict[SyntaxNode, str] = {token: "quoted" for token in candidates if token.kind == "name"}
    try:
        # date_trunc parses only with a known column type; date_part takes the same arguments.
        parsed = pl.sql_expr(re.sub("(?i)date_trunc", "date_part", render_sql([tree], names)))
        if parsed.meta.has_multiple_outputs():
            raise InvalidValueError("expected one value, not *")
        root_names = set(parsed.meta.root_names())
    except pl.exceptions.PolarsError as error:
        detail = "" if "unable to parse" in str(error) else f" ({str(error).splitlines()[0]})"
        hint = "put text in 'single quotes', and a column name with spaces in \"double quotes\""
        raise InvalidValueError(f"expected an SQL expression{detail}", hint=hint) from None
    return [token for token in candidates if token in names or token.text in root_names]


def _build_column(name: str, result: pl.Series) -> Column:
    dtype = result.dtype
    if dtype == pl.Boolean:
        column_type = ColumnType("boolean")
    elif dtype in (pl.Date, pl.Datetime):
        resolution = MICROSECONDS_PER_DAY if dtype == pl.Date else 1
        time_zone = getattr(dtype, "time_zone", None)
        column_type = ColumnType("date", resolution_microseconds=resolution, time_zone=time_zone)
        result = result.dt.epoch("us")
    elif dtype == pl.Duration:
        column_type, result = ColumnType("number"), to_seconds(result)
    elif dtype.is_numeric() or dtype == pl.Null:
        column_type = ColumnType("number", decimals=0 if dtype.is_integer() else None)
    else:
        return Column(name, ColumnType("text"), text=result.cast(pl.String).replace("", None))
    if dtype.is_float():
        result = round_float_noise(nullify_nonfinite(result))
    # Polars is slow to cast booleans directly to floats.
    numbers = result.cast(pl.UInt8) if dtype == pl.Boolean else result
    return Column(name, column_type, numbers.cast(pl.Float64).to_numpy())


def _validate_expression(value: object) -> Expression:
    if not isinstance(value, str) or not value.strip():
        raise InvalidValueError("expected an SQL expression")
    return Expression(value)


type Sql = Annotated[
    Expression,
    PlainValidator(_validate_expression),
    STRING_SERIALIZER,
    WithJsonSchema({"type": "string"}),
]
