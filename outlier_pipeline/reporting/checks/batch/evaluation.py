"""Runs the batch checks of one run, and builds the baseline of a fit."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from functools import reduce
from operator import add

from outlier_pipeline.engine.baseline import Baseline
from outlier_pipeline.engine.model import FittedModel
from outlier_pipeline.engine.results import RunCounts, StepResult
from outlier_pipeline.engine.selection import Step
from outlier_pipeline.reporting.checks.batch import drift
from outlier_pipeline.reporting.checks.batch.collector import BatchCollector, InputProfile
from outlier_pipeline.reporting.checks.batch.columns import (
    KindsByFile,
    check_schema,
    merge_training_kinds,
)
from outlier_pipeline.reporting.checks.batch.freshness import check_max_age
from outlier_pipeline.reporting.checks.batch.uniqueness import check_unique
from outlier_pipeline.reporting.checks.limits import (
    check_empty_input,
    check_judged_nothing,
    check_limits,
)
from outlier_pipeline.reporting.checks.result import CheckResult
from outlier_pipeline.spec.checks import Checks
from outlier_pipeline.spec.models import Spec


class CheckEvaluator:
    """Evaluates every check except the expectations. The run must notify its `observers`."""

    def __init__(self, spec: Spec, lock: FittedModel | None) -> None:
        """Raise SpecError if `lock` lacks a baseline. `spec.as_of` must be the user's, if any."""
        self._spec, self._lock = spec, lock
        self._today, self._now = spec.today, None if spec.as_of else datetime.now()
        self._checks = checks = spec.settings.checks or Checks.model_construct()
        if lock and checks.required_schema == "locked" and lock.baseline.kinds is None:
            raise drift.build_missing_baseline_error(spec, "schema")
        self._collector = BatchCollector(drift.find_column_baselines(spec, lock) if lock else None)
        is_needed = checks.unique or checks.max_age or checks.max_drift or checks.per_file
        self.observers = [self._collector] if is_needed else []

    def add_baseline(
        self, model: FittedModel, run_counts: RunCounts, kinds_by_file: KindsByFile
    ) -> FittedModel:
        """Return the run's `model`, with the baselines of the input unless it is a lock."""
        if self._lock is not None:
            return model
        kinds = distributions = None
        if self._checks.required_schema == "locked":
            kinds = merge_training_kinds(kinds_by_file)
        if self._checks.max_drift:
            profile = reduce(add, self._collector.profiles.values())
            distributions = drift.build_column_baselines(
                self._spec, model, run_counts.column_names, profile.distributions
            )
        return replace(model, baseline=Baseline(kinds, distributions))

    def iter_results(
        self,
        step_results: Sequence[StepResult],
        run_counts: RunCounts,
        kinds_by_file: KindsByFile,
        file_names: Sequence[str],
    ) -> Iterator[CheckResult]:
        """`file_names` is empty for an input that is not a set of files."""
        spec, checks, collector = self._spec, self._checks, self._collector
        steps = [result.step for result in step_results]
        if checks.per_file and file_names:
            for file in file_names:
                results = self._check_rows(steps, collector.counts_by_file.get(file), file)
                yield from (result.for_file(file) for result in results)
        else:
            yield from self._check_rows(steps, run_counts, None)
        yield from check_judged_nothing(spec, steps, run_counts)
        for index, store in enumerate(collector.key_stores):
            yield check_unique(index, checks.unique[index], store)
        if isinstance(checks.required_schema, tuple):
            yield check_schema(
                dict.fromkeys(checks.required_schema), kinds_by_file, is_locked=False
            )
        elif checks.required_schema and self._lock:
            yield check_schema(self._lock.baseline.kinds or {}, kinds_by_file, is_locked=True)

    def _check_rows(
        self, steps: Sequence[Step], run_counts: RunCounts | None, file: str | None
    ) -> Iterator[CheckResult]:
        if run_counts is None:
            yield from check_empty_input(self._spec)
            return
        yield from check_limits(self._spec, steps, run_counts)
        profile = self._collector.profiles.get(file, InputProfile({}, {}))
        yield from check_max_age(self._checks, profile.latest_dates, self._today, self._now)
        if self._lock and (baselines := self._collector.baselines):
            yield from drift.check_max_drift(
                self._spec, self._lock, baselines, profile.distributions
            )
