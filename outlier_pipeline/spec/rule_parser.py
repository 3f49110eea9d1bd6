"""Parses one rule, whose keys are divided among the rule, its detector and its action."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from outlier_pipeline.core.column import KIND_PLURALS
from outlier_pipeline.core.formatting import format_list, quote_text
from outlier_pipeline.core.options import OptionError, Options
from outlier_pipeline.rules.actions import ACTIONS
from outlier_pipeline.rules.detectors.base import NoDetector
from outlier_pipeline.rules.detectors.registry import DETECTORS_BY_NAME, list_detectors
from outlier_pipeline.spec.document import SpecPath, SpecProblem
from outlier_pipeline.spec.hints import TYPE_MISMATCH_HINTS, suggest_spec_term
from outlier_pipeline.spec.models import Rule, RuleOptions
from outlier_pipeline.spec.validation import (
    build_unknown_key_problem,
    describe_value,
    get_model_keys,
    validate_model,
)

_ACTIONS = {action.name: action for action in ACTIONS}
_DETECTOR_ONLY_KEYS = ("side", "max_flagged", "severity", "flag_column", "score_column")


def parse_rule(data: Any, index: int, problems: list[SpecProblem]) -> Rule | None:
    """Return the rule at `index`, or None if it cannot be built. Add its errors to `problems`."""
    spec_path: SpecPath = ("rules", index)
    if not isinstance(data, dict):
        message = f"expected a rule as a mapping, found {describe_value(data)}"
        problems.append(SpecProblem(spec_path, message))
        return None
    problem_count = len(problems)
    action_type = _resolve_type("action", _ACTIONS, data, spec_path, problems)
    detector_type = None
    if "detector" in data or (action_type and action_type.tags.effect != "replace_column"):
        detector_type = _resolve_type("detector", DETECTORS_BY_NAME, data, spec_path, problems)
    types_resolved = len(problems) == problem_count
    models = [model for model in (detector_type, action_type) if model]
    # Unless both types are resolved, an option cannot be reported as belonging to another type.
    problems += _find_unknown_keys(data, spec_path, models, types_resolved)
    options = validate_model(RuleOptions, data, spec_path, problems)
    detector = validate_model(detector_type or NoDetector, data, spec_path, problems)
    action = action_type and validate_model(action_type, data, spec_path, problems)
    if not (types_resolved and options and detector and action):
        return None
    column_names = options.columns or ((options.column,) if options.column else ())
    column_label = "-".join(column_names)
    if len(column_names) > 3:
        column_label = f"{column_names[0]}-and-{len(column_names) - 1}-more"
    # For any other rule, "all" is the name of a column.
    selectors = ["numeric", "all"] if detector.get_accepted_kinds() == ("text",) else ["numeric"]
    rule = Rule.model_construct(
        **dict(options),
        index=index,
        label=options.name or f"{column_label}-{data.get('detector', action.name)}".lstrip("-"),
        detector=detector,
        action=action,
        named_columns=None if data.get("columns") in selectors else column_names,
    )
    for find_conflicts in (_find_column_conflicts, _find_action_conflicts, _find_fit_conflicts):
        for key, message in find_conflicts(rule, data):
            problems.append(SpecProblem(rule.get_spec_path(key), message, at_key=True))
    try:
        detector.check_columns(rule.named_columns)
        detector.check_order_by(rule.order_by)
        rule.action.check_order_by(rule.order_by)
    except OptionError as error:
        key_path = rule.get_spec_path(error.key)
        problems.append(SpecProblem(key_path, error.message, error.hint, at_key=True))
    return rule


def _resolve_type[Model: Options](
    key: str,
    types: Mapping[str, type[Model]],
    data: dict[str, Any],
    spec_path: SpecPath,
    problems: list[SpecProblem],
) -> type[Model] | None:
    name = data.get(key)
    if isinstance(name, str) and name in types:
        return types[name]
    choices = format_list(types, "or", limit=40)
    if name is None:
        problems.append(SpecProblem(spec_path, f'missing the key "{key}"', f"one of {choices}"))
    else:
        message = f"{key}: expected {choices}, found {describe_value(name)}"
        hint = suggest_spec_term(name, types) if isinstance(name, str) else TYPE_MISMATCH_HINTS[key]
        problems.append(SpecProblem((*spec_path, key), message, hint))
    return None


def _find_unknown_keys(
    data: dict[str, Any], spec_path: SpecPath, models: Sequence[type[Options]], types_resolved: bool
) -> Iterator[SpecProblem]:
    own_keys = [key for model in models for key in get_model_keys(model)]
    valid_keys = ["detector", "action", *get_model_keys(RuleOptions), *own_keys]
    for key in [key for key in data if key not in valid_keys]:
        owners = [d.names[0] for d in list_detectors() if key in get_model_keys(d)]
        owners += [a.name for a in ACTIONS if key in get_model_keys(a)]
        if not owners:
            yield build_unknown_key_problem((*spec_path, key), valid_keys, data[key])
        elif types_resolved:
            used = format_list(str(data[k]) for k in ("detector", "action") if k in data)
            message = f"{quote_text(key)} is not an option of {used}"
            hint = suggest_spec_term(key, own_keys) or f"it belongs to {format_list(owners)}"
            yield SpecProblem((*spec_path, key), message, hint, at_key=True)


def _find_column_conflicts(rule: Rule, data: dict[str, Any]) -> Iterator[tuple[str, str]]:
    if rule.column and rule.columns:
        yield "columns", "expected column or columns, not both"
    is_optional = rule.detector.tags.column_mode == "optional" and not rule.writes_values
    if rule.named_columns == () and not is_optional:
        yield "column", 'missing the key "column" (or "columns")'
    if rule.excluded and rule.named_columns is not None:
        yield "except", "except requires columns: numeric or columns: all"
    if not rule.flags_rows and (rule.named_columns is None or len(rule.named_columns) > 1):
        for key in ("flag_column", "score_column", "into"):
            if key in data and "{column}" not in data[key]:
                yield key, f"with multiple columns, {key} must contain {{column}}"


def _find_action_conflicts(rule: Rule, data: dict[str, Any]) -> Iterator[tuple[str, str]]:
    tags, action = rule.detector.tags, rule.action
    if rule.is_transform:
        for key in ("where", "on_apply"):
            if key in data:
                yield key, f"{action.name} transforms the whole column, so it takes no {key}"
    if not rule.has_detector:
        yield from ((key, f"{key} needs a detector") for key in _DETECTOR_ONLY_KEYS if key in data)
        return
    name = data["detector"]
    if tags.is_report_only and action.tags.effect != "none":
        yield "action", f"{name} marks an event, not a wrong value, so it takes only keep"
    elif rule.flags_rows and rule.writes_values:
        yield "action", f"{name} flags whole rows, so it takes drop or keep"
    elif conflict := action.find_conflict(name, tags):
        yield "action", conflict
    elif not rule.accepted_kinds:
        accepted, detector_kinds = (
            format_list((KIND_PLURALS[kind] for kind in kinds), "or")
            for kinds in (action.get_accepted_kinds(), rule.detector.get_accepted_kinds())
        )
        subject = action.describe_kind_requirement()
        alternatives = "cap or set_null" if "bounds" in tags.outputs else "set_null"
        yield (
            "action",
            f"{subject} works on {accepted}, not {detector_kinds}; use {alternatives}",
        )
    if "side" in data and "bounds" not in tags.outputs:
        yield "side", f"{name} has no bounds, so it takes no side"
    if rule.score_column and "score" not in tags.outputs:
        yield "score_column", f"{name} has no score; use flag_column"


def _find_fit_conflicts(rule: Rule, data: dict[str, Any]) -> Iterator[tuple[str, str]]:
    if not rule.fits_groups:
        unused = [] if rule.fits_transform else ["fit_where"]
        unused += ["group_by"] if rule.row_context == "none" else ["min_group_size", "small_groups"]
        fitted = "nothing per group" if rule.fits_transform else "nothing"
        for key in unused:
            if key in data:
                yield key, f"this rule fits {fitted}, so it takes no {key}"
    for key in ("min_group_size", "small_groups"):
        if key in data and not rule.group_by:
            yield key, f"{key} requires group_by"
    if rule.small_groups == "overall" and rule.fits_groups and rule.row_context != "none":
        yield "small_groups", "this rule compares rows within each group, so it has no overall fit"
    if rule.order_by and rule.row_context not in ("equal_values", "ordered_group"):
        yield "order_by", "this rule does not depend on the order of rows, so it takes no order_by"
