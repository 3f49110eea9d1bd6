"""The spec's JSON Schema, for editors."""

from typing import Any

from outlier_pipeline.core.options import Options
from outlier_pipeline.rules.actions import ACTIONS
from outlier_pipeline.rules.detectors.registry import DETECTORS_BY_NAME
from outlier_pipeline.spec.models import RuleOptions, Settings
from outlier_pipeline.spec.validation import get_model_keys


def build_json_schema() -> dict[str, Any]:
    """Return the schema, in which a rule's `detector` and `action` select its other keys."""
    schema = Settings.model_json_schema()
    definitions = schema["$defs"]

    def build_options_schema(model: type[Options]) -> dict[str, Any]:
        model_schema = model.model_json_schema()
        definitions.update(model_schema.get("$defs", {}))
        required_keys = model_schema.get("required", [])
        return {"properties": model_schema["properties"], "required": required_keys}

    choices: dict[str, dict[str, type[Options]]] = {
        "detector": dict(DETECTORS_BY_NAME),
        "action": {action.name: action for action in ACTIONS},
    }
    rule = build_options_schema(RuleOptions)
    rule |= {"type": "object", "allOf": [], "unevaluatedProperties": False}
    rule["required"].append("action")
    for key, models in choices.items():
        variants = rule["properties"].setdefault(key, {"oneOf": []})["oneOf"]
        for name, model in models.items():
            variants.append({"const": name, "description": str(model.__doc__).splitlines()[0]})
            condition = {"properties": {key: {"const": name}}, "required": [key]}
            rule["allOf"].append({"if": condition, "then": build_options_schema(model)})
    rule["properties"]["enabled"] = {"type": "boolean", "description": "False removes the rule."}
    # An override may omit `detector` and `action`, so it takes the options of any of them.
    option_keys = {
        key
        for models in choices.values()
        for model in models.values()
        for key in get_model_keys(model)
    }
    override = {
        "type": "object",
        "required": ["name"],
        "properties": dict.fromkeys(sorted(option_keys), True)
        | {key: {"anyOf": [value, {"type": "null"}]} for key, value in rule["properties"].items()},
        "additionalProperties": False,
    }
    definitions |= {"Rule": rule, "RuleOverride": override}
    rule_reference, override_reference = {"$ref": "#/$defs/Rule"}, {"$ref": "#/$defs/RuleOverride"}
    properties = schema["properties"]
    properties["extends"] = {
        "type": ["string", "array"],
        "items": {"type": "string"},
        "description": "The base specs to inherit from.",
    }
    properties["version"] = {"enum": [1, "1"]}
    properties["input"] = {"anyOf": [{"type": "string"}, properties["input"]]}
    properties["rules"] = {"type": "array", "description": "Run top to bottom."}
    return schema | {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "outlier_pipeline spec",
        "description": "Rules that find outliers, and what to do about them.",
        "if": {"required": ["extends"]},
        "then": {
            "properties": {"rules": {"items": {"anyOf": [rule_reference, override_reference]}}}
        },
        "else": {"properties": {"rules": {"items": rule_reference}}, "required": ["rules"]},
    }
