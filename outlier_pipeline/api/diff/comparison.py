"""Compares two audits of the same data, row by row."""

import json
from collections.abc import Sequence
from typing import Any

import polars as pl

from outlier_pipeline.api.diff.runner import EXEMPTION_REASON_MARKER, DiffSide
from outlier_pipeline.core.column import ColumnType, format_canonical
from outlier_pipeline.core.column_names import normalize_column_name
from outlier_pipeline.core.errors import DataError
from outlier_pipeline.core.formatting import format_number
from outlier_pipeline.rules.actions import ACTIONS

type SpecDiff = dict[str, Any]

DIFF_FORMAT_VERSION = 1
CHANGE_KINDS = ("newly_flagged", "released", "changed")
_MAX_SAMPLES_PER_KIND = 10
_EDITING_ACTIONS = [action.name for action in ACTIONS if action.tags.effect == "set_cells"]
_ROW_KEY = ("file", "row")


def compare_runs(old: DiffSide, new: DiffSide) -> SpecDiff:
    """Return the content of `diff --json`. Raises DataError if the row counts differ."""
    row_counts = [side.summary["rows"]["input"] for side in (old, new)]
    if row_counts[0] != row_counts[1]:
        message = "the old spec reads {:,} rows of the input, and the new one {:,}".format(
            *row_counts
        )
        raise DataError(message, hint="give both the same options under input:")
    entries = _normalize_audit(old), _normalize_audit(new)
    differences = _find_differences(*entries, _ROW_KEY)
    return {
        "format": DIFF_FORMAT_VERSION,
        **_count_kinds(differences),
        "rows": row_counts[0],
        "input": new.summary["input"].get("path"),
        "old": _summarize_side(old),
        "new": _summarize_side(new),
        "rules": _compare_rules(old, new, entries),
        "totals": _compare_totals(old, new),
        "transforms": _compare_transforms(old, new),
        "samples": _sample_differences(differences, entries),
    }


def _normalize_audit(side: DiffSide) -> pl.DataFrame:
    """Return the flagged entries, with numeric and text values in one format."""

    audit = side.audit.filter(
        pl.col("row").is_not_null(), pl.col("reason").ne_missing(EXEMPTION_REASON_MARKER)
    )
    file = pl.col("file") if "file" in audit.columns else pl.lit("").alias("file")
    normalized_names = {
        name: normalize_column_name(name) for name in audit["column"].drop_nulls().unique()
    }
    return audit.select(
        file.cast(pl.String),
        *("row", "key", "rule", "column", "action"),
        _format_values(audit["value"]),
        _format_values(audit["new_value"]),
        cell=pl.col("column").replace(normalized_names),
    )


def _format_values(values: pl.Series) -> pl.Series:
    """Format a numeric audit column as an audit with text rules formats its numbers."""
    if values.dtype == pl.String:
        return values
    return format_canonical(values.to_numpy(), ColumnType("number")).alias(values.name)


