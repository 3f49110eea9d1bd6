"""The canonical JSON text of a lock, over which its checksum is computed."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl

from outlier_pipeline.execution.lock.baseline import deserialize_baseline, serialize_baseline
from outlier_pipeline.execution.lock.schema import INTEGER_SETTING_LIMIT, StoredLock, StoredStep
from outlier_pipeline.execution.lock.statistics import (
    SPECIAL_FLOATS,
    parse_group_keys,
    parse_statistics,
    serialize_group_statistics,
    serialize_overall_statistics,
)


def render_lock(tree: Mapping[str, Any]) -> bytes:
    """Render `tree`, whose steps have `groups` as (keys, statistics) and `overall` as a frame."""
    rules = {
        label: rule
        | {
            "columns": _render_inline(rule["columns"]),
            "settings": _render_members(rule["settings"]),
            "steps": [_render_step(step) for step in rule["steps"]],
        }
        for label, rule in tree["rules"].items()
    }
    if sections := tree.get("baseline"):
        tree = {**tree, "baseline": {key: _render_members(sections[key]) for key in sections}}
    text = _render_indented(
        {**tree, "columns": _render_members(tree["columns"]), "rules": rules}, ""
    )
    return f"{text}\n".encode()


def canonicalize_lock(tree: Mapping[str, Any]) -> bytes:
    """Revert a JSON formatter's changes to whitespace, escapes, key order and numbers."""
    rules, stored = {}, StoredLock.model_validate(tree)
    for label, rule in stored.rules.items():
        key_count = len(rule.settings.get("group_by", ()))
        steps = [_restore_frames(step, key_count) for step in rule.steps]
        numbers = {
            "settings": _restore_floats(rule.settings),
            "effect": _restore_floats(rule.effect),
        }
        rules[label] = tree["rules"][label] | numbers | {"steps": steps}
    baseline = serialize_baseline(deserialize_baseline(stored.baseline))
    return render_lock({**tree, **baseline, "rules": rules})


def _restore_floats(settings: Mapping[str, Any]) -> Any:
    def parse_integer(digits: str) -> float:
        return int(digits) if abs(int(digits)) < INTEGER_SETTING_LIMIT else float(digits)

    return json.loads(json.dumps(settings), parse_int=parse_integer)


def _restore_frames(stored: StoredStep, key_count: int) -> dict[str, Any]:
    step: dict[str, Any] = {"column": stored.column}
    if stored.groups is not None or stored.overall is not None:
        step["fields"] = stored.fields
    if stored.transform is not None:
        step["transform"] = stored.transform
    if stored.groups is not None:
        keys = parse_group_keys(list(stored.groups), key_count)
        # A fit sorts its groups by key, and the sidecar file identifies them by index.
        order = keys.select(pl.arg_sort_by(keys.columns)).to_series()
        stats = parse_statistics(list(stored.groups.values()), stored.fields)
        step["groups"] = keys[order], stats[order]
    if stored.overall is not None:
        step["overall"] = parse_statistics([stored.overall], stored.fields)
    return step


def _render_step(step: Mapping[str, Any]) -> dict[str, Any]:
    lines: dict[str, Any] = _render_members(
        {key: step[key] for key in step.keys() - {"groups", "overall"}}
    )
    if "groups" in step:
        lines["groups"] = serialize_group_statistics(*step["groups"])
    if "overall" in step:
        lines["overall"] = _RawJson(serialize_overall_statistics(step["overall"]))
    if parameters := step.get("transform"):
        encoded = {
            name: str(value) if str(value) in SPECIAL_FLOATS else value
            for name, value in parameters.items()
        }
        lines["transform"] = _render_inline(encoded)
    return lines


@dataclass(frozen=True)
class _RawJson:
    text: str


def _render_inline(value: Any) -> _RawJson:
    return _RawJson(json.dumps(value, ensure_ascii=False, allow_nan=False, sort_keys=True))


def _render_members(members: Mapping[str, Any]) -> dict[str, _RawJson]:
    return {key: _render_inline(value) for key, value in members.items()}


def _render_indented(value: Any, indent: str) -> str:
    """Render JSON with sorted keys. A Series contains the rendered members of an object."""
    inner_indent = indent + "  "
    separator = f",\n{inner_indent}"
    if isinstance(value, pl.Series):
        members = value.str.join(separator).item()
    elif value and isinstance(value, dict):
        members = separator.join(
            f"{_render_inline(key).text}: {_render_indented(value[key], inner_indent)}"
            for key in sorted(value)
        )
    elif value and isinstance(value, list):
        items = separator.join(_render_indented(item, inner_indent) for item in value)
        return f"[\n{inner_indent}{items}\n{indent}]"
    else:
        return (value if isinstance(value, _RawJson) else _render_inline(value)).text
    return f"{{\n{inner_indent}{members}\n{indent}}}"
