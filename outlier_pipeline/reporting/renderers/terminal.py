"""Renders a summary as text for the terminal."""

import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence

from outlier_pipeline.core.formatting import (
    escape_control_characters,
    format_count,
    format_list,
    format_percent,
)
from outlier_pipeline.reporting.checks.result import get_outcome
from outlier_pipeline.reporting.exemptions import iter_review_file_messages
from outlier_pipeline.reporting.renderers.messages import (
    build_total_rows,
    format_bounds,
    format_check_title,
    format_non_data_records,
    format_row_counts,
    group_notes,
)
from outlier_pipeline.reporting.renderers.workflow_commands import (
    escape_workflow_commands,
    is_github_actions,
)
from outlier_pipeline.reporting.schema import CountKey, Note, StepEntry, Summary
from outlier_pipeline.reporting.summary import group_entries_by_rule

_WRAPPER = textwrap.TextWrapper(
    100, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
)
_MAX_LINES = 8
"""A longer list of columns, notes or totals is cut to `_TRUNCATED_LINES`."""
_TRUNCATED_LINES = 5


def align_table(
    header: Sequence[str], rows: Sequence[Sequence[str]], right_aligned: Sequence[str] = ()
) -> list[str]:
    """Return the table's lines, never truncated or wrapped, so that logs stay searchable."""
    from rich.cells import cell_len

    table = [list(header), *([escape_control_characters(cell) for cell in row] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]

    def pad_cell(cell: str, title: str, width: int) -> str:
        padding = " " * (width - cell_len(cell))
        return padding + cell if title in right_aligned else cell + padding

    return ["  ".join(map(pad_cell, row, header, widths, strict=True)).rstrip() for row in table]


def render_summary(summary: Summary) -> str:
    """Return the rules, notes, totals, advice, checks and row counts of `summary`."""
    renderers = (
        _render_rules,
        _render_notes,
        _render_totals,
        _render_advice,
        _render_checks,
        _render_footer,
    )
    sections = (render(summary) for render in renderers)
    report = "\n\n".join(text for lines in sections if (text := "\n".join(lines))) + "\n"
    # A script that prints a `Result` does not go through the CLI's escaping streams.
    return escape_workflow_commands(report) if is_github_actions() else report


def render_failed_checks(summary: Summary) -> str:
    """Return one line per failed check and warning with its spec location, for standard error."""
    label = summary["spec"]["path"] or "spec"
    return "".join(
        f"{label}{':' + str(check['line']) if check['line'] else ''}: "
        f"{check['name']} {get_outcome(check)}: {escape_control_characters(check['message'])}\n"
        for check in summary["checks"]
        if not check["passed"]
    )


def _split_steps(steps: list[StepEntry]) -> tuple[list[StepEntry], list[StepEntry]]:
    """Split a rule's `steps` into those that get a line each and those that share one."""
    if len(steps) <= _MAX_LINES:
        return steps, []
    ranked = sorted(steps, key=lambda step: -step["flagged"])
    return ranked[:_TRUNCATED_LINES], ranked[_TRUNCATED_LINES:]


def _render_rules(summary: Summary) -> list[str]:
    optional: list[CountKey] = ["missing", "skipped", "unjudged"]
    counts: list[CountKey] = ["judged"]
    counts += [key for key in optional if any(step[key] for step in summary["rules"])]

    def build_row(steps: list[StepEntry], column: str, bounds: str) -> list[str]:
        first = steps[0]
        sums = {key: sum(step[key] for step in steps) for key in counts}
        flagged_count = sum(step["flagged"] for step in steps)
        return [
            first["name"],
            textwrap.shorten(column, 32, placeholder=" …") if ", " in column else column,
            bounds,
            *(f"{sums[key]:,}" for key in counts),
            f"{flagged_count:,}" if first["detector"] else "",
            format_percent(flagged_count, sums["judged"]) if flagged_count else "",
            first["action"],
        ]

    rows = []
    for displayed, omitted in map(_split_steps, group_entries_by_rule(summary).values()):
        rows += [build_row([step], step["column"] or "", format_bounds(step)) for step in displayed]
        rows += [build_row(omitted, f"({len(omitted):,} more)", "")] if omitted else []
    header = ["rule", "column", "bounds", *counts, "flagged", "rate", "action"]
    return align_table(header, rows, right_aligned=header[3:-1]) if rows else []


def _wrap_text(text: str) -> str:
    return _WRAPPER.fill(escape_control_characters(text))


def _render_notes(summary: Summary) -> Iterator[str]:
    for name, steps in group_entries_by_rule(summary).items():
        if omitted := _split_steps(steps)[1]:
            columns = format_list((step["column"] or "" for step in omitted), limit=40)
            yield _wrap_text(f"{name}: Its other columns are {columns}.")
        notes = group_notes([step | {"notes": _filter_notes(step, summary)} for step in steps])
        displayed = notes if len(notes) <= _MAX_LINES else notes[:_TRUNCATED_LINES]
        for columns, note in displayed:
            yield _wrap_text(f"{name} ({columns}): {note}" if columns else f"{name}: {note}")
        if len(notes) > len(displayed):
            omitted_count = len(notes) - len(displayed)
            yield _wrap_text(f"{name}: {omitted_count:,} more notes; --json shows all.")
    yield from map(_wrap_text, iter_review_file_messages(summary))
    for exemption in summary["exceptions"]:
        if not exemption["matched"]:
            state = "has expired" if exemption["expired"] else "matched no flagged row"
            yield _wrap_text(f"The exception for key {exemption['key']} {state}.")


def _filter_notes(step: StepEntry, summary: Summary) -> list[str]:
    """Return the notes of `step` that neither the advice nor a failed check repeats."""
    repeated_codes = {
        entry["kind"]
        for entry in summary.get("advice", ())
        if (entry["rule"], entry["column"]) == (step["name"], step["column"])
    }
    if _has_unjudged_failure(step["name"], summary):
        repeated_codes.add("unjudged")
    return [n for n in step["notes"] if not (isinstance(n, Note) and n.code in repeated_codes)]


def _has_unjudged_failure(rule: str, summary: Summary) -> bool:
    """Whether a failed check already reports the unjudged rows of `rule`."""
    return any(
        check["name"] in ("max_unjudged", "judged_nothing")
        for check in summary["checks"]
        if check["rule"] == rule and not check["passed"]
    )


def _render_totals(summary: Summary) -> list[str]:
    changed = build_total_rows(summary)
    rows = changed if len(changed) <= _MAX_LINES else changed[:_TRUNCATED_LINES]
    header = ["total of", "before", "after", "change"]
    lines = align_table(header, rows, right_aligned=header[1:]) if rows else []
    return lines + [f"({len(changed) - len(rows):,} more changed less)"] * (rows is not changed)


def _render_advice(summary: Summary) -> list[str]:
    lines = [
        _wrap_text(f"- {entry['rule']}: {entry['message']}")
        for entry in summary.get("advice", ())
        if not (entry["kind"] == "unjudged" and _has_unjudged_failure(entry["rule"], summary))
    ]
    return ["Advice", *lines] if lines else []


def _render_checks(summary: Summary) -> Iterator[str]:
    """Yield each check's line.

    A failure or a warning has only its title, because `render_failed_checks` prints its message
    last. The files that pass a check share a line.
    """
    passed_file_counts = Counter[str]()
    for check in summary["checks"]:
        if check["passed"] and "file" in check:
            passed_file_counts[format_check_title(check | {"file": None})] += 1
        elif check["passed"]:
            yield _wrap_text(f"passed  {check['name']}: {check['message']}")
    for title, count in passed_file_counts.items():
        yield _wrap_text(f"passed  {title} in {format_count(count, 'file')}")
    for outcome in ("warning", "failed"):
        titles = Counter(
            format_check_title(c) for c in summary["checks"] if get_outcome(c) == outcome
        )
        for title, count in titles.most_common(_MAX_LINES):
            yield _wrap_text(f"{outcome.upper():7} {title}" + f" ({count} times)" * (count > 1))
        if len(titles) > _MAX_LINES:
            yield f"{outcome.upper():7} {len(titles) - _MAX_LINES:,} more"


def _render_footer(summary: Summary) -> Iterator[str]:
    if note := format_non_data_records(summary):
        yield _wrap_text(note)
    yield format_row_counts(summary)
    outputs = summary.get("outputs", {})
    if summary["status"] == "failed" and outputs:
        yield "A check failed, so no data was written. Failure artifacts:"
    for role, path in outputs.items():
        yield f"  {role:8} {escape_control_characters(path)}"
