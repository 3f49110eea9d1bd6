"""Parses one expectation of a spec or a suite, and rejects any that could execute code."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from outlier_pipeline.core.errors import InvalidValueError, suggest_close_match
from outlier_pipeline.core.formatting import format_list, quote_text
from outlier_pipeline.core.options import OptionError
from outlier_pipeline.spec.document import PlainScalar
from outlier_pipeline.spec.gx import import_great_expectations

COLUMN_ARGUMENTS = ("column", "column_A", "column_B", "column_list")
_TEXT_ARGUMENTS = {
    *COLUMN_ARGUMENTS,
    "column_set",
    "name",
    "regex",
    "regex_list",
    "strftime_format",
}
# These configure the display of a result, or belong to a Great Expectations server.
_IGNORED_ARGUMENTS = {"id", "meta", "notes", "description", "rendered_content", "severity"}
_IGNORED_ARGUMENTS |= {"batch_id", "result_format", "catch_exceptions", "condition_parser"}
_CONDITION_TYPES = ("comparison", "column_comparison", "nullity", "and", "or")
_CONDITION_HINT = 'write it as {type: comparison, column: {name: a}, operator: ">", parameter: 0}'
_NUMBER = re.compile(r"[-+]?((0|[1-9]\d*)(\.\d*)?|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_LITERALS = {"true": True, "false": False, "null": None, "~": None}


@dataclass(frozen=True)
class Expectation:
    type: str
    arguments: Mapping[str, Any]
    """Not yet converted: a column's kind decides whether an unquoted 20 is a number or a code."""

    def build_gx_expectation(self, **overrides: Any) -> Any:
        """Return the library's object, with `overrides` replacing arguments."""
        arguments = coerce_argument({**self.arguments, **overrides})
        return _get_expectation_class(self.type)(**arguments)


def parse_expectation(entry: Any) -> Expectation:
    """Validate `entry`, whose arguments are top-level or in `kwargs`. Raise InvalidValueError."""
    if not isinstance(entry, dict) or not isinstance(entry.get("kwargs", {}), dict):
        raise InvalidValueError("expected a mapping of type and the expectation's arguments")
    options = {**entry, **entry.get("kwargs", {})}
    expectation_type = options.get("type", options.get("expectation_type"))
    if not isinstance(expectation_type, str):
        raise OptionError("type", 'missing the key "type"')
    skipped = {"type", "expectation_type", "kwargs", *_IGNORED_ARGUMENTS}
    arguments = {k: v for k, v in options.items() if k not in skipped and v is not None}
    expectation = Expectation(str(expectation_type), arguments)
    _check_no_code(expectation)
    _check_arguments(expectation)
    return expectation


def coerce_argument(value: Any, key: str = "") -> Any:
    """Convert unquoted numbers, true, false and null in `value`. `no` and `010` stay text."""
    if isinstance(value, dict):
        return {name: coerce_argument(item, name) for name, item in value.items()}
    if isinstance(value, list):
        return [coerce_argument(item, key) for item in value]
    if not isinstance(value, PlainScalar):
        return value
    if key in _TEXT_ARGUMENTS:
        return str(value)
    if _NUMBER.fullmatch(value):
        return int(value) if value.lstrip("+-").isdigit() else float(value)
    return _LITERALS.get(value.lower(), str(value))


def iter_nested_mappings(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from iter_nested_mappings(item)


def _check_no_code(expectation: Expectation) -> None:
    arguments = expectation.arguments
    if re.search("query|unexpected_rows|other_table", " ".join([expectation.type, *arguments])):
        raise OptionError(
            "type",
            f"{quote_text(expectation.type)} is rejected: it would run SQL or read another table",
            hint="a condition rule with max_flagged: 0 checks each row",
        )
    if "row_condition" in arguments and not _is_structured(arguments["row_condition"]):
        message = "a row_condition in free text is not allowed, since pandas would run it as code"
        raise OptionError("row_condition", message, hint=_CONDITION_HINT)
    for key, value in arguments.items():
        for mapping in iter_nested_mappings(value):
            if "$PARAMETER" in mapping:
                raise OptionError(key, "$PARAMETER is not allowed", hint="write a literal value")
            references = (mapping.get(name) for name in ("$ref", "$dynamicRef", "$recursiveRef"))
            if any(
                isinstance(reference, str) and not reference.startswith("#")
                for reference in references
            ):
                message = "a $ref to another document is not allowed, since it would be fetched"
                raise OptionError(key, message, hint="put that schema under $defs")


def _is_structured(condition: Any) -> bool:
    if not isinstance(condition, dict) or condition.get("type") not in _CONDITION_TYPES:
        return False
    subconditions = condition.get("conditions", [])
    return (
        "pass_through_filter" not in condition
        and isinstance(subconditions, list)
        and all(map(_is_structured, subconditions))
    )


def _get_expectation_class(expectation_type: str) -> Any:
    with import_great_expectations() as gx:
        registry = gx.expectations.registry
        registered = registry.list_registered_expectation_implementations()
        if expectation_type not in registered:
            message = f"Great Expectations has no {quote_text(expectation_type, 100)}"
            raise OptionError(
                "type", message, hint=suggest_close_match(expectation_type, registered)
            )
        return registry.get_expectation_impl(expectation_type)


def _check_arguments(expectation: Expectation) -> None:
    fields = _get_expectation_class(expectation.type).__fields__
    valid = [key for key in fields if key not in _IGNORED_ARGUMENTS]
    for key in expectation.arguments:
        if key not in valid:
            hint = suggest_close_match(key, valid) or f"expected {format_list(valid, 'or')}"
            raise OptionError(key, f"{expectation.type} takes no {quote_text(key)}", hint=hint)
    try:
        with import_great_expectations():
            expectation.build_gx_expectation()
    except Exception as error:
        # The library's validators raise pydantic 1's errors, and several types of their own.
        detail = error.errors()[0] if hasattr(error, "errors") else {"msg": str(error)}
        key = str(detail.get("loc", ["__root__"])[0])
        subject = expectation.type if key == "__root__" else key
        raise OptionError(key, f"{subject}: {detail['msg']}") from None
