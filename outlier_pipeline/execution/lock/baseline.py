"""Converts between a `Baseline` and the optional `baseline` key of a lock."""

from typing import Any

from outlier_pipeline.engine.baseline import (
    Baseline,
    CategoryBaseline,
    ColumnBaseline,
    NumberBaseline,
)
from outlier_pipeline.execution.lock.schema import (
    StoredBaseline,
    StoredCategoryBaseline,
    StoredNumberBaseline,
)


def serialize_baseline(baseline: Baseline) -> dict[str, Any]:
    """Return the lock's `baseline` entry, or no entry if `baseline` is empty."""
    sections: dict[str, Any] = {}
    if baseline.kinds is not None:
        sections["schema"] = baseline.kinds
    if baseline.distributions is not None:
        sections["drift"] = {
            name: _serialize_column(column) for name, column in baseline.distributions.items()
        }
    return {"baseline": sections} if sections else {}


def _serialize_column(column: ColumnBaseline | None) -> dict[str, Any] | None:
    if isinstance(column, CategoryBaseline):
        return {"counts": column.counts, "other": column.other_count}
    return None if column is None else {"bins": column.bins}


def deserialize_baseline(stored: StoredBaseline | None) -> Baseline:
    if stored is None:
        return Baseline()
    distributions = None
    if stored.distributions is not None:
        distributions = {
            name: _deserialize_column(column) for name, column in stored.distributions.items()
        }
    return Baseline(stored.kinds, distributions)


def _deserialize_column(
    stored: StoredNumberBaseline | StoredCategoryBaseline | None,
) -> ColumnBaseline | None:
    if isinstance(stored, StoredCategoryBaseline):
        return CategoryBaseline(stored.counts, stored.other_count)
    return None if stored is None else NumberBaseline(stored.bins)
