"""A drafted rule, and its trial run on the sample."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from outlier_pipeline.core.column import Column, Floats, Mask
from outlier_pipeline.core.errors import PipelineError
from outlier_pipeline.core.formatting import format_percent
from outlier_pipeline.engine.plan import build_plan
from outlier_pipeline.engine.results import StepResult
from outlier_pipeline.engine.table import Table
from outlier_pipeline.execution.in_memory import run_in_memory
from outlier_pipeline.reporting.advice.counts import MAX_EXPECTED_FLAG_RATE
from outlier_pipeline.spec.dependencies import get_expected_columns
from outlier_pipeline.spec.document import build_document
from outlier_pipeline.spec.loader import load_spec

type RuleMapping = dict[str, Any]
type ColumnsByName = Mapping[str, Column]

MAX_EXAMPLES = 3
_TARGET_FLAG_RATE = 0.03
_SMALL_SAMPLE_SIZE = 100
# A score of this multiple of the threshold is not borderline.
_MIN_SEPARATION_RATIO = 1.5


@dataclass(frozen=True)
class DraftRule:
    options: RuleMapping
    """The rule's keys, except `action` and `reason`."""
    reason: str
    action: str = "keep"
    alternative_actions: str = ""
    """Other actions, for a comment."""

    @property
    def columns(self) -> list[str]:
        return list(self.options.get("columns") or [self.options["column"]])


@dataclass(frozen=True, eq=False)
class TrialResult:
    options: RuleMapping
    step_results: Sequence[StepResult]
    """`cellwise` has one per column, and every other drafted rule has one."""
    judged_count: int

    @property
    def step_result(self) -> StepResult:
        return self.step_results[0]

    @property
    def flagged_count(self) -> int:
        """The number of rows with a flag."""
        return len(np.unique(np.concatenate([item.flagged_rows for item in self.step_results])))

    @property
    def flag_rate(self) -> float:
        return self.flagged_count / self.judged_count

    @property
    def is_well_separated(self) -> bool:
        """Whether the flagged rows form a separate cluster, as opposed to a distribution's tail."""
        detector, scores = self.step_result.step.rule.detector, self.step_result.detections.score
        is_minority = self.flagged_count <= max(
            0.1 * self.judged_count, min(0.25 * self.judged_count, 20)
        )
        if not (detector.name == "modified_zscore" and self.flagged_count and is_minority):
            return False
        assert scores is not None
        return bool(
            np.mean(np.abs(scores) > _MIN_SEPARATION_RATIO * dict(detector)["threshold"]) > 0.95
        )

    def format_examples(self) -> str:
        """Return a sentence with the first distinct notes of the flags, if there are any."""
        notes = self.step_result.detections.note
        texts = [] if notes is None else notes.drop_nulls().unique(maintain_order=True).to_list()
        return f" For example: {'; '.join(texts[:MAX_EXAMPLES])}." if texts else ""

    def format_outcome(self, noun: str = "values") -> str:
        if not self.flagged_count:
            return f"It flags none of {self.judged_count:,} {noun}."
        percentage = format_percent(self.flagged_count, self.judged_count)
        separation_text = ", which form a separate cluster" * (
            self.flag_rate > MAX_EXPECTED_FLAG_RATE and self.is_well_separated
        )
        return (
            f"It flags {self.flagged_count:,} of {self.judged_count:,} {noun} "
            f"({percentage}){separation_text}."
        )


def try_rule(options: RuleMapping, columns: ColumnsByName) -> TrialResult | None:
    """Run a rule on `columns`. Return None if it fails or leaves half of its rows unjudged."""
    try:
        spec = load_spec(
            build_document({"rules": [options | {"action": "keep", "reason": "trial"}]})
        )
        plan = build_plan(
            spec, [n for n in get_expected_columns(spec) if n in columns], {}, is_text_input=True
        )
        required_columns = {
            name: replace(columns[name], invalid_cells=None) for name in plan.requirements
        }
        result = run_in_memory(Table(spec, plan, required_columns, _count_rows(columns), str))
    except PipelineError:
        return None
    counts = max(result.run_counts.step_counts, key=lambda item: item.judged_count)
    if counts.judged_count <= counts.unjudged_counts.total():
        return None
    return TrialResult(options, result.step_results, counts.judged_count)


def choose_candidate(
    candidates: Iterable[RuleMapping],
    columns: ColumnsByName,
    max_flag_rate: float = _TARGET_FLAG_RATE,
) -> TrialResult | None:
    """Return the first trial that is below `max_flag_rate` or well separated.

    Otherwise return the one with the minimum flag count among those below `MAX_EXPECTED_FLAG_RATE`.
    """
    fallback = None
    for options in candidates:
        if (trial := try_rule(options, columns)) is None:
            continue
        # In a small sample one flag is a high rate, which does not justify a higher threshold.
        max_flagged = 2 if _count_rows(columns) < _SMALL_SAMPLE_SIZE else 1
        is_small_sample = (
            trial.judged_count < _SMALL_SAMPLE_SIZE and trial.flagged_count <= max_flagged
        )
        if trial.flag_rate < max_flag_rate or is_small_sample or trial.is_well_separated:
            return trial
        if trial.flag_rate < MAX_EXPECTED_FLAG_RATE:
            fallback = min(fallback or trial, trial, key=lambda result: result.flagged_count)
    return fallback


def select_rows(columns: ColumnsByName, names: Iterable[str], row_mask: Mask) -> ColumnsByName:
    return {name: columns[name].filter_rows(row_mask) for name in names}


def _count_rows(columns: ColumnsByName) -> int:
    return len(next(iter(columns.values())))


def quote_sql_name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def to_yaml_number(value: float) -> int | float:
    """Return `value` as an integer if it is exactly one."""
    return int(value) if value % 1 == 0 and abs(value) < 1e15 else float(value)


def get_finite_values(column: Column) -> Floats:
    return column.numbers[np.isfinite(column.numbers)]


def merge_examples(first: list[str], second: list[str]) -> list[str]:
    return list(dict.fromkeys(first + second))[:MAX_EXAMPLES]
