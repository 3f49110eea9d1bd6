"""Limits on the dropped, flagged and unjudged rows, and on the change of totals."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby

from outlier_pipeline.core.formatting import format_count, format_number, format_percent, quote_text
from outlier_pipeline.core.options import NumberOrPercent
from outlier_pipeline.engine.results import ColumnTotal, RunCounts, StepCounts
from outlier_pipeline.engine.selection import Step
from outlier_pipeline.reporting.checks.missing import check_empty_columns, check_max_missing
from outlier_pipeline.reporting.checks.result import CheckResult, format_row_fraction
from outlier_pipeline.spec.checks import Checks
from outlier_pipeline.spec.document import SpecPath
from outlier_pipeline.spec.models import Spec

# A sum of floats can miss an exact limit by its last digits.
_ROUNDING_TOLERANCE = 1e-9


def check_empty_input(spec: Spec) -> Iterator[CheckResult]:
    if spec.settings.checks is not None or any(rule.max_flagged for rule in spec.rules):
        yield CheckResult.from_zero("has_rows", "the input has no rows", ("checks",))


def check_limits(spec: Spec, steps: Sequence[Step], run_counts: RunCounts) -> Iterator[CheckResult]:
    """Yield the checks that need only `run_counts`, of the whole input or of one file."""
    limits = spec.settings.checks or Checks.model_construct()

    def check_rows(
        path: SpecPath, limit: NumberOrPercent, count: int, state: str, rule: str | None = None
    ) -> CheckResult:
        rows = format_row_fraction(count, run_counts.row_count)
        message = f"{rows} {state}; the limit is {limit}"
        passed = count <= limit.to_absolute(run_counts.row_count)
        return CheckResult(str(path[-1]), str(limit), count, passed, message, path, rule)

    if not (row_count := run_counts.row_count):
        yield from check_empty_input(spec)
    if (minimum := limits.min_rows) is not None:
        message = f"the input has {format_count(row_count, 'row')}; the minimum is {minimum:,}"
        passed = row_count >= minimum
        yield CheckResult(
            "min_rows", str(minimum), row_count, passed, message, ("checks", "min_rows")
        )
    if limit := limits.max_dropped:
        yield check_rows(("checks", "max_dropped"), limit, run_counts.dropped_count, "dropped")
    if limit := limits.max_flagged:
        yield check_rows(("checks", "max_flagged"), limit, run_counts.flagged_count, "flagged")
    for rule in spec.rules:
        if limit := rule.max_flagged:
            count = run_counts.flagged_counts_by_rule[rule.label]
            state = f"flagged by {quote_text(rule.label)}"
            yield check_rows(rule.get_spec_path("max_flagged"), limit, count, state, rule.label)
    counts = list(zip(steps, run_counts.step_counts, strict=True))
    if (limit := limits.max_unjudged) and counts:
        step, top_counts = max(counts, key=lambda pair: pair[1].unjudged_counts.total())
        count, label = top_counts.unjudged_counts.total(), step.rule.label
        causes = _format_causes(top_counts)
        state = f"unjudged by {quote_text(label)}: {causes}" if count else "unjudged"
        yield check_rows(("checks", "max_unjudged"), limit, count, state, label if count else None)
    yield from check_empty_columns(spec, steps, run_counts)
    yield from check_max_missing(limits, run_counts)
    for name, limit in limits.max_total_change.items():
        total = run_counts.column_totals[run_counts.column_names[name]]
        yield _check_total_change(name, limit, total)


def _format_causes(counts: StepCounts) -> str:
    return ". Also, ".join(cause for cause, _ in counts.unjudged_counts.most_common())


def check_judged_nothing(
    spec: Spec, steps: Sequence[Step], run_counts: RunCounts
) -> Iterator[CheckResult]:
    """Fail each step that left all its values unjudged, since it would otherwise pass silently."""
    if spec.settings.checks is not None and spec.settings.checks.max_unjudged is not None:
        return
    counts = zip(steps, run_counts.step_counts, strict=True)
    for _, rule_pairs in groupby(counts, key=lambda pair: pair[0].rule.index):
        pairs = list(rule_pairs)
        rule = pairs[0][0].rule
        # `columns: numeric` names no column, so it fails only if all its columns are unjudged.
        if rule.named_columns is None and any(count.judged_count for _, count in pairs):
            continue
        for step, count in pairs:
            if count.unjudged_counts and not count.judged_count:
                values = format_count(count.unjudged_counts.total(), "value")
                path, column = rule.get_spec_path(), step.column_label
                message = (
                    f"{quote_text(rule.label)} could judge none of its {values} of "
                    f"{quote_text(column)}: {_format_causes(count)} "
                    "(checks.max_unjudged can allow this)"
                )
                yield CheckResult.from_zero("judged_nothing", message, path, rule.label, column)


def _check_total_change(name: str, limit: NumberOrPercent, total: ColumnTotal) -> CheckResult:
    delta = abs(total.after - total.before)
    change = delta / total.absolute_sum if total.absolute_sum else math.inf if delta else 0.0
    baseline = " of the sum of its absolute values" * (total.absolute_sum > abs(total.before))
    message = (
        f"the total of {quote_text(name)} went from {format_number(total.before)} to "
        f"{format_number(total.after)} ({format_percent(delta, total.absolute_sum)}{baseline}); "
        f"the limit is {limit}"
    )
    if not math.isfinite(total.absolute_sum):
        change, message = math.inf, f"the values of {quote_text(name)} are too large to add up"
    passed = change <= float(limit) * (1 + _ROUNDING_TOLERANCE)
    actual = change if math.isfinite(change) else None
    path = ("checks", "max_total_change", name)
    return CheckResult("max_total_change", str(limit), actual, passed, message, path, column=name)
