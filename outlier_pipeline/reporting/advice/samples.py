"""A sample of a few thousand values of a column, merged across the partitions of an input."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from outlier_pipeline.core.column import Floats, Indices
from outlier_pipeline.core.sampling import compute_sampling_level, sample_row_indices
from outlier_pipeline.engine.table import Table

_MAX_SAMPLE_SIZE = 4096


@dataclass(frozen=True, eq=False)
class ColumnSample:
    row_indices: Indices
    values: Floats
    end_row: int
    """The exclusive end of the sampled range, as a row index of the whole input."""

    @classmethod
    def from_table(cls, table: Table, get_values: Callable[[Indices], Floats]) -> ColumnSample:
        """Sample the partition `table`. `get_values` receives row indices within it."""
        stop = table.first_row + table.row_count
        level = compute_sampling_level(stop, _MAX_SAMPLE_SIZE)
        rows = sample_row_indices(table.first_row, stop, level)
        return cls(rows, get_values(rows - table.first_row), stop)

    def __add__(self, other: ColumnSample) -> ColumnSample:
        stop = max(self.end_row, other.end_row)
        rows = np.append(self.row_indices, other.row_indices)
        sampled_rows = sample_row_indices(0, stop, compute_sampling_level(stop, _MAX_SAMPLE_SIZE))
        keep_mask = np.append(sampled_rows, -1)[np.searchsorted(sampled_rows, rows)] == rows
        return ColumnSample(rows[keep_mask], np.append(self.values, other.values)[keep_mask], stop)

    @property
    def finite_values(self) -> Floats:
        return self.values[np.isfinite(self.values)]


def merge_samples[Key](samples: dict[Key, ColumnSample], others: dict[Key, ColumnSample]) -> None:
    for key, sample in others.items():
        samples[key] = samples[key] + sample if key in samples else sample
