"""Groups whose keys differ only in letter case."""

from collections.abc import Iterator
from typing import Self

import polars as pl

from outlier_pipeline.core.formatting import format_count, format_list, quote_text
from outlier_pipeline.engine.selection import StepSelection
from outlier_pipeline.reporting.advice.entry import MAX_LISTED_NAMES, Advice

_MAX_KEYS = 50_000


class LetterCaseAdvisor:
    """Collects the distinct keys of each `group_by` column."""

    def __init__(self) -> None:
        self._rules: dict[str, str] = {}
        """The first rule that groups by each column. Only that rule gets the advice."""
        self._keys: dict[str, pl.Series] = {}
        self._last_partition: dict[str, int] = {}

    def observe_step(self, selection: StepSelection) -> None:
        rule, table = selection.step.rule, selection.scope.table
        if selection.group_keys is None:
            return
        for name, keys in zip(rule.group_by, selection.group_keys, strict=True):
            name = table.resolve_column_name(name)
            if self._last_partition.get(name) != table.first_row:
                self._last_partition[name] = table.first_row
                self._add_keys(name, rule.label, keys.alias("key"))

    def merge(self, other: Self) -> None:
        for name, keys in other._keys.items():
            self._add_keys(name, other._rules[name], keys)

    def _add_keys(self, name: str, rule: str, keys: pl.Series) -> None:
        self._rules.setdefault(name, rule)
        keys = pl.concat([self._keys.get(name, keys.clear()), keys]).drop_nulls().unique()
        if len(keys) > _MAX_KEYS:
            # Truncate by the lowercase key, so that the variants of one key stay together.
            lowercase = keys.str.to_lowercase()
            keys = keys.filter(lowercase <= lowercase.bottom_k(_MAX_KEYS).max())
        self._keys[name] = keys

    def iter_advice(self) -> Iterator[Advice]:
        for name, keys in self._keys.items():
            colliding_keys = keys.filter(keys.str.to_lowercase().is_duplicated()).sort()
            variants: dict[str, list[str]] = {}
            for key, lowercase in zip(
                colliding_keys, colliding_keys.str.to_lowercase(), strict=True
            ):
                variants.setdefault(lowercase, []).append(key)
            if variants:
                groups = format_count(len(colliding_keys), "group")
                sets = (
                    " / ".join(map(quote_text, v[:MAX_LISTED_NAMES])) for v in variants.values()
                )
                message = (
                    f"{groups} of {quote_text(name)} differ only in "
                    "letter case, and are fitted separately: "
                    f"{format_list(sets, limit=MAX_LISTED_NAMES)}. "
                    "If they are the same, derive a column with LOWER() and group by that."
                )
                yield Advice(self._rules[name], name, "letter_case", message)
