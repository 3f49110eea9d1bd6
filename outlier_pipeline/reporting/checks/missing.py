"""Checks on the input's missing cells: `max_missing`, and columns that are entirely missing."""

from collections.abc import Iterable, Iterator, Sequence

from outlier_pipeline.core.formatting import quote_text
from outlier_pipeline.engine.results import RunCounts
from outlier_pipeline.engine.selection import Step
from outlier_pipeline.reporting.checks.result import CheckResult, format_row_fraction
from outlier_pipeline.rules.sql import Expression
from outlier_pipeline.spec.checks import Checks
from outlier_pipeline.spec.models import Spec


def check_max_missing(limits: Checks, run_counts: RunCounts) -> Iterator[CheckResult]:
    for name, limit in limits.max_missing.items():
        count = run_counts.missing.counts[run_counts.column_names[name]].total
        rows = format_row_fraction(count, run_counts.row_count)
        message = f"{quote_text(name)} is missing in {rows}; the limit is {limit}"
        passed = count <= limit.to_absolute(run_counts.row_count)
        path = ("checks", "max_missing", name)
        yield CheckResult("max_missing", str(limit), count, passed, message, path, column=name)


def check_empty_columns(
    spec: Spec, steps: Sequence[Step], run_counts: RunCounts
) -> Iterator[CheckResult]:
    """Fail each entirely missing column that a rule uses.

    A rule flags nothing in such a column, so every other limit would pass.
    """
    checks = spec.settings.checks
    if checks is None or not run_counts.row_count or not run_counts.missing.empty_columns:
        return
    handled = [c for s in steps if s.rule.detector.tags.flags_missing_cells for c in s.columns]
    unhandled = set(run_counts.missing.empty_columns)
    unhandled -= {*_resolve_inputs(spec, run_counts, [*handled, *checks.max_missing])}
    for step in steps:
        rule = step.rule
        sources = [*step.columns, *rule.group_by, rule.where, rule.fit_where]
        for name in _resolve_inputs(spec, run_counts, [*sources, *rule.auxiliary_columns.values()]):
            if name in unhandled:
                unhandled.remove(name)
                message = (
                    f"{quote_text(name)}, which {quote_text(rule.label)} uses, is missing in every "
                    "row (a missing rule or checks.max_missing can allow this)"
                )
                path = rule.get_spec_path()
                yield CheckResult.from_zero("has_values", message, path, rule.label, name)


def _resolve_inputs(
    spec: Spec, run_counts: RunCounts, sources: Iterable[str | Expression | None]
) -> Iterator[str]:
    """Yield the input columns that `sources` read, directly or through derived columns."""
    pending, visited = list(sources), set[str]()
    for source in pending:
        if isinstance(source, Expression):
            pending.extend(name for name, _ in source.get_column_requirements())
        elif (
            source is not None
            and (name := run_counts.column_names.get(source, source)) not in visited
        ):
            visited.add(name)
            if name in spec.settings.derive:
                pending.append(spec.settings.derive[name])
            else:
                yield name
