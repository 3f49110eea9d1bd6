"""Collects the summaries that the batch checks need, as an observer of the rules' pass."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from outlier_pipeline.core.column import Floats
from outlier_pipeline.engine.baseline import ColumnBaseline
from outlier_pipeline.engine.results import RunCounts, StepResult
from outlier_pipeline.engine.selection import StepSelection
from outlier_pipeline.engine.table import Table
from outlier_pipeline.reporting.checks.batch.distributions import Distribution, summarize_column
from outlier_pipeline.reporting.checks.batch.drift import list_training_columns
from outlier_pipeline.reporting.checks.batch.file_counts import FileCounter, split_by_file
from outlier_pipeline.reporting.checks.batch.freshness import LatestDate, find_latest_date
from outlier_pipeline.reporting.checks.batch.uniqueness import KeyStore, collect_keys


@dataclass(frozen=True, eq=False)
class InputProfile:
    """Summarizes rows of the input, before any rule runs."""

    latest_dates: Mapping[str, LatestDate]
    distributions: Mapping[str, Distribution]

    def __add__(self, other: InputProfile) -> InputProfile:
        latest_dates = {
            name: max(latest, other.latest_dates[name], key=lambda pair: pair[0])
            for name, latest in self.latest_dates.items()
        }
        distributions = dict(self.distributions)
        _add_by_key(distributions, other.distributions)
        return InputProfile(latest_dates, distributions)


class BatchCollector:
    """An `InputObserver`. Its keys are file names with `per_file`, and otherwise None."""

    def __init__(self, baselines: Mapping[str, ColumnBaseline] | None) -> None:
        """`baselines` are a lock's, by the spec's column names; None while fitting."""
        self.baselines = baselines
        self.profiles: dict[str | None, InputProfile] = {}
        self.counts_by_file: dict[str, RunCounts] = {}
        self.key_stores: list[KeyStore] = []
        """One per entry of `unique`."""
        self._file_counters: dict[str, FileCounter] = {}

    def start_partition(self, table: Table) -> None:
        checks = table.spec.settings.checks
        assert checks is not None
        rows_by_file = split_by_file(table) if checks.per_file else {}
        self._file_counters = {
            file: FileCounter(table, rows) for file, rows in rows_by_file.items()
        }
        baselines: Mapping[str, ColumnBaseline | None] = (
            dict.fromkeys(list_training_columns(table))
            if self.baselines is None
            else self.baselines
        )
        for file, rows in rows_by_file.items() if rows_by_file else [(None, slice(None))]:
            self.profiles[file] = InputProfile(
                {name: find_latest_date(table, name, rows) for name in checks.max_age},
                {
                    name: summarize_column(table.get_column(name), rows, baseline)
                    for name, baseline in baselines.items()
                },
            )

    def observe_step(
        self, selection: StepSelection, result: StepResult, transformed: Floats | None
    ) -> None:
        for counter in self._file_counters.values():
            counter.count_step(selection, result)

    def finish_partition(self, table: Table) -> None:
        checks = table.spec.settings.checks
        assert checks is not None
        counters, self._file_counters = self._file_counters, {}
        self.counts_by_file = {file: item.collect_counts(table) for file, item in counters.items()}
        self.key_stores = [collect_keys(table, names) for names in checks.unique]

    def merge(self, later: BatchCollector) -> None:
        _add_by_key(self.profiles, later.profiles)
        _add_by_key(self.counts_by_file, later.counts_by_file)
        self.key_stores = self.key_stores or [KeyStore() for _ in later.key_stores]
        for store, other in zip(self.key_stores, later.key_stores, strict=True):
            store.merge(other)


def _add_by_key[Key](totals: dict[Key, Any], addends: Mapping[Key, Any]) -> None:
    for key, value in addends.items():
        totals[key] = totals[key] + value if key in totals else value
