"""Text that the terminal, Markdown and HTML renderers share."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from outlier_pipeline.core.formatting import (
    format_count,
    format_list,
    format_number,
    format_percent,
    format_relative_change,
)
from outlier_pipeline.reporting.schema import StepEntry, Summary


def format_row_counts(summary: Summary) -> str:
    rows = summary["rows"]
    percent = f" ({format_percent(rows['dropped'], rows['input'])})" if rows["dropped"] else ""
    return (
        f"{format_count(rows['input'], 'row')} in, {summary['flagged_rows']:,} flagged, "
        f"{rows['dropped']:,} dropped{percent}, {rows['output']:,} out."
    )


def format_non_data_records(summary: Summary) -> str:
    """Return the count of each kind of input record that no rule evaluated; "" if there is none."""
    source = summary["input"]
    counts = Counter[str]()
    for description in (source, *source.get("files", ())):
        for kind, entry in description.get("non_data_records", {}).items():
            counts[kind] += entry["count"]
    if not counts:
        return ""
    kinds = ", ".join(f"{count:,} {kind}" for kind, count in counts.items())
    subject = format_count(counts.total(), "non-data record")
    return f"Not evaluated: {subject} ({kinds}); --json lists the lines."


def format_bounds(step: StepEntry) -> str:
    if "groups" in step:
        return f"in {format_count(step['groups'], 'group')}"
    bounds = step["lower"], step["upper"]
    lower, upper = (format_number(b) if isinstance(b, float) else b for b in bounds)
    if lower and upper:
        return f"{lower} to {upper}"
    return f"from {lower}" if lower else f"up to {upper}" if upper else ""


def format_check_title(check: Mapping[str, Any]) -> str:
    subject = ", ".join(filter(None, (check["rule"], check["column"], check.get("file"))))
    return f"{check['name']} ({subject})" if subject else str(check["name"])


def group_notes(steps: Sequence[StepEntry]) -> list[tuple[str, str]]:
    """Return (columns, note) for each distinct note of one rule; columns is "" if all have it."""
    columns: dict[str, list[str]] = {}
    for step in steps:
        for note in step["notes"]:
            columns.setdefault(note, []).append(step["column"] or "")
    return [
        (format_list(names, limit=5) if len(names) < len(steps) else "", note)
        for note, names in columns.items()
    ]


def build_total_rows(summary: Summary, *, include_unchanged: bool = False) -> list[list[str]]:
    """Return [column, before, after, change] rows, the largest relative change first."""
    ranked = []
    for name, totals in summary["columns"].items():
        before, after = totals["total_before"], totals["total_after"]
        if before is None or after is None or before == after:
            magnitude, change = 0.0, "" if None in (before, after) else "none"
        else:
            magnitude = abs((after - before) / before) if before else math.inf
            change = format_relative_change(before, after)
        cells = ("too large" if x is None else format_number(x) for x in (before, after))
        if magnitude or include_unchanged:
            ranked.append((magnitude, [name, *cells, change]))
    return [row for _, row in sorted(ranked, key=lambda pair: -pair[0])]
