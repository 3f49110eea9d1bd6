"""Builds the summary: the record of a run as plain data, from which every report is rendered."""

import json
import math
import platform
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from importlib import metadata
from itertools import groupby
from typing import Any

import numpy as np
import polars as pl

from outlier_pipeline.core.column import ColumnType, Floats, format_canonical
from outlier_pipeline.core.formatting import format_count
from outlier_pipeline.core.version import __version__
from outlier_pipeline.engine.grouping import join_key_columns
from outlier_pipeline.engine.model import FittedModel
from outlier_pipeline.engine.results import RunCounts, StepCounts, StepResult
from outlier_pipeline.reporting.checks.result import CheckResult
from outlier_pipeline.reporting.exemptions import summarize_exemptions
from outlier_pipeline.reporting.schema import Bounds, Note, StepEntry
from outlier_pipeline.reporting.schema import Summary as Summary
from outlier_pipeline.rules.detectors.base import Detector, Fit
from outlier_pipeline.rules.detectors.multivariate.calibration import QUOTA_NOTE_PREFIX
from outlier_pipeline.spec.dependencies import get_added_column_names
from outlier_pipeline.spec.models import Spec

SUMMARY_FORMAT_VERSION = 1
_MAX_LISTED_GROUPS = 100
_MAX_FIT_NOTES = 5
_LIBRARIES = ("polars", "numpy", "scipy", "sklearn", "numba", "great_expectations")
_MICROSECONDS_PER_SECOND = 1_000_000


def summarize_run(
    spec: Spec,
    step_results: Sequence[StepResult],
    run_counts: RunCounts,
    fitted_model: FittedModel,
    checks: Sequence[CheckResult],
    input_description: Mapping[str, Any],
) -> Summary:
    """Return the summary of a run, without the advice and the keys that the writers add."""
    document = spec.document
    steps = zip(step_results, run_counts.step_counts, strict=True)
    return {
        "format": SUMMARY_FORMAT_VERSION,
        "status": "passed" if all(c.passed or c.is_advisory(spec) for c in checks) else "failed",
        "rows": {
            "input": run_counts.row_count,
            "output": run_counts.row_count - run_counts.dropped_count,
            "dropped": run_counts.dropped_count,
        },
        "flagged_rows": run_counts.flagged_count,
        "rules": [_build_step_entry(step_result, counts) for step_result, counts in steps],
        "columns": {
            name: {
                "total_before": _round_total(total.before),
                "total_after": _round_total(total.after),
            }
            for name, total in run_counts.column_totals.items()
        },
        **summarize_exemptions(spec, run_counts.exempted_counts),
        "checks": [_build_check_entry(check, spec) for check in checks],
        "input": {
            **input_description,
            "columns": {
                name: _describe_column_type(column_type)
                for name, column_type in fitted_model.column_types.items()
            },
        },
        "as_of": spec.today.isoformat(),
        "spec": {"path": document.label if document.path else None, "sha256": document.sha256},
        "versions": dict(_read_versions()),
    }


def to_json(summary: Mapping[str, Any]) -> str:
    return json.dumps(summary, indent=2, ensure_ascii=False, allow_nan=False) + "\n"


def group_entries_by_rule(summary: Summary) -> dict[str, list[StepEntry]]:
    return {name: list(steps) for name, steps in groupby(summary["rules"], lambda s: s["name"])}


@cache
def _read_versions() -> dict[str, str]:
    """Return the installed libraries' versions from their metadata, without importing them."""
    versions = {"outlier_pipeline": __version__, "python": platform.python_version()}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version("scikit-learn" if name == "sklearn" else name)
    return versions


def _round_total(value: float) -> float | None:
    """Round `value` to 14 digits, since the last digits depend on the summation order."""
    return float(f"{value:.14g}") if math.isfinite(value) else None


def _describe_column_type(column_type: ColumnType) -> dict[str, Any]:
    description: dict[str, Any] = {"kind": column_type.kind}
    if column_type.text_format and column_type.kind == "number":
        description["decimal"] = column_type.text_format.decimal_separator
        description["decimals"] = column_type.decimals
    elif column_type.text_format and column_type.kind == "date":
        description["date_format"] = column_type.text_format.date_format
    return description


def _build_check_entry(check: CheckResult, spec: Spec) -> dict[str, Any]:
    position = spec.document.find_position(check.spec_path)
    optional = {
        "severity": "warn" if check.is_advisory(spec) else None,
        "file": check.file,
        "distribution": check.distribution,
    }
    return {
        "name": check.name,
        "limit": check.limit,
        "actual": check.actual,
        "passed": check.passed,
        "rule": check.rule,
        "column": check.column,
        "message": check.message,
        "line": position[0] if position else None,
        **{key: value for key, value in optional.items() if value},
    }


