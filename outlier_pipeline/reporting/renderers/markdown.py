"""Markdown, for a pull request or a job summary."""

import re
from collections.abc import Iterable, Iterator, Sequence

from outlier_pipeline.core.formatting import escape_control_characters
from outlier_pipeline.reporting.checks.result import get_outcome, sort_by_outcome
from outlier_pipeline.reporting.exemptions import iter_review_file_messages
from outlier_pipeline.reporting.renderers.messages import (
    build_total_rows,
    format_bounds,
    format_check_title,
    format_non_data_records,
    format_row_counts,
    group_notes,
)
from outlier_pipeline.reporting.renderers.spec_run_result import SpecRunResult
from outlier_pipeline.reporting.summary import Summary, group_entries_by_rule

# A pull request comment is limited to 65,536 characters.
_MAX_TABLE_ROWS = 50
MAX_SUMMARY_BYTES = 1 << 20
"""GitHub rejects a step's summary of this size."""
_TRUNCATION_NOTE = b"\n\nTruncated at the size limit of a job summary; `--json` has all.\n"
_OUTCOME_LABELS = {"passed": "passed", "warning": "WARNING", "failed": "FAILED"}
_STATUS_LABELS = {"passed": "✅ Passed", "failed": "❌ Failed", "error": "⚠️ Could not run"}
_MARKUP = re.compile(r"[\\`*\[\]<>|&~#$]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")


def escape_markdown(text: str) -> str:
    """Escape `text` so that it renders literally anywhere except at the start of a line."""
    lines = re.split(r"\r?\n", text)
    lines = [_MARKUP.sub(r"\\\g<0>", escape_control_characters(line)) for line in lines]
    # GitHub notifies an @name even when it is escaped, but not across an invisible joiner.
    return re.sub(r"\B@(?=\w)", "@&#8288;", "&#10;".join(lines))


def render_table(
    header: Sequence[str], rows: Sequence[Sequence[str]], right_aligned: Sequence[str] = ()
) -> str:
    """Return a table of the first `_MAX_TABLE_ROWS` of `rows`, escaped; "" without rows."""
    if not rows:
        return ""
    alignments = ["--:" if title in right_aligned else "---" for title in header]
    lines = [header, alignments, *(map(escape_markdown, row) for row in rows[:_MAX_TABLE_ROWS])]
    text = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    omitted_count = len(rows) - _MAX_TABLE_ROWS
    return f"{text}\n\nAnd {omitted_count:,} more; `--json` has all." if omitted_count > 0 else text


def join_blocks(blocks: Iterable[str]) -> str:
    return "\n\n".join(filter(None, blocks)) + "\n"


def render_ci_report(spec_runs: Sequence[SpecRunResult]) -> str:
    """Return a section per spec. The specs that passed come last, so they are truncated first."""
    ordered = sorted(spec_runs, key=lambda spec_run: spec_run.status == "passed")
    return join_blocks(block for spec_run in ordered for block in _iter_blocks(spec_run))


def truncate_markdown(content: bytes, used_bytes: int) -> bytes:
    """Return the whole lines of `content` that fit in a summary which has `used_bytes` already."""
    free_bytes = MAX_SUMMARY_BYTES - 1 - used_bytes
    if len(content) <= free_bytes:
        return content
    if free_bytes < len(_TRUNCATION_NOTE):
        return b""
    return content[: free_bytes - len(_TRUNCATION_NOTE)].rpartition(b"\n")[0] + _TRUNCATION_NOTE


def _iter_blocks(spec_run: SpecRunResult) -> Iterator[str]:
    yield f"## {_STATUS_LABELS[spec_run.status]}: {escape_markdown(spec_run.path)}"
    if spec_run.error is not None:
        lines = map(escape_control_characters, spec_run.error.split("\n"))
        yield "\n".join(f"    {line}" for line in lines)
        return
    summary = spec_run.summary
    yield format_row_counts(summary)
    yield format_non_data_records(summary)
    checks = [
        [_OUTCOME_LABELS[get_outcome(check)], format_check_title(check), check["message"]]
        for check in sort_by_outcome(spec_run.checks)
    ]
    yield render_table(["Result", "Check", "Found"], checks)
    yield _render_rules(summary)
    header = ["Total of", "Before", "After", "Change"]
    yield render_table(header, build_total_rows(summary), right_aligned=header[1:])
    yield _render_exemptions(summary)
    yield from map(escape_markdown, iter_review_file_messages(summary))
    notes = [
        (f"{name} ({columns})" if columns else name, note)
        for name, steps in group_entries_by_rule(summary).items()
        for columns, note in group_notes(steps)
    ]
    yield render_table(["Rule", "Note"], notes)
    advice = [(entry["rule"] or "", entry["message"]) for entry in summary.get("advice", ())]
    yield render_table(["Rule", "Advice"], advice)


def _render_rules(summary: Summary) -> str:
    header = ["Rule", "Column", "Bounds", "Judged", "Unjudged", "Flagged", "Action", "Reason"]
    rows = [
        [
            rule["name"],
            rule["column"] or "",
            format_bounds(rule),
            *(f"{count:,}" for count in (rule["judged"], rule["unjudged"], rule["flagged"])),
            rule["action"],
            rule["reason"],
        ]
        for rule in summary["rules"]
    ]
    return render_table(header, rows, right_aligned=header[3:6])


def _render_exemptions(summary: Summary) -> str:
    rows = [
        [
            exemption["key"],
            exemption["rule"] or "every rule",
            "expired" if exemption["expired"] else f"{exemption['matched']:,}",
        ]
        for exemption in summary["exceptions"]
    ]
    header = ["Exception for key", "Rule", "Rows exempted"]
    return render_table(header, rows, right_aligned=header[2:])
