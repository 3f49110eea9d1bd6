"""Renders the templates. The page of a large spec is truncated, and states what it omits."""

import base64
import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING

import polars as pl

from outlier_pipeline.core.formatting import format_count, format_percent
from outlier_pipeline.reporting.checks.result import get_outcome, sort_by_outcome
from outlier_pipeline.reporting.renderers.html import audit_tables, flag_tables, tables
from outlier_pipeline.reporting.renderers.html.collector import ReportCollector
from outlier_pipeline.reporting.renderers.html.drift import build_drift_charts
from outlier_pipeline.reporting.renderers.html.input_cells import InputColumns
from outlier_pipeline.reporting.renderers.html.sampling import TopRows
from outlier_pipeline.reporting.renderers.html.step_data import StepDigest
from outlier_pipeline.reporting.renderers.messages import (
    format_bounds,
    format_non_data_records,
    format_row_counts,
    group_notes,
)
from outlier_pipeline.reporting.schema import CountKey, StepEntry, Summary
from outlier_pipeline.reporting.summary import group_entries_by_rule

if TYPE_CHECKING:
    from jinja2 import Environment

    from outlier_pipeline.reporting.renderers.html.chart import Chart

MAX_CHARTS = 16
_MAX_CHARTS_PER_RULE = 6
_MAX_RULES = 60
_MAX_LINES = 12
_MAX_NOTES = 6
_NOTEBOOK_ENTRIES = 8


@dataclass(eq=False)
class RuleSection:
    """The section of one rule. Its `steps`, one per column, are in descending flag count."""

    steps: Sequence[StepEntry]
    digests: Sequence[StepDigest]
    input_columns: InputColumns | None
    cell_map: TopRows | None
    charts: list[Chart] = field(default_factory=list)
    omitted_chart_count: int = 0

    def sum_counts(self, key: CountKey) -> int:
        return sum(step[key] for step in self.steps)

    def count_actions(self) -> list[tuple[str, int]]:
        """Return the flags per action, or nothing if the rule's action was applied to all."""
        counts = sum((digest.action_counts for digest in self.digests), Counter[str]())
        return (
            []
            if {*counts} <= {self.steps[0]["action"]}
            else sorted(counts.items(), key=lambda pair: (-pair[1], pair[0]))
        )

    @property
    def notes(self) -> list[str]:
        notes = [f"{names}: {note}" if names else note for names, note in group_notes(self.steps)]
        if len(notes) > _MAX_NOTES:
            notes[_MAX_NOTES:] = [f"The summary has {len(notes) - _MAX_NOTES:,} more."]
        return notes


def render_report(
    summary: Summary, collector: ReportCollector, audit_batches: Iterator[pl.DataFrame]
) -> str:
    """Return a self-contained HTML page whose Content-Security-Policy forbids all requests."""
    sections = _build_sections(summary, collector)
    top_sections = sorted(sections, key=lambda section: -section.sum_counts("flagged"))[:_MAX_RULES]
    _draw_charts(top_sections)
    style, script = _read_asset("report.css"), _read_asset("search.js")
    digests = collector.step_digests.values()
    page = _create_environment().get_template("report.html")
    return page.render(
        summary=summary,
        non_data_note=format_non_data_records(summary),
        sections=[section for section in sections if section in top_sections],
        omitted_rule_count=len(sections) - len(top_sections),
        overlap=tables.build_overlap_matrix(collector.overlap),
        audit=audit_tables.build_audit_table(summary, digests, audit_batches),
        style=style,
        script=script,
        policy=f"default-src 'none'; img-src data:; style-src '{_hash_for_policy(style)}'; "
        f"script-src '{_hash_for_policy(script)}'; base-uri 'none'; form-action 'none'",
    )


def render_notebook(summary: Summary, audit_batches: Iterator[pl.DataFrame]) -> str:
    """Return an HTML fragment without scripts or charts, for a notebook."""
    fragment = _create_environment().get_template("notebook.html")
    audit = audit_tables.build_audit_head_table(summary, audit_batches, _NOTEBOOK_ENTRIES)
    return fragment.render(summary=summary, audit=audit)


def _build_sections(summary: Summary, collector: ReportCollector) -> list[RuleSection]:
    sections = []
    for name, rule_steps in group_entries_by_rule(summary).items():
        steps = sorted(rule_steps, key=lambda step: -step["flagged"])
        digests = [collector.step_digests[name, step["column"]] for step in steps]
        sections.append(
            RuleSection(
                steps, digests, collector.input_columns.get(name), collector.cell_maps.get(name)
            )
        )
    return sections


def _draw_charts(sections: Sequence[RuleSection]) -> None:
    """Fill each section's `charts` round-robin, up to `MAX_CHARTS` in total."""
    from outlier_pipeline.reporting.renderers.html.canvas import use_report_style
    from outlier_pipeline.reporting.renderers.html.charts import iter_chart_builders

    queue, all_digests = [], [digest for section in sections for digest in section.digests]
    for section in sections:
        pairs = zip(section.steps, section.digests, strict=True)
        builders = [
            builder for pair in pairs for builder in iter_chart_builders(*pair, all_digests)
        ]
        section.omitted_chart_count = len(builders)
        queue += [(rank, section, c) for rank, c in enumerate(builders[:_MAX_CHARTS_PER_RULE])]
    with use_report_style():
        for _, section, build_chart in sorted(queue, key=lambda entry: entry[0])[:MAX_CHARTS]:
            section.charts.append(build_chart())
            section.omitted_chart_count -= 1


def _read_asset(name: str) -> str:
    return (files(__package__) / "templates" / name).read_text(encoding="utf-8")


def _hash_for_policy(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()


@cache
def _create_environment() -> Environment:
    from jinja2 import Environment, FunctionLoader, StrictUndefined

    environment = Environment(
        loader=FunctionLoader(_read_asset),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        tables=tables,
        build_drift_charts=build_drift_charts,
        get_outcome=get_outcome,
        sort_by_outcome=sort_by_outcome,
        audit_tables=audit_tables,
        flag_tables=flag_tables,
        format_count=format_count,
        format_percent=format_percent,
        format_bounds=format_bounds,
        format_row_counts=format_row_counts,
        max_lines=_MAX_LINES,
    )
    environment.filters.update(truncate_cell=tables.truncate_cell, format_integer="{:,}".format)
    return environment
