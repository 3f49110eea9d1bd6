"""Advice that needs only the summary's counts."""

from collections.abc import Iterator

from outlier_pipeline.core.formatting import format_count, format_list, format_percent, quote_text
from outlier_pipeline.reporting.advice.entry import (
    MAX_LISTED_NAMES,
    Advice,
    get_single_column,
    is_missing_value_rule,
)
from outlier_pipeline.reporting.schema import Note, StepEntry, Summary
from outlier_pipeline.reporting.summary import group_entries_by_rule
from outlier_pipeline.spec.models import Rule, Spec

type StepEntries = list[StepEntry]

MAX_EXPECTED_FLAG_RATE = 0.05
_MAX_UNJUDGED_RATE = 0.1
# One or two rows in a short table exceed any rate by chance.
_MIN_ROW_COUNT = 3


def iter_count_advice(spec: Spec, summary: Summary, *, is_locked: bool) -> Iterator[Advice]:
    """Yield the `quota`, `flags_many` and `unjudged` advice for each rule of `spec`."""
    steps_by_rule = group_entries_by_rule(summary)
    for rule in spec.rules:
        steps = steps_by_rule.get(rule.label, [])
        if quota := rule.detector.describe_quota():
            yield from _advise_on_quota(rule, steps, *quota)
        elif not (is_missing_value_rule(rule) or _is_text_constraint(rule)):
            yield from _advise_on_flag_rate(rule, steps, is_locked)
        yield from _advise_on_unjudged_rows(rule, steps)


def _is_text_constraint(rule: Rule) -> bool:
    """Whether `rule` flags duplicates or malformed text, which can be valid flags at any rate."""
    return rule.reads_text and rule.detector.tags.category == "constraint"


def _build_advice(rule: Rule, steps: StepEntries, kind: str, message: str) -> Advice:
    return Advice(rule.label, get_single_column([step["column"] for step in steps]), kind, message)


def _advise_on_quota(
    rule: Rule, steps: StepEntries, option: str, alternative: str
) -> Iterator[Advice]:
    if flagged_count := sum(step["flagged"] for step in steps):
        rate = format_percent(flagged_count, sum(step["judged"] for step in steps))
        message = (
            f"{option} is a quota: it would flag about {rate} of clean data too. "
            f"To flag only outliers, {alternative}."
        )
        yield _build_advice(rule, steps, "quota", message)


def _advise_on_flag_rate(rule: Rule, steps: StepEntries, is_locked: bool) -> Iterator[Advice]:
    affected = [s for s in steps if s["flagged"] > MAX_EXPECTED_FLAG_RATE * s["judged"]]
    if not (affected := [step for step in affected if step["flagged"] >= _MIN_ROW_COUNT]):
        return
    affected.sort(key=lambda step: -step["flagged"] / step["judged"])
    rates = [_format_flag_rate(rule, step) for step in affected]
    if len(affected) == 1:
        rates[0] += f" ({affected[0]['flagged']:,} of {affected[0]['judged']:,})"
    message = (
        f"It flags {format_list(rates, limit=MAX_LISTED_NAMES)}, and outliers are rarely over "
        f"{MAX_EXPECTED_FLAG_RATE:.0%}. {_format_flag_rate_hint(rule, is_locked)}"
    )
    yield _build_advice(rule, affected, "flags_many", message)


def _format_flag_rate(rule: Rule, step: StepEntry) -> str:
    subject = "the rows" if rule.flags_rows or not step["column"] else quote_text(step["column"])
    return f"{format_percent(step['flagged'], step['judged'])} of {subject}"


def _format_flag_rate_hint(rule: Rule, is_locked: bool) -> str:
    detector = rule.detector
    if not detector.tags.requires_fit:
        return "Check the rule's limits against the data's units."
    if is_locked:
        return (
            "This batch may differ from the data that the lock was fitted on. Check its units "
            "and source, and fit again only if the change is real."
        )
    options = detector.list_tuning_options(is_grouped=bool(rule.group_by))
    if not rule.group_by:
        options.append("group_by (if the data mixes populations)")
    return f"Try {format_list(options or ['a narrower where'], 'or')}."


def _advise_on_unjudged_rows(rule: Rule, steps: StepEntries) -> Iterator[Advice]:
    def get_rate(step: StepEntry) -> float:
        return step["unjudged"] / (step["judged"] + step["unjudged"])

    affected = [step for step in steps if step["unjudged"] >= _MIN_ROW_COUNT]
    affected = [step for step in affected if get_rate(step) > _MAX_UNJUDGED_RATE]
    if not affected:
        return
    top_step = max(affected, key=get_rate)
    notes = (note for note in top_step["notes"] if isinstance(note, Note))
    causes = " Also: ".join(f"{note.detail}." for note in notes if note.code == "unjudged")
    location = f" in {quote_text(top_step['column'] or '')}" if len(steps) > 1 else ""
    if len(affected) > 1:
        location += f", and many in {format_count(len(affected) - 1, 'other column')}"
    rate = format_percent(get_rate(top_step), 1)
    message = f"{top_step['unjudged']:,} rows ({rate}) are unjudged{location}: {causes}"
    yield _build_advice(rule, affected, "unjudged", message)
