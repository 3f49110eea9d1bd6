"""Advice on rules that are probably misconfigured, with the supporting numbers and a hint."""

from dataclasses import asdict
from typing import Any, Self

from outlier_pipeline.core.column import Floats
from outlier_pipeline.engine.results import StepResult
from outlier_pipeline.engine.selection import StepSelection
from outlier_pipeline.engine.table import Table
from outlier_pipeline.reporting.advice.counts import iter_count_advice
from outlier_pipeline.reporting.advice.letter_case import LetterCaseAdvisor
from outlier_pipeline.reporting.advice.skew import SkewAdvisor
from outlier_pipeline.reporting.advice.totals import TotalChangeAdvisor
from outlier_pipeline.reporting.summary import Summary
from outlier_pipeline.spec.models import Spec


class AdviceCollector:
    """An observer that reads only flagged rows, distinct group keys and small samples."""

    def __init__(self, *, is_locked: bool = False) -> None:
        self._is_locked = is_locked
        self._totals = TotalChangeAdvisor()
        self._skew = SkewAdvisor()
        self._letter_case = LetterCaseAdvisor()

    def observe_step(
        self, selection: StepSelection, step_result: StepResult, transformed: Floats | None
    ) -> None:
        self._totals.observe_step(selection, step_result)
        self._skew.observe_step(selection, step_result)
        self._letter_case.observe_step(selection)

    def finish_partition(self, table: Table) -> None:
        self._totals.finish_partition(table)

    def merge(self, other: Self) -> None:
        self._totals.merge(other._totals)
        self._skew.merge(other._skew)
        self._letter_case.merge(other._letter_case)

    def build_advice(self, spec: Spec, summary: Summary) -> list[dict[str, Any]]:
        """Return the summary's `advice`, changed totals first.

        A rule has at most one entry of each kind for all its columns.
        """
        entries = (
            *self._totals.iter_advice(spec, summary),
            *iter_count_advice(spec, summary, is_locked=self._is_locked),
            *self._skew.iter_advice(),
            *self._letter_case.iter_advice(),
        )
        return [asdict(entry) for entry in entries]
