"""Validates a document as a spec, and reports all of its errors together."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from outlier_pipeline.core.formatting import (
    escape_control_characters,
    format_count,
    format_list,
    quote_text,
)
from outlier_pipeline.core.options import Options
from outlier_pipeline.spec.checks import Checks
from outlier_pipeline.spec.document import SpecDocument, SpecProblem
from outlier_pipeline.spec.hints import DATA_FILE_HINT, RULES_HINT, suggest_spec_term
from outlier_pipeline.spec.inheritance import DocumentReader, resolve_inheritance
from outlier_pipeline.spec.io_options import Input
from outlier_pipeline.spec.models import Rule, RuleOptions, Settings, Spec
from outlier_pipeline.spec.rule_parser import parse_rule
from outlier_pipeline.spec.validation import (
    build_unknown_key_problem,
    describe_value,
    get_model_keys,
    validate_model,
)
from outlier_pipeline.spec.yaml_parser import read_document

_MODELS_BY_SECTION: dict[str, type[Options]] = {
    "under checks:": Checks,
    "under input:": Input,
    "in a rule": RuleOptions,
}


def load_spec(document: SpecDocument, read_base: DocumentReader = read_document) -> Spec:
    """Return the spec in `document`, or raise a SpecError that lists every problem."""
    data = document.data
    if not isinstance(data, dict):
        actual = describe_value(data)
        message = f"expected a YAML spec with the keys input and rules, found {actual}"
        hint = DATA_FILE_HINT if isinstance(data, str) else None
        raise document.build_error(SpecProblem((), message, hint))
    document = resolve_inheritance(document, read_base)
    data, problems = document.data, list(document.problems)
    valid_keys = [*get_model_keys(Settings), "rules", "extends"]
    for key in data:
        if key not in valid_keys:
            problems.append(_build_top_level_key_problem(key, valid_keys, data[key]))
    settings = validate_model(Settings, data, (), problems)
    rules = _parse_rules(data, problems)
    if settings is not None:
        problems.extend(_find_exemption_problems(settings, data.get("rules")))
    if problems or settings is None:
        raise document.build_error(*problems)
    return Spec(settings, rules, document)


def _build_top_level_key_problem(key: str, valid_keys: list[str], value: Any) -> SpecProblem:
    problem = build_unknown_key_problem((key,), valid_keys, value)
    if key == "columns":
        return replace(problem, hint=RULES_HINT)
    sections = [
        section for section, model in _MODELS_BY_SECTION.items() if key in get_model_keys(model)
    ]
    hint = f"it belongs {format_list(sections, 'or')}" if sections else problem.hint
    return replace(problem, hint=hint)


def _parse_rules(data: dict[str, Any], problems: list[SpecProblem]) -> tuple[Rule, ...]:
    entries = data.get("rules")
    if not isinstance(entries, list):
        message = f"expected a list of rules, found {describe_value(entries)}"
        problems.append(SpecProblem(("rules",), message, RULES_HINT))
        return ()
    rules = [rule for i, entry in enumerate(entries) if (rule := parse_rule(entry, i, problems))]
    used_labels: set[str] = set()
    for rule in rules:
        if rule.name in used_labels:
            message = f"another rule is named {quote_text(rule.label)}"
            problems.append(SpecProblem(rule.get_spec_path("name"), message))
        elif rule.name:
            used_labels.add(rule.name)
    suffix_counts: Counter[str] = Counter()
    for index, rule in enumerate(rules):
        if rule.name is None:
            label = rule.label
            while label in used_labels:
                suffix_counts[rule.label] += 1
                label = f"{rule.label}-{suffix_counts[rule.label] + 1}"
            used_labels.add(label)
            rules[index] = rule.model_copy(update={"label": label})
    return tuple(rules)


def _find_exemption_problems(settings: Settings, rules: Any) -> Iterator[SpecProblem]:
    if settings.exceptions and not settings.key:
        message = "exceptions identify rows by key, and this spec has none"
        yield SpecProblem(("exceptions",), message, "add key: with the id column", at_key=True)
        return
    entries = rules if isinstance(rules, list) else []
    names = {str(rule["name"]) for rule in entries if isinstance(rule, dict) and "name" in rule}
    for index, exemption in enumerate(settings.exceptions):
        if isinstance(exemption, str):
            continue
        if len(exemption.key) != len(settings.key):
            value_count = format_count(len(settings.key), "value")
            message = f"expected {value_count}, one per column of the key"
            hint = f"write it as [{escape_control_characters(', '.join(settings.key))}]"
            yield SpecProblem(("exceptions", index, "key"), message, hint)
        if exemption.rule is not None and exemption.rule not in names:
            hint = suggest_spec_term(exemption.rule, sorted(names)) or "set name: on the rule"
            message = f"no rule has the name {quote_text(exemption.rule)}"
            yield SpecProblem(("exceptions", index, "rule"), message, hint)
