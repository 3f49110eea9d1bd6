"""Summarizes `exceptions`: each inline entry, and only the counts of each review file."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from outlier_pipeline.core.column import Indices
from outlier_pipeline.core.formatting import format_count
from outlier_pipeline.engine.grouping import KEY_SEPARATOR
from outlier_pipeline.reporting.schema import Summary
from outlier_pipeline.spec.exemptions import Exemption
from outlier_pipeline.spec.models import Spec


def summarize_exemptions(spec: Spec, match_counts: Indices) -> Summary:
    """Return the summary's `exceptions` and, if the spec has any, its `review_files`."""
    table, summary = spec.get_exemptions(), Summary(exceptions=[])
    if not table.entries.width:
        return summary
    is_expired, is_matched = pl.col("is_expired"), pl.col("matched") > 0
    entries = table.entries.select("item_index", "is_expired", "decision", matched=match_counts)
    inline = entries.filter(~pl.col("item_index").is_in([file.item_index for file in table.files]))
    for index, expired, _, matched in inline.iter_rows():
        item = spec.settings.exceptions[index]
        assert isinstance(item, Exemption)
        key = KEY_SEPARATOR.join(item.key)
        summary["exceptions"].append(
            {"key": key, "rule": item.rule, "matched": matched, "expired": expired}
        )
    for file in table.files:
        counts = entries.filter(item_index=file.item_index).select(
            entries=pl.len(),
            **{
                name: (is_matched & (pl.col("decision") == name)).sum()
                for name in ("keep", "drop", "replace")
            },
            unmatched=(~is_matched & ~is_expired).sum(),
            expired=is_expired.sum(),
        )
        description = {"path": file.label, "sha256": file.sha256, **counts.row(0, named=True)}
        summary.setdefault("review_files", []).append(description)
    return summary


def iter_review_file_messages(summary: Summary) -> Iterator[str]:
    for file in summary.get("review_files", ()):
        counts = ", ".join(_iter_nonzero_counts(file))
        decisions = format_count(file["entries"], "decision")
        yield f"The review file {file['path']} has {decisions}{counts and ': '}{counts}."


def _iter_nonzero_counts(file: dict[str, Any]) -> Iterator[str]:
    labels = {
        "keep": "kept",
        "drop": "dropped",
        "replace": "replaced",
        "unmatched": "matched no flag",
        "expired": "expired",
    }
    return (f"{file[name]:,} {label}" for name, label in labels.items() if file[name])
