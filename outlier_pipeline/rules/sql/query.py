"""Evaluates an expression, correcting what Polars computes wrongly for its columns' types.

A subexpression that needs correction is evaluated separately and replaced by a column, so the query
never grows.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from outlier_pipeline.core.errors import InvalidValueError
from outlier_pipeline.core.options import parse_date_literal
from outlier_pipeline.rules.sql import syntax
from outlier_pipeline.rules.sql.syntax import (
    Clause,
    SyntaxNode,
    Token,
    TokenGroup,
    get_single_token,
    render_sql,
)

_NULL_AWARE_FUNCTIONS = ("coalesce", "ifnull", "nullif", "least", "greatest")
_SIGNIFICANT_DIGITS = 12
_RELATIVE_NOISE = 4 * float(np.finfo(np.float64).eps)


def nullify_nonfinite(values: pl.Series) -> pl.Series:
    """Replace NaN and infinity with null, since Polars orders NaN above every number."""
    is_finite = values.is_finite()
    return values if is_finite.all() else values.set(~is_finite.fill_null(True), None)


def round_float_noise(values: pl.Series) -> pl.Series:
    """Round each value that is within rounding error of 12 digits, so that 3 * 1.1 is 3.3."""
    x = pl.first()
    rounded = x.round_sig_figs(_SIGNIFICANT_DIGITS)
    is_close = (rounded - x).abs() <= _RELATIVE_NOISE * x.abs()
    is_noise = is_close & (x.abs() < 10.0**_SIGNIFICANT_DIGITS)
    return values.to_frame().select(pl.when(is_noise).then(rounded).otherwise(x)).to_series()


def to_seconds(durations: pl.Series) -> pl.Series:
    return durations.dt.total_microseconds() / 1e6


class QueryEvaluator:
    """Evaluates one expression tree on `frame`.

    `column_aliases` maps each column token to its column of `frame`, and `exact_integers` maps a
    token to its 128-bit values where floats would lose digits.
    """

    def __init__(
        self,
        frame: pl.DataFrame,
        column_aliases: Mapping[SyntaxNode, str],
        exact_integers: Mapping[SyntaxNode, pl.Series],
    ) -> None:

        self.frame = frame
        self.substitutions = dict(column_aliases)
        self.exact_integers = exact_integers

    def evaluate_tree(self, tree: TokenGroup) -> pl.Series:
        """Correct each group of `tree`, innermost first, and return the value for every row."""
        for group in tree.iter_groups():
            for call in zip(group.items, group.items[1:], strict=False):
                if isinstance(call[1], TokenGroup) and call[1].function in syntax.INTEGER_FUNCTIONS:
                    # Polars returns the hour as Int8, which overflows when multiplied by 60.
                    self._widen_integer(call)
            for clause in group.split_clauses():
                if clause.operator in syntax.EQUALITY_OPERATORS | syntax.ORDERING_OPERATORS:
                    self._correct_comparison(clause)
                elif clause.operator == "is" or group.function in _NULL_AWARE_FUNCTIONS:
                    self._nullify_nonfinite(clause.operands[0])
        return self._evaluate([tree])

    def _evaluate(self, items: Sequence[SyntaxNode], *, empty: bool = False) -> pl.Series:
        frame = self.frame.clear() if empty else self.frame
        query = f"SELECT ({render_sql(items, self.substitutions)}) AS r FROM self"
        result = frame.sql(query).to_series()
        return result if len(result) == frame.height else result.new_from_index(0, frame.height)

    def _substitute(self, items: Sequence[SyntaxNode], values: pl.Series) -> None:
        self.substitutions.update(dict.fromkeys(items, ""))
        self.substitutions[items[0]] = alias = f"m{self.frame.width}"
        self.frame = self.frame.with_columns(values.alias(alias))

    def _infer_dtype(self, operand: Sequence[SyntaxNode]) -> pl.DataType:
        if syntax.is_number_literal(operand):
            return pl.Float64()
        if (token := get_single_token(operand)) and token.kind == "string":
            return pl.String()
        return self._evaluate(operand, empty=True).dtype

    def _widen_integer(self, call: Sequence[SyntaxNode]) -> None:
        if (values := self._evaluate(call)).dtype.is_integer():
            self._substitute(call, values.cast(pl.Int64))

    def _nullify_nonfinite(self, operand: Sequence[SyntaxNode]) -> None:
        if operand and get_single_token(operand) is None and self._infer_dtype(operand).is_float():
            self._substitute(operand, nullify_nonfinite(self._evaluate(operand)))

    def _correct_comparison(self, clause: Clause) -> None:
        operands = [operand for operand in clause.flatten_operands() if operand]
        if self._compare_exactly(operands):
            return
        dtypes = [self._infer_dtype(operand) for operand in operands]
        tokens = [get_single_token(operand) for operand in operands]
        date_dtype = next((dtype for dtype in dtypes if dtype in (pl.Datetime, pl.Date)), None)
        has_date_literal = date_dtype is not None and any(t and t.kind == "string" for t in tokens)
        has_number = any(dtype.is_numeric() for dtype in dtypes)
        if has_number:
            _check_comparable_with_number(
                dtypes, ordered=clause.operator in syntax.ORDERING_OPERATORS
            )
        variables = [operand for operand in operands if not syntax.is_number_literal(operand)]
        float_operands = []
        for operand, token, dtype in zip(operands, tokens, dtypes, strict=True):
            if has_date_literal and token and token.kind == "string":
                time_zone = getattr(date_dtype, "time_zone", None)
                self.substitutions[token] = _format_microseconds(token, time_zone)
            elif has_date_literal and dtype in (pl.Datetime, pl.Date):
                self._substitute(operand, self._evaluate(operand).dt.epoch("us"))
            elif dtype == pl.Duration and has_number:
                self._substitute(operand, to_seconds(self._evaluate(operand)))
            elif dtype.is_float() and operand in variables and (len(variables) > 1 or not token):
                float_operands.append(operand)
                if not token:
                    self._substitute(operand, nullify_nonfinite(self._evaluate(operand)))
        is_pair = len(operands) == 2 and all(dtype.is_numeric() for dtype in dtypes)
        rows = self._find_near_ties(*operands) if float_operands and is_pair else None
        self._round_operands(float_operands, rows)
        if dtypes[:1] == [pl.String] and any(token and token.text == "''" for token in tokens[1:]):
            # An empty cell is null, which would not equal the empty string.
            self._substitute(operands[0], self._evaluate(operands[0]).fill_null(""))

    def _find_near_ties(self, left: Sequence[SyntaxNode], right: Sequence[SyntaxNode]) -> pl.Series:
        """Return the rows in which rounding error could decide a comparison of the operands."""
        a, b = (self._evaluate(operand).cast(pl.Float64).to_numpy() for operand in (left, right))
        with np.errstate(all="ignore"):
            ratios = a / b
        margin = 4 * _RELATIVE_NOISE
        return pl.Series(np.flatnonzero((ratios >= 1 - margin) & (ratios <= 1 + margin)))

    def _round_operands(
        self, operands: Sequence[Sequence[SyntaxNode]], rows: pl.Series | None
    ) -> None:
        """Remove rounding error from `operands`, only in `rows` if given, since it is slow."""
        for operand in operands if rows is None or len(rows) else ():
            values = self._evaluate(operand)
            if rows is None:
                self._substitute(operand, round_float_noise(values))
            else:
                rounded = round_float_noise(values[rows])
                self._substitute(operand, values.clone().scatter(rows, rounded))

    def _compare_exactly(self, operands: Sequence[Sequence[SyntaxNode]]) -> bool:
        """Substitute 128-bit integers if possible, since floats merge adjacent 17-digit ids."""
        literals = [syntax.parse_integer_literal(operand) for operand in operands]
        columns = [o for o, literal in zip(operands, literals, strict=True) if literal is None]
        if not columns or not all(len(o) == 1 and o[0] in self.exact_integers for o in columns):
            return False
        for operand, literal in zip(operands, literals, strict=True):
            if literal is None:
                self._substitute(operand, self.exact_integers[operand[0]])
            else:
                self.substitutions.update(dict.fromkeys(operand, ""))
                self.substitutions[operand[0]] = f"CAST('{literal}' AS HUGEINT)"
        return True


def _format_microseconds(token: Token, time_zone: str | None) -> str:
    try:
        return str(parse_date_literal(token.unquoted_text).to_microseconds(time_zone))
    except ValueError:
        raise ValueError(f"expected a date such as '2024-01-31', found {token.text}") from None


def _check_comparable_with_number(dtypes: Sequence[pl.DataType], *, ordered: bool) -> None:
    """Reject `dtypes` that cannot be compared with a number. `ordered` means < or >."""
    if pl.String in dtypes:
        hint = "put text in 'single quotes' and numbers unquoted; input.types sets a column's kind"
        raise InvalidValueError("it compares text with a number", hint=hint)
    if pl.Datetime in dtypes or pl.Date in dtypes:
        hint = "write a date as '2024-01-31', or extract a field, as in year(day)"
        raise InvalidValueError("it compares a date with a number", hint=hint)
    if ordered and pl.Boolean in dtypes:
        raise ValueError("it orders a boolean (true or false) against a number")