def _build_step_entry(step_result: StepResult, counts: StepCounts) -> StepEntry:
    rule, fit = step_result.step.rule, step_result.fit
    entry: StepEntry = {
        "name": rule.label,
        "column": step_result.step.column_label or None,
        "detector": rule.detector.name,
        "action": step_result.action_name,
        "reason": rule.reason,
        "judged": counts.judged_count,
        "missing": counts.missing_count,
        "skipped": counts.skipped_count,
        "unjudged": counts.unjudged_counts.total(),
        "flagged": counts.flagged_count,
        "excepted": counts.exempted_count,
        "lower": None,
        "upper": None,
    }
    has_group_fits = bool(rule.group_by) and rule.fits_groups
    if fit.overall_fit is not None or not has_group_fits:
        [bounds] = _list_bounds(step_result, fit.overall_fit)
        entry["lower"], entry["upper"] = bounds["lower"], bounds["upper"]
        if "periods" in bounds:
            entry["periods"] = bounds["periods"]
    if has_group_fits:
        entry["groups"] = 0 if fit.group_keys is None else fit.group_keys.height
        if fit.group_keys is not None and fit.group_keys.height <= _MAX_LISTED_GROUPS:
            labels = join_key_columns(fit.group_keys)
            pairs = zip(labels, _list_bounds(step_result, fit.group_fit), strict=True)
            entry["group_bounds"] = [{"group": group, **bounds} for group, bounds in pairs]
    if rule.is_transform:
        entry["transformed"] = counts.transformed_count
    entry["notes"] = list(_iter_notes(step_result, counts))
    return entry


def _list_bounds(step_result: StepResult, fit: Fit | None) -> list[Bounds]:
    """Return the bounds of each group of `fit`, or the detector's fixed bounds without one."""
    rule, column_type = step_result.step.rule, step_result.column_type or ColumnType("number")
    stats = pl.DataFrame(height=1) if fit is None else fit.stats
    fixed_lower, fixed_upper = rule.detector.get_fixed_bounds(column_type)

    def format_side(side: str, fixed_bound: float) -> list[Any]:
        values: Floats = np.full(stats.height, fixed_bound)
        if side in stats.columns:
            values = stats[side].cast(pl.Float64).to_numpy()
        values = np.where(np.isfinite(values) & (rule.side in ("both", side)), values, np.nan)
        if "cause" in stats.columns:
            values[stats["cause"].is_not_null().to_numpy()] = np.nan
        if column_type.kind != "date":
            return pl.Series(values, nan_to_null=True).to_list()
        texts = format_canonical(values, column_type)
        if side == "upper" and (end_of_day := _format_end_of_day(rule.detector, column_type)):
            texts = texts.set(texts.is_not_null(), end_of_day)
        return texts.to_list()

    sides = zip(format_side("lower", fixed_lower), format_side("upper", fixed_upper), strict=True)
    bounds: list[Bounds] = [{"lower": lower, "upper": upper} for lower, upper in sides]
    for group_bounds, periods in zip(bounds, rule.detector.list_periods(fit), strict=False):
        group_bounds["periods"] = periods
    return bounds


def _format_end_of_day(detector: Detector, column_type: ColumnType) -> str | None:
    """Return the exact text of a date-only upper bound on a sub-second column, or else None.

    After the year 2255, a float rounds the day's last microsecond up to the next midnight. Whole
    seconds are exact, so this formats the day's last second and appends the fraction.
    """
    fraction = _MICROSECONDS_PER_SECOND - column_type.resolution_microseconds
    in_seconds = replace(column_type, resolution_microseconds=_MICROSECONDS_PER_SECOND)
    last_second = detector.get_fixed_bounds(in_seconds)[1]
    if fraction <= 0 or not last_second < detector.get_fixed_bounds(column_type)[1]:
        return None
    text = str(format_canonical(np.array([last_second]), column_type)[0])
    return text.replace("T23:59:59", f"T23:59:59.{fraction:06}".removesuffix("000"))


def _count_fit_notes(fit: Fit) -> list[tuple[str, int]]:
    """Return the first distinct notes of `fit`, each with its number of groups."""
    if "note" not in fit.stats.columns or fit.stats["note"].null_count() == fit.stats.height:
        return []
    note_counts = fit.stats.select("note").drop_nulls().group_by("note", maintain_order=True).len()
    return note_counts.head(_MAX_FIT_NOTES).rows()


def _iter_notes(step_result: StepResult, counts: StepCounts) -> Iterator[Note]:
    rule, fit = step_result.step.rule, step_result.fit
    for cause, count in counts.unjudged_counts.most_common():
        yield Note(f"{format_count(count, 'row')} unjudged: {cause}.", "unjudged", cause)
    in_scope = counts.judged_count or counts.missing_count or counts.unjudged_counts
    if counts.skipped_count and not in_scope:
        yield Note("No row satisfies where, so no row was judged.")
    if fit.group_fit is not None:
        groups = format_count(fit.group_fit.stats.height, "group")
        for text, count in _count_fit_notes(fit.group_fit):
            yield Note(f"In {count:,} of {groups}: {text}")
    for text, _ in _count_fit_notes(fit.overall_fit) if fit.overall_fit is not None else ():
        if rule.group_by:
            yield Note(f"In the overall fit: {text}")
        else:
            # Lock format 1 stores a fit's notes as text, without a code.
            yield Note(text, "quota" if text.startswith(QUOTA_NOTE_PREFIX) else "other")
    if rule.is_transform:
        target = get_added_column_names(rule, step_result.step.column_label).get("into")
        values = format_count(counts.transformed_count, "value")
        yield Note(
            f"{rule.action.name} transformed the whole column ({values})"
            + (f" into {target}" if target else "")
            + ". To record outliers and change nothing, use keep."
        )
    if kept_count := counts.exempted_count - counts.changed_count:
        yield Note(f"{format_count(kept_count, 'row')} exempted by exceptions.")
    if counts.changed_count:
        yield Note(f"{format_count(counts.changed_count, 'row')} dropped or edited by exceptions.")
