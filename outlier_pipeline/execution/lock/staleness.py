"""Detects changes to the settings on which a lock's fit depends."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from pydantic import BaseModel

from outlier_pipeline.core.column_names import Header
from outlier_pipeline.core.errors import SpecError, SpecProblemsError
from outlier_pipeline.core.formatting import escape_control_characters, format_list, quote_text
from outlier_pipeline.core.options import NumberOrPercent
from outlier_pipeline.execution.lock.schema import INTEGER_SETTING_LIMIT, StoredLock
from outlier_pipeline.spec.dependencies import get_added_column_names, list_rule_inputs
from outlier_pipeline.spec.models import Rule, Spec


def get_rule_settings(spec: Spec, rule: Rule) -> dict[str, Any]:
    """Return the settings that determine the fit and detections of `rule`, with defaults."""
    read_options, action = spec.settings.input, rule.action
    inputs = Header(list_rule_inputs(spec, rule))
    typed_names = [
        n for n in read_options.types if rule.named_columns is None or inputs.find_matches(n)
    ]
    settings: dict[str, Any] = {
        "columns": rule.columns[0]
        if rule.columns and rule.named_columns is None
        else rule.named_columns,
        "except": sorted(rule.excluded),
        "where": rule.where,
        "fit_where": rule.fit_where,
        "order_by": rule.order_by,
        **action.get_fit_settings(),
        "derive": {n: sql for n, sql in spec.settings.derive.items() if inputs.find_matches(n)},
        "input.decimal": read_options.decimal,
        "input.date_format": read_options.date_format,
        "input.zone_offsets": read_options.zone_offsets,
        "input.missing": sorted(read_options.missing),
        "input.types": {name: read_options.types[name] for name in typed_names},
    }
    if rule.has_detector:
        settings |= {"detector": rule.detector.name, "side": rule.side, **dict(rule.detector)}
        # It permits saving the fit, and does not affect it.
        settings.pop("store_rows", None)
    if rule.group_by:
        settings |= {k: getattr(rule, k) for k in ("group_by", "min_group_size", "small_groups")}
    return _normalize_mapping(settings)


def get_rule_effects(spec: Spec) -> list[dict[str, Any]]:
    """Return, for each rule, its changes to the table that can affect a later rule's fit."""
    effects, downstream = [], _DownstreamRules(spec)
    for rule in reversed(spec.rules):
        effects.append(_get_rule_effect(rule, downstream) if downstream.count else {})
        if downstream.count or rule.fits_groups or rule.fits_transform:
            downstream.add_rule(rule)
    return effects[::-1]


def _get_rule_effect(rule: Rule, downstream: _DownstreamRules) -> dict[str, Any]:
    def is_read_downstream(names: Sequence[str]) -> bool:
        return rule.named_columns is None or any(map(downstream.may_read, names))

    columns, action = rule.named_columns or ("",), rule.action
    column_labels = ["_".join(columns)] if rule.flags_rows else columns
    effect: dict[str, Any] = {
        key: template
        for key, template in get_added_column_names(rule, "{column}").items()
        if is_read_downstream([get_added_column_names(rule, label)[key] for label in column_labels])
    }
    if rule.drops_rows or (rule.edits_cells and is_read_downstream(columns)):
        effect |= {"action": action.name, **action.model_dump(by_alias=True)}
    return _normalize_mapping(effect)


class _DownstreamRules:
    """The rules after the current one that affect a fit, and the columns that they may read."""

    def __init__(self, spec: Spec) -> None:
        self.count = 0
        self._spec, self._reads_any_column, self._inputs = spec, False, Header([])

    def add_rule(self, rule: Rule) -> None:
        self.count += 1
        self._reads_any_column |= rule.named_columns is None
        for name in list_rule_inputs(self._spec, rule):
            if name not in self._inputs.find_matches(name):
                self._inputs.add_name(name)

    def may_read(self, name: str) -> bool:
        return self._reads_any_column or bool(self._inputs.find_matches(name))


def _normalize_mapping(mapping: Mapping[str, Any]) -> dict[str, Any]:
    """Omit unset values, so that an option added by a later release makes no lock stale."""
    normalized = {key: _normalize_value(value) for key, value in mapping.items()}
    return {key: value for key, value in normalized.items() if value not in (None, [], {})}


def _normalize_value(value: Any) -> Any:
    """Give equal values one representation: 3 for 3.0, and 0.01 for 1%."""
    if isinstance(value, BaseModel | dict):
        return _normalize_mapping(dict(value))
    if isinstance(value, list | tuple):
        return [_normalize_value(item) for item in value]
    if isinstance(value, NumberOrPercent):
        return (
            f"{_normalize_value(float(value.number * 100))}%"
            if value.is_relative
            else _normalize_value(float(value))
        )
    if isinstance(value, float):
        return int(value) if value.is_integer() and abs(value) < INTEGER_SETTING_LIMIT else value
    is_small = isinstance(value, int) and abs(value) < INTEGER_SETTING_LIMIT
    return value if is_small or value is None else str(value).strip()


def check_lock_staleness(spec: Spec, lock: StoredLock, label: str) -> None:
    """Raise SpecError at each rule that has changed since `lock` was written."""
    # Each kind of change can cause the next, so only the first kind found is reported.
    changes = (
        list(_iter_order_changes(spec, lock.order))
        or list(
            _iter_setting_changes(
                spec, lock, "settings", [get_rule_settings(spec, r) for r in spec.rules]
            )
        )
        or list(_iter_setting_changes(spec, lock, "effect", get_rule_effects(spec)))
    )
    if changes:
        problems = [
            SpecError(
                f"the lock {label} is stale: {change}",
                location=spec.document.get_location(rule.get_spec_path() if rule else ("rules",)),
            )
            for rule, change in changes
        ]
        problems[-1].hint = "write it again with `run-pipeline fit`"
        raise SpecProblemsError(problems)


def _iter_order_changes(spec: Spec, order: Sequence[str]) -> Iterator[tuple[Rule | None, str]]:
    labels, locked_labels = {rule.label for rule in spec.rules}, set(order)
    has_same_labels = labels == locked_labels
    for rule in spec.rules:
        if rule.label not in locked_labels:
            yield rule, f"it has no rule {quote_text(rule.label)}"
        elif has_same_labels and order[rule.index] != rule.label:
            yield rule, f"the rule {quote_text(rule.label)} has moved"
    if removed_labels := [quote_text(label) for label in order if label not in labels]:
        yield None, f"the spec no longer has {format_list(removed_labels)}"


def _is_unchanged(key: str, old: Any, new: Any) -> bool:
    # A lock may store the constant of `impute` as a float's text, such as "0.0" for 0.
    with suppress(TypeError, ValueError):
        if key == "with" and old == str(float(new)):
            return True
    # A lock may store a large seed as a number or as text.
    return new in (old, _normalize_value(old))


def _iter_setting_changes(
    spec: Spec, lock: StoredLock, section: str, by_rule: Sequence[Mapping[str, Any]]
) -> Iterator[tuple[Rule | None, str]]:
    def format_value(value: Any) -> str:
        return "unset" if value is None else json.dumps(value, ensure_ascii=False)

    for rule, new in zip(spec.rules, by_rule, strict=True):
        old = getattr(lock.rules[rule.label], section)
        details = [
            escape_control_characters(
                f"{key} was {format_value(old.get(key))} and is now {format_value(new.get(key))}"
            )
            for key in sorted({*old, *new})
            if not _is_unchanged(key, old.get(key), new.get(key))
        ]
        if details:
            yield rule, f"the rule {quote_text(rule.label)} has changed ({'; '.join(details)})"
