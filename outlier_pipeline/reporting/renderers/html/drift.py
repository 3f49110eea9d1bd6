"""Lays out the bar charts that compare each `max_drift` baseline with the batch."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from outlier_pipeline.core.formatting import format_percent
from outlier_pipeline.reporting.checks.result import Outcome, get_outcome, sort_by_outcome
from outlier_pipeline.reporting.schema import Summary

MAX_DRIFT_CHARTS = 12


@dataclass(frozen=True)
class Bar:
    relative_length: float
    """1 for the longest bar of the chart."""
    label: str


@dataclass(frozen=True)
class DriftChart:
    title: str
    outcome: Outcome
    rows: list[tuple[str, Bar, Bar]]
    """The label of each bin, with the bars of the baseline and of the batch."""


def build_drift_charts(summary: Summary) -> tuple[list[DriftChart], int]:
    """Return the charts, failures and larger drifts first, and the number that were omitted."""
    checks = [check for check in summary["checks"] if "distribution" in check]
    ordered = sort_by_outcome(sorted(checks, key=lambda check: -check["actual"]))
    charts = [_build_chart(check) for check in ordered[:MAX_DRIFT_CHARTS]]
    return charts, len(checks) - len(charts)


def _build_chart(check: Mapping[str, Any]) -> DriftChart:
    bins = [item for item in check["distribution"] if item["baseline"] or item["batch"]]
    max_fraction = max(max(item["baseline"], item["batch"]) for item in bins)

    def build_bar(fraction: float) -> Bar:
        return Bar(fraction / max_fraction, format_percent(fraction, 1))

    rows = [(item["label"], build_bar(item["baseline"]), build_bar(item["batch"])) for item in bins]
    title = " in ".join(filter(None, (check["column"], check.get("file"))))
    return DriftChart(title, get_outcome(check), rows)
