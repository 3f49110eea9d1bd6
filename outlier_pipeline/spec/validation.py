"""Validates part of a spec against a model, and converts pydantic's errors to problems."""

import re
from collections.abc import Mapping
from typing import Any, TypeAliasType, get_args

from pydantic import ValidationError

from outlier_pipeline.core.errors import InvalidValueError
from outlier_pipeline.core.formatting import format_list, quote_text
from outlier_pipeline.core.options import OptionError, Options
from outlier_pipeline.spec.document import SpecPath, SpecProblem
from outlier_pipeline.spec.hints import NUMBER_HINT, TYPE_MISMATCH_HINTS, suggest_spec_term

_TYPE_DESCRIPTIONS = {
    "float": "a number",
    "finite": "a finite number",
    "int": "an integer",
    "bool": "true or false",
    "string": "text",
    "dict": "a mapping of keys to values",
    "model": "a mapping of keys to values",
    "tuple": "a list",
    "list": "a list",
}


def get_model_keys(model: type[Options]) -> list[str]:
    return [field.alias or name for name, field in model.model_fields.items()]


def describe_value(value: Any) -> str:
    if isinstance(value, Mapping):
        return "a mapping"
    if isinstance(value, list | tuple):
        return "a list" if value else "an empty list"
    return quote_text(str(value)) if value and str(value).strip() else "nothing"


def validate_model[Model: Options](
    model: type[Model], data: Mapping[str, Any], spec_path: SpecPath, problems: list[SpecProblem]
) -> Model | None:
    """Validate the keys of `data` that `model` declares. On failure, extend `problems`.

    Return None if `data` is invalid. Other keys of `data` are the caller's to check.
    """
    data = {key: data[key] for key in get_model_keys(model) if key in data}
    try:
        return model.model_validate(data)
    except ValidationError as error:
        details = error.errors()
    # A union reports one error per member. Only the first at each location is kept.
    unique: dict[tuple[SpecPath, str | int], SpecProblem] = {}
    for detail in reversed(details):
        problem = _build_problem(model, data, spec_path, detail)
        missing_key = detail["loc"][-1] if detail["type"] == "missing" else ""
        unique[problem.spec_path, missing_key] = problem
    problems.extend(unique.values())
    return None


def build_unknown_key_problem(spec_path: SpecPath, valid: list[str], value: Any) -> SpecProblem:
    """Report the last key of `spec_path` as not one of `valid`, with a hint."""
    key = str(spec_path[-1])
    hint = suggest_spec_term(key, valid)
    if value == "" and key[:1].isdigit():
        hint = NUMBER_HINT
    elif value == "" and (" " in key or hint is None):
        hint = "within { }, put quotes around text that contains a comma"
    hint = hint or f"expected {format_list(valid, 'or', 40)}"
    return SpecProblem(spec_path, f"unknown key {quote_text(key)}", hint, at_key=True)


def _build_problem(
    model: type[Options], data: Any, spec_path: SpecPath, detail: Mapping[str, Any]
) -> SpecProblem:
    path, value = _resolve_location(data, detail["loc"])
    full_path, error_type, context = (*spec_path, *path), detail["type"], detail.get("ctx", {})
    if error_type == "extra_forbidden":
        valid_keys = get_model_keys(_get_nested_model(model, path[:-1]))
        return build_unknown_key_problem(full_path, valid_keys, value)
    if error_type == "missing":
        return SpecProblem(full_path, f'missing the key "{detail["loc"][-1]}"')
    key = next((step for step in reversed(full_path) if isinstance(step, str)), "")
    hint = None
    if isinstance(cause := context.get("error"), OptionError):
        return SpecProblem((*full_path, cause.key), cause.message, cause.hint)
    if isinstance(cause, InvalidValueError):
        message, hint = cause.message, cause.hint
    elif isinstance(cause, ValueError):
        message = str(cause)
    elif error_type == "literal_error":
        choices = re.findall(r"'([^']*)'", context["expected"])
        labels = (choice if choice.isidentifier() else quote_text(choice) for choice in choices)
        message = f"expected {format_list(labels, 'or')}"
        hint = suggest_spec_term(str(value), choices)
    elif expected := _TYPE_DESCRIPTIONS.get(error_type.split("_")[0]):
        message, hint = f"expected {expected}", TYPE_MISMATCH_HINTS.get(key)
    else:
        message = detail["msg"].replace("Input should be", "expected a value")
    if message.startswith("expected"):
        message += f", found {describe_value(value)}"
        if not hint and isinstance(value, str) and re.fullmatch(r"-?[\d.]+[, ][\d,. ]+%?", value):
            hint = NUMBER_HINT
    return SpecProblem(full_path, f"{key}: {message}" if key else message, hint)


def _resolve_location(data: Any, location: SpecPath) -> tuple[SpecPath, Any]:
    """Return pydantic's `location` without its type names, and the value of `data` there."""
    path: list[str | int] = []
    for step in location:
        in_list = isinstance(data, list) and isinstance(step, int) and step < len(data)
        if in_list or (isinstance(data, dict) and step in data):
            path.append(step)
            data = data[step]
    return tuple(path), data


def _get_nested_model(model: type[Options], path: SpecPath) -> type[Options]:
    for step in path:
        field = model.model_fields.get(str(step))
        pending = [field.annotation] if field else []
        while pending:
            annotation = pending.pop()
            if isinstance(annotation, type) and issubclass(annotation, Options):
                model = annotation
            if isinstance(annotation, TypeAliasType):
                pending.append(annotation.__value__)
            pending.extend(get_args(annotation))
    return model