def _compute_outcomes(entries: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
    """Return the final outcome of each flagged row, regardless of which rules cause it."""
    edits = (
        entries.filter(pl.col("action").is_in(_EDITING_ACTIONS))
        .unique([*keys, "cell"], keep="last", maintain_order=True)
        .sort("cell")
        .with_columns(
            edit=pl.concat_str("cell", "action", "new_value", separator="\0", ignore_nulls=True)
        )
        .group_by(keys)
        .agg(pl.col("edit").str.join("\n"))
    )
    dropped = entries.group_by(keys).agg(dropped=(pl.col("action") == "drop").any())
    outcome = pl.when("dropped").then(pl.lit("drop")).otherwise(pl.col("edit").fill_null("keep"))
    return dropped.join(edits, on=keys, how="left").select(*keys, outcome=outcome)


def _find_differences(old: pl.DataFrame, new: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
    joined = _compute_outcomes(old, keys).join(
        _compute_outcomes(new, keys), on=keys, how="full", coalesce=True, suffix="_new"
    )
    before, after = pl.col("outcome"), pl.col("outcome_new")
    kind = (
        pl.when(before.is_null())
        .then(pl.lit("newly_flagged"))
        .when(after.is_null())
        .then(pl.lit("released"))
        .otherwise(pl.lit("changed"))
    )
    return joined.filter(before.ne_missing(after)).select(*keys, kind=kind)


def _count_kinds(differences: pl.DataFrame) -> dict[str, int]:
    return {kind: int((differences["kind"] == kind).sum()) for kind in CHANGE_KINDS}


def _summarize_side(side: DiffSide) -> dict[str, Any]:
    return {
        "spec": side.spec.document.label,
        "locked": side.fitted_model is not None,
        "flagged": side.summary["flagged_rows"],
        "dropped": side.summary["rows"]["dropped"],
    }


def _compare_rules(
    old: DiffSide, new: DiffSide, entries: tuple[pl.DataFrame, pl.DataFrame]
) -> list[dict[str, Any]]:
    """Match the rules by name. A count is null on a side that lacks the rule."""
    differences = _find_differences(*entries, ("rule", *_ROW_KEY))
    flagged_counts = []
    for side, side_entries in zip((old, new), entries, strict=True):
        counts = dict(side_entries.unique(["rule", *_ROW_KEY]).group_by("rule").len().iter_rows())
        flagged_counts.append({rule.label: counts.get(rule.label, 0) for rule in side.spec.rules})
    return [
        {
            "name": name,
            "old": flagged_counts[0].get(name),
            "new": flagged_counts[1].get(name),
            **_count_kinds(differences.filter(pl.col("rule") == name)),
        }
        for name in flagged_counts[1] | flagged_counts[0]
    ]


def _compare_totals(old: DiffSide, new: DiffSide) -> dict[str, dict[str, float]]:
    before, after = old.compute_totals(new), new.compute_totals(old)
    return {
        name: {"old": old_total, "new": new_total, "shift": float(f"{new_total - old_total:.12g}")}
        for name, new_total in after.items()
        if new_total is not None and (old_total := before.get(name)) is not None
    }


def _compare_transforms(old: DiffSide, new: DiffSide) -> dict[str, list[str]]:
    """Return the transforms that only one side applies. The row counts exclude them."""
    before, after = (
        list(
            map(_format_transform, side.audit.filter(pl.col("row").is_null()).iter_rows(named=True))
        )
        for side in (old, new)
    )
    return {
        "old": [entry for entry in before if entry not in after],
        "new": [entry for entry in after if entry not in before],
    }


def _format_transform(entry: dict[str, Any]) -> str:
    parameters = json.loads(entry["note"]).items()
    formatted = (
        f"{key} {value if isinstance(value, str) else format_number(value)}"
        for key, value in parameters
    )
    return f"{entry['action']} of {entry['column']} ({', '.join(formatted)})"


def _sample_differences(
    differences: pl.DataFrame, entries: tuple[pl.DataFrame, pl.DataFrame]
) -> list[dict[str, Any]]:
    selected = pl.concat(
        differences.filter(pl.col("kind") == kind).sort(_ROW_KEY).head(_MAX_SAMPLES_PER_KIND)
        for kind in CHANGE_KINDS
    )
    samples = {
        (file, row): {
            "change": kind,
            "file": file or None,
            "row": row,
            "key": None,
            "old": [],
            "new": [],
        }
        for file, row, kind in selected.iter_rows()
    }
    for side, side_entries in zip(("old", "new"), entries, strict=True):
        for entry in side_entries.join(selected, on=_ROW_KEY, maintain_order="left").iter_rows(
            named=True
        ):
            sample = samples[entry["file"], entry["row"]]
            sample["key"] = entry["key"] or sample["key"]
            sample[side].append(
                {key: entry[key] for key in ("rule", "column", "value", "action", "new_value")}
            )
    return list(samples.values())
