"""Attributes the values of dropped rows to the rule that dropped them."""

from collections.abc import Callable, Iterable
from functools import cached_property

import numpy as np

from outlier_pipeline.core.column import Floats, Indices


class DroppedRowTracker:
    """Tracks one partition. No later rule edits a dropped row, so the sums can be computed last."""

    def __init__(self) -> None:
        self.rule_labels: list[str] = []
        self._flags: list[Indices] = []
        """Per step, a 2 × n array: row indices, and the rule's index in `rule_labels`."""
        self._invalid_flags: dict[str, list[Indices]] = {}

    def add_rows(self, rule: str, rows: Indices, invalid_column: str | None) -> None:
        """Record non-empty `rows`.

        `invalid_column` is the column, if any, in which they hold a sentinel or an impossible
        value.
        """
        if self.rule_labels[-1:] != [rule]:
            self.rule_labels.append(rule)
        self._flags.append(flags := np.stack([rows, np.full_like(rows, len(self.rule_labels) - 1)]))
        if invalid_column is not None:
            self._invalid_flags.setdefault(invalid_column, []).append(flags)

    @cached_property
    def _unique_flags(self) -> Indices:
        return _deduplicate_rows(self._flags)

    def count_by_rule(self) -> dict[str, int]:
        return dict(zip(self.rule_labels, np.bincount(self._unique_flags[1]).tolist(), strict=True))

    def sum_by_rule(self, get_values: Callable[[Indices], Floats]) -> Floats:
        return self._sum_flags(self._unique_flags, get_values)

    def sum_invalid_by_rule(
        self, get_values: Callable[[Indices], Floats], columns: Iterable[str]
    ) -> Floats:
        """Return the part of `sum_by_rule` from rows with an invalid value in one of `columns`."""
        flags = [block for column in columns for block in self._invalid_flags.get(column, ())]
        if not flags:
            return np.zeros(len(self.rule_labels))
        return self._sum_flags(_deduplicate_rows(flags), get_values)

    def _sum_flags(self, flags: Indices, get_values: Callable[[Indices], Floats]) -> Floats:
        values = get_values(flags[0])
        finite = np.where(np.isfinite(values), values, 0)
        return np.bincount(flags[1], finite, len(self.rule_labels)).astype(np.float64)


def _deduplicate_rows(flags: list[Indices]) -> Indices:
    """Concatenate `flags` without duplicates: several columns of a rule can flag one row."""
    stacked = np.hstack(flags)
    return stacked if len(flags) == 1 else stacked[:, np.unique(stacked[0], return_index=True)[1]]
