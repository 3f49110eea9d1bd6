"""Renders a `SpecDiff` for the terminal or as Markdown."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from outlier_pipeline.api.diff.comparison import CHANGE_KINDS, SpecDiff
from outlier_pipeline.core.formatting import (
    escape_control_characters,
    format_count,
    format_list,
    format_number,
    format_relative_change,
    quote_text,
)
from outlier_pipeline.reporting.renderers import markdown, terminal


class _Table(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    right_aligned: Sequence[str] = ()


def render_diff_text(diff: SpecDiff) -> str:
    blocks = (
        escape_control_characters(block)
        if isinstance(block, str)
        else "\n".join(terminal.align_table(*block))
        for block in _iter_blocks(diff)
    )
    return "\n\n".join(blocks) + "\n"


def render_diff_markdown(diff: SpecDiff) -> str:
    title, *blocks = (
        markdown.escape_markdown(block) if isinstance(block, str) else markdown.render_table(*block)
        for block in _iter_blocks(diff)
    )
    return markdown.join_blocks([f"## {title}", *blocks])


def _iter_blocks(diff: SpecDiff) -> Iterator[str | _Table]:
    old, new = diff["old"], diff["new"]
    old_label, new_label = (
        side["spec"] + " (with its lock)" * side["locked"] for side in (old, new)
    )
    yield f"From {old_label} to {new_label}"
    yield (
        f"{format_count(diff['rows'], 'row')}: {diff['newly_flagged']:,} newly flagged, "
        f"{diff['released']:,} released and {diff['changed']:,} changed. "
        f"Flagged: {old['flagged']:,} to {new['flagged']:,}. "
        f"Dropped: {old['dropped']:,} to {new['dropped']:,}."
    )
    for side, transforms in diff["transforms"].items():
        if transforms:
            yield f"Whole-column transforms only in the {side} spec: {format_list(transforms)}."
    tables = _build_rule_table(diff), _build_total_table(diff), _build_sample_table(diff["samples"])
    yield from (table for table in tables if table.rows)


def _build_rule_table(diff: SpecDiff) -> _Table:
    count_keys = ("old", "new", *CHANGE_KINDS)
    header = ["rule", *(key.replace("_", " ") for key in count_keys)]
    rows = [
        [rule["name"], *("-" if rule[key] is None else f"{rule[key]:,}" for key in count_keys)]
        for rule in diff["rules"]
    ]
    return _Table(header, rows, header[1:])


def _build_total_table(diff: SpecDiff) -> _Table:
    header = ["total of", "old", "new", "shift", "change"]
    rows = [
        [
            name,
            *(format_number(total[key]) for key in header[1:4]),
            format_relative_change(total["old"], total["new"]),
        ]
        for name, total in diff["totals"].items()
        if total["shift"]
    ]
    return _Table(header, rows, header[1:])


def _build_sample_table(samples: list[dict[str, Any]]) -> _Table:
    identifier_keys = [
        key for key in ("file", "row", "key") if any(sample[key] for sample in samples)
    ]
    rows = [
        [
            sample["change"].replace("_", " "),
            *(str(sample[key] or "") for key in identifier_keys),
            *("; ".join(map(_format_entry, sample[side])) or "-" for side in ("old", "new")),
        ]
        for sample in samples
    ]
    return _Table(["sample", *identifier_keys, "old", "new"], rows, ["row"])


def _format_entry(entry: dict[str, Any]) -> str:
    # A multivariate drop has no value, and its column list would be too long for the table.
    column = (entry["value"] or entry["new_value"]) and entry["column"]
    target = entry["new_value"] and f"to {_format_value(entry['new_value'])}"
    value = entry["value"] and _format_value(entry["value"])
    parts = entry["action"], column, value, target, f"({entry['rule']})"
    return " ".join(filter(None, parts))


def _format_value(text: str) -> str:
    """Quote `text` if it has whitespace, which would otherwise be invisible."""
    return quote_text(text) if any(map(str.isspace, text)) else text
