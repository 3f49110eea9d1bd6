"""Renders a draft plan as commented YAML."""

import textwrap
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml

from outlier_pipeline.api.suggest.checks import DraftChecks, draft_checks
from outlier_pipeline.api.suggest.input_detection import OpenedInput
from outlier_pipeline.api.suggest.paths import (
    PASSWORD_PLACEHOLDER,
    build_input_setting,
    choose_output_path,
)
from outlier_pipeline.api.suggest.profile import InputProfile
from outlier_pipeline.api.suggest.rule import DraftRule
from outlier_pipeline.api.suggest.rule_selection import DraftPlan
from outlier_pipeline.core.formatting import escape_control_characters, format_count, format_list

_COMMENT_WIDTH = 100


class _Dumper(yaml.SafeDumper):
    """Writes lists in flow style, and wraps long strings."""

    def represent_list(self, items: Any) -> yaml.SequenceNode:
        return self.represent_sequence("tag:yaml.org,2002:seq", items, flow_style=True)

    def represent_str(self, text: str) -> yaml.ScalarNode:
        # Only the double-quoted style preserves line breaks, and keeps its value when workflow
        # commands are escaped under GitHub Actions.
        is_plain = text.isprintable() and "::" not in text and "##[" not in text
        style = None if is_plain else '"'
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(list, _Dumper.represent_list)
_Dumper.add_representer(str, _Dumper.represent_str)


def render_draft(
    opened_input: OpenedInput,
    spec_path: Path | None,
    profile: InputProfile,
    plan: DraftPlan,
    unusable: Mapping[str, str],
) -> str:
    """Return the draft's text. `unusable` maps each column that no rule can use to its error."""
    blocks = (
        "\n".join(_render_preamble(profile, plan)),
        "\n".join(_render_settings(opened_input, spec_path, plan)),
        _render_rules(plan),
        "\n".join(_render_checks(draft_checks(profile, plan))),
        "\n".join(_render_skipped_columns(plan, unusable)),
    )
    return "\n\n".join(filter(None, blocks)) + "\n"


def _render_preamble(profile: InputProfile, plan: DraftPlan) -> Iterator[str]:
    yield _render_comment(
        f"A draft for {format_count(profile.row_count, 'row')}. It drops no row, and only records "
        "values that may be valid (keep). Run it, review the audit, then edit each action and "
        "reason."
    )
    if profile.full_frame is None and profile.sample:
        sample_size, head_size = (
            len(next(iter(t.values()))) for t in (profile.sample, profile.head_sample)
        )
        series = f", and those of series from the first {head_size:,}" * bool(plan.series_rules)
        yield _render_comment(
            f"Its statistics come from an evenly spaced sample of {sample_size:,} rows{series}. "
            "The counts of text, dates and duplicates cover all rows."
        )


def _render_settings(
    opened_input: OpenedInput, spec_path: Path | None, plan: DraftPlan
) -> Iterator[str]:
    input_setting, options = build_input_setting(opened_input, spec_path), opened_input.options
    if PASSWORD_PLACEHOLDER in str(input_setting):
        yield _render_comment(
            f"The spec omits the password: set {PASSWORD_PLACEHOLDER} before a run."
        )
    if "columns" in opened_input.detected_keys:
        yield _render_comment(
            "The first line looks like data, not a header. Give the columns real names."
        )
    if "total_pattern" in opened_input.detected_keys:
        yield _render_comment(
            "The file seems to contain totals. Check that total_pattern matches no data row."
        )
    if "footer_rows" in opened_input.detected_keys:
        footer_text = format_count(options["footer_rows"], "record")
        yield _render_comment(
            f"The file seems to end in {footer_text} of totals or notes. Check that it does."
        )
    yield _render_entry("input", input_setting)
    yield _render_entry("output", choose_output_path(opened_input, spec_path))
    yield "# report: out/report.html"
    if plan.key:
        yield _render_entry("key", plan.key if len(plan.key) > 1 else plan.key[0])


def _render_checks(checks: DraftChecks) -> Iterator[str]:
    if not checks.enabled:
        return
    yield "checks:"
    yield from (_render_entry(key, value, 2) for key, value in checks.enabled.items())
    yield _render_comment(
        "To gate later batches, enable these. schema and max_drift need a lock.", 2
    )
    for key, value in checks.disabled.items():
        yield textwrap.indent(_render_entry(key, value), "  # ")


def _render_skipped_columns(plan: DraftPlan, unusable: Mapping[str, str]) -> Iterator[str]:
    if plan.skipped_columns or unusable:
        yield "# Skipped columns:"
    for reason, names in plan.skipped_columns.items():
        yield _render_comment(f"- {reason}: {format_list(names, limit=60)}", hanging="  ")
    for name, error in unusable.items():
        yield _render_comment(f"- {name}: {' '.join(error.split())}", hanging="  ")


def _render_entry(key: str, value: Any, indent: int = 0) -> str:
    text = yaml.dump(
        {key: value}, Dumper=_Dumper, allow_unicode=True, sort_keys=False, width=80 - indent
    )
    return textwrap.indent(text, " " * indent).rstrip("\n")


def _render_comment(text: str, indent: int = 0, hanging: str = "") -> str:
    prefix = " " * indent + "# "
    return textwrap.fill(
        escape_control_characters(text),
        _COMMENT_WIDTH,
        initial_indent=prefix,
        subsequent_indent=prefix + hanging,
        break_long_words=False,
        break_on_hyphens=False,
    )


def _render_rules(plan: DraftPlan) -> str:
    sections = {
        "Text comes first, since later rules compare it and group by it.": plan.text_rules,
        "Duplicate rows would bias the later rules.": plan.duplicate_rules,
        "Invalid numbers and dates would stop the later rules.": plan.invalid_cell_rules,
        "Implausible dates.": plan.date_rules,
        "Sentinels and impossible values would bias the later rules.": plan.missing_value_rules,
        "Univariate outliers.": plan.univariate_rules,
        "Time series.": plan.series_rules,
        "Multivariate outliers.": plan.multivariate_rules,
    }
    blocks = [
        _render_comment(heading, 2)
        + "\n"
        + "\n\n".join("\n".join(_render_rule(rule)) for rule in rules)
        for heading, rules in sections.items()
        if rules
    ]
    return "rules:\n" + "\n\n".join(blocks) if blocks else "rules: []"


def _render_rule(rule: DraftRule) -> Iterator[str]:
    first, *others = (_render_entry(key, value, 4) for key, value in rule.options.items())
    yield "  - " + first.lstrip(" ")
    yield from others
    yield f"    action: {rule.action}" + (
        f"  # or: {rule.alternative_actions}" if rule.alternative_actions else ""
    )
    yield _render_entry("reason", rule.reason, 4)
