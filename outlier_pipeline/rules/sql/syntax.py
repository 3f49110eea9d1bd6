"""Splits an expression into groups, clauses and operands, and rejects forbidden syntax.

Polars does the full parse. This pass must run first, because Polars opens files while parsing a
subquery, and accepts several mistakes with a silently wrong meaning.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from outlier_pipeline.core.errors import InvalidValueError, suggest_close_match

_MAX_TOKENS = 20_000
_MAX_NESTING_DEPTH = 30
_MAX_INT64_DIGITS = 18
_MAX_OPERATORS = 500
_TOKEN = re.compile(
    r"""\s*(?:(?P<string>'(?:[^']|'')*+')
    |(?P<name>"(?:[^"]|"")++"|`[^`]+`|[^\W\d]\w*(?:\.\w+)+)
    |(?P<date>\d{4}-\d\d?-\d\d?\b|\d\d?/\d\d?/\d{4}\b)
    |(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?(?![\w.]))
    |(?P<word>[^\W\d]\w*)
    |(?P<symbol><=>|<=|>=|<>|!=|==|\|\||::|//|!?~\*?|-(?!-)|/(?!\*)|[+*%<>=(),])
    |(?P<other>\S+))""",
    re.VERBOSE,
)
EQUALITY_OPERATORS = frozenset({"=", "==", "<>", "!=", "<=>", "in"})
ORDERING_OPERATORS = frozenset({"<", "<=", ">", ">=", "between"})
PATTERN_OPERATORS = frozenset({"like", "ilike", "rlike", "regexp", "~", "~*", "!~", "!~*"})
_COMPARISONS = EQUALITY_OPERATORS | ORDERING_OPERATORS | PATTERN_OPERATORS | {"is"}
_CLAUSE_SEPARATORS = frozenset({"and", "or", "xor", "when", "then", "else", ","})
_NON_FUNCTION_KEYWORDS = _COMPARISONS | _CLAUSE_SEPARATORS | {"not", "from", "case", "for"}
_FORBIDDEN_KEYWORDS = dict.fromkeys(
    ["select", "over", "exists", "union"], "an expression reads one row, so it takes no subquery"
) | dict.fromkeys(
    ["current_time", "current_timestamp", "localtime", "localtimestamp"],
    "the result would depend on when it runs; write CURRENT_DATE or a date literal",
)
TEXT_FUNCTIONS = frozenset(
    {"char_length", "concat", "concat_ws", "ends_with", "initcap", "left", "length", "lower"}
    | {"ltrim", "regexp_like", "replace", "reverse", "right", "rtrim", "split_part", "starts_with"}
    | {"strpos", "strptime", "substr", "substring", "trim", "upper"}
)
INTEGER_FUNCTIONS = frozenset(
    {"year", "quarter", "month", "day", "hour", "minute", "second", "date_part", "extract"}
    | {"char_length", "length", "strpos", "cast", "try_cast"}
)
_ROW_FUNCTIONS = (TEXT_FUNCTIONS | INTEGER_FUNCTIONS) | (
    {"abs", "cbrt", "ceil", "ceiling", "div", "exp", "floor", "ln", "log", "log10", "log1p", "log2"}
    | {"mod", "pi", "pow", "power", "round", "sign", "sqrt", "trunc", "degrees", "radians"}
    | {"acos", "asin", "atan", "atan2", "cos", "sin", "tan"}
    | {"coalesce", "greatest", "if", "ifnull", "least", "nullif"}
    | {"date_trunc", "datediff", "strftime"}
)
# Functions of other SQL dialects, which are not typos of an allowed function with a similar name.
_HINTS = {
    "weekday dayofweek dow isodow": "extract(isodow FROM day) is 1 for Monday",
    "date": "CAST(time AS DATE) removes the time of day",
    "isnull": "write a IS NULL",
    "len": "write length(a)",
    "sinh cosh tanh asinh acosh atanh": "write it with exp() or ln()",
    "min max": "least(a, b) and greatest(a, b) compare values within a row",
    "count sum avg mean median mode stddev stdev std variance var corr quantile quantile_cont": (
        "to compare a value with its column or group, use a detector such as zscore or iqr, "
        "with group_by"
    ),
    "lag lead first last first_value last_value nth_value rank dense_rank row_number ntile": (
        "to compare a value with adjacent rows, use the hampel detector"
    ),
}
_HINTS_BY_FUNCTION = {name: hint for names, hint in _HINTS.items() for name in names.split()}


@dataclass(eq=False)
class Token:
    kind: str
    text: str

    @property
    def keyword(self) -> str:
        return self.text.lower() if self.kind in ("word", "symbol") else ""

    @property
    def unquoted_text(self) -> str:
        quote = self.text[0]
        return self.text[1:-1].replace(quote * 2, quote) if quote in "'\"`" else self.text


@dataclass(eq=False)
class TokenGroup:
    """The nodes between two parentheses, or between CASE and END."""

    opening: str
    closing: str
    function: str = ""
    items: list[SyntaxNode] = field(default_factory=list)
    keyword = ""

    def iter_groups(self) -> Iterator[TokenGroup]:
        """Yield the nested groups, innermost first, and then this group."""
        for item in self.items:
            if isinstance(item, TokenGroup):
                yield from item.iter_groups()
        yield self

    def split_clauses(self) -> list[Clause]:
        """Split `items` at logical operators, CASE keywords and commas."""
        clauses = [Clause()]
        for item in self.items:
            clause = clauses[-1]
            if item.keyword == "and" and clause.operator == "between" and len(clause.operands) == 2:
                clause.operands.append([])
            elif item.keyword in _CLAUSE_SEPARATORS:
                clauses.append(Clause())
            elif item.keyword in _COMPARISONS:
                if clause.operator:
                    raise InvalidValueError(
                        "comparisons cannot be chained", hint="write 1 < a AND a < 5"
                    )
                clause.operator = item.keyword
                clause.operands.append([])
            elif item.keyword == "null" and clause.operator in ("=", "==", "<>", "!="):
                raise InvalidValueError("no value equals NULL", hint="write IS NULL or IS NOT NULL")
            elif item.keyword != "not":
                clause.operands[-1].append(item)
        return clauses


type SyntaxNode = Token | TokenGroup


@dataclass
class Clause:
    """One comparison with its operands, or one operand alone."""

    operator: str = ""
    operands: list[list[SyntaxNode]] = field(default_factory=lambda: [[]])

    def flatten_operands(self) -> list[list[SyntaxNode]]:
        """Return the operands, with each member of an IN list as a separate operand."""
        first, last = self.operands[0], self.operands[-1]
        if self.operator == "in" and len(last) == 1 and isinstance(last[0], TokenGroup):
            return [first, *(member.operands[0] for member in last[0].split_clauses())]
        return self.operands


def get_single_token(operand: Sequence[SyntaxNode]) -> Token | None:
    return operand[0] if len(operand) == 1 and isinstance(operand[0], Token) else None


def is_number_literal(operand: Sequence[SyntaxNode]) -> bool:
    """Return whether `operand` is a number literal, with or without a sign."""
    has_sign = operand and operand[0].keyword in ("-", "+")
    token = get_single_token(operand[1:] if has_sign else operand)
    return token is not None and token.kind == "number"


def parse_integer_literal(operand: Sequence[SyntaxNode]) -> int | None:
    """Return the value of `operand` if it is an integer literal that fits in 128 bits."""
    text = "".join(item.text for item in operand if isinstance(item, Token))
    is_integer = is_number_literal(operand) and re.fullmatch(r"[-+]?\d{1,38}", text)
    return int(text) if is_integer else None


def render_sql(items: Sequence[SyntaxNode], substitutions: Mapping[SyntaxNode, str]) -> str:
    """Render `items` as Polars SQL, replacing each node that is in `substitutions`."""

    def render_node(item: SyntaxNode) -> str:
        if item in substitutions:
            return substitutions[item]
        if isinstance(item, TokenGroup):
            return f"{item.opening} {render_sql(item.items, substitutions)} {item.closing}"
        if item.kind != "number" or "e" in item.text.lower():
            return item.text
        if "." in item.text:
            # Without an exponent, Polars parses 1.5 as a decimal and truncates quotients to six
            # digits.
            return f"0{item.text}0e0"
        return item.text if len(item.text) <= _MAX_INT64_DIGITS else f"{item.text}.0e0"

    return " ".join(map(render_node, items))


def parse_expression(text: str) -> TokenGroup:
    """Parse `text` into nested groups. Raise InvalidValueError for forbidden syntax."""
    open_groups = [TokenGroup("(", ")")]
    operator_count = 0
    for count, match in enumerate(_TOKEN.finditer(text.rstrip())):
        kind = str(match.lastgroup)
        token, group = Token(kind, match[kind]), open_groups[-1]
        _check_token(token)
        if token.keyword in ("(", "case"):
            inner = TokenGroup("case", "end")
            if token.keyword == "(":
                inner = TokenGroup("(", ")", _parse_function_name(group))
            group.items.append(inner)
            open_groups.append(inner)
        elif token.keyword == group.closing and len(open_groups) > 1:
            open_groups.pop()
            operator_count += _count_implicit_operators(open_groups[-1])
        elif token.keyword == ")":
            raise InvalidValueError("unmatched closing parenthesis, or a CASE without END")
        else:
            group.items.append(token)
        # Polars recurses once per operator: a long chain takes minutes, or crashes the process.
        operator_count += token.kind in ("word", "symbol") and token.keyword not in ("(", ")", ",")
        if (
            count > _MAX_TOKENS
            or operator_count > _MAX_OPERATORS
            or len(open_groups) > _MAX_NESTING_DEPTH
        ):
            raise InvalidValueError(
                "the expression is too long or too deeply nested", hint="split it with derive"
            )
    if len(open_groups) > 1:
        raise InvalidValueError(f"expected a closing {open_groups[-1].closing.upper()}")
    return open_groups[0]


def _count_implicit_operators(outer: TokenGroup) -> int:
    """Count the ORs to which Polars expands an IN list with members that are not literals."""
    *before, last = outer.items[-2:]
    if not (before and before[0].keyword == "in" and isinstance(last, TokenGroup)):
        return 0
    members = [clause.operands[0] for clause in last.split_clauses()]
    tokens = [get_single_token(member) for member in members if not is_number_literal(member)]
    return 0 if all(token and token.kind == "string" for token in tokens) else 2 * len(members)


def _check_token(token: Token) -> None:
    if token.kind == "date":
        hint = "write a date as '2024-01-31'"
        raise InvalidValueError(f"{token.text} would be arithmetic", hint=hint)
    if token.kind == "other":
        problem = "a quote is not closed" if token.text[0] in "'\"`" else "cannot read"
        raise InvalidValueError(f"{problem}: {token.text[:40]}")
    if token.keyword in _FORBIDDEN_KEYWORDS:
        raise InvalidValueError(
            f"{token.text} is not allowed: {_FORBIDDEN_KEYWORDS[token.keyword]}"
        )


def _parse_function_name(group: TokenGroup) -> str:
    """Return the name of the function that ends `group`, or "". Reject a forbidden function."""
    last = group.items[-1] if group.items else None
    if (
        not isinstance(last, Token)
        or last.kind == "symbol"
        or last.keyword in _NON_FUNCTION_KEYWORDS
    ):
        return ""
    if last.keyword not in _ROW_FUNCTIONS:
        raise InvalidValueError(
            f"{last.text}() is not allowed: an expression takes only deterministic row-wise "
            "functions, and no aggregates",
            hint=_HINTS_BY_FUNCTION.get(last.keyword)
            or suggest_close_match(last.text, _ROW_FUNCTIONS, min_similarity=0.8),
        )
    return last.keyword
