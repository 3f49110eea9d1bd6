"""The rows of a step's sample, in a form that can be sent between workers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from outlier_pipeline.core.column import Column, ColumnType, Mask, build_null_texts
from outlier_pipeline.core.keys import normalize_keys
from outlier_pipeline.engine.grouping import build_group_index
from outlier_pipeline.engine.selection import StepSelection
from outlier_pipeline.rules.detectors.base import Sample
from outlier_pipeline.rules.detectors.timeseries.ordering import compute_row_positions


@dataclass(frozen=True, eq=False)
class ShuffleBlock:
    frame: pl.DataFrame
    """`values <label>`, `text <label>`, `invalid <label>`, `key <index>`, and any others."""
    column_types: Mapping[str, ColumnType]
    """By label: `column <name>` or `auxiliary <option>`."""

    def __sizeof__(self) -> int:
        # Dask spills by this size, and cannot measure a Polars frame.
        return int(self.frame.estimated_size())

    def with_frame(self, frame: pl.DataFrame) -> ShuffleBlock:
        return replace(self, frame=frame)

    @property
    def key_columns(self) -> list[pl.Series]:
        return [series for series in self.frame if series.name.startswith("key ")]

    def split_into_buckets(
        self, bucket_count: int, *, by_values: bool = False
    ) -> list[ShuffleBlock]:
        """Rows with equal keys, and with `by_values` equal cells, always get the same bucket."""
        prefixes = ("key ", "values column ") if by_values else ("key ",)
        hashed = [series for series in self.frame if series.name.startswith(prefixes)]
        if by_values:
            texts = (
                f"text {label}"
                for label, column_type in self.column_types.items()
                if column_type.kind == "text"
            )
            hashed += [
                normalize_keys(self.frame[name])
                for name in texts
                if name.startswith("text column ")
            ]
        buckets = (pl.DataFrame(hashed).hash_rows(seed=0) % bucket_count).alias("bucket")
        frames = self.frame.with_columns(buckets).partition_by(
            "bucket", as_dict=True, include_key=False
        )
        return [
            self.with_frame(frames.get((bucket,), self.frame.clear()))
            for bucket in range(bucket_count)
        ]

    def to_sample(self) -> tuple[Sample, pl.DataFrame | None]:
        """Return the rows as a Sample, and the keys of their groups."""
        columns, auxiliary_columns = [], {}
        for label, column_type in self.column_types.items():
            role, _, name = label.partition(" ")
            values, text, invalid = (
                self.frame.get_column(f"{part} {label}", default=None)
                for part in ("values", "text", "invalid")
            )
            column = Column(
                name,
                column_type,
                None if values is None else values.to_numpy(),
                None if text is None else text.alias("text"),
                None
                if invalid is None
                else pl.DataFrame({"row": np.arange(len(invalid)), "text": invalid}).drop_nulls(),
            )
            if role == "column":
                columns.append(column)
            else:
                auxiliary_columns[name] = column
        sample = Sample(columns, self.frame.height, auxiliary_columns=auxiliary_columns)
        if not self.key_columns:
            return sample, None
        groups = build_group_index(self.key_columns)
        sample = replace(sample, group_indices=groups.codes, group_count=groups.keys.height)
        if not self.selected_mask.all():
            positions = partial(compute_row_positions, sample, np.ones(sample.row_count, bool))
            sample = replace(sample, compute_positions=positions)
        return sample, groups.keys

    @property
    def selected_mask(self) -> Mask:
        """False for the rows that are included only to keep their position in a series."""
        selected = self.frame.get_column("selected", default=None)
        return np.ones(self.frame.height, bool) if selected is None else selected.to_numpy()


def get_shuffled_mask(selection: StepSelection, selected_mask: Mask) -> Mask:
    """Return the rows of a block: in a series, a row with a missing value keeps its position."""
    is_series = selection.step.rule.row_context == "ordered_group"
    return selection.scope.where_mask if is_series else selected_mask


def build_shuffle_block(
    selection: StepSelection, row_mask: Mask, *, with_keys: bool
) -> ShuffleBlock:
    sample = selection.sample
    columns = {f"column {column.name}": column for column in sample.columns}
    columns |= {
        f"auxiliary {option}": column for option, column in sample.auxiliary_columns.items()
    }
    cells = {}
    if with_keys and selection.step.rule.row_context == "ordered_group":
        shuffled_mask = get_shuffled_mask(selection, row_mask)
        cells["selected"], row_mask = pl.Series(row_mask[shuffled_mask]), shuffled_mask
    for label, table_column in columns.items():
        column = table_column.filter_rows(row_mask)
        if column.values is not None:
            cells[f"values {label}"] = pl.Series(column.values)
        if column.text is not None:
            cells[f"text {label}"] = column.text.cast(pl.String)
        if column.invalid_cells is not None and column.invalid_cells.height:
            invalid = build_null_texts(len(column)).scatter(
                column.invalid_cells["row"], column.invalid_cells["text"]
            )
            cells[f"invalid {label}"] = invalid
    if with_keys and selection.group_keys is not None and sample.group_indices is not None:
        cells |= {
            f"key {part.name}": part
            for part in selection.group_keys[sample.group_indices[row_mask]]
        }
    frame = pl.DataFrame(cells, height=int(np.count_nonzero(row_mask)))
    return ShuffleBlock(frame, {label: column.column_type for label, column in columns.items()})


def concat_shuffle_blocks(blocks: Sequence[ShuffleBlock]) -> ShuffleBlock:
    """Concatenate `blocks`, which must be in input order."""
    nonempty = [block for block in blocks if block.frame.height] or blocks[:1]
    return nonempty[0].with_frame(
        pl.concat([block.frame for block in nonempty], how="diagonal", rechunk=True)
    )
