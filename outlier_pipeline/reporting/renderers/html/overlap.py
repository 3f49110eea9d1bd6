"""Counts the rows in which two columns are missing or flagged together."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import combinations
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from outlier_pipeline.core.column import Mask
from outlier_pipeline.engine.results import StepResult
from outlier_pipeline.engine.selection import StepSelection
from outlier_pipeline.reporting.advice.entry import is_missing_value_rule

_MAX_PAIRED_KEYS = 48


class OverlapKey(NamedTuple):
    name: str
    """A column or, for a rule about whole rows, the rule."""
    state: Literal["missing", "flagged"]


@dataclass
class OverlapCounter:
    """Keeps one bitmap per key for the current partition, and only counts after it ends."""

    counts: Counter[OverlapKey] = field(default_factory=Counter)
    pair_counts: Counter[frozenset[OverlapKey]] = field(default_factory=Counter)
    unpaired_counts: Counter[OverlapKey] = field(default_factory=Counter)
    """Rows per key that `pair_counts` omits, because a partition had too many keys."""
    _bitmaps: dict[OverlapKey, NDArray[np.uint8]] = field(default_factory=dict)
    _visited_columns: set[str] = field(default_factory=set)

    def observe_step(self, selection: StepSelection, step_result: StepResult) -> None:
        table, step = selection.scope.table, step_result.step
        for column in selection.sample.columns:
            # Read each column once: a cell that a rule sets to null is already counted.
            if (name := table.resolve_column_name(column.name)) not in self._visited_columns:
                self._visited_columns.add(name)
                self._add_rows(OverlapKey(name, "missing"), column.get_missing_mask())
        if step.rule.has_detector and not step.rule.detector.tags.flags_missing_cells:
            flagged = np.zeros(table.row_count, dtype=bool)
            flagged[step_result.applied_rows] = True
            name = step.rule.label
            if step.is_cell_level:
                name = table.resolve_column_name(step.column_label)
            is_missing = is_missing_value_rule(step.rule)
            self._add_rows(OverlapKey(name, "missing" if is_missing else "flagged"), flagged)

    def _add_rows(self, key: OverlapKey, rows: Mask) -> None:
        if rows.any():
            self._bitmaps[key] = np.packbits(rows) | self._bitmaps.get(key, np.uint8(0))

    def finish_partition(self) -> None:
        counts = Counter({key: _count_bits(bitmap) for key, bitmap in self._bitmaps.items()})
        ranked = counts.most_common()
        for (first, _), (second, _) in combinations(ranked[:_MAX_PAIRED_KEYS], 2):
            if shared_count := _count_bits(self._bitmaps[first] & self._bitmaps[second]):
                self.pair_counts[frozenset((first, second))] += shared_count
        self.counts += counts
        self.unpaired_counts.update(dict(ranked[_MAX_PAIRED_KEYS:]))
        self._bitmaps, self._visited_columns = {}, set()

    def merge(self, other: OverlapCounter) -> None:
        self.counts += other.counts
        self.pair_counts += other.pair_counts
        self.unpaired_counts += other.unpaired_counts


def _count_bits(bitmap: NDArray[np.uint8]) -> int:
    return int(np.bitwise_count(bitmap).sum())
